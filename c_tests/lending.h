// What the tests that lend their own Vulkan objects share.
#ifndef LENDING_H
#define LENDING_H

#include "support.h"

#include "../examples/frame_loop/renderer.h"

enum {
    USAGE = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
            VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT
};

static Renderer renderer;

static inline vkpjrt_vulkan_device open_renderer(void) {
    vkpjrt_client *client = new_client();
    renderer_open(&renderer, vkpjrt_device_uuid(vkpjrt_client_device(client, 0)));
    vkpjrt_client_free(client);
    return (vkpjrt_vulkan_device){
        sizeof(vkpjrt_vulkan_device), (void (*)(void))vkGetInstanceProcAddr, renderer.instance, VK_API_VERSION_1_2,
        renderer.gpu, renderer.device, &renderer.create_info, renderer.family, 0, renderer_lock, renderer_unlock, &renderer};
}

static inline vkpjrt_vulkan_buffer part_of(Buffer buffer, uint64_t offset) {
    return (vkpjrt_vulkan_buffer){sizeof(vkpjrt_vulkan_buffer), (uint64_t)buffer.buffer, buffer.size, buffer.usage, offset};
}

static inline uint64_t timeline_value(void) {
    uint64_t value;
    VK(vkGetSemaphoreCounterValue(renderer.device, renderer.timeline, &value));
    return value;
}

// A value that the timeline has yet to reach.
static inline vkpjrt_semaphore_value ahead(uint64_t steps) {
    return (vkpjrt_semaphore_value){(uint64_t)renderer.timeline, timeline_value() + steps};
}

static inline void timeline_signal(uint64_t value) {
    const VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, renderer.timeline, value};
    VK(vkSignalSemaphore(renderer.device, &info));
}

#endif
