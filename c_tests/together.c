// A program over two devices: compiling, saving and running it, its errors, and every order of freeing.
#include "support.h"

static const char ALL_REDUCE[] =
    "module attributes {mhlo.num_replicas = 2 : i32} {\n"
    "func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {\n"
    "  %sum = \"stablehlo.all_reduce\"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "    %c = stablehlo.add %a, %b : tensor<f32>\n"
    "    stablehlo.return %c : tensor<f32>\n"
    "  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xf32>) -> tensor<4xf32>\n"
    "  return %sum : tensor<4xf32>\n"
    "}}";

typedef struct {
    vkpjrt_client *client;
    vkpjrt_executable *executables[2];
    vkpjrt_buffer *arguments[2];
} pair;

// The second device gets the program through a blob.
static pair new_pair(void) {
    const vkpjrt_setting twice = {"devices", "0,0"};
    const vkpjrt_client_options options = {.struct_size = sizeof options, .settings = &twice, .setting_count = 1};
    pair it;
    vkpjrt_blob *blob;
    OK(vkpjrt_client_create(&options, &it.client));
    const vkpjrt_device *second = vkpjrt_client_device(it.client, 1);
    it.executables[0] = compile(it.client, ALL_REDUCE, NULL);
    OK(vkpjrt_executable_serialize(it.executables[0], VKPJRT_PART_PROGRAM_CACHE, &blob));
    OK(vkpjrt_client_deserialize(it.client, second, blob, NULL, &it.executables[1]));
    vkpjrt_blob_free(blob);
    it.arguments[0] = upload(vkpjrt_client_device(it.client, 0), X);
    it.arguments[1] = upload(second, Y);
    return it;
}

static void check_errors(const pair *it) {
    vkpjrt_executable *const *both = it->executables, *const missing[] = {both[0], NULL};
    vkpjrt_buffer *const *x = it->arguments, *const crossed[] = {x[0], x[0]}, *const absent[] = {x[0], NULL};
    vkpjrt_buffer *sums[2] = {NULL, NULL};
    const vkpjrt_execute_options outputs = {.struct_size = sizeof outputs, .outputs = x, .output_count = 1};
    CHECK(vkpjrt_executable_device_count(both[1]) == 2 && vkpjrt_executable_device_count(NULL) == 0);
    FAILS(vkpjrt_executable_execute(both[0], x, 1, NULL, sums, 1), INVALID_ARGUMENT, "for 2 devices");
    FAILS(vkpjrt_executable_execute_together(NULL, 2, x, 1, NULL, sums, 1), INVALID_ARGUMENT, "executables");
    FAILS(vkpjrt_executable_execute_together(missing, 2, x, 1, NULL, sums, 1), INVALID_ARGUMENT, "executable");
    FAILS(vkpjrt_executable_execute_together(both, 0, x, 1, NULL, sums, 1), INVALID_ARGUMENT, "no device");
    FAILS(vkpjrt_executable_execute_together(both, 1, x, 1, NULL, sums, 1), INVALID_ARGUMENT, "on 2 devices");
    FAILS(vkpjrt_executable_execute_together(both, 2, NULL, 1, NULL, sums, 1), INVALID_ARGUMENT, "arguments");
    FAILS(vkpjrt_executable_execute_together(both, 2, absent, 1, NULL, sums, 1), INVALID_ARGUMENT, "is null");
    FAILS(vkpjrt_executable_execute_together(both, 2, x, 2, NULL, sums, 1), INVALID_ARGUMENT, "takes 1");
    FAILS(vkpjrt_executable_execute_together(both, 2, x, 1, NULL, sums, 2), INVALID_ARGUMENT, "1 results");
    FAILS(vkpjrt_executable_execute_together(both, 2, x, 1, NULL, NULL, 1), INVALID_ARGUMENT, "results");
    FAILS(vkpjrt_executable_execute_together(both, 2, x, 1, &outputs, sums, 1), INVALID_ARGUMENT, "outputs");
    FAILS(vkpjrt_executable_execute_together(both, 2, crossed, 1, NULL, sums, 1), INVALID_ARGUMENT, "device 1");
    // Nothing was donated or written.
    CHECK(holds(x[0], X) && !sums[0] && !sums[1]);
}

int main(void) {
    for (int order = 0; order < 24; order++) {
        pair it = new_pair();
        vkpjrt_buffer *sums[2];
        if (order == 0) check_errors(&it);
        OK(vkpjrt_executable_execute_together(it.executables, 2, it.arguments, 1, NULL, sums, 1));
        for (int turn = 0; turn < 4; turn++) {
            const int what = permuted(order, turn);
            if (what < 2) {
                vkpjrt_executable_free(it.executables[what]);
                vkpjrt_buffer_free(it.arguments[what]);
            } else if (what == 2) {
                vkpjrt_client_free(it.client);
            } else {
                vkpjrt_buffer_free(sums[0]);
            }
        }
        CHECK(holds(sums[1], SUM));
        vkpjrt_buffer_free(sums[1]);
    }
    return 0;
}
