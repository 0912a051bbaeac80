//! `vkpjrt_client`: settings and devices, and making executables from source or from blobs.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytes::Bytes;

use super::arguments::{c_string, create, free, query, read_options, text};
use super::blob::BlobHandle;
use super::device::DeviceHandle;
use super::enums::LogLevel;
use super::error::Failure;
use super::executable::ExecutableHandle;
use super::weights::WeightsHandle;
use crate::boundary::{UserData, array, required};
use crate::error::{Result, ensure};
use crate::runtime::{Client, CompileOptions, LoadOptions, Settings};

/// A connection to Vulkan, with its devices, threads and caches.
pub struct ClientHandle {
    core: Client,
    devices: Vec<Arc<DeviceHandle>>,
}

impl ClientHandle {
    fn own_device(&self, device: Option<&DeviceHandle>) -> Result<Arc<DeviceHandle>> {
        let device = required(device, "device")?;
        ensure!(
            self.core.devices().contains(&device.core),
            InvalidArgument,
            "the device is another client's"
        );
        device.share()
    }
}

/// A setting such as {"cache_dir", "/var/cache/app"}. It overrides its VKPJRT_* variable.
#[repr(C)]
pub struct Setting {
    name: *const c_char,
    value: *const c_char,
}

#[repr(C)]
pub struct ClientOptionsArgument {
    struct_size: usize,
    settings: *const Setting,
    setting_count: usize,
    /// Called on any thread, until the client and everything made from it are freed.
    log: Option<extern "C" fn(log_data: *mut c_void, level: LogLevel, message: *const c_char)>,
    log_data: *mut c_void,
}

/// Fixes a parameter of the program to a tensor of a weights file.
#[repr(C)]
pub struct Binding {
    parameter: usize,
    name: *const c_char,
}

#[repr(C)]
pub struct CompileOptionsArgument {
    struct_size: usize,
    weights: *const WeightsHandle,
    /// A bound parameter is no longer a parameter of the executable; the others keep their order.
    bindings: *const Binding,
    binding_count: usize,
}

#[repr(C)]
pub struct LoadOptionsArgument {
    struct_size: usize,
    /// Does not read the weights to compare them with their digests.
    skip_weight_check: bool,
    /// Compiles the program again. Digests detect damage but not forgery, so set this for a blob
    /// that you do not trust. The weights are then always checked.
    ignore_program_cache: bool,
    /// The bound weights, for a blob that was saved without VKPJRT_PART_TENSORS.
    weights: *const WeightsHandle,
}

/// Fails with VKPJRT_CODE_UNAVAILABLE when there is no usable Vulkan device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_client_create(
    options: *const ClientOptionsArgument,
    client: Option<&mut MaybeUninit<*mut ClientHandle>>,
) -> *mut Failure {
    create(client, || {
        let mut settings = Settings::from_environment()?;
        // SAFETY: the header's rules for options, arrays and strings.
        let options = unsafe {
            let options = read_options(options)?;
            for setting in array(options.settings, options.setting_count, "settings")? {
                settings.set(text(setting.name, "name")?, text(setting.value, "value")?)?;
            }
            options
        };
        if let Some(log) = options.log {
            let data = UserData(options.log_data);
            let callback = move |level, message: &str| {
                log(data.pointer(), LogLevel::from(level), c_string(message).as_ptr())
            };
            settings.log_callback = Some(Arc::new(callback));
        }
        let core = Client::new(settings)?;
        Ok(ClientHandle { devices: core.devices().iter().map(DeviceHandle::new).collect(), core })
    })
}

/// At least one. When there is a GPU, drivers that run on the CPU are left out unless a setting asks.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_client_device_count(client: Option<&ClientHandle>) -> usize {
    query(client, |client| client.devices.len())
}

/// The best device comes first.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_client_device(client: Option<&ClientHandle>, index: usize) -> Option<&DeviceHandle> {
    query(client, |client| client.devices.get(index).map(Arc::as_ref))
}

/// Compiles StableHLO, as text or as portable bytecode, for one of the client's devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_client_compile(
    client: Option<&ClientHandle>,
    device: Option<&DeviceHandle>,
    source: *const c_void,
    size: usize,
    options: *const CompileOptionsArgument,
    executable: Option<&mut MaybeUninit<*mut ExecutableHandle>>,
) -> *mut Failure {
    create(executable, || {
        let client = required(client, "client")?;
        let device = client.own_device(device)?;
        let mut compile = CompileOptions::default();
        // SAFETY: the header's rules for options, handles, arrays and strings.
        let source = unsafe {
            let options = read_options(options)?;
            compile.weights = options.weights.as_ref().map(|weights| weights.core.clone());
            for binding in array(options.bindings, options.binding_count, "bindings")? {
                compile.bound.push((binding.parameter, text(binding.name, "name")?.into()));
            }
            Bytes::copy_from_slice(array(source.cast(), size, "source")?)
        };
        ExecutableHandle::new(client.core.compile(&device.core, source, &compile)?, device)
    })
}

/// Loads a blob from any device and any earlier release. A program cache that does not suit this
/// device is rebuilt; damage to the program or to the weights is VKPJRT_CODE_DATA_LOSS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_client_deserialize(
    client: Option<&ClientHandle>,
    device: Option<&DeviceHandle>,
    blob: Option<&BlobHandle>,
    options: *const LoadOptionsArgument,
    executable: Option<&mut MaybeUninit<*mut ExecutableHandle>>,
) -> *mut Failure {
    create(executable, || {
        let (client, blob) = (required(client, "client")?, required(blob, "blob")?);
        let device = client.own_device(device)?;
        // SAFETY: the header's rules for options and handles.
        let load = unsafe {
            let LoadOptionsArgument { skip_weight_check, ignore_program_cache, weights, .. } =
                read_options(options)?;
            let weights = weights.as_ref().map(|weights| weights.core.clone());
            LoadOptions { weights, skip_weight_check, ignore_program_cache }
        };
        ExecutableHandle::new(client.core.deserialize(&device.core, &blob.0, &load)?, device)
    })
}

/// Freeing the last of a client, its buffers and its executables waits for work in flight.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_client_free(client: Option<Box<ClientHandle>>) {
    free(client);
}
