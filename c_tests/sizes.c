// A program with unknown sizes: its types and names, specializing it, its blobs, and progress callbacks.
#include "support.h"

#include <pthread.h>

// Adds the sum of y to each element of x, which must have at most 100.
static const char SHIFT[] =
    "func.func @main(%x: tensor<?xf32> loc(\"x\"), %y: tensor<4xf32> loc(\"weights['y']\"))\n"
    "    -> (tensor<?xf32> {jax.result_info = \"shifted\"}) {\n"
    "  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>\n"
    "  %most = stablehlo.constant dense<100> : tensor<i32>\n"
    "  %fits = stablehlo.compare LE, %size, %most : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
    "  stablehlo.custom_call @shape_assertion(%fits, %size) {error_message = \"{0} is too long\",\n"
    "    has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0]\n"
    "    : (tensor<4xf32>, tensor<f32>) -> tensor<f32>\n"
    "  %shape = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>\n"
    "  %sums = stablehlo.dynamic_broadcast_in_dim %sum, %shape, dims = []\n"
    "    : (tensor<f32>, tensor<1xi32>) -> tensor<?xf32>\n"
    "  %shifted = stablehlo.add %x, %sums : tensor<?xf32>\n"
    "  return %shifted : tensor<?xf32>\n"
    "}";

static vkpjrt_compile_options bound = {.struct_size = sizeof bound, .bind_by_name = true};

static vkpjrt_error *shift(const vkpjrt_executable *executable, int64_t size) {
    float values[101];
    for (int index = 0; index < size; index++) values[index] = (float)index;
    const vkpjrt_type type = {VKPJRT_ELEMENT_F32, 1, &size};
    vkpjrt_buffer *x, *shifted;
    OK(vkpjrt_buffer_from_host(vkpjrt_executable_device(executable), 0, &type, values, size * sizeof(float), &x));
    vkpjrt_error *error = vkpjrt_executable_execute(executable, &x, 1, NULL, &shifted, 1);
    vkpjrt_buffer_free(x);
    if (error) return error;
    OK(vkpjrt_buffer_read(shifted, values, size * sizeof(float)));
    for (int index = 0; index < size; index++) CHECK(values[index] == (float)index + 100);
    vkpjrt_buffer_free(shifted);
    return NULL;
}

static vkpjrt_error *specialize(const vkpjrt_executable *executable, int64_t size, vkpjrt_executable **specialized) {
    const vkpjrt_type type = {VKPJRT_ELEMENT_F32, 1, &size};
    return vkpjrt_executable_specialize(executable, &type, 1, NULL, specialized);
}

static void types_and_names(const vkpjrt_executable *any) {
    CHECK(vkpjrt_executable_parameter_count(any) == 1);
    CHECK(vkpjrt_executable_parameter_type(any, 0)->dims[0] == VKPJRT_UNKNOWN_SIZE);
    CHECK(vkpjrt_executable_result_type(any, 0)->dims[0] == VKPJRT_UNKNOWN_SIZE);
    CHECK(strcmp(vkpjrt_executable_parameter_name(any, 0), "x") == 0 && !vkpjrt_executable_parameter_name(any, 1));
    CHECK(strcmp(vkpjrt_executable_result_name(any, 0), "shifted") == 0 && !vkpjrt_executable_result_name(any, 1));
    CHECK(!vkpjrt_executable_parameter_name(NULL, 0) && !vkpjrt_executable_result_name(NULL, 0));

    vkpjrt_executable *seven, *again;
    OK(specialize(any, 7, &seven));
    CHECK(vkpjrt_executable_result_type(seven, 0)->dims[0] == 7);
    CHECK(strcmp(vkpjrt_executable_fingerprint(seven), vkpjrt_executable_fingerprint(any)) == 0);
    OK(shift(seven, 7));
    FAILS(shift(seven, 8), INVALID_ARGUMENT, "argument 0 (x) of main: it is tensor<8xf32>");
    FAILS(specialize(seven, 8, &again), INVALID_ARGUMENT, "tensor<7xf32>");
    OK(specialize(seven, 7, &again));
    vkpjrt_executable_free(again);
    vkpjrt_executable_free(seven);
}

static void bad_arguments(const vkpjrt_executable *any) {
    vkpjrt_executable *none = NULL;
    const vkpjrt_type two[] = {VECTOR, VECTOR}, scalar = {VKPJRT_ELEMENT_F32, 0, NULL};
    const vkpjrt_type integers = {VKPJRT_ELEMENT_I32, 1, FOUR}, no_dims = {VKPJRT_ELEMENT_F32, 1, NULL};
    const vkpjrt_specialize_options unsized = {.struct_size = 0};
    FAILS(specialize(NULL, 1, &none), INVALID_ARGUMENT, "`executable`");
    FAILS(specialize(any, 1, NULL), INVALID_ARGUMENT, "null");
    FAILS(vkpjrt_executable_specialize(any, NULL, 1, NULL, &none), INVALID_ARGUMENT, "`types`");
    FAILS(vkpjrt_executable_specialize(any, two, SIZE_MAX, NULL, &none), INVALID_ARGUMENT, "`types`");
    FAILS(vkpjrt_executable_specialize(any, two, 2, NULL, &none), INVALID_ARGUMENT, "1 arguments (x), but got 2");
    FAILS(vkpjrt_executable_specialize(any, &no_dims, 1, NULL, &none), INVALID_ARGUMENT, "`dims`");
    FAILS(vkpjrt_executable_specialize(any, &scalar, 1, NULL, &none), INVALID_ARGUMENT, "takes tensor<?xf32>");
    FAILS(vkpjrt_executable_specialize(any, &integers, 1, NULL, &none), INVALID_ARGUMENT, "takes tensor<?xf32>");
    FAILS(vkpjrt_executable_specialize(any, two, 1, &unsized, &none), INVALID_ARGUMENT, "struct_size");
    FAILS(specialize(any, VKPJRT_UNKNOWN_SIZE, &none), INVALID_ARGUMENT, "negative");
    FAILS(specialize(any, INT64_MAX, &none), RESOURCE_EXHAUSTED, "limit");
    FAILS(specialize(any, 101, &none), INVALID_ARGUMENT, "101 is too long");
    FAILS(shift(any, 101), INVALID_ARGUMENT, "101 is too long");
    CHECK(!none);
}

static void *shift_four_sizes(void *any) {
    for (int size = 0; size < 4; size++) OK(shift(any, size));
    return NULL;
}

static void threads(vkpjrt_executable *any) {
    pthread_t runners[4];
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&runners[index], NULL, shift_four_sizes, any) == 0);
    for (int index = 0; index < 4; index++) pthread_join(runners[index], NULL);
}

// `order` numbers one of the 24 permutations of client, blob, executable and specialization.
static void free_in_order(int order) {
    vkpjrt_client *client = new_client();
    vkpjrt_blob *blob;
    vkpjrt_executable *any, *five;
    OK(vkpjrt_blob_from_source(SHIFT, strlen(SHIFT), &bound, VKPJRT_PART_TENSORS, &blob));
    OK(vkpjrt_client_deserialize(client, vkpjrt_client_device(client, 0), blob, NULL, &any));
    OK(specialize(any, 5, &five));
    for (int turn = 0; turn < 4; turn++) {
        const int chosen = permuted(order, turn);
        if (chosen == 0) vkpjrt_client_free(client);
        if (chosen == 1) vkpjrt_blob_free(blob);
        if (chosen == 2) vkpjrt_executable_free(any), any = NULL;
        if (chosen == 3) vkpjrt_executable_free(five), five = NULL;
        if (any) OK(shift(any, 5));
        if (five) OK(shift(five, 5));
    }
}

typedef struct {
    int calls, cancelling_call;
    double fraction;
} watcher;

static bool watch(void *data, double fraction) {
    watcher *seen = data;
    CHECK(seen->fraction <= fraction && seen->fraction < 1 && fraction <= 1 && seen->calls != seen->cancelling_call);
    seen->fraction = fraction;
    return ++seen->calls != seen->cancelling_call;
}

enum { COMPILE, LOAD, SPECIALIZE, SAVE };

static vkpjrt_error *attempt(int work, const vkpjrt_client *client, const vkpjrt_executable *any,
                             const vkpjrt_blob *blob, watcher *seen) {
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    const vkpjrt_compile_options compiling = {.struct_size = sizeof compiling, .progress = watch, .progress_data = seen};
    const vkpjrt_load_options loading = {.struct_size = sizeof loading, .progress = watch, .progress_data = seen};
    const vkpjrt_specialize_options specializing = {sizeof specializing, watch, seen};
    vkpjrt_executable *made = NULL;
    vkpjrt_blob *saved = NULL;
    vkpjrt_error *error = work == COMPILE ? vkpjrt_client_compile(client, device, ADD, strlen(ADD), &compiling, &made)
                          : work == LOAD  ? vkpjrt_client_deserialize(client, device, blob, &loading, &made)
                          : work == SAVE  ? vkpjrt_blob_from_source(ADD, strlen(ADD), &compiling, 0, &saved)
                                          : vkpjrt_executable_specialize(any, &VECTOR, 1, &specializing, &made);
    CHECK(!error == (made || saved));
    vkpjrt_executable_free(made);
    vkpjrt_blob_free(saved);
    return error;
}

// Cancels at the first call of the callback, then at the second, and so on until the work gets done.
static void progress(const vkpjrt_blob *blob) {
    const vkpjrt_setting no_cache = {"cache", "off"};
    const vkpjrt_client_options options = {.struct_size = sizeof options, .settings = &no_cache, .setting_count = 1};
    vkpjrt_client *client;
    OK(vkpjrt_client_create(&options, &client));
    vkpjrt_executable *any = compile(client, SHIFT, &bound);
    for (int work = COMPILE; work <= SAVE; work++) {
        vkpjrt_error *error;
        watcher seen = {0, 1, 0};
        for (; (error = attempt(work, client, any, blob, &seen)); seen = (watcher){0, seen.calls + 1, 0})
            FAILS(error, CANCELLED, "progress callback");
        CHECK(seen.fraction == 1 && seen.cancelling_call > (work == SAVE ? 2 : 10));
    }
    OK(shift(any, 4));
    vkpjrt_executable_free(any);
    vkpjrt_client_free(client);
}

int main(void) {
    vkpjrt_weights *weights;
    write_weights("weights.safetensors", 256);
    OK(vkpjrt_weights_open("weights.safetensors", &weights));
    bound.weights = weights;
    vkpjrt_client *client = new_client();

    // The file has a tensor "x" too, and a weight fixes the sizes of its parameter.
    vkpjrt_executable *any = compile(client, SHIFT, &bound);
    CHECK(vkpjrt_executable_parameter_count(any) == 0 && vkpjrt_executable_result_type(any, 0)->dims[0] == 4);
    vkpjrt_executable_free(any);

    const vkpjrt_binding y = {1, "y"};
    bound = (vkpjrt_compile_options){.struct_size = sizeof bound, .weights = weights, .bindings = &y, .binding_count = 1};
    any = compile(client, SHIFT, &bound);
    types_and_names(any);
    bad_arguments(any);
    threads(any);
    for (int order = 0; order < 24; order++) free_in_order(order);

    vkpjrt_blob *blob;
    OK(vkpjrt_executable_serialize(any, VKPJRT_PART_TENSORS | VKPJRT_PART_PROGRAM_CACHE, &blob));
    progress(blob);
    vkpjrt_blob_free(blob);
    vkpjrt_executable_free(any);
    vkpjrt_client_free(client);
    vkpjrt_weights_free(weights);
    return 0;
}
