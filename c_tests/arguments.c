// Bad arguments give an error that names the cause, and leave the outputs alone.
#include "support.h"

static void null_handles(void) {
    CHECK(vkpjrt_client_device_count(NULL) == 0 && !vkpjrt_client_device(NULL, 0));
    CHECK(!vkpjrt_device_name(NULL) && !vkpjrt_device_driver_identity(NULL) && !vkpjrt_device_features(NULL));
    CHECK(!vkpjrt_buffer_type(NULL) && !vkpjrt_buffer_size(NULL) && !vkpjrt_buffer_is_ready(NULL));
    CHECK(!vkpjrt_executable_fingerprint(NULL) && !vkpjrt_executable_result_type(NULL, 0));
    CHECK(!vkpjrt_weights_count(NULL) && !vkpjrt_weights_name(NULL, 0) && !vkpjrt_blob_parts(NULL));
    CHECK(!vkpjrt_error_message(NULL));
    vkpjrt_client_free(NULL);
    vkpjrt_buffer_free(NULL);
    vkpjrt_executable_free(NULL);
    vkpjrt_weights_free(NULL);
    vkpjrt_blob_free(NULL);

    vkpjrt_buffer *buffer = NULL;
    vkpjrt_executable *executable = NULL;
    vkpjrt_weights *weights = NULL;
    vkpjrt_blob *blob = NULL;
    FAILS(vkpjrt_client_create(NULL, NULL), INVALID_ARGUMENT, "null");
    FAILS(vkpjrt_client_compile(NULL, NULL, ADD, 1, NULL, &executable), INVALID_ARGUMENT, "`client`");
    FAILS(vkpjrt_client_deserialize(NULL, NULL, NULL, NULL, &executable), INVALID_ARGUMENT, "`client`");
    FAILS(vkpjrt_buffer_from_host(NULL, 0, &VECTOR, X, sizeof X, &buffer), INVALID_ARGUMENT, "`device`");
    FAILS(vkpjrt_buffer_copy_to(NULL, NULL, 0, &buffer), INVALID_ARGUMENT, "`buffer`");
    FAILS(vkpjrt_buffer_wait(NULL), INVALID_ARGUMENT, "`buffer`");
    FAILS(vkpjrt_executable_execute(NULL, NULL, 0, NULL, NULL, 0), INVALID_ARGUMENT, "`executable`");
    FAILS(vkpjrt_executable_serialize(NULL, 0, &blob), INVALID_ARGUMENT, "`executable`");
    FAILS(vkpjrt_weights_open(NULL, &weights), INVALID_ARGUMENT, "`path`");
    FAILS(vkpjrt_blob_from_memory(NULL, 1, &blob), INVALID_ARGUMENT, "`data`");
    FAILS(vkpjrt_blob_from_descriptor(-1, &blob), INVALID_ARGUMENT, "descriptor");
    CHECK(!buffer && !executable && !weights && !blob);
}

static void count_message(void *count, vkpjrt_log_level level, const char *message) {
    CHECK(level >= VKPJRT_LOG_LEVEL_WARNING && level <= VKPJRT_LOG_LEVEL_DEBUG && message[0]);
    ++*(int *)count;
}

static void options_of_every_size(void) {
    vkpjrt_client *client = NULL;
    const vkpjrt_setting unknown = {"colour", "blue"};
    struct {
        vkpjrt_client_options known;
        size_t newer;
    } longer = {{.settings = &unknown, .setting_count = 1}, 1};
    FAILS(vkpjrt_client_create(&longer.known, &client), INVALID_ARGUMENT, "struct_size");
    longer.known.struct_size = sizeof longer;
    FAILS(vkpjrt_client_create(&longer.known, &client), UNIMPLEMENTED, "newer");
    longer.newer = 0;
    FAILS(vkpjrt_client_create(&longer.known, &client), INVALID_ARGUMENT, "colour");
    longer.known.struct_size = sizeof(size_t);  // The setting is now past the end.
    OK(vkpjrt_client_create(&longer.known, &client));

    vkpjrt_memory_statistics shorter = {.struct_size = 2 * sizeof(size_t), .bytes_limit = 7};
    OK(vkpjrt_device_memory_statistics(vkpjrt_client_device(client, 0), &shorter));
    CHECK(shorter.bytes_limit == 7);
    vkpjrt_client_free(client);

    const vkpjrt_setting latin_1 = {"cache_dir", "caf\xe9"};
    const vkpjrt_client_options foreign = {.struct_size = sizeof foreign, .settings = &latin_1, .setting_count = 1};
    FAILS(vkpjrt_client_create(&foreign, &client), INVALID_ARGUMENT, "cache_dir");

    int count = 0;
    const vkpjrt_client_options logging = {.struct_size = sizeof logging, .log = count_message, .log_data = &count};
    OK(vkpjrt_client_create(&logging, &client));
    vkpjrt_client_free(client);
    CHECK(count > 0);
}

static void bad_buffers(const vkpjrt_device *device) {
    vkpjrt_buffer *buffer = NULL;
    const int64_t negative[] = {-4}, huge[] = {INT64_MAX, INT64_MAX}, strides[] = {0, 0};
    const vkpjrt_type types[] = {
        {99, 1, FOUR}, {VKPJRT_ELEMENT_F32, 1, NULL}, {VKPJRT_ELEMENT_F32, 1, negative}, {VKPJRT_ELEMENT_F32, 2, huge}};
    FAILS(vkpjrt_buffer_from_host(device, 0, NULL, X, sizeof X, &buffer), INVALID_ARGUMENT, "`type`");
    FAILS(vkpjrt_buffer_from_host(device, 0, &types[0], X, sizeof X, &buffer), INVALID_ARGUMENT, "99");
    FAILS(vkpjrt_buffer_from_host(device, 0, &types[1], X, sizeof X, &buffer), INVALID_ARGUMENT, "`dims`");
    FAILS(vkpjrt_buffer_from_host(device, 0, &types[2], X, sizeof X, &buffer), INVALID_ARGUMENT, "negative");
    FAILS(vkpjrt_buffer_from_host(device, 0, &VECTOR, X, 12, &buffer), INVALID_ARGUMENT, "16 bytes");
    FAILS(vkpjrt_buffer_from_host(device, 0, &VECTOR, NULL, 16, &buffer), INVALID_ARGUMENT, "`data`");
    FAILS(vkpjrt_buffer_from_host(device, 3, &VECTOR, X, sizeof X, &buffer), INVALID_ARGUMENT, "memory kind");
    FAILS(vkpjrt_buffer_from_strided(device, 0, &VECTOR, X, NULL, &buffer), INVALID_ARGUMENT, "`byte_strides`");
    vkpjrt_error *too_large = vkpjrt_buffer_from_strided(device, 0, &types[3], X, strides, &buffer);
    CHECK(too_large && vkpjrt_error_code(too_large) != VKPJRT_CODE_INTERNAL && !buffer);
    vkpjrt_error_free(too_large);

    float three[3];
    buffer = upload(device, X);
    FAILS(vkpjrt_buffer_read(buffer, three, sizeof three), INVALID_ARGUMENT, "16 bytes");
    FAILS(vkpjrt_buffer_read(buffer, NULL, sizeof X), INVALID_ARGUMENT, "`data`");
    vkpjrt_buffer_free(buffer);
}

static void bad_runs(const vkpjrt_client *client) {
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_client *other = new_client();
    vkpjrt_executable *add = NULL;
    FAILS(vkpjrt_client_compile(client, device, "func.func @main(", 16, NULL, &add), INVALID_ARGUMENT, "func.func");
    FAILS(vkpjrt_client_compile(client, device, NULL, 0, NULL, &add), INVALID_ARGUMENT, "empty");
    FAILS(vkpjrt_client_compile(other, device, ADD, strlen(ADD), NULL, &add), INVALID_ARGUMENT, "another client");
    add = compile(client, ADD, NULL);
    CHECK(!vkpjrt_executable_parameter_type(add, 2) && !vkpjrt_client_device(client, 99));

    const int64_t square[] = {2, 2};
    const vkpjrt_type integers = {VKPJRT_ELEMENT_I32, 1, FOUR}, matrix = {VKPJRT_ELEMENT_F32, 2, square};
    vkpjrt_buffer *x = upload(device, X), *wrong[] = {NULL, NULL, upload(vkpjrt_client_device(other, 0), Y), NULL};
    OK(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &integers, Y, sizeof Y, &wrong[0]));
    OK(vkpjrt_buffer_from_host(device, VKPJRT_MEMORY_DEVICE, &matrix, Y, sizeof Y, &wrong[1]));
    const char *causes[] = {"tensor<4xi32>", "tensor<2x2xf32>", "device", "argument 1 is null"};
    vkpjrt_buffer *arguments[] = {x, x}, *result = NULL;
    FAILS(vkpjrt_executable_execute(add, arguments, 1, NULL, &result, 1), INVALID_ARGUMENT, "2 arguments");
    FAILS(vkpjrt_executable_execute(add, arguments, 2, NULL, &result, 2), INVALID_ARGUMENT, "1 results");
    FAILS(vkpjrt_executable_execute(add, arguments, 2, NULL, NULL, 1), INVALID_ARGUMENT, "`results`");
    const vkpjrt_execute_options keeping = {.struct_size = sizeof keeping, .keep = (const size_t[]){2}, .keep_count = 1};
    FAILS(vkpjrt_executable_execute(add, arguments, 2, &keeping, &result, 1), INVALID_ARGUMENT, "`keep`");
    for (int index = 0; index < 4; index++) {
        arguments[1] = wrong[index];
        FAILS(vkpjrt_executable_execute(add, arguments, 2, NULL, &result, 1), INVALID_ARGUMENT, causes[index]);
        vkpjrt_buffer_free(wrong[index]);
    }
    // A run that is refused donates nothing.
    CHECK(!result && holds(x, X));

    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(other);
}

int main(void) {
    CHECK(vkpjrt_api_version() == VKPJRT_API_VERSION && strchr(vkpjrt_version(), '.'));
    null_handles();
    options_of_every_size();
    vkpjrt_client *client = new_client();
    bad_buffers(vkpjrt_client_device(client, 0));
    bad_runs(client);
    vkpjrt_client_free(client);
    return 0;
}
