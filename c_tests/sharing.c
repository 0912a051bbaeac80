// The caller's own VkDevice, buffers and semaphores: bad arguments, hostile sizes and every order of freeing.
#include "lending.h"

static vkpjrt_vulkan_device good;

static vkpjrt_error *create_on(const vkpjrt_vulkan_device *vulkan, vkpjrt_client **client) {
    const vkpjrt_client_options options = {.struct_size = sizeof options, .vulkan = vulkan};
    return vkpjrt_client_create(&options, client);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static vkpjrt_buffer *lend(const vkpjrt_device *device, Buffer memory, uint64_t offset, int *releases) {
    const vkpjrt_vulkan_buffer part = part_of(memory, offset);
    vkpjrt_buffer *buffer;
    OK(vkpjrt_buffer_from_vulkan(device, &VECTOR, &part, releases ? count_release : NULL, releases, &buffer));
    return buffer;
}

#define REFUSES(type, good, field, value, call, code, words) \
    do {                                                     \
        type changed = (good);                               \
        changed.field = (value);                             \
        FAILS(call, code, words);                            \
    } while (0)

static void bad_devices(void) {
    vkpjrt_client *client = NULL;
#define DEVICE_WITH(field, value, code, words) \
    REFUSES(vkpjrt_vulkan_device, good, field, value, create_on(&changed, &client), code, words)
    DEVICE_WITH(struct_size, 0, INVALID_ARGUMENT, "struct_size");
    DEVICE_WITH(struct_size, sizeof(size_t), INVALID_ARGUMENT, "`get_instance_proc_addr`");
    DEVICE_WITH(instance, NULL, INVALID_ARGUMENT, "`instance`");
    DEVICE_WITH(physical_device, NULL, INVALID_ARGUMENT, "`physical_device`");
    DEVICE_WITH(device, NULL, INVALID_ARGUMENT, "`device`");
    DEVICE_WITH(create_info, NULL, INVALID_ARGUMENT, "`create_info`");
    DEVICE_WITH(create_info, &renderer.features, INVALID_ARGUMENT, "not a VkDeviceCreateInfo");
    DEVICE_WITH(api_version, VK_API_VERSION_1_1, FAILED_PRECONDITION, "is 1.1");
    DEVICE_WITH(queue_family, 99, INVALID_ARGUMENT, "family 99");
    DEVICE_WITH(queue_index, 1, INVALID_ARGUMENT, "no queue 1");
    DEVICE_WITH(unlock_queue, NULL, INVALID_ARGUMENT, "both");

    const VkPhysicalDeviceVulkan12Features enabled = renderer.features12;
    renderer.features12.vulkanMemoryModel = VK_TRUE, renderer.features12.vulkanMemoryModelDeviceScope = VK_FALSE;
    FAILS(create_on(&good, &client), FAILED_PRECONDITION, "vulkanMemoryModelDeviceScope");
    renderer.features12.timelineSemaphore = VK_FALSE;
    FAILS(create_on(&good, &client), FAILED_PRECONDITION, "timelineSemaphore");
    renderer.features12.bufferDeviceAddress = VK_FALSE;
    FAILS(create_on(&good, &client), FAILED_PRECONDITION, "bufferDeviceAddress");
    renderer.features12 = enabled;
    CHECK(!client);
}

static void bad_buffers(const vkpjrt_device *device, Buffer memory) {
    const vkpjrt_vulkan_buffer part = part_of(memory, 0);
    vkpjrt_buffer *buffer = NULL;
    int releases = 0;
#define LEND(device, type, part, to) vkpjrt_buffer_from_vulkan(device, type, part, count_release, &releases, to)
#define BUFFER_WITH(field, value, words) \
    REFUSES(vkpjrt_vulkan_buffer, part, field, value, LEND(device, &VECTOR, &changed, &buffer), INVALID_ARGUMENT, words)
    FAILS(LEND(NULL, &VECTOR, &part, &buffer), INVALID_ARGUMENT, "`device`");
    FAILS(LEND(device, NULL, &part, &buffer), INVALID_ARGUMENT, "`type`");
    FAILS(LEND(device, &VECTOR, NULL, &buffer), INVALID_ARGUMENT, "`vulkan`");
    FAILS(LEND(device, &VECTOR, &part, NULL), INVALID_ARGUMENT, "null");
    BUFFER_WITH(struct_size, 3, "struct_size");
    BUFFER_WITH(buffer, 0, "VkBuffer is null");
    BUFFER_WITH(usage, USAGE & ~VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT, "SHADER_DEVICE_ADDRESS_BIT");
    BUFFER_WITH(size, 15, "do not fit");
    BUFFER_WITH(size, UINT64_MAX, "bytes at most");
    BUFFER_WITH(offset, 4, "multiples of 16");
    BUFFER_WITH(offset, memory.size, "do not fit");
    BUFFER_WITH(offset, UINT64_MAX - 15, "do not fit");
    const vkpjrt_type huge = {VKPJRT_ELEMENT_F32, 2, (const int64_t[]){INT64_MAX, INT64_MAX}};
    FAILS(LEND(device, &huge, &part, &buffer), INVALID_ARGUMENT, "do not fit");
    vkpjrt_client *other = new_client();
    FAILS(LEND(vkpjrt_client_device(other, 0), &VECTOR, &part, &buffer), FAILED_PRECONDITION, "your VkDevice");
    vkpjrt_client_free(other);
    CHECK(!buffer && releases == 14);
}

static void bad_semaphores(const vkpjrt_executable *add) {
    vkpjrt_buffer *x = upload(vkpjrt_executable_device(add), X), *sum = NULL;
    const vkpjrt_semaphore_value now = ahead(0), next[] = {ahead(1), ahead(2)}, none = {0, 1};
#define RUN(add, x, ...) vkpjrt_executable_execute(add, (vkpjrt_buffer *[]){x, x}, 2, \
    &(vkpjrt_execute_options){.struct_size = sizeof(vkpjrt_execute_options), __VA_ARGS__}, &sum, 1)
    FAILS(RUN(add, x, .wait_count = 1), INVALID_ARGUMENT, "`waits`");
    FAILS(RUN(add, x, .signals = next, .signal_count = SIZE_MAX), INVALID_ARGUMENT, "`signals`");
    FAILS(RUN(add, x, .waits = &none, .wait_count = 1), INVALID_ARGUMENT, "VkSemaphore is null");
    FAILS(RUN(add, x, .waits = next, .wait_count = 1, .signals = next, .signal_count = 1), INVALID_ARGUMENT, "will have reached");
    FAILS(RUN(add, x, .signals = next, .signal_count = 2), INVALID_ARGUMENT, "same semaphore");
    vkpjrt_client *other = new_client();
    vkpjrt_executable *elsewhere = compile(other, ADD, NULL);
    FAILS(RUN(elsewhere, x, .waits = &now, .wait_count = 1), FAILED_PRECONDITION, "your VkDevice");
    CHECK(!sum && holds(x, X) && timeline_value() == now.value);
    vkpjrt_executable_free(elsewhere);
    vkpjrt_client_free(other);
    vkpjrt_buffer_free(x);
}

// A tensor of any size, in the middle of a buffer, is written no further than its padding.
static void writes_stay_inside(const vkpjrt_client *client, Buffer memory) {
    const int sizes[] = {0, 1, 17, 203};
    for (int index = 0; index < 4; index++) {
        const int size = sizes[index];
        char source[256];
        sprintf(source, "func.func @main() -> tensor<%dxui8> { %%i = stablehlo.iota dim = 0 : tensor<%dxui8>\n"
                        "return %%i : tensor<%dxui8> }", size, size, size);
        vkpjrt_executable *iota = compile(client, source, NULL);
        uint8_t *bytes = memset(memory.mapped, 0xee, memory.size);
        const vkpjrt_vulkan_buffer part = part_of(memory, 32);
        vkpjrt_buffer *output;
        OK(vkpjrt_buffer_from_vulkan(vkpjrt_client_device(client, 0), vkpjrt_executable_result_type(iota, 0), &part, NULL, NULL, &output));
        const vkpjrt_execute_options options = {.struct_size = sizeof options, .outputs = &output, .output_count = 1};
        OK(vkpjrt_executable_execute(iota, NULL, 0, &options, NULL, 1));
        OK(vkpjrt_buffer_wait(output));
        for (int at = -32; at < (int)memory.size - 32; at++) {
            if (at < size || at >= (size + 15) / 16 * 16) CHECK(bytes[32 + at] == (at >= 0 && at < size ? at : 0xee));
        }
        vkpjrt_buffer_free(output);
        vkpjrt_executable_free(iota);
    }
}

static void lent_buffers_are_written_only_on_request(const vkpjrt_executable *add, Buffer memory) {
    const vkpjrt_device *device = vkpjrt_executable_device(add);
    vkpjrt_buffer *x = lend(device, memory, 16, NULL), *alias = lend(device, memory, 16, NULL), *sum;
    CHECK(vkpjrt_buffer_backing(x) == VKPJRT_BACKING_VULKAN);
    OK(vkpjrt_buffer_write(x, 0, X, sizeof X));
    CHECK(adds_up(add, x) && holds(x, X) && memcmp((char *)memory.mapped + 16, X, sizeof X) == 0);
    OK(RUN(add, x, .outputs = &alias, .output_count = 1));
    CHECK(!sum && holds(alias, (const float[]){2, 4, 6, 8}));
    vkpjrt_buffer_free(x);
    vkpjrt_buffer_free(alias);
}

// `order` numbers one of the 24 permutations of client, executable, argument and output.
static void free_in_order(int order, Buffer memory) {
    vkpjrt_client *client;
    OK(create_on(&good, &client));
    vkpjrt_executable *add = compile(client, ADD, NULL);
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    int releases[2] = {0};
    vkpjrt_buffer *x = lend(device, memory, 0, &releases[0]), *output = lend(device, memory, 16, &releases[1]), *sum;
    float *values = memset(memory.mapped, 0, memory.size);
    const vkpjrt_semaphore_value filled = ahead(1), added = ahead(2);
    memcpy(values, X, sizeof X);
    OK(RUN(add, x, .outputs = &output, .output_count = 1, .waits = &filled, .wait_count = 1, .signals = &added, .signal_count = 1));

    int left[] = {0, 1, 2, 3};
    for (int count = 4; count > 0; order /= count--) {
        if (count == 1) {
            CHECK(releases[1] == 0 && values[7] == 0 && timeline_value() < filled.value);
            timeline_signal(filled.value);
        }
        const int chosen = left[order % count];
        left[order % count] = left[count - 1];
        if (chosen == 0) vkpjrt_client_free(client);
        if (chosen == 1) vkpjrt_executable_free(add);
        if (chosen == 2) vkpjrt_buffer_free(x);
        if (chosen == 3) vkpjrt_buffer_free(output);
    }
    CHECK(releases[0] == 1 && releases[1] == 1 && values[7] == 8 && timeline_value() == added.value);
}

int main(int argc, char **argv) {
    good = open_renderer();
    const Buffer memory = buffer_create(&renderer, 512, USAGE, 1);
    vkpjrt_client *client;
    OK(create_on(&good, &client));
    vkpjrt_executable *add = compile(client, ADD, NULL);
    if (argc > 1 && strcmp(argv[1], "exit") == 0) {
        // The process ends although the run waits for a value that never comes.
        vkpjrt_buffer *x = upload(vkpjrt_client_device(client, 0), X), *sum;
        const vkpjrt_semaphore_value never = ahead(1);
        OK(RUN(add, x, .waits = &never, .wait_count = 1));
        return vkpjrt_buffer_is_ready(sum);
    }
    CHECK(vkpjrt_client_device_count(client) == 1 && !vkpjrt_device_uuid(NULL));
    bad_devices();
    bad_buffers(vkpjrt_client_device(client, 0), memory);
    bad_semaphores(add);
    writes_stay_inside(client, memory);
    lent_buffers_are_written_only_on_request(add, memory);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    for (int order = 0; order < 24; order++) free_in_order(order, memory);
    buffer_destroy(&renderer, memory);
    renderer_close(&renderer);
    return 0;
}
