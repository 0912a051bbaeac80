// Compiles a program, runs it and reads the result.
//     cc first.c $(pkg-config --cflags --libs vkpjrt) && ./a.out
#include <stdio.h>
#include <stdlib.h>
#include <vkpjrt.h>

static const char program[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %square = stablehlo.multiply %x, %x : tensor<4xf32>\n"
    "  return %square : tensor<4xf32>\n"
    "}";

static void check(vkpjrt_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", vkpjrt_error_message(error));
        exit(1);
    }
}

int main(void) {
    vkpjrt_client *client;
    vkpjrt_executable *executable;
    vkpjrt_buffer *argument, *result;
    float x[4] = {1, 2, 3, 4}, y[4];

    check(vkpjrt_client_create(NULL, &client));
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    check(vkpjrt_client_compile(client, device, program, sizeof program - 1, NULL, &executable));
    const vkpjrt_type *type = vkpjrt_executable_parameter_type(executable, 0);
    check(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, type, x, sizeof x, &argument));
    check(vkpjrt_executable_execute(executable, &argument, 1, NULL, &result, 1));
    check(vkpjrt_buffer_read(result, y, sizeof y));
    printf("%g %g %g %g on %s\n", y[0], y[1], y[2], y[3], vkpjrt_device_name(device));

    vkpjrt_buffer_free(result);
    vkpjrt_buffer_free(argument);
    vkpjrt_executable_free(executable);
    vkpjrt_client_free(client);
    return 0;
}
