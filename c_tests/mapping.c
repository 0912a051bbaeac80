// Mapped and borrowed memory is used in place where it can be, and is never written.
#include "support.h"

#include <unistd.h>

static bool file_holds_x(const char *path, long offset) {
    float values[4];
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, offset, SEEK_SET) == 0 && fread(values, sizeof values, 1, file) == 1);
    fclose(file);
    return memcmp(values, X, sizeof X) == 0;
}

static void donate_a_mapped_tensor(const vkpjrt_executable *add, int start, vkpjrt_backing backing) {
    const vkpjrt_device *device = vkpjrt_executable_device(add);
    write_weights("weights.safetensors", start);
    vkpjrt_weights *weights;
    OK(vkpjrt_weights_open("weights.safetensors", &weights));
    CHECK(vkpjrt_weights_count(weights) == 2 && strcmp(vkpjrt_weights_name(weights, 1), "y") == 0);
    const vkpjrt_type *type = vkpjrt_weights_type(weights, 0);
    CHECK(type->element == VKPJRT_ELEMENT_F32 && type->rank == 1 && type->dims[0] == 4);

    vkpjrt_buffer *mapped[2];
    FAILS(vkpjrt_weights_get(weights, device, "zeta", &mapped[0]), NOT_FOUND, "zeta");
    OK(vkpjrt_weights_get(weights, device, "x", &mapped[0]));
    OK(vkpjrt_buffer_from_file(device, type, "weights.safetensors", start, &mapped[1]));
    vkpjrt_weights_free(weights);
    for (int index = 0; index < 2; index++) {
        CHECK(vkpjrt_buffer_backing(mapped[index]) == backing);
        CHECK(adds_up(add, mapped[index]) && holds(mapped[index], X));
        vkpjrt_buffer_free(mapped[index]);
    }
    CHECK(file_holds_x("weights.safetensors", start));
}

static void bad_files(const vkpjrt_device *device) {
    vkpjrt_weights *weights = NULL;
    vkpjrt_buffer *buffer = NULL;
    FAILS(vkpjrt_weights_open("missing", &weights), NOT_FOUND, "missing");
    write_weights("short", 256);
    FAILS(vkpjrt_buffer_from_file(device, &VECTOR, "short", 256 + 20, &buffer), INVALID_ARGUMENT, "short");
    FAILS(vkpjrt_buffer_from_file(device, &VECTOR, "short", UINT64_MAX, &buffer), INVALID_ARGUMENT, "short");
    CHECK(truncate("short", 256 + 20) == 0);
    FAILS(vkpjrt_weights_open("short", &weights), INVALID_ARGUMENT, "short");
    CHECK(!weights && !buffer);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void donate_borrowed_memory(void) {
    char *const memory = malloc(2 * 4096);
    void *const page = memory + -(uintptr_t)memory % 4096;
    memcpy(memset(page, 0, 4096), X, sizeof X);
    vkpjrt_client *client = new_client();
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_executable *add = compile(client, ADD, NULL);

    int releases = 0;
    vkpjrt_buffer *x;
    FAILS(vkpjrt_buffer_from_borrowed(device, &VECTOR, page, 3, count_release, &releases, &x), INVALID_ARGUMENT, "size");
    CHECK(releases == 1);
    OK(vkpjrt_buffer_from_borrowed(device, &VECTOR, page, sizeof X, count_release, &releases, &x));
    CHECK(adds_up(add, x) && holds(x, X) && memcmp(page, X, sizeof X) == 0);
    CHECK(releases == 1 || vkpjrt_buffer_backing(x) == VKPJRT_BACKING_COPIED);
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    CHECK(releases == 2);
    free(memory);
}

// The argument "imports" says that the device can use host memory in place.
int main(int argc, char **argv) {
    vkpjrt_client *client = new_client();
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_executable *add = compile(client, ADD, NULL);
    const bool imports = argc > 1 && strcmp(argv[1], "imports") == 0;
    donate_a_mapped_tensor(add, 256, imports ? VKPJRT_BACKING_IMPORTED : VKPJRT_BACKING_COPIED);
    donate_a_mapped_tensor(add, 8285, VKPJRT_BACKING_COPIED);
    bad_files(device);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    donate_borrowed_memory();
    return 0;
}
