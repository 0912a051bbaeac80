// A Vulkan loader that passes everything on to the real one, and plants the fault that FAULT names in each kernel.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OP_NOP = 0, OP_EXT_INST = 12, OP_COPY_OBJECT = 83, OP_CONTROL_BARRIER = 224, OP_MATRIX_MUL_ADD = 4459 };
enum { GLSL_TRUNC = 3, GLSL_FLOOR = 8, HEADER_WORDS = 5 };

typedef struct {
    int type;
    const void *next;
    uint32_t flags;
    size_t bytes;
    uint32_t *code;
} ShaderModuleCreateInfo;
typedef void (*Function)(void);
typedef Function (*Lookup)(void *, const char *);

static Lookup real_device_lookup;
static int (*real_create)(void *, const ShaderModuleCreateInfo *, const void *, void *);

static int is_fault(const char *name) {
    return strcmp(getenv("FAULT"), name) == 0;
}

static void shorten(uint32_t *instruction, uint32_t opcode, uint32_t words) {
    for (uint32_t at = instruction[0] >> 16; at-- > words;) instruction[at] = 1 << 16 | OP_NOP;
    if (words) instruction[0] = words << 16 | opcode;
}

static void plant(uint32_t *instruction) {
    const uint32_t opcode = instruction[0] & 0xffff;
    if (opcode == OP_EXT_INST && instruction[4] == GLSL_FLOOR && is_fault("floor truncates")) instruction[4] = GLSL_TRUNC;
    if (opcode == OP_CONTROL_BARRIER && is_fault("barriers are dropped")) shorten(instruction, OP_NOP, 0);
    if (opcode != OP_MATRIX_MUL_ADD) return;
    if (is_fault("matrices crash")) abort();
    if (is_fault("matrices hang")) sleep(600);
    if (is_fault("matrices add nothing")) {
        instruction[3] = instruction[5];
        shorten(instruction, OP_COPY_OBJECT, 4);
    }
}

static int create_shader_module(void *device, const ShaderModuleCreateInfo *given, const void *allocator, void *module) {
    ShaderModuleCreateInfo info = *given;
    info.code = memcpy(malloc(info.bytes), given->code, info.bytes);
    for (size_t at = HEADER_WORDS; at < info.bytes / 4; at += info.code[at] >> 16) plant(info.code + at);
    const int result = real_create(device, &info, allocator, module);
    free(info.code);
    return result;
}

static Function device_lookup(void *device, const char *name) {
    const Function real = real_device_lookup(device, name);
    if (strcmp(name, "vkCreateShaderModule") != 0) return real;
    real_create = (int (*)(void *, const ShaderModuleCreateInfo *, const void *, void *))real;
    return (Function)create_shader_module;
}

Function vkGetInstanceProcAddr(void *instance, const char *name) {
    const Function real = ((Lookup)dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"))(instance, name);
    if (strcmp(name, "vkGetDeviceProcAddr") != 0) return real;
    real_device_lookup = (Lookup)real;
    return (Function)device_lookup;
}
