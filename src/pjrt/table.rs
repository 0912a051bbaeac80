//! The function tables, in the order of the headers. No slot is null, because hosts call them unchecked.

use super::abi::{Declared, Function, Layout, Shown, enter, structs};
use super::{buffer::*, callbacks::*, client::*, compile::*, device::*, error::*, event::*};
use super::{cluster::*, description::*, profiler::*, raw_buffer::*, shardings::*, topology::*, view::*};
use super::{executable::*, execute::*, layout::*, loaded_executable::*, memory::*, named_value::*};
use crate::error::error;

pub struct Slot {
    pub name: &'static str,
    /// `None` for a function that only answers UNIMPLEMENTED.
    pub arguments: Option<Layout>,
    function: Function,
}

/// A name in parentheses is a function that we do not offer.
macro_rules! slots {
    ($($entry:tt,)*) => { [$(slots!(@slot $entry)),*] };
    (@slot ($name:ident)) => {{
        extern "C" fn refuse(_arguments: *mut u8) -> *mut Failure {
            unsupported(stringify!($name))
        }
        Slot { name: stringify!($name), arguments: None, function: refuse }
    }};
    (@slot $name:ident) => {
        Slot { name: stringify!($name), arguments: Some($name::LAYOUT), function: enter::<$name> }
    };
}

pub const API_SLOTS: [Slot; 138] = slots! {
    Error_Destroy, Error_Message, Error_GetCode, Plugin_Initialize, Plugin_Attributes, Event_Destroy,
    Event_IsReady, Event_Error, Event_Await, Event_OnReady, Client_Create, Client_Destroy,
    Client_PlatformName, Client_ProcessIndex, Client_PlatformVersion, Client_Devices,
    Client_AddressableDevices, Client_LookupDevice, Client_LookupAddressableDevice,
    Client_AddressableMemories, Client_Compile, Client_DefaultDeviceAssignment, Client_BufferFromHostBuffer,
    DeviceDescription_Id, DeviceDescription_ProcessIndex, DeviceDescription_Attributes,
    DeviceDescription_Kind, DeviceDescription_DebugString, DeviceDescription_ToString, Device_GetDescription,
    Device_IsAddressable, Device_LocalHardwareId, Device_AddressableMemories, Device_DefaultMemory,
    Device_MemoryStats, Memory_Id, Memory_Kind, Memory_DebugString, Memory_ToString,
    Memory_AddressableByDevices, Executable_Destroy, Executable_Name, Executable_NumReplicas,
    Executable_NumPartitions, Executable_NumOutputs, Executable_SizeOfGeneratedCodeInBytes,
    Executable_GetCostAnalysis, Executable_OutputMemoryKinds, Executable_OptimizedProgram,
    Executable_Serialize, LoadedExecutable_Destroy, LoadedExecutable_GetExecutable,
    LoadedExecutable_AddressableDevices, LoadedExecutable_Delete, LoadedExecutable_IsDeleted,
    LoadedExecutable_Execute, Executable_DeserializeAndLoad, LoadedExecutable_Fingerprint, Buffer_Destroy,
    Buffer_ElementType, Buffer_Dimensions, Buffer_UnpaddedDimensions, Buffer_DynamicDimensionIndices,
    (Buffer_GetMemoryLayout), Buffer_OnDeviceSizeInBytes, Buffer_Device, Buffer_Memory, Buffer_Delete,
    Buffer_IsDeleted, Buffer_CopyToDevice, Buffer_ToHostBuffer, Buffer_IsOnCpu, Buffer_ReadyEvent,
    Buffer_UnsafePointer, Buffer_IncreaseExternalReferenceCount, Buffer_DecreaseExternalReferenceCount,
    Buffer_OpaqueDeviceMemoryDataPointer, CopyToDeviceStream_Destroy, CopyToDeviceStream_AddChunk,
    CopyToDeviceStream_TotalBytes, CopyToDeviceStream_GranuleSize, CopyToDeviceStream_CurrentBytes,
    TopologyDescription_Create, TopologyDescription_Destroy, TopologyDescription_PlatformName,
    TopologyDescription_PlatformVersion, TopologyDescription_GetDeviceDescriptions,
    TopologyDescription_Serialize, TopologyDescription_Attributes, Compile,
    Executable_OutputElementTypes, Executable_OutputDimensions, Buffer_CopyToMemory,
    Client_CreateViewOfDeviceBuffer, Executable_Fingerprint, Client_TopologyDescription,
    Executable_GetCompiledMemoryStats, Memory_Kind_Id, (ExecuteContext_Create), (ExecuteContext_Destroy),
    Buffer_CopyRawToHost, (AsyncHostToDeviceTransferManager_Destroy),
    (AsyncHostToDeviceTransferManager_TransferData), (Client_CreateBuffersForAsyncHostToDevice),
    (AsyncHostToDeviceTransferManager_RetrieveBuffer), (AsyncHostToDeviceTransferManager_Device),
    (AsyncHostToDeviceTransferManager_BufferCount), (AsyncHostToDeviceTransferManager_BufferSize),
    (AsyncHostToDeviceTransferManager_SetBufferError), (AsyncHostToDeviceTransferManager_AddMetadata),
    (Client_DmaMap), (Client_DmaUnmap), Client_CreateUninitializedBuffer, Client_UpdateGlobalProcessInfo,
    TopologyDescription_Deserialize, (Client_CreateAliasBuffer), (Client_FulfillAliasBuffer),
    LoadedExecutable_GetDeviceAssignment, (Client_CreateErrorBuffer),
    (AsyncHostToDeviceTransferManager_TransferLiteral), (Buffer_CopyRawToHostFuture),
    (Device_PoisonExecution), (Device_CreateAsyncTrackingEvent), (AsyncTrackingEvent_Destroy),
    Executable_GetCompileOptions, (Buffer_DonateWithControlDependency), Event_Create, Event_Set,
    Device_GetAttributes, Client_Load, LoadedExecutable_AddressableDeviceLogicalIds, (Buffer_Bitcast),
    Error_ForEachPayload, TopologyDescription_Fingerprint, Executable_ParameterMemoryKinds,
    (Device_ClearMemoryStats), (TopologyDescription_MakeCanonicalShapeForMemorySpace),
    TopologyDescription_GetMemorySpaceKindIds,
};

pub const LAYOUTS_SLOTS: [Slot; 7] = slots! {
    Layouts_MemoryLayout_Destroy, Layouts_MemoryLayout_Serialize, Layouts_PJRT_Client_GetDefaultLayout,
    Layouts_PJRT_Buffer_MemoryLayout, Layouts_PJRT_Topology_GetDefaultLayout,
    Layouts_PJRT_Executable_GetOutputLayouts, Layouts_PJRT_Executable_GetParameterLayouts,
};

pub const SHARDINGS_SLOTS: [Slot; 2] = slots! {
    Shardings_PJRT_Executable_ParameterShardings, Shardings_PJRT_Executable_OutputShardings,
};

pub const RAW_BUFFER_SLOTS: [Slot; 7] = slots! {
    RawBuffer_CreateRawAliasOfBuffer, RawBuffer_Destroy, RawBuffer_GetOnDeviceSizeInBytes, RawBuffer_GetMemorySpace,
    RawBuffer_CopyRawHostToDevice, RawBuffer_CopyRawDeviceToHost, RawBuffer_GetHostPointer,
};

pub const STREAM_SLOTS: [Slot; 2] = slots! {
    (Get_Stream_For_External_Ready_Events), Wait_Until_Buffer_Ready_On_Stream,
};

/// A profiler's errors are PJRT's, and the first three take the same arguments as PJRT's own. The table
/// must end here: jaxlib 0.10 crashes on any other size, and later releases take this one too.
pub const PROFILER_SLOTS: [Slot; 8] = slots! {
    Error_Destroy, Error_Message, Error_GetCode, Profiler_Create, Profiler_Destroy, Profiler_Start, Profiler_Stop,
    Profiler_CollectData,
};

/// The structs that are not the arguments of a function.
pub const OTHER_STRUCTS: [Layout; 16] = [
    Api_Version::LAYOUT,
    Buffer_MemoryLayout::LAYOUT,
    Buffer_MemoryLayout_Tiled::LAYOUT,
    Chunk::LAYOUT,
    DeviceEventPromise_FunctionTable::LAYOUT,
    Error_FunctionTable::LAYOUT,
    ExecuteOptions::LAYOUT,
    Extension_Base::LAYOUT,
    KeyValueGetCallback_Args::LAYOUT,
    KeyValuePutCallback_Args::LAYOUT,
    Memory_FunctionTable::LAYOUT,
    NamedValue::LAYOUT,
    Program::LAYOUT,
    RawBuffer_FunctionTable::LAYOUT,
    RecvCallbackInfo::LAYOUT,
    SendCallbackInfo::LAYOUT,
];

#[repr(C)]
pub struct Api {
    struct_size: usize,
    extension_start: &'static Extension_Base,
    version: Api_Version,
    functions: [Function; API_SLOTS.len()],
}

#[repr(C)]
struct Extension<const N: usize> {
    base: Extension_Base,
    functions: [Function; N],
}

#[repr(C)]
pub struct ProfilerExtension {
    base: Extension_Base,
    api: &'static ProfilerApi,
    traceme_context_id: i64,
}

#[repr(C)]
pub struct ProfilerApi {
    struct_size: usize,
    private: usize,
    functions: [Function; PROFILER_SLOTS.len()],
}

structs!(
    struct Api_Version {
        struct_size: usize,
        extension_start: Shown<()>,
        major_version: i32,
        minor_version: i32,
    }

    struct Extension_Base {
        struct_size: usize,
        r#type: u32,
        next: Option<&'static Extension_Base>,
    }
);

pub(super) static API: Api = Api {
    struct_size: size_of::<Api>(),
    extension_start: &LAYOUTS.base,
    version: Api_Version {
        struct_size: Api_Version::SIZE,
        extension_start: Shown(std::ptr::null()),
        major_version: 0,
        minor_version: 114,
    },
    functions: functions(&API_SLOTS),
};

// The values of `PJRT_Extension_Type`.
const PROFILER_TYPE: u32 = 1;
const STREAM_TYPE: u32 = 3;
const LAYOUTS_TYPE: u32 = 4;
const RAW_BUFFER_TYPE: u32 = 8;
const SHARDINGS_TYPE: u32 = 19;

static LAYOUTS: Extension<7> = Extension::new(LAYOUTS_TYPE, &LAYOUTS_SLOTS, Some(&SHARDINGS.base));
static SHARDINGS: Extension<2> = Extension::new(SHARDINGS_TYPE, &SHARDINGS_SLOTS, Some(&RAW_BUFFER.base));
static RAW_BUFFER: Extension<7> = Extension::new(RAW_BUFFER_TYPE, &RAW_BUFFER_SLOTS, Some(&STREAM.base));
static STREAM: Extension<2> = Extension::new(STREAM_TYPE, &STREAM_SLOTS, Some(&PROFILER.base));
static PROFILER: ProfilerExtension = ProfilerExtension {
    base: Extension_Base { struct_size: size_of::<ProfilerExtension>(), r#type: PROFILER_TYPE, next: None },
    api: &ProfilerApi {
        struct_size: size_of::<ProfilerApi>(),
        private: 0,
        functions: functions(&PROFILER_SLOTS),
    },
    traceme_context_id: 0,
};

impl<const N: usize> Extension<N> {
    const fn new(r#type: u32, slots: &[Slot; N], next: Option<&'static Extension_Base>) -> Self {
        Self {
            base: Extension_Base { struct_size: size_of::<Self>(), r#type, next },
            functions: functions(slots),
        }
    }
}

const fn functions<const N: usize>(slots: &[Slot; N]) -> [Function; N] {
    let mut functions = [slots[0].function; N];
    let mut index = 1;
    while index < N {
        functions[index] = slots[index].function;
        index += 1;
    }
    functions
}

fn unsupported(name: &str) -> *mut Failure {
    report(Err(error!(Unimplemented, "vkpjrt does not offer PJRT_{name}")))
}
