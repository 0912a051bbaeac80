// Every choice of parts is saved, and loaded by a new client from memory, a file and a descriptor.
#include "support.h"

#include <fcntl.h>
#include <unistd.h>

static void load_and_run(vkpjrt_blob *blob, uint32_t parts, const vkpjrt_weights *weights, const char *fingerprint) {
    const vkpjrt_setting no_cache = {"cache", "off"};
    const vkpjrt_client_options settings = {.struct_size = sizeof settings, .settings = &no_cache, .setting_count = 1};
    vkpjrt_client *client;
    OK(vkpjrt_client_create(&settings, &client));
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    CHECK(vkpjrt_blob_parts(blob) == parts);

    vkpjrt_executable *add;
    vkpjrt_load_options options = {.struct_size = sizeof options};
    if (!(parts & VKPJRT_PART_TENSORS)) {
        FAILS(vkpjrt_client_deserialize(client, device, blob, &options, &add), INVALID_ARGUMENT, "weights");
        options.weights = weights;
    }
    OK(vkpjrt_client_deserialize(client, device, blob, &options, &add));
    vkpjrt_blob_free(blob);
    CHECK(strcmp(vkpjrt_executable_fingerprint(add), fingerprint) == 0);

    vkpjrt_load_report report = {.struct_size = sizeof report};
    OK(vkpjrt_executable_load_report(add, &report));
    CHECK(report.used_tensors == !!(parts & VKPJRT_PART_TENSORS));
    CHECK(report.used_plan == !!(parts & VKPJRT_PART_PROGRAM_CACHE) && report.text[0]);

    vkpjrt_buffer *x = upload(device, X);
    CHECK(adds_up(add, x));
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
}

int main(void) {
    vkpjrt_client *client = new_client();
    vkpjrt_weights *weights;
    write_weights("weights.safetensors", 256);
    OK(vkpjrt_weights_open("weights.safetensors", &weights));
    const vkpjrt_binding binding = {1, "y"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &binding, .binding_count = 1};
    vkpjrt_executable *add = compile(client, ADD, &options);
    const char *fingerprint = vkpjrt_executable_fingerprint(add);
    CHECK(strlen(fingerprint) == 64 && vkpjrt_executable_parameter_count(add) == 1);

    vkpjrt_blob *saved, *loaded[3];
    FAILS(vkpjrt_executable_serialize(add, 4, &saved), INVALID_ARGUMENT, "parts");
    FAILS(vkpjrt_blob_from_memory(ADD, sizeof ADD, &saved), INVALID_ARGUMENT, "not a serialized");
    for (uint32_t parts = 0; parts < 4; parts++) {
        const void *data;
        size_t size;
        OK(vkpjrt_executable_serialize(add, parts, &saved));
        OK(vkpjrt_blob_bytes(saved, &data, &size));
        OK(vkpjrt_blob_write(saved, "add.blob"));
        const int descriptor = open("add.blob", O_RDONLY);
        OK(vkpjrt_blob_from_memory(data, size, &loaded[0]));
        OK(vkpjrt_blob_from_file("add.blob", &loaded[1]));
        OK(vkpjrt_blob_from_descriptor(descriptor, &loaded[2]));
        CHECK(close(descriptor) == 0);
        vkpjrt_blob_free(saved);
        for (int index = 0; index < 3; index++) load_and_run(loaded[index], parts, weights, fingerprint);
    }

    vkpjrt_executable_free(add);
    vkpjrt_weights_free(weights);
    vkpjrt_client_free(client);
    return 0;
}
