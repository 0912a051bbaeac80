// Summing 256 MiB of aligned weights adds less than a tenth of that in anonymous memory.
#include "support.h"

enum { ROWS = 65536, COLUMNS = 1024, START = 4096 };

static const char SUM_ROWS[] =
    "func.func @main(%w: tensor<65536x1024xf32>) -> tensor<65536xf32> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %sums = stablehlo.reduce(%w init: %zero) applies stablehlo.add across dimensions = [1]\n"
    "      : (tensor<65536x1024xf32>, tensor<f32>) -> tensor<65536xf32>\n"
    "  return %sums : tensor<65536xf32>\n"
    "}";

// Drivers may allocate through shared mappings, so those count too.
static long anonymous_bytes(void) {
    long total = 0, kibibytes;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) {
        if (sscanf(line, "RssAnon: %ld", &kibibytes) == 1 || sscanf(line, "RssShmem: %ld", &kibibytes) == 1) {
            total += kibibytes * 1024;
        }
    }
    fclose(status);
    return total;
}

static void write_rows(const char *path) {
    const uint64_t length = START - 8;
    FILE *file = fopen(path, "wb");
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", START - 8, "{\"w\":{\"dtype\":\"F32\",\"shape\":[65536,1024],\"data_offsets\":[0,268435456]}}");
    for (int row = 0; row < ROWS; row++) {
        float values[COLUMNS];
        for (int column = 0; column < COLUMNS; column++) values[column] = row % 1000;
        fwrite(values, sizeof values, 1, file);
    }
    CHECK(fclose(file) == 0);
}

int main(void) {
    write_rows("large.safetensors");
    vkpjrt_client *client = new_client();
    const long before = anonymous_bytes();

    vkpjrt_weights *weights;
    OK(vkpjrt_weights_open("large.safetensors", &weights));
    const vkpjrt_binding binding = {0, "w"};
    const vkpjrt_compile_options options = {
        .struct_size = sizeof options, .weights = weights, .bindings = &binding, .binding_count = 1};
    vkpjrt_executable *sum_rows = compile(client, SUM_ROWS, &options);
    vkpjrt_buffer *result;
    static float sums[ROWS];
    OK(vkpjrt_executable_execute(sum_rows, NULL, 0, NULL, &result, 1));
    OK(vkpjrt_buffer_read(result, sums, sizeof sums));
    for (int row = 0; row < ROWS; row++) CHECK(sums[row] == row % 1000 * COLUMNS);

    const double added = anonymous_bytes() - before, size = (double)ROWS * COLUMNS * sizeof(float);
    printf("%.1f MiB of anonymous memory, %.1f%% of the file\n", added / (1 << 20), 100 * added / size);
    CHECK(added < size / 10);

    vkpjrt_buffer_free(result);
    vkpjrt_executable_free(sum_rows);
    vkpjrt_weights_free(weights);
    vkpjrt_client_free(client);
    return remove("large.safetensors");
}
