// The Vulkan that a renderer has already: a device, a queue, a timeline semaphore and buffers.
// Nothing here knows of vkpjrt.
#ifndef RENDERER_H
#define RENDERER_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define VK(call) ((call) == VK_SUCCESS ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))

typedef struct {
    VkInstance instance;
    VkPhysicalDevice gpu;
    VkDevice device;
    uint32_t family;
    VkQueue queue;
    pthread_mutex_t queue_lock;
    VkSemaphore timeline;
    VkCommandPool pool;
    // How the device was created.
    VkDeviceCreateInfo create_info;
    VkDeviceQueueCreateInfo queue_info;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDeviceVulkan11Features features11;
    VkPhysicalDeviceVulkan12Features features12;
} Renderer;

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceSize size;
    VkBufferUsageFlags usage;
    void *mapped;
} Buffer;

static inline VkPhysicalDevice find_gpu(VkInstance instance, const uint8_t uuid[VK_UUID_SIZE]) {
    VkPhysicalDevice gpus[16];
    uint32_t count = 16;
    VK(vkEnumeratePhysicalDevices(instance, &count, gpus));
    for (uint32_t index = 0; index < count; index++) {
        VkPhysicalDeviceIDProperties ids = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
        VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &ids};
        vkGetPhysicalDeviceProperties2(gpus[index], &all);
        if (memcmp(ids.deviceUUID, uuid, VK_UUID_SIZE) == 0) return gpus[index];
    }
    fprintf(stderr, "no GPU has that UUID\n");
    exit(1);
}

static inline uint32_t find_family(VkPhysicalDevice gpu, VkQueueFlags flags) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
    for (uint32_t index = 0; index < count; index++) {
        if ((families[index].queueFlags & flags) == flags) return index;
    }
    fprintf(stderr, "no queue has the flags %#x\n", flags);
    exit(1);
}

static inline void renderer_open(Renderer *r, const uint8_t uuid[VK_UUID_SIZE]) {
    memset(r, 0, sizeof *r);
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VK(vkCreateInstance(&instance, NULL, &r->instance));
    r->gpu = find_gpu(r->instance, uuid);
    r->family = find_family(r->gpu, VK_QUEUE_COMPUTE_BIT);

    // Every feature of Vulkan 1.2 that the GPU has, except one that slows kernels down.
    r->features.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    r->features11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
    r->features12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    r->features.pNext = &r->features11;
    r->features11.pNext = &r->features12;
    vkGetPhysicalDeviceFeatures2(r->gpu, &r->features);
    r->features.features.robustBufferAccess = VK_FALSE;
    r->features12.vulkanMemoryModel = r->features12.vulkanMemoryModelDeviceScope;

    static const float priority = 1;
    r->queue_info = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = r->family, .queueCount = 1, .pQueuePriorities = &priority};
    r->create_info = (VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .pNext = &r->features,
                                          .queueCreateInfoCount = 1, .pQueueCreateInfos = &r->queue_info};
    VK(vkCreateDevice(r->gpu, &r->create_info, NULL, &r->device));
    vkGetDeviceQueue(r->device, r->family, 0, &r->queue);
    pthread_mutex_init(&r->queue_lock, NULL);

    const VkSemaphoreTypeCreateInfo kind = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &kind};
    VK(vkCreateSemaphore(r->device, &semaphore, NULL, &r->timeline));
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, .queueFamilyIndex = r->family};
    VK(vkCreateCommandPool(r->device, &pool, NULL, &r->pool));
}

static inline void renderer_close(Renderer *r) {
    VK(vkDeviceWaitIdle(r->device));
    vkDestroyCommandPool(r->device, r->pool, NULL);
    vkDestroySemaphore(r->device, r->timeline, NULL);
    vkDestroyDevice(r->device, NULL);
    vkDestroyInstance(r->instance, NULL);
    pthread_mutex_destroy(&r->queue_lock);
}

static inline void renderer_lock(void *r) {
    pthread_mutex_lock(&((Renderer *)r)->queue_lock);
}

static inline void renderer_unlock(void *r) {
    pthread_mutex_unlock(&((Renderer *)r)->queue_lock);
}

// In the device's own memory, or else where the host can map it.
static inline Buffer buffer_create(const Renderer *r, VkDeviceSize size, VkBufferUsageFlags usage, int is_mapped) {
    Buffer made = {.size = size, .usage = usage};
    const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage};
    VK(vkCreateBuffer(r->device, &info, NULL, &made.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offers;
    vkGetBufferMemoryRequirements(r->device, made.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(r->gpu, &offers);
    const VkFlags wanted = is_mapped ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
                                     : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    uint32_t type = 0;  // Vulkan promises that there is one.
    while (!(needs.memoryTypeBits >> type & 1) || (offers.memoryTypes[type].propertyFlags & wanted) != wanted) type++;

    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type};
    VK(vkAllocateMemory(r->device, &memory, NULL, &made.memory));
    VK(vkBindBufferMemory(r->device, made.buffer, made.memory, 0));
    if (is_mapped) VK(vkMapMemory(r->device, made.memory, 0, VK_WHOLE_SIZE, 0, &made.mapped));
    return made;
}

static inline void buffer_destroy(const Renderer *r, Buffer buffer) {
    vkDestroyBuffer(r->device, buffer.buffer, NULL);
    vkFreeMemory(r->device, buffer.memory, NULL);
}

static inline void commands_allocate(const Renderer *r, uint32_t count, VkCommandBuffer *commands) {
    const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = r->pool, .commandBufferCount = count};
    VK(vkAllocateCommandBuffers(r->device, &info, commands));
}

static inline void commands_begin(VkCommandBuffer commands) {
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VK(vkBeginCommandBuffer(commands, &info));
}

// Runs the commands once the timeline has reached `after`, and then raises it by one.
static inline void commands_submit(Renderer *r, VkCommandBuffer commands, uint64_t after) {
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    VK(vkEndCommandBuffer(commands));
    const uint64_t next = after + 1;
    const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    const VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, 1, &after, 1, &next};
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, 1, &r->timeline, &stages, 1, &commands, 1, &r->timeline};
    renderer_lock(r);
    VK(vkQueueSubmit(r->queue, 1, &info, VK_NULL_HANDLE));
    renderer_unlock(r);
}

static inline void timeline_wait(const Renderer *r, uint64_t value) {
    const VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &r->timeline, &value};
    VK(vkWaitSemaphores(r->device, &info, UINT64_MAX));
}

#endif
