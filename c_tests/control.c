// Rewriting buffers, completion callbacks, cancelling, and giving memory back.
#include "support.h"

#include <time.h>

// Counts until it reaches its argument. It never reaches a negative one.
static const char COUNT[] =
    "func.func @main(%goal: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>\n"
    "  %count = stablehlo.while(%i = %zero) : tensor<4xf32> cond {\n"
    "    %differs = stablehlo.compare NE, %i, %goal : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>\n"
    "    %first = stablehlo.slice %differs [0:1] : (tensor<4xi1>) -> tensor<1xi1>\n"
    "    %goes_on = stablehlo.reshape %first : (tensor<1xi1>) -> tensor<i1>\n"
    "    stablehlo.return %goes_on : tensor<i1>\n"
    "  } do {\n"
    "    %one = stablehlo.constant dense<1.0> : tensor<4xf32>\n"
    "    %next = stablehlo.add %i, %one : tensor<4xf32>\n"
    "    stablehlo.return %next : tensor<4xf32>\n"
    "  }\n"
    "  return %count : tensor<4xf32>\n"
    "}";
static const float NEVER[4] = {-1, -1, -1, -1}, THREES[4] = {3, 3, 3, 3};

// On a CPU driver this is the device's time too, and a busy machine does not stretch it.
static double seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

static vkpjrt_buffer *count_to(const vkpjrt_executable *count, const float goal[4]) {
    vkpjrt_buffer *argument = upload(vkpjrt_executable_device(count), goal), *result;
    OK(vkpjrt_executable_execute(count, &argument, 1, NULL, &result, 1));
    vkpjrt_buffer_free(argument);
    return result;
}

static bool still_counts(const vkpjrt_executable *count) {
    vkpjrt_buffer *result = count_to(count, THREES);
    const bool is_right = holds(result, THREES);
    vkpjrt_buffer_free(result);
    return is_right;
}

typedef struct {
    int calls;
    vkpjrt_code code;
    char message[64];
} Told;

static void tell(void *data, vkpjrt_code code, const char *message) {
    Told *told = data;
    told->calls++, told->code = code;
    snprintf(told->message, sizeof told->message, "%s", message);
}

static void null_handles(const vkpjrt_device *device) {
    Told told = {0};
    vkpjrt_buffer *x = upload(device, X);
    vkpjrt_buffer_cancel(NULL);
    vkpjrt_device_cancel(NULL);
    CHECK(vkpjrt_device_trim_memory(NULL) == 0);
    FAILS(vkpjrt_buffer_on_ready(NULL, tell, &told), INVALID_ARGUMENT, "`buffer`");
    FAILS(vkpjrt_buffer_on_ready(x, NULL, NULL), INVALID_ARGUMENT, "`callback`");
    FAILS(vkpjrt_buffer_write(NULL, 0, X, 4), INVALID_ARGUMENT, "`buffer`");
    FAILS(vkpjrt_buffer_write(x, 0, NULL, 4), INVALID_ARGUMENT, "`data`");
    CHECK(told.calls == 0 && holds(x, X));
    vkpjrt_buffer_cancel(x);
    OK(vkpjrt_buffer_on_ready(x, tell, &told));
    CHECK(told.calls == 1 && told.code == VKPJRT_CODE_OK && !told.message[0] && holds(x, X));
    vkpjrt_buffer_free(x);
}

static void writes(const vkpjrt_device *device) {
    vkpjrt_buffer *x = upload(device, X);
    FAILS(vkpjrt_buffer_write(x, 4, Y, sizeof Y), INVALID_ARGUMENT, "do not fit");
    FAILS(vkpjrt_buffer_write(x, SIZE_MAX, Y, 4), INVALID_ARGUMENT, "do not fit");
    FAILS(vkpjrt_buffer_write(x, 0, Y, SIZE_MAX), INVALID_ARGUMENT, "`data`");
    OK(vkpjrt_buffer_write(x, sizeof X, NULL, 0));
    OK(vkpjrt_buffer_write(x, 4, Y, 8));
    CHECK(holds(x, (const float[]){1, 10, 20, 4}));
    vkpjrt_buffer_free(x);
}

static void outputs(const vkpjrt_executable *add) {
    const vkpjrt_device *device = vkpjrt_executable_device(add);
    vkpjrt_client *other = new_client();
    vkpjrt_buffer *x = upload(device, X), *y = upload(device, Y), *arguments[] = {x, y}, *sum = x;
    vkpjrt_buffer *wrong[] = {NULL, NULL, upload(vkpjrt_client_device(other, 0), X)};
    OK(vkpjrt_buffer_from_host(device, 0, &(vkpjrt_type){VKPJRT_ELEMENT_I32, 1, FOUR}, X, sizeof X, &wrong[0]));
    OK(vkpjrt_buffer_from_borrowed(device, &VECTOR, Y, sizeof Y, NULL, NULL, &wrong[1]));
    FAILS(vkpjrt_buffer_write(wrong[1], 0, X, sizeof X), INVALID_ARGUMENT, "never written");

    vkpjrt_execute_options options = {.struct_size = sizeof options, .output_count = 1};
    FAILS(vkpjrt_executable_execute(add, arguments, 2, &options, &sum, 1), INVALID_ARGUMENT, "`outputs`");
    const char *causes[] = {"gives tensor<4xf32>", "never written", "another client"};
    for (int index = 0; index < 3; index++) {
        options.outputs = &wrong[index];
        FAILS(vkpjrt_executable_execute(add, arguments, 2, &options, &sum, 1), INVALID_ARGUMENT, causes[index]);
    }
    options.outputs = arguments, options.output_count = 2;
    FAILS(vkpjrt_executable_execute(add, arguments, 2, &options, &sum, 1), INVALID_ARGUMENT, "2 outputs");
    options.outputs = (vkpjrt_buffer *[]){NULL}, options.output_count = 1;
    FAILS(vkpjrt_executable_execute(add, arguments, 2, &options, NULL, 1), INVALID_ARGUMENT, "`results`");
    CHECK(sum == x && holds(x, X) && holds(wrong[1], Y));

    options.outputs = &y;
    OK(vkpjrt_executable_execute(add, arguments, 2, &options, &sum, 1));
    CHECK(!sum && holds(y, SUM));
    FAILS(vkpjrt_buffer_write(x, 0, X, sizeof X), INVALID_ARGUMENT, "donated");
    for (int index = 0; index < 3; index++) vkpjrt_buffer_free(wrong[index]);
    vkpjrt_buffer_free(x);
    vkpjrt_buffer_free(y);
    vkpjrt_client_free(other);
}

static void cancelling(const vkpjrt_executable *count, bool everything) {
    vkpjrt_buffer *endless = count_to(count, NEVER), *unrelated = count_to(count, THREES), *dependent;
    OK(vkpjrt_executable_execute(count, &endless, 1, NULL, &dependent, 1));
    pause_briefly();
    CHECK(!vkpjrt_buffer_is_ready(endless));

    const double start = seconds();
    if (everything) vkpjrt_device_cancel(vkpjrt_executable_device(count));
    else vkpjrt_buffer_cancel(endless);
    FAILS(vkpjrt_buffer_wait(endless), CANCELLED, "cancelled");
    printf("cancelled in %.3f s\n", seconds() - start);
    FAILS(vkpjrt_buffer_wait(dependent), CANCELLED, "cancelled");
    if (everything) FAILS(vkpjrt_buffer_wait(unrelated), CANCELLED, "cancelled");
    else CHECK(holds(unrelated, THREES));
    CHECK(still_counts(count));

    // Only a whole write clears the error.
    FAILS(vkpjrt_buffer_write(endless, 0, X, 4), CANCELLED, "cancelled");
    OK(vkpjrt_buffer_write(endless, 0, X, sizeof X));
    CHECK(holds(endless, X));
    vkpjrt_buffer_free(endless);
    vkpjrt_buffer_free(unrelated);
    vkpjrt_buffer_free(dependent);
}

// `order` numbers one of the 6 permutations of client, executable and the result of an endless run.
static void free_in_order(int order) {
    vkpjrt_client *client = new_client();
    vkpjrt_executable *count = compile(client, COUNT, NULL);
    vkpjrt_buffer *endless = count_to(count, NEVER);
    Told told = {0};
    OK(vkpjrt_buffer_on_ready(endless, tell, &told));
    for (int step = 0; step < 3; step++) {
        CHECK(told.calls == 0);
        const int chosen = (order + step * (order < 3 ? 1 : 2)) % 3;
        if (chosen == 0) vkpjrt_client_free(client);
        if (chosen == 1) vkpjrt_executable_free(count);
        if (chosen == 2) vkpjrt_buffer_free(endless);
    }
    CHECK(told.calls == 1 && told.code == VKPJRT_CODE_CANCELLED && strstr(told.message, "cancelled"));
}

static void a_copy_to_another_client_outlives_its_source(const vkpjrt_device *other) {
    const float many[4] = {300000, 300000, 300000, 300000};
    vkpjrt_client *client = new_client();
    vkpjrt_executable *count = compile(client, COUNT, NULL);
    vkpjrt_buffer *result = count_to(count, many), *copy;
    OK(vkpjrt_buffer_copy_to(result, other, VKPJRT_MEMORY_DEVICE, &copy));
    vkpjrt_buffer_free(result);
    vkpjrt_executable_free(count);
    vkpjrt_client_free(client);
    CHECK(holds(copy, many));
    vkpjrt_buffer_free(copy);
}

static void trimming(const vkpjrt_device *device) {
    static const float zeros[1 << 18];
    vkpjrt_buffer *kept = upload(device, X), *large;
    OK(vkpjrt_buffer_from_host(device, 0, &(vkpjrt_type){VKPJRT_ELEMENT_F32, 1, (int64_t[]){1 << 18}}, zeros, sizeof zeros, &large));
    OK(vkpjrt_buffer_wait(large));
    vkpjrt_buffer_free(large);
    CHECK(vkpjrt_device_trim_memory(device) >= sizeof zeros);
    vkpjrt_memory_statistics now = {.struct_size = sizeof now};
    OK(vkpjrt_device_memory_statistics(device, &now));
    CHECK(now.bytes_pooled == 0 && holds(kept, X));
    vkpjrt_buffer_free(kept);
}

static void choosing_by_uuid(const vkpjrt_device *device) {
    char text[40], *end = text;
    const uint8_t *uuid = vkpjrt_device_uuid(device);
    for (int at = 0; at < 16; at++) end += sprintf(end, at >= 4 && at <= 10 && at % 2 == 0 ? "-%02X" : "%02X", uuid[at]);
    const vkpjrt_setting setting = {"devices", text};
    const vkpjrt_client_options options = {.struct_size = sizeof options, .settings = &setting, .setting_count = 1};
    vkpjrt_client *client;
    OK(vkpjrt_client_create(&options, &client));
    CHECK(memcmp(vkpjrt_device_uuid(vkpjrt_client_device(client, 0)), uuid, 16) == 0);
    vkpjrt_client_free(client);
    text[0] = text[0] == '0' ? '1' : '0';
    vkpjrt_error *error = vkpjrt_client_create(&options, &client);
    CHECK(error);
    vkpjrt_error_free(error);
}

int main(void) {
    vkpjrt_client *client = new_client();
    const vkpjrt_device *device = vkpjrt_client_device(client, 0);
    vkpjrt_executable *add = compile(client, ADD, NULL), *count = compile(client, COUNT, NULL);
    trimming(device);
    null_handles(device);
    writes(device);
    outputs(add);
    CHECK(still_counts(count));
    cancelling(count, false);
    cancelling(count, true);
    for (int order = 0; order < 6; order++) free_in_order(order);
    a_copy_to_another_client_outlives_its_source(device);
    choosing_by_uuid(device);
    vkpjrt_executable_free(add);
    vkpjrt_executable_free(count);
    vkpjrt_client_free(client);
    return 0;
}
