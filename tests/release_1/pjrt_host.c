// A PJRT host written for release 1, which calls every entry that it implemented. Later releases must run it unedited.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define ARGUMENTS(function, name, ...) \
    PJRT_##function##_Args name = {.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}
// These declare `name` as a function's arguments, and call it.
#define CALL_IN(table, function, name, ...) \
    ARGUMENTS(function, name, __VA_ARGS__); \
    expect(__LINE__, table->PJRT_##function(&name), PJRT_Error_Code_OK)
#define CALL(...) CALL_IN(api, __VA_ARGS__)
// These are for a call whose outputs do not matter.
#define GIVES(code, function, ...)                                            \
    do {                                                                      \
        ARGUMENTS(function, given, __VA_ARGS__);                              \
        expect(__LINE__, api->PJRT_##function(&given), PJRT_Error_Code_##code); \
    } while (0)
#define DO(...) GIVES(OK, __VA_ARGS__)
#define IS(field, text) is(field, field##_size, text)

// x - y, where y comes from the host. The result takes the memory of x.
static char SUBTRACT[] =
    "module @subtract { func.func @main(%x: tensor<2x2xf32> {tf.aliasing_output = 0 : i32}) -> tensor<2x2xf32> {\n"
    "  %token = stablehlo.after_all : !stablehlo.token\n"
    "  %y:2 = \"stablehlo.recv\"(%token) {channel_handle = #stablehlo.channel_handle<handle = 5, type = 3>,\n"
    "    is_host_transfer = true} : (!stablehlo.token) -> (tensor<2x2xf32>, !stablehlo.token)\n"
    "  %0 = stablehlo.subtract %x, %y#0 : tensor<2x2xf32>\n"
    "  return %0 : tensor<2x2xf32>\n"
    "}}";
// A CompileOptionsProto for one replica of one partition.
static const char OPTIONS[] = "\x1a\x04\x20\x01\x28\x01";
static const int64_t SQUARE[] = {2, 2};
static float X[] = {10, 20, 30, 40}, Y[] = {1, 2, 3, 4}, DIFFERENCE[] = {9, 18, 27, 36};

const PJRT_Api *GetPjrtApi(void);
static const PJRT_Api *api;
static const PJRT_Layouts_Extension *layouts;
static const PJRT_Shardings_Extension *shardings;
static PJRT_Client *client;
static PJRT_Device *device;
static PJRT_Memory *const *memories;

static void fail(int line, const char *what) {
    fprintf(stderr, "line %d: %s\n", line, what);
    exit(1);
}

static void ignore_payload(const char *key, size_t key_size, const char *value, size_t value_size, void *data) {
    (void)key, (void)key_size, (void)value, (void)value_size, (void)data;
}

static void expect(int line, PJRT_Error *error, PJRT_Error_Code code) {
    if (!error) {
        if (code != PJRT_Error_Code_OK) fail(line, "the call succeeded");
        return;
    }
    ARGUMENTS(Error_Message, said, .error = error);
    api->PJRT_Error_Message(&said);
    CALL(Error_GetCode, got, .error = error);
    if (got.code != code || said.message_size == 0) fail(line, strndup(said.message, said.message_size));
    DO(Error_ForEachPayload, .error = error, .visitor = ignore_payload);
    ARGUMENTS(Error_Destroy, destroyed, .error = error);
    api->PJRT_Error_Destroy(&destroyed);
}

static bool is(const char *actual, size_t size, const char *expected) {
    return size == strlen(expected) && memcmp(actual, expected, size) == 0;
}

static const PJRT_NamedValue *named(const PJRT_NamedValue *values, size_t count, const char *name, PJRT_NamedValue_Type type) {
    while (count && !IS(values->name, name)) values++, count--;
    if (!count || values->type != type) fail(__LINE__, name);
    return values;
}

static const void *extension(PJRT_Extension_Type type) {
    const PJRT_Extension_Base *found = api->extension_start;
    while (found && found->type != type) found = found->next;
    CHECK(found);
    return found;
}

static void await(PJRT_Event *event) {
    DO(Event_Await, .event = event);
    DO(Event_Destroy, .event = event);
}

static PJRT_Buffer *upload(void) {
    CALL(Client_BufferFromHostBuffer, made, .client = client, .data = X, .type = PJRT_Buffer_Type_F32, .dims = SQUARE,
         .num_dims = 2, .device = device);
    await(made.done_with_host_buffer);
    return made.buffer;
}

// Destroys the buffer.
static bool held(PJRT_Buffer *buffer, const float expected[4]) {
    float actual[4];
    CALL(Buffer_ToHostBuffer, read, .src = buffer, .dst = actual, .dst_size = sizeof actual);
    await(read.event);
    DO(Buffer_Destroy, .buffer = buffer);
    return memcmp(actual, expected, sizeof actual) == 0;
}

static bool is_row_major(PJRT_Layouts_MemoryLayout *layout) {
    CALL_IN(layouts, Layouts_MemoryLayout_Serialize, text, .layout = layout);
    const bool answer = IS(text.serialized_bytes, "{1,0}");
    text.serialized_layout_deleter(text.serialized_layout);
    return answer;
}

static void plugin(void) {
    CHECK(api->pjrt_api_version.major_version == 0 && api->pjrt_api_version.minor_version >= 114);
    DO(Plugin_Initialize, .extension_start = NULL);
    CALL(Plugin_Attributes, all, .extension_start = NULL);
    const PJRT_NamedValue_Type list = PJRT_NamedValue_kInt64List;
    const int64_t *oldest = named(all.attributes, all.num_attributes, "stablehlo_minimum_version", list)->int64_array_value;
    const int64_t *newest = named(all.attributes, all.num_attributes, "stablehlo_current_version", list)->int64_array_value;
    CHECK(oldest[0] * 1000 + oldest[1] <= 1000 && newest[0] * 1000 + newest[1] >= 1024);
    layouts = extension(PJRT_Extension_Type_Layouts);
    shardings = extension(PJRT_Extension_Type_Shardings);
}

static void note_abort(PJRT_Error *error, void *was_called) {
    expect(__LINE__, error, PJRT_Error_Code_ABORTED);
    *(bool *)was_called = true;
}

static void events(void) {
    bool was_called = false;
    CALL(Event_Create, made, .event = NULL);
    DO(Event_OnReady, .event = made.event, .callback = note_abort, .user_arg = &was_called);
    CALL(Event_IsReady, asked, .event = made.event);
    CHECK(!asked.is_ready && !was_called);
    DO(Event_Set, .event = made.event, .error_code = PJRT_Error_Code_ABORTED, .error_message = "x", .error_message_size = 1);
    CHECK(was_called);
    GIVES(ABORTED, Event_Error, .event = made.event);
    DO(Event_Destroy, .event = made.event);
}

static void create_client(void) {
#define NUMBER(key, value) {.name = key, .name_size = sizeof key - 1, .type = PJRT_NamedValue_kInt64, .int64_value = value}
    const PJRT_NamedValue options[] = {NUMBER("memory_limit", 1 << 26), NUMBER("num_nodes", 1), NUMBER("node_id", 0),
                                       NUMBER("partition_index", 0), NUMBER("no_such_setting", 1)};
    GIVES(INVALID_ARGUMENT, Client_Create, .create_options = options, .num_options = 5);
    CALL(Client_Create, made, .create_options = options, .num_options = 4);
    client = made.client;
    CALL(Client_PlatformName, name, .client = client);
    CALL(Client_PlatformVersion, version, .client = client);
    CALL(Client_ProcessIndex, process, .client = client, .process_index = -1);
    CHECK(IS(name.platform_name, "vulkan") && is(version.platform_version, 7, "vkpjrt ") && process.process_index == 0);

    CALL(Client_Devices, all, .client = client);
    CALL(Client_AddressableDevices, own, .client = client);
    CALL(Client_LookupDevice, by_id, .client = client, .id = 0);
    CALL(Client_LookupAddressableDevice, by_hardware, .client = client, .local_hardware_id = 0);
    GIVES(INVALID_ARGUMENT, Client_LookupDevice, .client = client, .id = 1);
    device = by_id.device;
    CHECK(all.num_devices == 1 && all.devices[0] == device && by_hardware.addressable_device == device);
    CHECK(own.num_addressable_devices == 1 && own.addressable_devices[0] == device);
    int assigned = -1;
    DO(Client_DefaultDeviceAssignment, .client = client, .num_replicas = 1, .num_partitions = 1,
       .default_assignment_size = 1, .default_assignment = &assigned);
    CHECK(assigned == 0);
}

static void describe_device(void) {
    CALL(Device_IsAddressable, addressable, .device = device);
    CALL(Device_LocalHardwareId, hardware, .device = device, .local_hardware_id = -1);
    CALL(Device_MemoryStats, memory, .device = device);
    CHECK(addressable.is_addressable && hardware.local_hardware_id == 0);
    CHECK(memory.bytes_limit_is_set && memory.bytes_limit == 1 << 26 && memory.peak_bytes_in_use_is_set);
    CHECK(memory.num_allocs_is_set && memory.largest_alloc_size_is_set && memory.pool_bytes_is_set);
    CALL(Device_GetAttributes, own, .device = device);
    named(own.attributes, own.num_attributes, "driver", PJRT_NamedValue_kString);
    own.attributes_deleter(own.device_attributes);

    CALL(Device_GetDescription, got, .device = device);
    PJRT_DeviceDescription *it = got.device_description;
    CALL(DeviceDescription_Id, id, .device_description = it, .id = -1);
    CALL(DeviceDescription_ProcessIndex, process, .device_description = it, .process_index = -1);
    CALL(DeviceDescription_Kind, kind, .device_description = it);
    CALL(DeviceDescription_DebugString, label, .device_description = it);
    CALL(DeviceDescription_ToString, text, .device_description = it);
    CALL(DeviceDescription_Attributes, all, .device_description = it);
    const PJRT_NamedValue *type = named(all.attributes, all.num_attributes, "device_type", PJRT_NamedValue_kString);
    CHECK(id.id == 0 && process.process_index == 0 && is(type->string_value, type->value_size, "CPU"));
    CHECK(is(kind.device_kind, 8, "llvmpipe") && IS(label.debug_string, "vulkan:0") && text.to_string_size > 0);
}

static void describe_memories(void) {
    CALL(Client_AddressableMemories, all, .client = client);
    CALL(Device_AddressableMemories, own, .device = device);
    CALL(Device_DefaultMemory, usual, .device = device);
    memories = own.memories;
    CHECK(all.num_addressable_memories == 3 && own.num_memories == 3 && usual.memory == memories[0]);
    for (int index = 0; index < 3; index++) {
        CALL(Memory_Id, id, .memory = memories[index]);
        CALL(Memory_Kind, kind, .memory = memories[index]);
        CALL(Memory_Kind_Id, number, .memory = memories[index]);
        CALL(Memory_DebugString, label, .memory = memories[index]);
        CALL(Memory_ToString, text, .memory = memories[index]);
        CALL(Memory_AddressableByDevices, users, .memory = memories[index]);
        CHECK(IS(kind.kind, ((const char *[]){"device", "pinned_host", "unpinned_host"})[index]));
        CHECK(id.id == index && number.kind_id == index && label.debug_string_size > 0 && text.to_string_size > 0);
        CHECK(users.num_devices == 1 && users.devices[0] == device);
    }
}

static void buffers(void) {
    PJRT_Buffer *x = upload();
    CALL(Buffer_ReadyEvent, ready, .buffer = x);
    await(ready.event);
    CALL(Buffer_ElementType, element, .buffer = x);
    CALL(Buffer_Dimensions, shape, .buffer = x);
    CALL(Buffer_UnpaddedDimensions, unpadded, .buffer = x);
    CALL(Buffer_DynamicDimensionIndices, dynamic, .buffer = x, .num_dynamic_dims = 1);
    CALL(Buffer_OnDeviceSizeInBytes, size, .buffer = x);
    CHECK(element.type == PJRT_Buffer_Type_F32 && shape.num_dims == 2 && memcmp(shape.dims, SQUARE, sizeof SQUARE) == 0);
    CHECK(unpadded.num_dims == 2 && dynamic.num_dynamic_dims == 0 && size.on_device_size_in_bytes == sizeof X);
    CALL(Buffer_IsOnCpu, on_cpu, .buffer = x, .is_on_cpu = true);
    CALL(Buffer_UnsafePointer, address, .buffer = x);
    CALL(Buffer_Device, owner, .buffer = x);
    CHECK(!on_cpu.is_on_cpu && address.buffer_pointer && owner.device == device);

    CALL_IN(layouts, Layouts_PJRT_Buffer_MemoryLayout, own, .buffer = x);
    CALL_IN(layouts, Layouts_PJRT_Client_GetDefaultLayout, usual, .client = client, .type = PJRT_Buffer_Type_F32,
            .dims = SQUARE, .num_dims = 2);
    CHECK(is_row_major(own.layout) && is_row_major(usual.layout));
    CALL_IN(layouts, Layouts_MemoryLayout_Destroy, first, .layout = own.layout);
    CALL_IN(layouts, Layouts_MemoryLayout_Destroy, second, .layout = usual.layout);

    CALL(Buffer_CopyToDevice, copy, .buffer = x, .dst_device = device);
    CALL(Buffer_CopyToMemory, pinned, .buffer = x, .dst_memory = memories[1]);
    CALL(Buffer_Memory, place, .buffer = pinned.dst_buffer);
    DO(Buffer_Delete, .buffer = x);
    CALL(Buffer_IsDeleted, deleted, .buffer = x);
    DO(Buffer_Destroy, .buffer = x);
    CHECK(deleted.is_deleted && place.memory == memories[1] && held(copy.dst_buffer, X) && held(pinned.dst_buffer, X));
    CALL(Client_CreateUninitializedBuffer, blank, .client = client, .shape_dims = SQUARE, .shape_num_dims = 2,
         .shape_element_type = PJRT_Buffer_Type_F32, .device = device);
    DO(Buffer_Destroy, .buffer = blank.buffer);
}

static void describe_signature(PJRT_Executable *it) {
    CALL(Executable_NumOutputs, outputs, .executable = it);
    CALL(Executable_OutputElementTypes, types, .executable = it);
    CALL(Executable_OutputDimensions, shapes, .executable = it);
    CHECK(outputs.num_outputs == 1 && types.output_types[0] == PJRT_Buffer_Type_F32);
    CHECK(shapes.dim_sizes[0] == 2 && memcmp(shapes.dims, SQUARE, sizeof SQUARE) == 0);
    CALL(Executable_ParameterMemoryKinds, from, .executable = it);
    CALL(Executable_OutputMemoryKinds, to, .executable = it);
    CHECK(is(from.memory_kinds[0], from.memory_kind_sizes[0], "device"));
    CHECK(is(to.memory_kinds[0], to.memory_kind_sizes[0], "device"));
    CALL_IN(layouts, Layouts_PJRT_Executable_GetParameterLayouts, parameters, .executable = it);
    CALL_IN(layouts, Layouts_PJRT_Executable_GetOutputLayouts, results, .executable = it);
    CHECK(is_row_major(parameters.layouts[0]) && is_row_major(results.layouts[0]));
    CALL_IN(shardings, Shardings_PJRT_Executable_ParameterShardings, split, .executable = it);
    CALL_IN(shardings, Shardings_PJRT_Executable_OutputShardings, joined, .executable = it);
    CHECK(!split.shardings && !joined.shardings);
}

static void describe_program(PJRT_Executable *it) {
    CALL(Executable_Name, name, .executable = it);
    CALL(Executable_NumReplicas, replicas, .executable = it);
    CALL(Executable_NumPartitions, partitions, .executable = it);
    CHECK(IS(name.executable_name, "subtract") && replicas.num_replicas == 1 && partitions.num_partitions == 1);
    CALL(Executable_SizeOfGeneratedCodeInBytes, code, .executable = it);
    CALL(Executable_GetCompiledMemoryStats, memory, .executable = it);
    CHECK(code.size_in_bytes > 0 && memory.argument_size_in_bytes == sizeof X && memory.alias_size_in_bytes == sizeof X);
    CALL(Executable_GetCostAnalysis, costs, .executable = it);
    named(costs.properties, costs.num_properties, "flops", PJRT_NamedValue_kFloat);
    CHECK(named(costs.properties, costs.num_properties, "dispatches", PJRT_NamedValue_kFloat)->float_value >= 1);
    CALL(Executable_GetCompileOptions, options, .executable = it);
    CHECK(IS(options.serialized_bytes, OPTIONS));
    options.serialized_compile_options_deleter(options.serialized_compile_options);
}

static void describe_placement(PJRT_LoadedExecutable *it) {
    CALL(LoadedExecutable_AddressableDevices, devices, .executable = it);
    CALL(LoadedExecutable_AddressableDeviceLogicalIds, ids, .executable = it);
    CHECK(devices.num_addressable_devices == 1 && devices.addressable_devices[0] == device);
    CHECK(ids.num_addressable_device_logical_ids == 1 && ids.addressable_device_logical_ids->replica == 0);
    // A DeviceAssignmentProto of one replica and one computation, on device 0.
    static const char EXPECTED[] = {8, 1, 16, 1, 26, 3, 10, 1, 0};
    CALL(LoadedExecutable_GetDeviceAssignment, got, .executable = it);
    CHECK(got.serialized_bytes_size == sizeof EXPECTED && memcmp(got.serialized_bytes, EXPECTED, sizeof EXPECTED) == 0);
    got.serialized_device_assignment_deleter(got.serialized_device_assignment);
}

static void keep_chunk(void *data, void *argument) { (void)data, (void)argument; }

static void supply_y(PJRT_CopyToDeviceStream *stream, void *y) {
    CALL(CopyToDeviceStream_TotalBytes, total, .stream = stream);
    CALL(CopyToDeviceStream_GranuleSize, granule, .stream = stream);
    CALL(CopyToDeviceStream_CurrentBytes, current, .stream = stream, .current_bytes = -1);
    CHECK(total.total_bytes == sizeof Y && granule.granule_size_in_bytes == 1 && current.current_bytes == 0);
    PJRT_Chunk chunk = {.data = y, .size = sizeof Y, .deleter = keep_chunk};
    CALL(CopyToDeviceStream_AddChunk, added, .stream = stream, .chunk = &chunk);
    await(added.transfer_complete);
    DO(CopyToDeviceStream_Destroy, .stream = stream);
}

// Runs it, and then deletes and destroys it.
static void run(PJRT_LoadedExecutable *it) {
    PJRT_RecvCallbackInfo receive = {.channel_id = 5, .user_arg = Y, .recv_callback = supply_y}, *receives = &receive;
    PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE, .recv_callbacks = &receives, .num_recv_ops = 1};
    PJRT_Buffer *x = upload(), *const *arguments = &x, *result, **results = &result;
    PJRT_Event *done;
    DO(LoadedExecutable_Execute, .executable = it, .options = &options, .argument_lists = &arguments, .num_devices = 1,
       .num_args = 1, .output_lists = &results, .device_complete_events = &done);
    await(done);
    CALL(Buffer_IsDeleted, donated, .buffer = x);
    CHECK(donated.is_deleted && held(result, DIFFERENCE));
    DO(Buffer_Destroy, .buffer = x);

    DO(LoadedExecutable_Delete, .executable = it);
    CALL(LoadedExecutable_IsDeleted, deleted, .executable = it);
    CHECK(deleted.is_deleted);
    DO(LoadedExecutable_Destroy, .executable = it);
}

static void executables(void) {
    const PJRT_Program program = {.struct_size = PJRT_Program_STRUCT_SIZE, .code = SUBTRACT,
                                  .code_size = sizeof SUBTRACT - 1, .format = "mlir", .format_size = 4};
    CALL(Client_Compile, compiled, .client = client, .program = &program, .compile_options = OPTIONS,
         .compile_options_size = sizeof OPTIONS - 1);
    CALL(LoadedExecutable_GetExecutable, got, .loaded_executable = compiled.executable);
    describe_signature(got.executable);
    describe_program(got.executable);
    describe_placement(compiled.executable);
    run(compiled.executable);

    char text[sizeof SUBTRACT];
    PJRT_Program source = {.struct_size = PJRT_Program_STRUCT_SIZE, .code = text, .code_size = sizeof text};
    DO(Executable_OptimizedProgram, .executable = got.executable, .program = &source);
    CHECK(IS(source.format, "mlir") && IS(source.code, SUBTRACT));

    CALL(Executable_Serialize, saved, .executable = got.executable);
    CALL(Executable_DeserializeAndLoad, loaded, .client = client, .serialized_executable = saved.serialized_bytes,
         .serialized_executable_size = saved.serialized_bytes_size);
    saved.serialized_executable_deleter(saved.serialized_executable);
    CALL(Executable_Fingerprint, before, .executable = got.executable);
    CALL(LoadedExecutable_Fingerprint, after, .executable = loaded.loaded_executable);
    CHECK(before.executable_fingerprint_size == 64 && after.executable_fingerprint_size == 64);
    CHECK(memcmp(before.executable_fingerprint, after.executable_fingerprint, 64) == 0);
    DO(Executable_Destroy, .executable = got.executable);
    run(loaded.loaded_executable);
}

// SUBTRACT as release 1 serialized it for this host, with the compile options and kernels that are now stale.
static void stored_executable(const char *path) {
    static char bytes[1 << 16];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    CALL(Executable_DeserializeAndLoad, loaded, .client = client, .serialized_executable = bytes,
         .serialized_executable_size = size);
    CALL(LoadedExecutable_GetExecutable, got, .loaded_executable = loaded.loaded_executable);
    describe_signature(got.executable);
    describe_program(got.executable);
    DO(Executable_Destroy, .executable = got.executable);
    run(loaded.loaded_executable);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    api = GetPjrtApi();
    plugin();
    events();
    create_client();
    describe_device();
    describe_memories();
    buffers();
    executables();
    stored_executable(argv[1]);
    DO(Client_Destroy, .client = client);
    puts("done");
    return 0;
}
