//! `PJRT_Device`: one of this process's devices, or the name of another process's.

use std::ffi::c_void;
use std::sync::{Arc, Weak};

use super::abi::{Flag, In, OutSlice, Shown, calls};
use super::description::Description;
use super::memory::Memory;
use super::named_value::NamedValue;
use crate::error::{Result, error};
use crate::ir::MemoryKind;
use crate::runtime;

/// Shared by the client, its buffers and its executables, so that they may be destroyed in any order.
pub struct Device {
    /// `None` in another process.
    core: Option<runtime::Device>,
    /// In the order of [`MemoryKind::ALL`]. Boxed, so that this is the array of handles too.
    pub(super) memories: [Box<Memory>; 3],
    pub(super) description: Description,
}

/// The way from something that a device owns back to the device.
pub struct DeviceLink {
    device: Weak<Device>,
    /// The list of one handle that PJRT asks for.
    pub(super) handles: [Shown<Device>; 1],
}

impl DeviceLink {
    pub(super) fn new(device: &Weak<Device>) -> Self {
        Self { device: device.clone(), handles: [Shown(device.as_ptr())] }
    }

    pub(super) fn device(&self) -> Result<Arc<Device>> {
        self.device
            .upgrade()
            .ok_or_else(|| error!(FailedPrecondition, "the device's client is being destroyed"))
    }
}

impl Device {
    pub(super) fn new(description: Description, core: Option<runtime::Device>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            core,
            memories: MemoryKind::ALL
                .map(|kind| Box::new(Memory::new(DeviceLink::new(this), description.id, kind))),
            description,
        })
    }

    pub(super) fn core(&self) -> Result<&runtime::Device> {
        let Description { id, info, .. } = &self.description;
        self.core
            .as_ref()
            .ok_or_else(|| error!(InvalidArgument, "device {id} belongs to process {}", info.process))
    }

    pub(super) fn memory(&self, kind: MemoryKind) -> &Memory {
        &self.memories[kind as usize]
    }
}

/// A statistic, and whether we know it.
#[repr(C)]
pub struct Statistic(i64, Flag);

impl Statistic {
    fn set(&mut self, value: Option<u64>) {
        self.0 = value.map_or(0, |value| value.try_into().unwrap_or(i64::MAX));
        self.1.set(value.is_some());
    }
}

calls!(
    fn Device_GetDescription(device: In<Device>, device_description: *const Description) {
        *device_description = &device.get()?.description;
    }

    fn Device_IsAddressable(device: In<Device>, is_addressable: Flag) {
        is_addressable.set(device.get()?.core.is_some());
    }

    fn Device_LocalHardwareId(device: In<Device>, local_hardware_id: i32) {
        *local_hardware_id = device.get()?.core.as_ref().map_or(-1, |core| core.id() as i32);
    }

    fn Device_AddressableMemories(device: In<Device>, memories: OutSlice<Box<Memory>>) {
        memories.show(&device.get()?.memories);
    }

    fn Device_DefaultMemory(device: In<Device>, memory: *const Memory) {
        *memory = device.get()?.memory(MemoryKind::Device);
    }

    fn Device_GetAttributes(
        device: In<Device>,
        attributes: OutSlice<NamedValue>,
        device_attributes: *mut c_void,
        attributes_deleter: Option<extern "C" fn(*mut c_void)>,
    ) {
        extern "C" fn owned_by_the_device(_: *mut c_void) {}
        attributes.show(&device.get()?.description.attributes);
        *device_attributes = std::ptr::null_mut();
        *attributes_deleter = Some(owned_by_the_device);
    }

    // A host's struct may end right after any flag, so the last two of each version are spelled out.
    fn Device_MemoryStats(
        device: In<Device>,
        bytes_in_use: i64,
        peak_bytes_in_use: Statistic,
        num_allocs: Statistic,
        largest_alloc_size: Statistic,
        bytes_limit: Statistic,
        bytes_reserved: Statistic,
        peak_bytes_reserved: Statistic,
        bytes_reservable_limit: Statistic,
        largest_free_block_bytes: Statistic,
        pool_bytes: Statistic,
        _peak_pool_bytes: i64,
        peak_pool_bytes_is_set: Flag,
        _peak_allocated_bytes: i64,
        peak_allocated_bytes_is_set: Flag,
    ) {
        let statistics = device.get()?.core()?.memory_statistics();
        *bytes_in_use = statistics.bytes_in_use as i64;
        peak_bytes_in_use.set(Some(statistics.peak_bytes_in_use));
        num_allocs.set(Some(statistics.allocations));
        largest_alloc_size.set(Some(statistics.largest_allocation));
        bytes_limit.set(Some(statistics.bytes_limit));
        pool_bytes.set(Some(statistics.bytes_in_use + statistics.bytes_pooled));
        for unknown in [bytes_reserved, peak_bytes_reserved, bytes_reservable_limit, largest_free_block_bytes]
        {
            unknown.set(None);
        }
        peak_pool_bytes_is_set.set(false);
        peak_allocated_bytes_is_set.set(false);
    }
);
