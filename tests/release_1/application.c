// A program written for release 1, which calls every function of its header. Later releases must run it unedited.
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vkpjrt.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) expect(__LINE__, (call), VKPJRT_CODE_OK)
#define FAILS(call, code) expect(__LINE__, (call), VKPJRT_CODE_##code)

// x - y, with the result in the memory of x.
static const char SUBTRACT[] =
    "func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %0 = stablehlo.subtract %x, %y : tensor<4xf32>\n"
    "  return %0 : tensor<4xf32>\n"
    "}";
static const int64_t FOUR[] = {4};
static const vkpjrt_type VECTOR = {VKPJRT_ELEMENT_F32, 1, FOUR};
static const float X[4] = {10, 20, 30, 40}, Y[4] = {1, 2, 3, 4}, DIFFERENCE[4] = {9, 18, 27, 36};
enum { DATA_START = 256 };

static vkpjrt_client *client;
static const vkpjrt_device *device;

static void fail(int line, const char *what) {
    fprintf(stderr, "line %d: %s\n", line, what);
    exit(1);
}

static void expect(int line, vkpjrt_error *error, vkpjrt_code code) {
    if (vkpjrt_error_code(error) != code) fail(line, error ? vkpjrt_error_message(error) : "the call succeeded");
    if (error && !*vkpjrt_error_message(error)) fail(line, "the error has no message");
    vkpjrt_error_free(error);
}

static vkpjrt_error *compile(const char *source, const vkpjrt_compile_options *options, vkpjrt_executable **made) {
    return vkpjrt_client_compile(client, device, source, strlen(source), options, made);
}

static vkpjrt_buffer *upload(const float values[4]) {
    vkpjrt_buffer *buffer;
    OK(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &VECTOR, values, sizeof X, &buffer));
    return buffer;
}

// Frees the buffer.
static bool held(vkpjrt_buffer *buffer, const float expected[4]) {
    float actual[4];
    OK(vkpjrt_buffer_read(buffer, actual, sizeof actual));
    vkpjrt_buffer_free(buffer);
    return memcmp(actual, expected, sizeof actual) == 0;
}

static bool is_vector(const vkpjrt_type *type) {
    return type->element == VKPJRT_ELEMENT_F32 && type->rank == 1 && type->dims[0] == 4;
}

// Runs SUBTRACT whose y is bound, and frees it.
static bool subtracted(vkpjrt_executable *executable) {
    vkpjrt_buffer *x = upload(X), *result;
    OK(vkpjrt_executable_execute(executable, &x, 1, NULL, &result, 1));
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(executable);
    return held(result, DIFFERENCE);
}

// A safetensors file of one tensor, "y".
static vkpjrt_weights *write_weights(const char *path, const float values[4]) {
    const uint64_t length = DATA_START - 8;
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(&length, sizeof length, 1, file) == 1);
    fprintf(file, "%-*s", (int)length, "{\"y\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[0,16]}}");
    CHECK(fwrite(values, sizeof Y, 1, file) == 1 && fclose(file) == 0);
    vkpjrt_weights *weights;
    OK(vkpjrt_weights_open(path, &weights));
    return weights;
}

static vkpjrt_executable *compile_bound(void) {
    vkpjrt_weights *weights = write_weights("y.safetensors", Y);
    const vkpjrt_binding binding = {1, "y"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &binding, .binding_count = 1};
    vkpjrt_executable *executable;
    OK(compile(SUBTRACT, &options, &executable));
    vkpjrt_weights_free(weights);
    return executable;
}

static void count(void *counter) { __atomic_fetch_add((int *)counter, 1, __ATOMIC_SEQ_CST); }

static void count_info(void *counter, vkpjrt_log_level level, const char *message) {
    if (level == VKPJRT_LOG_LEVEL_INFO && *message) count(counter);
}

static vkpjrt_error *create(const char *name, const char *value, int *messages) {
    const vkpjrt_setting settings[] = {{"cache", "false"}, {name, value}};
    const vkpjrt_client_options options = {
        .struct_size = sizeof options, .settings = settings, .setting_count = 2, .log = count_info, .log_data = messages};
    return vkpjrt_client_create(&options, &client);
}

static void devices(void) {
    CHECK(vkpjrt_api_version() >= 1 && strchr(vkpjrt_version(), '.'));
    CHECK(vkpjrt_client_device_count(client) == 1 && !vkpjrt_client_device(client, 1));
    CHECK(strstr(vkpjrt_device_name(device), "llvmpipe") && strstr(vkpjrt_device_driver(device), "Mesa"));
    CHECK(vkpjrt_device_kind(device) == VKPJRT_KIND_CPU);
    CHECK(vkpjrt_device_features(device) & VKPJRT_FEATURE_UNIFIED_MEMORY);
    CHECK(vkpjrt_device_features(device) & VKPJRT_FEATURE_FLOAT64);
    CHECK(strspn(vkpjrt_device_driver_identity(device), "0123456789abcdef") == 64);

    vkpjrt_buffer *x = upload(X);
    vkpjrt_memory_statistics memory = {.struct_size = sizeof memory};
    OK(vkpjrt_device_memory_statistics(device, &memory));
    CHECK(memory.struct_size == sizeof memory && memory.bytes_limit == 64 << 20);
    CHECK(memory.bytes_in_use >= sizeof X && memory.peak_bytes_in_use >= memory.bytes_in_use);
    vkpjrt_buffer_free(x);
}

static void buffers(void) {
    vkpjrt_buffer *x = upload(X), *other;
    CHECK(is_vector(vkpjrt_buffer_type(x)) && vkpjrt_buffer_size(x) == 16 && vkpjrt_buffer_device(x) == device);
    CHECK(vkpjrt_buffer_memory(x) == VKPJRT_MEMORY_DEVICE && vkpjrt_buffer_backing(x) == VKPJRT_BACKING_OWNED);
    OK(vkpjrt_buffer_copy_to(x, device, VKPJRT_MEMORY_PINNED_HOST, &other));
    OK(vkpjrt_buffer_wait(other));
    CHECK(vkpjrt_buffer_is_ready(other) && vkpjrt_buffer_memory(other) == VKPJRT_MEMORY_PINNED_HOST);
    CHECK(held(other, X) && held(x, X));

    const int64_t backwards[] = {-4};
    OK(vkpjrt_buffer_from_strided(device, VKPJRT_MEMORY_UNPINNED_HOST, &VECTOR, &Y[3], backwards, &other));
    CHECK(held(other, (const float[]){4, 3, 2, 1}));
    FAILS(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &VECTOR, X, 12, &other), INVALID_ARGUMENT);
    FAILS(vkpjrt_buffer_from_file(device, &VECTOR, "missing", 0, &other), NOT_FOUND);

    const int64_t over_the_limit[] = {1 << 25}, still[] = {0};
    const vkpjrt_type large = {VKPJRT_ELEMENT_F32, 1, over_the_limit};
    FAILS(vkpjrt_buffer_from_strided(device, VKPJRT_MEMORY_DEVICE, &large, X, still, &other), RESOURCE_EXHAUSTED);
}

// Whatever the device does with them, the caller sees a byte for each element.
static void narrow_elements(void) {
    static const uint8_t values[] = {1, 15, 0, 9};
    const vkpjrt_type type = {VKPJRT_ELEMENT_U4, 1, FOUR};
    vkpjrt_buffer *buffer;
    uint8_t actual[4];
    OK(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &type, values, 4, &buffer));
    OK(vkpjrt_buffer_read(buffer, actual, 4));
    CHECK(vkpjrt_buffer_size(buffer) == 4 && memcmp(actual, values, 4) == 0);
    vkpjrt_buffer_free(buffer);
}

static void weights(void) {
    vkpjrt_weights *file = write_weights("y.safetensors", Y);
    vkpjrt_buffer *y;
    CHECK(vkpjrt_weights_count(file) == 1 && strcmp(vkpjrt_weights_name(file, 0), "y") == 0);
    CHECK(is_vector(vkpjrt_weights_type(file, 0)) && !vkpjrt_weights_name(file, 1));
    FAILS(vkpjrt_weights_get(file, device, "z", &y), NOT_FOUND);
    OK(vkpjrt_weights_get(file, device, "y", &y));
    vkpjrt_weights_free(file);
    CHECK(vkpjrt_buffer_backing(y) == VKPJRT_BACKING_IMPORTED && held(y, Y));
    OK(vkpjrt_buffer_from_file(device, &VECTOR, "y.safetensors", DATA_START, &y));
    CHECK(held(y, Y));
    FAILS(vkpjrt_weights_open("missing", &file), NOT_FOUND);
}

static void runs(void) {
    vkpjrt_executable *it;
    FAILS(compile("func.func @main(", NULL, &it), INVALID_ARGUMENT);
    FAILS(compile("func.func @main() -> tensor<f32> {\n"
                  "  %0 = stablehlo.custom_call @unknown() : () -> tensor<f32>\n"
                  "  return %0 : tensor<f32>\n"
                  "}", NULL, &it), UNIMPLEMENTED);
    OK(compile(SUBTRACT, NULL, &it));
    CHECK(vkpjrt_executable_device(it) == device && strspn(vkpjrt_executable_fingerprint(it), "0123456789abcdef") == 64);
    CHECK(vkpjrt_executable_parameter_count(it) == 2 && is_vector(vkpjrt_executable_parameter_type(it, 1)));
    CHECK(vkpjrt_executable_result_count(it) == 1 && is_vector(vkpjrt_executable_result_type(it, 0)));
    CHECK(vkpjrt_executable_parameter_is_donated(it, 0) && !vkpjrt_executable_parameter_is_donated(it, 1));

    vkpjrt_buffer *arguments[] = {upload(X), upload(Y)}, *result;
    const size_t first = 0;
    const vkpjrt_execute_options keep = {.struct_size = sizeof keep, .keep = &first, .keep_count = 1};
    FAILS(vkpjrt_executable_execute(it, arguments, 1, NULL, &result, 1), INVALID_ARGUMENT);
    OK(vkpjrt_executable_execute(it, arguments, 2, &keep, &result, 1));
    CHECK(held(result, DIFFERENCE));
    OK(vkpjrt_executable_execute(it, arguments, 2, NULL, &result, 1));
    CHECK(held(result, DIFFERENCE));
    FAILS(vkpjrt_executable_execute(it, arguments, 2, NULL, &result, 1), INVALID_ARGUMENT);
    vkpjrt_buffer_free(arguments[0]);
    CHECK(held(arguments[1], Y));

    vkpjrt_run_statistics statistics = {.struct_size = sizeof statistics};
    OK(vkpjrt_executable_run_statistics(it, &statistics));
    CHECK(statistics.runs_queued == 2 && statistics.runs_in_flight + statistics.runs_done == 2);
    vkpjrt_executable_free(it);
}

static void whole_blobs(void) {
    const uint32_t parts = VKPJRT_PART_TENSORS | VKPJRT_PART_PROGRAM_CACHE;
    vkpjrt_executable *it = compile_bound();
    vkpjrt_blob *saved, *blobs[3], *cut;
    char fingerprint[65];
    strcpy(fingerprint, vkpjrt_executable_fingerprint(it));
    OK(vkpjrt_executable_serialize(it, parts, &saved));
    CHECK(subtracted(it));

    const void *data;
    size_t size;
    OK(vkpjrt_blob_bytes(saved, &data, &size));
    OK(vkpjrt_blob_write(saved, "whole.blob"));
    const int descriptor = open("whole.blob", O_RDONLY);
    OK(vkpjrt_blob_from_memory(data, size, &blobs[0]));
    OK(vkpjrt_blob_from_file("whole.blob", &blobs[1]));
    OK(vkpjrt_blob_from_descriptor(descriptor, &blobs[2]));
    CHECK(close(descriptor) == 0);
    FAILS(vkpjrt_blob_from_memory(data, 60, &cut), DATA_LOSS);
    FAILS(vkpjrt_blob_from_memory(SUBTRACT, sizeof SUBTRACT, &cut), INVALID_ARGUMENT);
    vkpjrt_blob_free(saved);

    for (int index = 0; index < 3; index++) {
        const vkpjrt_load_options options = {
            .struct_size = sizeof options, .skip_weight_check = index == 1, .ignore_program_cache = index == 2};
        vkpjrt_load_report report = {.struct_size = sizeof report};
        CHECK(vkpjrt_blob_parts(blobs[index]) == parts);
        OK(vkpjrt_client_deserialize(client, device, blobs[index], &options, &it));
        vkpjrt_blob_free(blobs[index]);
        OK(vkpjrt_executable_load_report(it, &report));
        CHECK(report.used_tensors && (report.used_plan || options.ignore_program_cache) && *report.text);
        CHECK(strcmp(vkpjrt_executable_fingerprint(it), fingerprint) == 0 && subtracted(it));
    }
}

static vkpjrt_error *load_with(const float y[4], uint32_t parts, vkpjrt_executable **loaded) {
    vkpjrt_executable *bound = compile_bound();
    vkpjrt_weights *file = y ? write_weights("supplied.safetensors", y) : NULL;
    const vkpjrt_load_options options = {.struct_size = sizeof options, .weights = file};
    vkpjrt_blob *blob;
    OK(vkpjrt_executable_serialize(bound, parts, &blob));
    vkpjrt_error *error = vkpjrt_client_deserialize(client, device, blob, &options, loaded);
    vkpjrt_blob_free(blob);
    vkpjrt_weights_free(file);
    vkpjrt_executable_free(bound);
    return error;
}

static void supplied_weights(void) {
    vkpjrt_executable *it;
    FAILS(load_with(NULL, 0, &it), INVALID_ARGUMENT);
    FAILS(load_with(X, 0, &it), INVALID_ARGUMENT);
    OK(load_with(Y, 0, &it));
    CHECK(subtracted(it));
    OK(load_with(Y, VKPJRT_PART_TENSORS, &it));
    CHECK(subtracted(it));
}

// The last handle goes while a run reads borrowed memory and its result is on the way to another client.
static void closing(void) {
    vkpjrt_client *second;
    vkpjrt_executable *it = compile_bound();
    vkpjrt_buffer *x, *result, *copy;
    int releases = 0;
    OK(vkpjrt_client_create(NULL, &second));
    OK(vkpjrt_buffer_from_borrowed(device, &VECTOR, X, sizeof X, count, &releases, &x));
    OK(vkpjrt_executable_execute(it, &x, 1, NULL, &result, 1));
    OK(vkpjrt_buffer_copy_to(result, vkpjrt_client_device(second, 0), VKPJRT_MEMORY_DEVICE, &copy));
    vkpjrt_client_free(client);
    vkpjrt_executable_free(it);
    vkpjrt_buffer_free(x);
    vkpjrt_buffer_free(result);
    vkpjrt_client_free(second);
    CHECK(held(copy, DIFFERENCE) && releases == 1);
}

int main(void) {
    static int messages;
    FAILS(create("no_such_setting", "1", &messages), INVALID_ARGUMENT);
    FAILS(create("devices", "no such device", &messages), NOT_FOUND);
    OK(create("memory_limit", "64M", &messages));
    device = vkpjrt_client_device(client, 0);
    devices();
    buffers();
    narrow_elements();
    weights();
    runs();
    whole_blobs();
    supplied_weights();
    closing();
    CHECK(messages > 0);
    puts("done");
    return 0;
}
