// What the C tests share. Each test is a program that prints the first failure and exits with 1.
#ifndef SUPPORT_H
#define SUPPORT_H

#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkpjrt.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) expect(__FILE__, __LINE__, (call), VKPJRT_CODE_OK, "")
// The call fails with this code, and with a message that holds these words.
#define FAILS(call, code, words) expect(__FILE__, __LINE__, (call), VKPJRT_CODE_##code, (words))

// x + y, with the result in the memory of x.
static const char ADD[] =
    "func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %sum = stablehlo.add %x, %y : tensor<4xf32>\n"
    "  return %sum : tensor<4xf32>\n"
    "}";
static const int64_t FOUR[] = {4};
static const vkpjrt_type VECTOR = {VKPJRT_ELEMENT_F32, 1, FOUR};
static const float X[4] = {1, 2, 3, 4}, Y[4] = {10, 20, 30, 40}, SUM[4] = {11, 22, 33, 44};

static inline void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: %s\n", file, line, what);
    exit(1);
}

static inline void expect(const char *file, int line, vkpjrt_error *error, vkpjrt_code code, const char *words) {
    const char *message = error ? vkpjrt_error_message(error) : "the call succeeded";
    if (vkpjrt_error_code(error) != code || !strstr(message, words)) {
        fprintf(stderr, "expected code %u and \"%s\", got code %u\n", code, words, vkpjrt_error_code(error));
        fail(file, line, message);
    }
    vkpjrt_error_free(error);
}

static inline vkpjrt_client *new_client(void) {
    vkpjrt_client *client;
    OK(vkpjrt_client_create(NULL, &client));
    return client;
}

static inline vkpjrt_executable *compile(const vkpjrt_client *client, const char *source,
                                         const vkpjrt_compile_options *options) {
    vkpjrt_executable *executable;
    OK(vkpjrt_client_compile(client, vkpjrt_client_device(client, 0), source, strlen(source), options, &executable));
    return executable;
}

static inline vkpjrt_buffer *upload(const vkpjrt_device *device, const float values[4]) {
    vkpjrt_buffer *buffer;
    OK(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &VECTOR, values, 4 * sizeof(float), &buffer));
    return buffer;
}

static inline bool holds(const vkpjrt_buffer *buffer, const float expected[4]) {
    float actual[4];
    OK(vkpjrt_buffer_read(buffer, actual, sizeof actual));
    return memcmp(actual, expected, sizeof actual) == 0;
}

// Runs ADD on x, with Y as the second argument if it is still a parameter, and compares with SUM.
static inline bool adds_up(const vkpjrt_executable *add, vkpjrt_buffer *x) {
    vkpjrt_buffer *arguments[] = {x, upload(vkpjrt_executable_device(add), Y)}, *sum;
    OK(vkpjrt_executable_execute(add, arguments, vkpjrt_executable_parameter_count(add), NULL, &sum, 1));
    const bool is_right = holds(sum, SUM);
    vkpjrt_buffer_free(sum);
    vkpjrt_buffer_free(arguments[1]);
    return is_right;
}

// The number at `turn` in one of the 24 permutations of 0 to 3.
static inline int permuted(int order, int turn) {
    int left[] = {0, 1, 2, 3}, count = 4;
    for (; turn > 0; turn--, order /= count--) left[order % count] = left[count - 1];
    return left[order % count];
}

// Writes X and Y as the tensors "x" and "y", from byte `start` of a safetensors file on.
static inline void write_weights(const char *path, int start) {
    const uint64_t length = start - 8;
    FILE *file = fopen(path, "wb");
    CHECK(file);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", start - 8,
            "{\"x\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[0,16]},"
            "\"y\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[16,32]}}");
    fwrite(X, sizeof X, 1, file);
    fwrite(Y, sizeof Y, 1, file);
    CHECK(fclose(file) == 0);
}

#endif
