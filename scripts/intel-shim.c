// Stands in for the i915 kernel driver, so that Mesa's Intel driver compiles with no GPU. Debian ships such a
// shim for every other GPU of the sweep. on-gpu.sh preloads it, and names the chip in INTEL_STUB_GPU_PLATFORM.
//
// The device's node is /dev/zero, so mapping a buffer gives fresh memory. Requests that need no answer succeed.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

#define NODE "/dev/zero"
#define DMA_BUF_IOCTL_BASE 'b'
#define MEMORY_BYTES (4ull << 30)

static const struct chip {
    const char *name;
    uint16_t pci_id;
    int cores, engines_per_core;
    bool is_discrete;
} chips[] = {
    {"tgl", 0x9a49, 6, 16, false},
    {"dg2", 0x5690, 32, 16, true},
    {"bmg", 0xe202, 20, 8, true},
};

static const struct chip *chip(void) {
    const char *name = getenv("INTEL_STUB_GPU_PLATFORM");
    for (size_t i = 0; name && i < sizeof chips / sizeof *chips; i++) {
        if (!strcmp(name, chips[i].name)) return &chips[i];
    }
    fputs("The Intel chips are tgl, dg2 and bmg.\n", stderr);
    exit(2);
}

// These replace libdrm's, which would look in /sys.

int drmGetDevice2(int, uint32_t, drmDevicePtr *found) {
    static char *nodes[DRM_NODE_MAX] = {[DRM_NODE_PRIMARY] = NODE, [DRM_NODE_RENDER] = NODE};
    static drmPciBusInfo bus;
    static drmPciDeviceInfo pci = {.vendor_id = 0x8086};
    static drmDevice device = {nodes, 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {.pci = &bus}, {.pci = &pci}};
    pci.device_id = chip()->pci_id;
    *found = &device;
    return 0;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr found[], int room) {
    if (found && room > 0) drmGetDevice2(-1, flags, found);
    return 1;
}

drmVersionPtr drmGetVersion(int) {
    static drmVersion version = {.name = "i915", .name_len = 4};
    return &version;
}

void drmFreeDevice(drmDevicePtr *) {}
void drmFreeDevices(drmDevicePtr[], int) {}
void drmFreeVersion(drmVersionPtr) {}

static int parameter(int name) {
    switch (name) {
    case I915_PARAM_CHIPSET_ID: return chip()->pci_id;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: return 19200000;
    case I915_PARAM_MMAP_GTT_VERSION: return 4;
    case I915_PARAM_REVISION: return 0;
    // The rest ask whether the kernel has a feature.
    default: return 1;
    }
}

static void set_bits(uint8_t *bytes, int count) {
    for (int bit = 0; bit < count; bit++) bytes[bit / 8] |= 1 << bit % 8;
}

// One slice holds every core. Mesa takes the limit on a workgroup's threads from this.
static int describe_topology(struct drm_i915_query_topology_info *topology) {
    int cores = chip()->cores, mask_bytes = (cores + 7) / 8;
    *topology = (struct drm_i915_query_topology_info){
        .max_slices = 1,
        .max_subslices = cores,
        .max_eus_per_subslice = chip()->engines_per_core,
        .subslice_offset = 1,
        .subslice_stride = mask_bytes,
        .eu_offset = 1 + mask_bytes,
        .eu_stride = 2,
    };
    set_bits(topology->data, 1);
    set_bits(topology->data + topology->subslice_offset, cores);
    for (int core = 0; core < cores; core++) {
        set_bits(topology->data + topology->eu_offset + 2 * core, chip()->engines_per_core);
    }
    return sizeof *topology + topology->eu_offset + 2 * cores;
}

static int describe_memory(struct drm_i915_query_memory_regions *memory) {
    memory->num_regions = chip()->is_discrete ? 2 : 1;
    for (unsigned i = 0; i < memory->num_regions; i++) {
        memory->regions[i].region.memory_class = i ? I915_MEMORY_CLASS_DEVICE : I915_MEMORY_CLASS_SYSTEM;
        memory->regions[i].probed_size = memory->regions[i].unallocated_size = MEMORY_BYTES;
    }
    return sizeof *memory + memory->num_regions * sizeof *memory->regions;
}

// The driver asks first for an answer's length, and then for the answer.
static void answer_query(struct drm_i915_query_item *item) {
    uint64_t answer[64] = {0};
    int length = -EINVAL;
    switch (item->query_id) {
    case DRM_I915_QUERY_TOPOLOGY_INFO:
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES: length = describe_topology((void *)answer); break;
    case DRM_I915_QUERY_MEMORY_REGIONS: length = describe_memory((void *)answer); break;
    }
    if (length > 0 && item->length >= length) memcpy((void *)item->data_ptr, answer, length);
    item->length = length;
}

static void answer_request(unsigned request, void *argument) {
    static atomic_uint handles = 1;
#define AS(type) ((struct type *)argument)
    switch (request) {
    case DRM_IOCTL_GET_CAP: AS(drm_get_cap)->value = 1; break;
    case DRM_IOCTL_I915_GETPARAM: *AS(drm_i915_getparam)->value = parameter(AS(drm_i915_getparam)->param); break;
    case DRM_IOCTL_I915_GEM_CREATE: AS(drm_i915_gem_create)->handle = handles++; break;
    case DRM_IOCTL_I915_GEM_CREATE_EXT: AS(drm_i915_gem_create_ext)->handle = handles++; break;
    case DRM_IOCTL_I915_GEM_USERPTR: AS(drm_i915_gem_userptr)->handle = handles++; break;
    case DRM_IOCTL_SYNCOBJ_CREATE: AS(drm_syncobj_create)->handle = handles++; break;
    case DRM_IOCTL_PRIME_HANDLE_TO_FD: AS(drm_prime_handle)->fd = open(NODE, O_RDWR | O_CLOEXEC); break;
    case DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM:
        if (AS(drm_i915_gem_context_param)->param == I915_CONTEXT_PARAM_GTT_SIZE) {
            AS(drm_i915_gem_context_param)->value = 1ull << 48;
        }
        break;
    case DRM_IOCTL_I915_QUERY:
        for (unsigned i = 0; i < AS(drm_i915_query)->num_items; i++) {
            answer_query((struct drm_i915_query_item *)AS(drm_i915_query)->items_ptr + i);
        }
        break;
    }
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE && _IOC_TYPE(request) != DMA_BUF_IOCTL_BASE) {
        return syscall(SYS_ioctl, file, request, argument);
    }
    answer_request(request, argument);
    return 0;
}
