// What JAX never does with the PJRT table: short and long structs, host layouts, and its own events.
#include "pjrt_support.h"

#include <dlfcn.h>

// With no struct every function fails, and with a struct of zeros none crashes.
static void every_slot_survives_null(void) {
    // The first two slots return nothing.
    typedef PJRT_Error *Slot(void *);
    for (size_t offset = offsetof(PJRT_Api, PJRT_Error_GetCode); offset < api->struct_size; offset += sizeof(Slot *)) {
        Slot *slot;
        memcpy(&slot, (const char *)api + offset, sizeof slot);
        PJRT_Error *error = slot(NULL);
        CALL(Error_GetCode, got, .error = error);
        CHECK(got.code == PJRT_Error_Code_INVALID_ARGUMENT || got.code == PJRT_Error_Code_UNIMPLEMENTED);
        CHECK(is_error(error, got.code));

        size_t zeros[64] = {sizeof zeros};
        // These two need no input, and would leak what they make.
        const bool creates = slot == (Slot *)api->PJRT_Event_Create || slot == (Slot *)api->PJRT_Client_Create;
        if (!creates && (error = slot(zeros))) error->vtable->destroy(error);
    }
}

static void structs_of_other_sizes(PJRT_Device *device) {
    const size_t shorter = offsetof(PJRT_Device_MemoryStats_Args, num_allocs);
    PJRT_Device_MemoryStats_Args *older = calloc(1, shorter);  // The sanitizer sees any access past its end.
    memcpy(older, &(PJRT_Device_MemoryStats_Args){.struct_size = shorter, .device = device}, shorter);
    CHECK(!api->PJRT_Device_MemoryStats(older));
    CHECK(((const char *)older)[offsetof(PJRT_Device_MemoryStats_Args, peak_bytes_in_use_is_set)]);
    free(older);

    struct {
        PJRT_Device_MemoryStats_Args known;
        int64_t newer;
    } longer = {{.struct_size = sizeof longer, .device = device}, 7};
    CHECK(!api->PJRT_Device_MemoryStats(&longer.known) && longer.known.bytes_limit_is_set && longer.newer == 7);
}

static void read_in_another_order(PJRT_Buffer *matrix) {
    int64_t order[] = {0, 1};
    PJRT_Buffer_MemoryLayout layout = {.tiled = {.minor_to_major = order, .minor_to_major_size = 2}};
    int16_t columns[6];
    CALL(Buffer_ToHostBuffer, size, .src = matrix);
    CHECK(size.dst_size == sizeof columns);
    CALL(Buffer_ToHostBuffer, read, .src = matrix, .host_layout = &layout, .dst = columns, .dst_size = sizeof columns);
    CALL(Event_Await, awaited, .event = read.event);
    CALL(Event_Destroy, destroyed, .event = read.event);
    CHECK(memcmp(columns, (int16_t[]){1, 4, 2, 5, 3, 6}, sizeof columns) == 0);

    order[0] = 1;
    CHECK(is_error(api->PJRT_Buffer_ToHostBuffer(&read), PJRT_Error_Code_INVALID_ARGUMENT));
    read.host_layout = NULL, read.dst_size = 3;
    CHECK(is_error(api->PJRT_Buffer_ToHostBuffer(&read), PJRT_Error_Code_INVALID_ARGUMENT));
}

typedef struct {
    PJRT_Event *event;
    PJRT_Error_Code code;
    bool was_told;
} Waiter;

static void check_and_destroy(PJRT_Error *error, void *data) {
    Waiter *waiter = data;
    waiter->was_told = waiter->code == PJRT_Error_Code_OK ? !error : is_error(error, waiter->code);
    CALL(Event_Destroy, destroyed, .event = waiter->event);
}

static void events_set_by_the_host(void) {
    for (PJRT_Error_Code code = PJRT_Error_Code_OK; code <= PJRT_Error_Code_UNAUTHENTICATED; code++) {
        CALL(Event_Create, made, .event = NULL);
        Waiter waiter = {made.event, code, false};
        CALL(Event_OnReady, waiting, .event = made.event, .callback = check_and_destroy, .user_arg = &waiter);
        CALL(Event_IsReady, asked, .event = made.event);
        CHECK(!asked.is_ready && !waiter.was_told);
        CALL(Event_Set, set, .event = made.event, .error_code = code, .error_message = "gone", .error_message_size = 4);
        CHECK(waiter.was_told);
    }
}

// The header of version 0.54 has both outputs, but states the size without the second.
static void attributes_for_an_old_host(void) {
    PJRT_Plugin_Attributes_Args asked = {.struct_size = offsetof(PJRT_Plugin_Attributes_Args, num_attributes)};
    CHECK(!api->PJRT_Plugin_Attributes(&asked) && asked.num_attributes == 2);
    CHECK(asked.attributes[0].type == PJRT_NamedValue_kInt64List && asked.attributes[0].value_size == 3);
}

static void null_handles_may_be_destroyed(void) {
    api->PJRT_Error_Destroy(&(PJRT_Error_Destroy_Args){.struct_size = PJRT_Error_Destroy_Args_STRUCT_SIZE});
    CALL(Event_Destroy, event, .event = NULL);
    CALL(Client_Destroy, client, .client = NULL);
    CALL(Buffer_Destroy, buffer, .buffer = NULL);
    CALL(Executable_Destroy, executable, .executable = NULL);
    CALL(LoadedExecutable_Destroy, loaded, .executable = NULL);
    CALL(CopyToDeviceStream_Destroy, stream, .stream = NULL);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    void *library = dlopen(argv[1], RTLD_NOW);
    api = (__extension__(const PJRT_Api *(*)(void)) dlsym(library, "GetPjrtApi"))();
    every_slot_survives_null();
    events_set_by_the_host();
    attributes_for_an_old_host();
    null_handles_may_be_destroyed();

    const PJRT_NamedValue limit = {.name = "memory_limit", .name_size = 12, .type = PJRT_NamedValue_kInt64, .int64_value = 1 << 28};
    CALL(Client_Create, created, .create_options = &limit, .num_options = 1);
    CALL(Client_LookupDevice, found, .client = created.client);
    CALL(Device_MemoryStats, statistics, .device = found.device);
    CHECK(statistics.bytes_limit == limit.int64_value);
    structs_of_other_sizes(found.device);

    const int16_t rows[] = {1, 2, 3, 4, 5, 6};
    const int64_t dims[] = {2, 3};
    CALL(Client_BufferFromHostBuffer, uploaded, .client = created.client, .data = rows, .type = PJRT_Buffer_Type_S16,
         .dims = dims, .num_dims = 2, .device = found.device);
    CALL(Event_Destroy, event_destroyed, .event = uploaded.done_with_host_buffer);
    // A buffer outlives its client.
    CALL(Client_Destroy, client_destroyed, .client = created.client);
    read_in_another_order(uploaded.buffer);
    CALL(Buffer_Destroy, buffer_destroyed, .buffer = uploaded.buffer);
    return 0;
}
