// Files behave alike on every system: UTF-8 paths, descriptors, and replacing a blob that is mapped.
#include "support.h"

#include <fcntl.h>
#include <unistd.h>

// "Größe-模型.blob", which no single code page of Windows can spell.
#define NAME "Gr\xc3\xb6\xc3\x9f" "e-\xe6\xa8\xa1\xe5\x9e\x8b.blob"

static vkpjrt_client *client;

static void load_and_run(const vkpjrt_blob *blob) {
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_executable *add;
    OK(vkpjrt_client_deserialize(client, device, blob, NULL, &add));
    vkpjrt_buffer *x = upload(device, X);
    CHECK(adds_up(add, x));
    vkpjrt_buffer_free(x);
    vkpjrt_executable_free(add);
}

static uint32_t parts_in_file(void) {
    vkpjrt_blob *blob;
    OK(vkpjrt_blob_from_file(NAME, &blob));
    const uint32_t parts = vkpjrt_blob_parts(blob);
    vkpjrt_blob_free(blob);
    return parts;
}

static void replace_while_mapped(const vkpjrt_blob *older, const vkpjrt_blob *newer) {
    vkpjrt_blob *mapped;
    OK(vkpjrt_blob_write(older, NAME));
    OK(vkpjrt_blob_from_file(NAME, &mapped));
    vkpjrt_error *error = vkpjrt_blob_write(newer, NAME);
    CHECK(parts_in_file() == vkpjrt_blob_parts(error ? older : newer));
#ifdef _WIN32
    if (error) FAILS(error, PERMISSION_DENIED, "free everything that was loaded from it");
#else
    OK(error);
#endif
    load_and_run(mapped);
    vkpjrt_blob_free(mapped);
    OK(vkpjrt_blob_write(newer, NAME));
    CHECK(parts_in_file() == vkpjrt_blob_parts(newer));
}

static void read_from_a_pipe(const vkpjrt_blob *saved) {
    const void *data;
    size_t size;
    int ends[2];
    vkpjrt_blob *piped;
    OK(vkpjrt_blob_bytes(saved, &data, &size));
#ifdef _WIN32
    CHECK(_pipe(ends, 1 << 16, O_BINARY) == 0);
#else
    CHECK(pipe(ends) == 0);
#endif
    // It fits in the pipe, so no other thread need read meanwhile.
    CHECK(size <= 1 << 14 && write(ends[1], data, size) == (int)size && close(ends[1]) == 0);
    OK(vkpjrt_blob_from_descriptor(ends[0], &piped));
    load_and_run(piped);
    vkpjrt_blob_free(piped);
    CHECK(close(ends[0]) == 0);
    FAILS(vkpjrt_blob_from_descriptor(ends[0], &piped), INVALID_ARGUMENT, "cannot use descriptor");
    FAILS(vkpjrt_blob_from_descriptor(1 << 30, &piped), INVALID_ARGUMENT, "cannot use descriptor");
}

int main(void) {
    client = new_client();
    vkpjrt_executable *add = compile(client, ADD, NULL);
    vkpjrt_blob *whole, *program, *none;
    OK(vkpjrt_executable_serialize(add, VKPJRT_PART_PROGRAM_CACHE, &whole));
    OK(vkpjrt_executable_serialize(add, 0, &program));
    replace_while_mapped(program, whole);
    read_from_a_pipe(program);
    FAILS(vkpjrt_blob_from_file(".", &none), INVALID_ARGUMENT, "not a regular file");
#ifdef _WIN32
    CHECK(_waccess(L"Gr\u00f6\u00dfe-\u6a21\u578b.blob", 0) == 0);
    FAILS(vkpjrt_blob_from_file("Gr\xf6\xdf" "e.blob", &none), INVALID_ARGUMENT, "not UTF-8");
#endif
    vkpjrt_blob_free(whole);
    vkpjrt_blob_free(program);
    vkpjrt_executable_free(add);
    vkpjrt_client_free(client);
    return 0;
}
