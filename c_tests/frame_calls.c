// Runs the frame loop, and counts the Vulkan calls that vkpjrt makes from its first frame to its last.
// vkpjrt never learns the renderer's VkDeviceMemory, so it could reach the pixels only by a copy command.
#include "support.h"

#include <pthread.h>
#include <vulkan/vulkan.h>

typedef struct {
    int submissions, copies, mappings, waits;
} Counts;

static pthread_t renderer_thread;
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static Counts total, at_first_frame, at_last_frame;
static int frames;

#define COUNT(field, amount) (pthread_mutex_lock(&counting), total.field += (amount), pthread_mutex_unlock(&counting))
#define ON_RENDERER_THREAD (pthread_equal(pthread_self(), renderer_thread) != 0)

static VKAPI_ATTR VkResult VKAPI_CALL counted_vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    pthread_mutex_lock(&counting);
    total.submissions++;
    // A frame's run signals the renderer's semaphore beside vkpjrt's own.
    if (info->signalSemaphoreCount == 2) *(frames++ ? &at_last_frame : &at_first_frame) = total;
    pthread_mutex_unlock(&counting);
    return vkQueueSubmit(queue, count, info, fence);
}

static VKAPI_ATTR void VKAPI_CALL counted_vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *ranges) {
    COUNT(copies, 1);
    vkCmdCopyBuffer(commands, from, to, count, ranges);
}

static VKAPI_ATTR VkResult VKAPI_CALL counted_vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, VkFlags flags, void **to) {
    COUNT(mappings, 1);
    return vkMapMemory(device, memory, offset, size, flags, to);
}

static VKAPI_ATTR VkResult VKAPI_CALL counted_vkWaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    COUNT(waits, ON_RENDERER_THREAD);
    return vkWaitSemaphores(device, info, timeout);
}

static VKAPI_ATTR VkResult VKAPI_CALL counted_vkQueueWaitIdle(VkQueue queue) {
    COUNT(waits, 1);
    return vkQueueWaitIdle(queue);
}

#define REPLACE(function) if (strcmp(name, #function) == 0) return (PFN_vkVoidFunction)counted_##function

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL counted_vkGetDeviceProcAddr(VkDevice device, const char *name) {
    REPLACE(vkQueueSubmit);
    REPLACE(vkCmdCopyBuffer);
    REPLACE(vkMapMemory);
    REPLACE(vkWaitSemaphores);
    REPLACE(vkQueueWaitIdle);
    return vkGetDeviceProcAddr(device, name);
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL counted_vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    REPLACE(vkGetDeviceProcAddr);
    return vkGetInstanceProcAddr(instance, name);
}

#define vkGetInstanceProcAddr counted_vkGetInstanceProcAddr
#define main frame_loop
#include "../examples/frame_loop/main.c"
#undef main

#define IN_FRAMES(field) (at_last_frame.field - at_first_frame.field)

int main(int argc, char **argv) {
    renderer_thread = pthread_self();
    CHECK(frame_loop() == 0 && frames == FRAMES);
    printf("after the first frame: %d submissions, %d copies, %d mappings, %d waits\n", IN_FRAMES(submissions),
           IN_FRAMES(copies), IN_FRAMES(mappings), IN_FRAMES(waits));
    // The counters work: staging uploads the first history with a copy command.
    CHECK(total.mappings > 0 && total.copies == (argc > 1 && strcmp(argv[1], "staging") == 0));
    return 0;
}
