// PJRT on the caller's own VkDevice: views, device pointers, raw buffers and semaphores as streams.
#include "lending.h"
#include "pjrt_support.h"

#include "xla/pjrt/c/pjrt_c_api_raw_buffer_extension.h"
#include "xla/pjrt/c/pjrt_c_api_stream_extension.h"

const PJRT_Api *GetPjrtApi(void);

static PJRT_Client *client;
static PJRT_Device *device;
static const PJRT_RawBuffer_Extension *raw;
static const PJRT_Stream_Extension *streams;

#define RAW(function, name, ...) CALL_IN(raw, RawBuffer_##function, name, __VA_ARGS__)

static const void *extension(PJRT_Extension_Type type) {
    const PJRT_Extension_Base *found = api->extension_start;
    while (found->type != type) found = found->next;
    return found;
}

static void await(PJRT_Event *event) {
    CALL(Event_Await, awaited, .event = event);
    CALL(Event_Destroy, destroyed, .event = event);
}

static void destroy(PJRT_Buffer *buffer) {
    CALL(Buffer_Destroy, destroyed, .buffer = buffer);
}

static bool reads(PJRT_Buffer *buffer, const float expected[4]) {
    float actual[4];
    CALL(Buffer_CopyRawToHost, read, .buffer = buffer, .dst = actual, .transfer_size = sizeof actual);
    await(read.event);
    return memcmp(actual, expected, sizeof actual) == 0;
}

static PJRT_Buffer *put(const float values[4]) {
    CALL(Client_BufferFromHostBuffer, made, .client = client, .data = values, .type = PJRT_Buffer_Type_F32, .dims = FOUR,
         .num_dims = 1, .device = device);
    await(made.done_with_host_buffer);
    return made.buffer;
}

static PJRT_Buffer *add_y(PJRT_Buffer *x) {
    const PJRT_Program program = {PJRT_Program_STRUCT_SIZE, NULL, (char *)ADD, sizeof ADD - 1, "mlir", 4};
    CALL(Client_Compile, compiled, .client = client, .program = &program);
    PJRT_Buffer *arguments[] = {x, put(Y)}, *sum;
    CALL(LoadedExecutable_Execute, ran, .executable = compiled.executable, .num_devices = 1, .num_args = 2,
         .argument_lists = (PJRT_Buffer *const *[]){arguments}, .output_lists = (PJRT_Buffer **[]){&sum});
    CALL(LoadedExecutable_Destroy, destroyed, .executable = compiled.executable);
    destroy(arguments[1]);
    return sum;
}

static void count_delete(void *pointer, void *count) {
    *(int *)count += pointer != NULL;
}

static PJRT_Client_CreateViewOfDeviceBuffer_Args view_of(void *pointer) {
    return (PJRT_Client_CreateViewOfDeviceBuffer_Args){
        .struct_size = PJRT_Client_CreateViewOfDeviceBuffer_Args_STRUCT_SIZE, .client = client, .device_buffer_ptr = pointer,
        .dims = FOUR, .num_dims = 1, .element_type = PJRT_Buffer_Type_F32, .device = device};
}

static void a_donated_view_gets_the_result_between_two_semaphore_values(Buffer memory, int *deletes) {
    vkpjrt_vulkan_buffer part = part_of(memory, 8);
    const vkpjrt_semaphore_value filled = ahead(1), added = ahead(2);
    PJRT_Client_CreateViewOfDeviceBuffer_Args view = view_of(&part);
    view.on_delete_callback = count_delete, view.on_delete_callback_arg = deletes;
    CHECK(is_error(api->PJRT_Client_CreateViewOfDeviceBuffer(&view), PJRT_Error_Code_INVALID_ARGUMENT) && *deletes == 1);

    VkCommandBuffer fill;
    commands_allocate(&renderer, 1, &fill);
    commands_begin(fill);
    vkCmdUpdateBuffer(fill, memory.buffer, 16, sizeof X, X);
    commands_submit(&renderer, fill, filled.value - 1);
    part.offset = 16, view.stream = (intptr_t)&filled;
    CHECK(!api->PJRT_Client_CreateViewOfDeviceBuffer(&view));
    PJRT_Buffer *sum = add_y(view.buffer);
    PJRT_Wait_Until_Buffer_Ready_On_Stream_Args signal = {sizeof signal, 0, sum};
    CHECK(is_error(streams->wait_stream(&signal), PJRT_Error_Code_INVALID_ARGUMENT));
    signal.stream = (intptr_t)&added;
    CHECK(!streams->wait_stream(&signal));
    timeline_wait(&renderer, added.value);
    CHECK(memcmp((char *)memory.mapped + 16, SUM, sizeof SUM) == 0 && *deletes == 1);
    destroy(view.buffer);
    destroy(sum);
}

static void an_external_reference_keeps_memory_from_a_donation(void) {
    PJRT_Buffer *x = put(X);
    CALL(Buffer_IncreaseExternalReferenceCount, held, .buffer = x);
    CALL(Buffer_OpaqueDeviceMemoryDataPointer, asked, .buffer = x);
    PJRT_Client_CreateViewOfDeviceBuffer_Args view = view_of(asked.device_memory_ptr);
    CHECK(!api->PJRT_Client_CreateViewOfDeviceBuffer(&view));
    PJRT_Buffer *sum = add_y(x);
    CALL(Buffer_IsDeleted, state, .buffer = x);
    CHECK(state.is_deleted && reads(sum, SUM) && reads(view.buffer, X));
    destroy(view.buffer);
    CALL(Buffer_DecreaseExternalReferenceCount, let_go, .buffer = x);
    CHECK(is_error(api->PJRT_Buffer_DecreaseExternalReferenceCount(&let_go), PJRT_Error_Code_INVALID_ARGUMENT));
    CHECK(is_error(api->PJRT_Buffer_IncreaseExternalReferenceCount(&held), PJRT_Error_Code_INVALID_ARGUMENT));
    destroy(x);
    destroy(sum);
}

static void raw_buffers(void) {
    PJRT_Buffer *x = put(X);
    RAW(CreateRawAliasOfBuffer, made, .buffer = x);
    PJRT_RawBuffer *alias = made.raw_buffer;
    RAW(GetOnDeviceSizeInBytes, size, .buffer = alias);
    RAW(GetMemorySpace, space, .buffer = alias);
    RAW(GetHostPointer, host, .buffer = alias);
    CALL(Buffer_Memory, memory, .buffer = x);
    CHECK(size.on_device_size_in_bytes == sizeof X && space.memory_space == memory.memory && !host.host_pointer);
    CHECK(alias->vtable->is_mutable(alias) && alias->vtable->get_on_device_size_in_bytes(alias) == sizeof X);
    CHECK(is_error(alias->vtable->slice(alias, 0, 4, &made.raw_buffer), PJRT_Error_Code_UNIMPLEMENTED));

    RAW(CopyRawHostToDevice, write, .buffer = alias, .src = Y, .offset = 8, .transfer_size = 8);
    await(write.event);
    CHECK(reads(x, (const float[]){1, 2, 10, 20}));
    destroy(x);
    alias->vtable->inc_ref(alias);
    RAW(Destroy, destroyed, .buffer = alias);
    float middle[2];
    RAW(CopyRawDeviceToHost, read, .buffer = alias, .dst = middle, .offset = 4, .transfer_size = sizeof middle);
    await(read.event);
    CHECK(middle[0] == 2 && middle[1] == 10);

    const int64_t ranges[][2] = {{-4, 8}, {0, -1}, {12, 8}, {INT64_MAX, INT64_MAX}};
    for (int index = 0; index < 4; index++) {
        read.offset = write.offset = ranges[index][0];
        read.transfer_size = write.transfer_size = ranges[index][1];
        CHECK(is_error(raw->PJRT_RawBuffer_CopyRawDeviceToHost(&read), PJRT_Error_Code_INVALID_ARGUMENT));
        CHECK(is_error(raw->PJRT_RawBuffer_CopyRawHostToDevice(&write), PJRT_Error_Code_INVALID_ARGUMENT));
    }
    read.offset = 0, read.transfer_size = 4, read.dst = NULL;
    CHECK(is_error(raw->PJRT_RawBuffer_CopyRawDeviceToHost(&read), PJRT_Error_Code_INVALID_ARGUMENT));
    alias->vtable->dec_ref(alias);
    read.buffer = NULL;
    CHECK(is_error(raw->PJRT_RawBuffer_CopyRawDeviceToHost(&read), PJRT_Error_Code_INVALID_ARGUMENT));
    RAW(Destroy, nothing, .buffer = NULL);
}

int main(void) {
    api = GetPjrtApi();
    raw = extension(PJRT_Extension_Type_RawBuffer), streams = extension(PJRT_Extension_Type_Stream);
    const vkpjrt_vulkan_device vulkan = open_renderer();
    const Buffer memory = buffer_create(&renderer, 64, USAGE, 1);
    const PJRT_NamedValue option = {.name = "vulkan", .name_size = 6, .type = PJRT_NamedValue_kInt64, .int64_value = (intptr_t)&vulkan};
    CALL(Client_Create, created, .create_options = &option, .num_options = 1);
    CALL(Client_LookupDevice, found, .client = created.client);
    client = created.client, device = found.device;

    int deletes = 0;
    a_donated_view_gets_the_result_between_two_semaphore_values(memory, &deletes);
    an_external_reference_keeps_memory_from_a_donation();
    raw_buffers();
    CALL(Client_Destroy, destroyed, .client = client);
    CHECK(deletes == 2);
    buffer_destroy(&renderer, memory);
    renderer_close(&renderer);
    return 0;
}
