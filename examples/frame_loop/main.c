// Runs a program in each frame of a renderer, on the renderer's own VkDevice, queue and buffers.
// No pixel passes through the host, and vkpjrt never makes the renderer's thread wait.
//     cc main.c $(pkg-config --cflags --libs vkpjrt vulkan) -pthread && ./a.out
#include <vkpjrt.h>

#include "renderer.h"

enum { FRAMES = 1000, IN_FLIGHT = 3, SIDE = 32, BYTES = SIDE * SIDE * 4 };

// Blends the frame into a history, and gives the new history and a picture with stripes over it.
static const char program[] =
    "!picture = tensor<32x32x4xui8>\n"
    "!history = tensor<32x32x4xi32>\n"
    "func.func @main(%old: !history {tf.aliasing_output = 0 : i32}, %frame: !picture) -> (!history, !picture) {\n"
    "  %wide = stablehlo.convert %frame : (!picture) -> !history\n"
    "  %sum = stablehlo.add %old, %wide : !history\n"
    "  %two = stablehlo.constant dense<2> : !history\n"
    "  %new = stablehlo.divide %sum, %two : !history\n"
    "  %narrow = stablehlo.convert %new : (!history) -> !picture\n"
    "  %stripes = stablehlo.iota dim = 1 : !picture\n"
    "  %shown = stablehlo.xor %narrow, %stripes : !picture\n"
    "  return %new, %shown : !history, !picture\n"
    "}";

static void check(vkpjrt_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", vkpjrt_error_message(error));
        exit(1);
    }
}

// On the GPU that vkpjrt likes best. A renderer that has its GPU already skips this.
static void open_renderer(Renderer *renderer) {
    vkpjrt_client *client;
    check(vkpjrt_client_create(NULL, &client));
    renderer_open(renderer, vkpjrt_device_uuid(vkpjrt_client_device(client, 0)));
    vkpjrt_client_free(client);
}

static vkpjrt_client *client_on(Renderer *renderer) {
    const vkpjrt_vulkan_device vulkan = {
        .struct_size = sizeof vulkan,
        .get_instance_proc_addr = (void (*)(void))vkGetInstanceProcAddr,
        .instance = renderer->instance,
        .api_version = VK_API_VERSION_1_2,
        .physical_device = renderer->gpu,
        .device = renderer->device,
        .create_info = &renderer->create_info,
        .queue_family = renderer->family,
        .lock_queue = renderer_lock,
        .unlock_queue = renderer_unlock,
        .queue_data = renderer,
    };
    const vkpjrt_client_options options = {.struct_size = sizeof options, .vulkan = &vulkan};
    vkpjrt_client *client;
    check(vkpjrt_client_create(&options, &client));
    return client;
}

static vkpjrt_buffer *share(const vkpjrt_device *device, const vkpjrt_type *type, Buffer ours) {
    const vkpjrt_vulkan_buffer vulkan = {
        .struct_size = sizeof vulkan, .buffer = (uint64_t)ours.buffer, .size = ours.size, .usage = ours.usage};
    vkpjrt_buffer *buffer;
    check(vkpjrt_buffer_from_vulkan(device, type, &vulkan, NULL, NULL, &buffer));
    return buffer;
}

static uint32_t colour_of(int frame) {
    return (uint32_t)frame * 2654435761u;
}

static int count_right(const uint8_t *film) {
    int right = 0, history[4] = {0};
    for (int frame = 0; frame < FRAMES; frame++, film += BYTES) {
        for (int channel = 0; channel < 4; channel++) {
            history[channel] = (history[channel] + (colour_of(frame) >> 8 * channel & 255)) / 2;
        }
        int at = 0;
        while (at < BYTES && film[at] == (history[at % 4] ^ at / 4 % SIDE)) at++;
        right += at == BYTES;
    }
    return right;
}

int main(void) {
    Renderer renderer;
    open_renderer(&renderer);
    const VkBufferUsageFlags usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                     VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT;
    const Buffer drawn = buffer_create(&renderer, BYTES, usage, 0), shown = buffer_create(&renderer, BYTES, usage, 0);
    // It stands in for the screen, and keeps every frame to be checked at the end.
    const Buffer film = buffer_create(&renderer, FRAMES * BYTES, VK_BUFFER_USAGE_TRANSFER_DST_BIT, 1);
    VkCommandBuffer draws[IN_FLIGHT], shows[IN_FLIGHT];
    commands_allocate(&renderer, IN_FLIGHT, draws);
    commands_allocate(&renderer, IN_FLIGHT, shows);

    vkpjrt_client *client = client_on(&renderer);
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_executable *filter;
    check(vkpjrt_client_compile(client, device, program, sizeof program - 1, NULL, &filter));
    static const int32_t black[BYTES];
    vkpjrt_buffer *history;
    check(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, vkpjrt_executable_parameter_type(filter, 0), black,
                                  sizeof black, &history));
    const vkpjrt_type *picture = vkpjrt_executable_parameter_type(filter, 1);
    vkpjrt_buffer *arguments[] = {history, share(device, picture, drawn)};
    vkpjrt_buffer *outputs[] = {history, share(device, picture, shown)};

    // The timeline rises three times in a frame: when it is drawn, filtered and shown.
    for (int frame = 0; frame < FRAMES; frame++) {
        const uint64_t start = 3 * (uint64_t)frame;
        const VkCommandBuffer draw = draws[frame % IN_FLIGHT], show = shows[frame % IN_FLIGHT];
        // As in any renderer, these command buffers must be back from three frames ago.
        if (frame >= IN_FLIGHT) timeline_wait(&renderer, start - 3 * (IN_FLIGHT - 1));

        commands_begin(draw);
        vkCmdFillBuffer(draw, drawn.buffer, 0, BYTES, colour_of(frame));
        commands_submit(&renderer, draw, start);

        const vkpjrt_semaphore_value is_drawn = {(uint64_t)renderer.timeline, start + 1};
        const vkpjrt_semaphore_value is_filtered = {(uint64_t)renderer.timeline, start + 2};
        const vkpjrt_execute_options options = {
            .struct_size = sizeof options,
            .outputs = outputs, .output_count = 2,
            .waits = &is_drawn, .wait_count = 1,
            .signals = &is_filtered, .signal_count = 1,
        };
        check(vkpjrt_executable_execute(filter, arguments, 2, &options, NULL, 2));

        commands_begin(show);
        vkCmdCopyBuffer(show, shown.buffer, film.buffer, 1, &(VkBufferCopy){0, (VkDeviceSize)frame * BYTES, BYTES});
        commands_submit(&renderer, show, start + 2);
    }
    timeline_wait(&renderer, 3 * FRAMES);
    // The history depends on every frame, so this gives the error of any run.
    check(vkpjrt_buffer_wait(history));
    const int right = count_right(film.mapped);
    printf("%d of %d frames are right on %s\n", right, FRAMES, vkpjrt_device_name(device));

    vkpjrt_buffer_free(history);
    vkpjrt_buffer_free(arguments[1]);
    vkpjrt_buffer_free(outputs[1]);
    vkpjrt_executable_free(filter);
    vkpjrt_client_free(client);
    buffer_destroy(&renderer, drawn);
    buffer_destroy(&renderer, shown);
    buffer_destroy(&renderer, film);
    renderer_close(&renderer);
    return right != FRAMES;
}
