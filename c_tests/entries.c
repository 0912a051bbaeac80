// Blobs of several functions, and blobs and weights inside the caller's memory or inside a larger file.
#include "support.h"

#include <fcntl.h>
#include <unistd.h>

static const char TWO[] =
    "func.func @add(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %sum = stablehlo.add %x, %y : tensor<4xf32>\n"
    "  return %sum : tensor<4xf32>\n"
    "}\n"
    "func.func @first(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }";
enum { OFFSET = 4096 + 48 };

static vkpjrt_blob *save(const char *entry, const vkpjrt_weights *weights) {
    const vkpjrt_binding y = {1, "y"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &y, .binding_count = 1, .entry = entry};
    vkpjrt_blob *blob;
    OK(vkpjrt_blob_from_source(TWO, strlen(TWO), &options, VKPJRT_PART_TENSORS, &blob));
    return blob;
}

static vkpjrt_error *load(const vkpjrt_client *client, const vkpjrt_blob *blob, const char *entry,
                          vkpjrt_executable **executable) {
    const vkpjrt_load_options options = {.struct_size = sizeof options, .entry = entry};
    return vkpjrt_client_deserialize(client, vkpjrt_client_device(client, 0), blob, &options, executable);
}

static bool adds(const vkpjrt_executable *executable) {
    vkpjrt_buffer *x = upload(vkpjrt_executable_device(executable), X);
    const bool is_right = adds_up(executable, x);
    vkpjrt_buffer_free(x);
    return is_right;
}

static bool entry_adds(const vkpjrt_client *client, const vkpjrt_blob *blob, const char *entry) {
    vkpjrt_executable *executable;
    OK(load(client, blob, entry, &executable));
    const bool is_right = adds(executable);
    vkpjrt_executable_free(executable);
    return is_right;
}

static void saving(const vkpjrt_weights *weights) {
    vkpjrt_blob *none = NULL;
    vkpjrt_compile_options options = {.struct_size = sizeof options, .entry = "third"};
    FAILS(vkpjrt_blob_from_source(TWO, strlen(TWO), &options, 0, &none), NOT_FOUND, "first");
    FAILS(vkpjrt_blob_from_source(TWO, strlen(TWO), NULL, 0, &none), INVALID_ARGUMENT, "several");
    FAILS(vkpjrt_blob_from_source(ADD, strlen(ADD), NULL, VKPJRT_PART_PROGRAM_CACHE, &none), INVALID_ARGUMENT, "device");
    FAILS(vkpjrt_blob_from_source(ADD, strlen(ADD), NULL, 4, &none), INVALID_ARGUMENT, "parts");
    FAILS(vkpjrt_blob_from_source(ADD, 20, NULL, 0, &none), INVALID_ARGUMENT, "line 1");
    FAILS(vkpjrt_blob_from_source(NULL, 1, NULL, 0, &none), INVALID_ARGUMENT, "`source`");
    FAILS(vkpjrt_blob_from_source(ADD, strlen(ADD), NULL, 0, NULL), INVALID_ARGUMENT, "null");
    options = (vkpjrt_compile_options){.struct_size = sizeof options, .bind_by_name = true};
    FAILS(vkpjrt_blob_from_source(ADD, strlen(ADD), &options, 0, &none), INVALID_ARGUMENT, "no weights");
    options.weights = weights;
    FAILS(vkpjrt_blob_from_source(ADD, strlen(ADD), &options, 0, &none), INVALID_ARGUMENT, "have no names");
    CHECK(!none);
}

static vkpjrt_blob *merging(const vkpjrt_client *client, const vkpjrt_weights *weights) {
    vkpjrt_blob *parts[] = {save("first", weights), save("add", weights), NULL}, *merged = NULL, *again;
    const char *renamed[] = {NULL, "sum"}, *same[] = {"a", "a"}, *empty[] = {"", "a"};
    FAILS(vkpjrt_blob_merge(NULL, NULL, 2, &merged), INVALID_ARGUMENT, "`blobs`");
    FAILS(vkpjrt_blob_merge(parts, NULL, 0, &merged), INVALID_ARGUMENT, "no blobs");
    FAILS(vkpjrt_blob_merge(parts, NULL, 3, &merged), INVALID_ARGUMENT, "blob 2 is null");
    FAILS(vkpjrt_blob_merge(parts, NULL, SIZE_MAX, &merged), INVALID_ARGUMENT, "`blobs`");
    FAILS(vkpjrt_blob_merge(parts, same, 2, &merged), INVALID_ARGUMENT, "two entries");
    FAILS(vkpjrt_blob_merge(parts, empty, 2, &merged), INVALID_ARGUMENT, "empty");
    FAILS(vkpjrt_blob_merge(parts, NULL, 2, NULL), INVALID_ARGUMENT, "null");
    CHECK(!merged && !vkpjrt_blob_entry_count(NULL) && !vkpjrt_blob_entry_name(NULL, 0));

    OK(vkpjrt_blob_merge(parts, NULL, 2, &again));
    vkpjrt_blob_free(again);
    CHECK(entry_adds(client, parts[1], NULL) && !entry_adds(client, parts[0], NULL));
    OK(vkpjrt_blob_merge(parts, renamed, 2, &merged));
    vkpjrt_blob_free(parts[0]);
    vkpjrt_blob_free(parts[1]);
    CHECK(vkpjrt_blob_entry_count(merged) == 2 && !vkpjrt_blob_entry_name(merged, 2));
    CHECK(!strcmp(vkpjrt_blob_entry_name(merged, 0), "first") && !strcmp(vkpjrt_blob_entry_name(merged, 1), "sum"));
    CHECK(entry_adds(client, merged, "sum") && !entry_adds(client, merged, "first"));

    vkpjrt_executable *none = NULL;
    FAILS(load(client, merged, NULL, &none), INVALID_ARGUMENT, "first, sum");
    FAILS(load(client, merged, "add", &none), NOT_FOUND, "first, sum");
    CHECK(!none);
    return merged;
}

// Writes the bytes at OFFSET in a longer file, and opens that.
static int pack(const void *data, size_t size) {
    static const char filler[OFFSET];
    FILE *file = fopen("pack", "wb");
    CHECK(file && fwrite(filler, OFFSET, 1, file) && fwrite(data, size, 1, file) && fwrite(filler, 100, 1, file));
    CHECK(fclose(file) == 0);
    return open("pack", O_RDONLY);
}

static void ranges(const vkpjrt_client *client, const void *blob_data, size_t blob_size, const void *weights_data,
                   size_t weights_size) {
    vkpjrt_blob *blob = NULL;
    int descriptor = pack(blob_data, blob_size);
    FAILS(vkpjrt_blob_from_descriptor_range(-1, 0, 1, &blob), INVALID_ARGUMENT, "descriptor");
    FAILS(vkpjrt_blob_from_descriptor_range(descriptor, 0, blob_size, &blob), INVALID_ARGUMENT, "not a serialized");
    FAILS(vkpjrt_blob_from_descriptor_range(descriptor, OFFSET, 50, &blob), DATA_LOSS, "truncated");
    FAILS(vkpjrt_blob_from_descriptor_range(descriptor, OFFSET, blob_size + 101, &blob), INVALID_ARGUMENT, "past");
    FAILS(vkpjrt_blob_from_descriptor_range(descriptor, UINT64_MAX, 2, &blob), INVALID_ARGUMENT, "past");
    FAILS(vkpjrt_blob_from_descriptor_range(descriptor, OFFSET, blob_size, NULL), INVALID_ARGUMENT, "null");
    CHECK(!blob);
    OK(vkpjrt_blob_from_descriptor_range(descriptor, OFFSET, blob_size, &blob));
    CHECK(close(descriptor) == 0 && entry_adds(client, blob, "sum"));
    vkpjrt_blob_free(blob);

    vkpjrt_weights *weights = NULL;
    descriptor = pack(weights_data, weights_size);
    FAILS(vkpjrt_weights_from_descriptor_range(-1, 0, 1, &weights), INVALID_ARGUMENT, "descriptor");
    FAILS(vkpjrt_weights_from_descriptor_range(descriptor, OFFSET, weights_size - 1, &weights), INVALID_ARGUMENT, "truncated");
    FAILS(vkpjrt_weights_from_descriptor_range(descriptor, OFFSET, UINT64_MAX, &weights), INVALID_ARGUMENT, "past");
    FAILS(vkpjrt_weights_from_descriptor_range(descriptor, OFFSET, weights_size, NULL), INVALID_ARGUMENT, "null");
    CHECK(!weights);
    OK(vkpjrt_weights_from_descriptor_range(descriptor, OFFSET, weights_size, &weights));
    CHECK(close(descriptor) == 0);
    blob = save("add", weights);
    vkpjrt_weights_free(weights);
    CHECK(entry_adds(client, blob, NULL));
    vkpjrt_blob_free(blob);
}

static int loans;

static void *lend(const void *data, size_t size) {
    void *copy = malloc(size);
    CHECK(copy);
    loans++;
    return memcpy(copy, data, size);
}

static void release(void *copy) {
    loans--;
    free(copy);
}

static void failed_loans(const void *blob_data, size_t blob_size) {
    vkpjrt_blob *blob = NULL;
    vkpjrt_weights *weights = NULL;
    FAILS(vkpjrt_blob_from_borrowed(NULL, 1, release, lend("", 1), &blob), INVALID_ARGUMENT, "`data`");
    FAILS(vkpjrt_blob_from_borrowed(blob_data, 50, release, lend("", 1), &blob), DATA_LOSS, "truncated");
    FAILS(vkpjrt_blob_from_borrowed(blob_data, blob_size, release, lend("", 1), NULL), INVALID_ARGUMENT, "null");
    FAILS(vkpjrt_weights_from_borrowed(NULL, 1, release, lend("", 1), &weights), INVALID_ARGUMENT, "`data`");
    FAILS(vkpjrt_weights_from_borrowed(NULL, 0, release, lend("", 1), &weights), INVALID_ARGUMENT, "truncated");
    FAILS(vkpjrt_weights_from_borrowed(blob_data, blob_size, NULL, NULL, &weights), INVALID_ARGUMENT, "blob, not");
    FAILS(vkpjrt_weights_from_borrowed(blob_data, blob_size, release, lend("", 1), NULL), INVALID_ARGUMENT, "null");
    CHECK(!blob && !weights && loans == 0);
}

// `order` numbers one of the 24 permutations of client, weights, blob and executable.
static void free_in_order(int order, const void *blob_data, size_t blob_size, const void *weights_data,
                          size_t weights_size) {
    vkpjrt_client *client = new_client();
    vkpjrt_weights *weights;
    vkpjrt_blob *blob;
    vkpjrt_executable *add;
    void *weights_copy = lend(weights_data, weights_size), *blob_copy = lend(blob_data, blob_size);
    OK(vkpjrt_weights_from_borrowed(weights_copy, weights_size, release, weights_copy, &weights));
    OK(vkpjrt_blob_from_borrowed(blob_copy, blob_size, release, blob_copy, &blob));
    const vkpjrt_load_options options = {.struct_size = sizeof options, .weights = weights};
    OK(vkpjrt_client_deserialize(client, vkpjrt_client_device(client, 0), blob, &options, &add));
    for (int turn = 0; turn < 4; turn++) {
        const int chosen = permuted(order, turn);
        if (chosen == 0) vkpjrt_client_free(client);
        if (chosen == 1) vkpjrt_weights_free(weights);
        if (chosen == 2) vkpjrt_blob_free(blob);
        if (chosen == 3) vkpjrt_executable_free(add), add = NULL;
        if (add) CHECK(loans == 2 && adds(add));
    }
    CHECK(loans == 0);
}

int main(void) {
    char weights_data[256 + sizeof X + sizeof Y];
    write_weights("weights.safetensors", 256);
    FILE *file = fopen("weights.safetensors", "rb");
    CHECK(file && fread(weights_data, sizeof weights_data, 1, file) && fclose(file) == 0);
    vkpjrt_weights *weights;
    OK(vkpjrt_weights_from_borrowed(weights_data, sizeof weights_data, NULL, NULL, &weights));
    vkpjrt_client *client = new_client();
    saving(weights);
    vkpjrt_blob *merged = merging(client, weights), *bare;

    const void *blob_data;
    size_t blob_size;
    OK(vkpjrt_blob_bytes(merged, &blob_data, &blob_size));
    ranges(client, blob_data, blob_size, weights_data, sizeof weights_data);
    failed_loans(blob_data, blob_size);

    const vkpjrt_binding y = {1, "y"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &y, .binding_count = 1};
    OK(vkpjrt_blob_from_source(ADD, strlen(ADD), &options, 0, &bare));
    OK(vkpjrt_blob_bytes(bare, &blob_data, &blob_size));
    for (int order = 0; order < 24; order++) free_in_order(order, blob_data, blob_size, weights_data, sizeof weights_data);

    vkpjrt_blob_free(bare);
    vkpjrt_blob_free(merged);
    vkpjrt_weights_free(weights);
    vkpjrt_client_free(client);
    return 0;
}
