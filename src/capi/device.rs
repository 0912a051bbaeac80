//! `vkpjrt_device`: what a device is, what it can do, and how much of its memory is in use.

use std::ffi::{CString, c_char};
use std::sync::{Arc, OnceLock, Weak};

use super::arguments::{c_string, query, write_sized};
use super::enums::Kind;
use super::error::{Failure, fallible};
use crate::boundary::{feature, required};
use crate::error::{Result, error};
use crate::runtime::Device;
use crate::store::hex;

/// A Vulkan device. It is never freed: it lives while its client, or a buffer or executable on it, does.
pub struct DeviceHandle {
    pub(super) core: Device,
    this: Weak<Self>,
    name: CString,
    driver: CString,
    driver_identity: OnceLock<CString>,
}

impl DeviceHandle {
    pub(super) fn new(core: &Device) -> Arc<Self> {
        let (name, driver) = (c_string(core.name()), c_string(core.driver()));
        let driver_identity = OnceLock::new();
        Arc::new_cyclic(|this| Self { core: core.clone(), this: this.clone(), name, driver, driver_identity })
    }

    /// For a new buffer or executable to keep the device alive.
    pub(super) fn share(&self) -> Result<Arc<Self>> {
        self.this.upgrade().ok_or_else(|| error!(FailedPrecondition, "the device's client is being freed"))
    }
}

#[repr(C)]
pub struct MemoryStatisticsOutput {
    struct_size: usize,
    bytes_in_use: u64,
    peak_bytes_in_use: u64,
    /// Free, and kept for reuse.
    bytes_pooled: u64,
    bytes_limit: u64,
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_name(device: Option<&DeviceHandle>) -> *const c_char {
    query(device, |device| device.name.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_kind(device: Option<&DeviceHandle>) -> Kind {
    query(device, |device| device.core.kind().into())
}

/// The 16 bytes of its deviceUUID, in Vulkan's VkPhysicalDeviceIDProperties.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_uuid(device: Option<&DeviceHandle>) -> *const u8 {
    query(device, |device| device.core.uuid().as_ptr())
}

/// A mask of vkpjrt_feature.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_features(device: Option<&DeviceHandle>) -> u32 {
    query(device, |device| feature::of(&device.core).map(|(bit, _)| bit as u32).sum())
}

/// The driver's name and version, for people to read.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_driver(device: Option<&DeviceHandle>) -> *const c_char {
    query(device, |device| device.driver.as_ptr())
}

/// 64 hexadecimal digits that change with the device, the driver's version and the driver's binary.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_driver_identity(device: Option<&DeviceHandle>) -> *const c_char {
    query(device, |device| {
        let digits = || c_string(&hex(&device.core.driver_identity()));
        device.driver_identity.get_or_init(digits).as_ptr()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_device_memory_statistics(
    device: Option<&DeviceHandle>,
    statistics: *mut MemoryStatisticsOutput,
) -> *mut Failure {
    fallible(|| {
        let now = required(device, "device")?.core.memory_statistics();
        let output = MemoryStatisticsOutput {
            struct_size: 0,
            bytes_in_use: now.bytes_in_use,
            peak_bytes_in_use: now.peak_bytes_in_use,
            bytes_pooled: now.bytes_pooled,
            bytes_limit: now.bytes_limit,
        };
        // SAFETY: the header's rule for structs that start with their size.
        unsafe { write_sized(statistics, &output) }
    })
}

/// Gives the free memory that is kept for reuse back to Vulkan, and returns its size.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_device_trim_memory(device: Option<&DeviceHandle>) -> u64 {
    query(device, |device| device.core.trim_memory())
}
