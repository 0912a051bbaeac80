// Handles are freed in every order, donation consumes only what it may, and threads share handles.
#include "support.h"

#include <pthread.h>

// `order` numbers one of the 24 permutations of client, weights, executable and argument.
static void free_in_order(int order) {
    vkpjrt_client *client = new_client();
    vkpjrt_weights *weights;
    OK(vkpjrt_weights_open("weights.safetensors", &weights));
    const vkpjrt_binding binding = {1, "y"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &binding, .binding_count = 1};
    vkpjrt_executable *add = compile(client, ADD, &options);
    vkpjrt_buffer *x, *sum;
    OK(vkpjrt_weights_get(weights, vkpjrt_client_device(client, 0), "x", &x));
    OK(vkpjrt_executable_execute(add, &x, 1, NULL, &sum, 1));

    for (int turn = 0; turn < 4; turn++) {
        const int chosen = permuted(order, turn);
        if (chosen == 0) vkpjrt_client_free(client);
        if (chosen == 1) vkpjrt_weights_free(weights);
        if (chosen == 2) vkpjrt_executable_free(add), add = NULL;
        if (chosen == 3) vkpjrt_buffer_free(x), x = NULL;
        if (x) CHECK(add ? adds_up(add, x) : holds(x, X));
    }
    CHECK(holds(sum, SUM) && vkpjrt_device_name(vkpjrt_buffer_device(sum))[0]);
    vkpjrt_buffer_free(sum);
}

static void donation(const vkpjrt_executable *add) {
    const vkpjrt_device *device = vkpjrt_executable_device(add);
    CHECK(vkpjrt_executable_parameter_is_donated(add, 0) && !vkpjrt_executable_parameter_is_donated(add, 1));
    vkpjrt_buffer *arguments[] = {upload(device, X), upload(device, Y)}, *sum;
    const size_t first = 0;
    const vkpjrt_execute_options keep = {.struct_size = sizeof keep, .keep = &first, .keep_count = 1};
    OK(vkpjrt_executable_execute(add, arguments, 2, &keep, &sum, 1));
    CHECK(holds(sum, SUM) && holds(arguments[0], X));

    float values[4];
    CHECK(adds_up(add, arguments[0]));
    FAILS(vkpjrt_buffer_read(arguments[0], values, sizeof values), INVALID_ARGUMENT, "donated");
    vkpjrt_buffer_free(sum);
    vkpjrt_buffer_free(arguments[0]);
    vkpjrt_buffer_free(arguments[1]);
}

static void residence(const vkpjrt_device *device) {
    const int64_t backwards = -(int64_t)sizeof(float);
    const float reversed[] = {4, 3, 2, 1};
    vkpjrt_client *other = new_client();
    const vkpjrt_device *destinations[] = {device, vkpjrt_client_device(other, 0)};
    for (vkpjrt_memory from = 0; from < 3; from++) {
        vkpjrt_buffer *source, *copy;
        OK(vkpjrt_buffer_from_strided(device, from, &VECTOR, &reversed[3], &backwards, &source));
        for (int to = 0; to < 6; to++) {
            OK(vkpjrt_buffer_copy_to(source, destinations[to / 3], to % 3, &copy));
            OK(vkpjrt_buffer_wait(copy));
            CHECK(vkpjrt_buffer_is_ready(copy) && vkpjrt_buffer_device(copy) == destinations[to / 3]);
            CHECK((int)vkpjrt_buffer_memory(copy) == to % 3 && holds(copy, X));
            vkpjrt_buffer_free(copy);
        }
        CHECK(vkpjrt_buffer_memory(source) == from && holds(source, X));
        vkpjrt_buffer_free(source);
    }
    vkpjrt_client_free(other);
}

static void *run_25_times(void *add) {
    for (int run = 0; run < 25; run++) {
        vkpjrt_buffer *x = upload(vkpjrt_executable_device(add), X);
        CHECK(adds_up(add, x));
        vkpjrt_buffer_free(x);
    }
    return NULL;
}

static void threads(vkpjrt_executable *add) {
    vkpjrt_run_statistics before = {.struct_size = sizeof before}, after = before;
    OK(vkpjrt_executable_run_statistics(add, &before));
    pthread_t runners[4];
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&runners[index], NULL, run_25_times, add) == 0);
    for (int index = 0; index < 4; index++) pthread_join(runners[index], NULL);
    OK(vkpjrt_executable_run_statistics(add, &after));
    CHECK(after.runs_queued == before.runs_queued + 100);
    CHECK(after.runs_queued == after.runs_done + after.runs_in_flight);
}

int main(void) {
    write_weights("weights.safetensors", 4096);
    vkpjrt_client *client = new_client();
    vkpjrt_executable *add = compile(client, ADD, NULL);
    for (int order = 0; order < 24; order++) free_in_order(order);
    donation(add);
    residence(vkpjrt_client_device(client, 0));
    threads(add);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    return 0;
}
