//! `vkpjrt_client`: settings and devices.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::arguments::{c_string, create, free, query, read_options, text};
use super::device::DeviceHandle;
use super::enums::LogLevel;
use super::error::Failure;
use crate::boundary::vulkan::VulkanDevice;
use crate::boundary::{UserData, array, required};
use crate::error::{Result, ensure};
use crate::runtime::{Client, Settings};

/// A connection to Vulkan, with its devices, threads and caches.
pub struct ClientHandle {
    pub(super) core: Client,
    devices: Vec<Arc<DeviceHandle>>,
}

impl ClientHandle {
    pub(super) fn own_device(&self, device: Option<&DeviceHandle>) -> Result<Arc<DeviceHandle>> {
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
    /// Makes this the client's one device, whatever the setting `devices` says.
    vulkan: *const VulkanDevice,
}

/// Fails with VKPJRT_CODE_UNAVAILABLE when there is no usable Vulkan device, and with
/// VKPJRT_CODE_NOT_FOUND when none matches the setting `devices`.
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
                let name = text(setting.name, "name")?;
                let value = text(setting.value, "value")
                    .map_err(|cause| cause.context(format!("the setting {name}")));
                settings.set(name, value?)?;
            }
            settings.vulkan = VulkanDevice::read(options.vulkan)?;
            options
        };
        // The C API has no events, so once the last handle is freed nobody can see a run's outcome.
        settings.cancel_on_close = true;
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

/// Freeing the last of a client, its buffers and its executables waits for copies to other clients,
/// and for runs that use your Vulkan objects. It cancels the other runs, and waits for the device.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_client_free(client: Option<Box<ClientHandle>>) {
    free(client);
}
