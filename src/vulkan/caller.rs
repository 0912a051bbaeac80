//! What a caller with a `VkDevice` of its own lends us: the device, one queue, buffers and timeline semaphores.
//!
//! Nothing can check a handle, so each type here is made by an `unsafe` function, and is safe to use from then on.

use std::sync::Arc;

use ash::vk;

use super::buffer::Buffer;
use super::enabled::Enabled;
use super::{Adapter, Device, Instance, Region};
use crate::error::{Result, ensure};
use crate::plan::ALIGNMENT;

/// Keeps the caller's threads away from a queue that it uses too.
pub trait QueueLock: Send + Sync {
    fn lock(&self);
    fn unlock(&self);
}

/// The caller's description of its device.
pub struct CallerHandles<'a> {
    pub entry: ash::Entry,
    pub instance: vk::Instance,
    /// The one that the instance was made with.
    pub api_version: u32,
    pub physical_device: vk::PhysicalDevice,
    pub device: vk::Device,
    pub create_info: &'a vk::DeviceCreateInfo<'a>,
    /// The family, and the index in it.
    pub queue: (u32, u32),
    pub queue_lock: Option<Arc<dyn QueueLock>>,
}

#[derive(Clone)]
pub struct CallerDevice {
    instance: Arc<Instance>,
    physical_device: vk::PhysicalDevice,
    pub(super) raw: vk::Device,
    pub(super) enabled: Enabled,
    pub(super) queue: (u32, u32),
    pub(super) queue_lock: Option<Arc<dyn QueueLock>>,
}

impl CallerDevice {
    /// # Safety
    /// The handles belong together, the device was made as `create_info` says, and it outlives all that is made from
    /// the result. Nobody else uses the queue without holding its lock.
    pub unsafe fn new(handles: CallerHandles) -> Result<Self> {
        let CallerHandles { entry, instance, api_version, physical_device, create_info, queue, .. } = handles;
        ensure!(
            api_version >= vk::API_VERSION_1_2,
            FailedPrecondition,
            "the instance's `api_version` is {}.{}, but 1.2 or later is needed",
            vk::api_version_major(api_version),
            vk::api_version_minor(api_version)
        );
        // SAFETY: the caller's promise.
        let (enabled, instance) =
            unsafe { (Enabled::read(create_info, api_version, queue)?, Instance::adopt(entry, instance)) };
        Ok(Self {
            instance,
            physical_device,
            raw: handles.device,
            enabled,
            queue,
            queue_lock: handles.queue_lock,
        })
    }

    /// The device with only what the caller has enabled.
    pub fn adapter(&self) -> Result<Adapter> {
        Adapter::describe(&self.instance, self.physical_device, Some(self))
    }

    /// The device as it could have been.
    pub fn full_adapter(&self) -> Result<Adapter> {
        Adapter::describe(&self.instance, self.physical_device, None)
    }
}

/// A value of a timeline semaphore.
#[derive(Clone, Copy)]
pub struct TimelinePoint {
    pub(super) semaphore: vk::Semaphore,
    pub(super) value: u64,
}

impl TimelinePoint {
    /// # Safety
    /// It is a timeline semaphore of the device that will be given the point, and outlives that work.
    pub unsafe fn new(semaphore: vk::Semaphore, value: u64) -> Self {
        Self { semaphore, value }
    }
}

/// What a piece of work waits for before it starts, and signals when it has ended.
#[derive(Clone, Default)]
pub struct Semaphores {
    pub waits: Vec<TimelinePoint>,
    pub signals: Vec<TimelinePoint>,
}

impl Semaphores {
    pub fn is_empty(&self) -> bool {
        self.waits.is_empty() && self.signals.is_empty()
    }

    /// Refuses what can never be right, since a driver would hang on it.
    pub fn check(&self) -> Result<()> {
        for (index, &TimelinePoint { semaphore, value }) in self.signals.iter().enumerate() {
            let is_same = |other: &&TimelinePoint| other.semaphore == semaphore;
            let before = self.waits.iter().filter(is_same).map(|wait| wait.value).max().unwrap_or(0);
            ensure!(
                value > before,
                InvalidArgument,
                "signal {index} has the value {value}, but its semaphore will have reached {before}"
            );
            let is_first = !self.signals[..index].iter().any(|other| is_same(&other));
            ensure!(is_first, InvalidArgument, "signal {index} names the same semaphore as an earlier one");
        }
        Ok(())
    }
}

/// Where a tensor starts in a `VkBuffer`.
#[derive(Clone, Copy)]
pub struct Placement {
    pub buffer: vk::Buffer,
    /// Of the whole buffer.
    pub size: u64,
    pub usage: vk::BufferUsageFlags,
    pub offset: u64,
}

/// A caller's buffer, before we know the tensor in it.
pub struct CallerBuffer {
    placement: Placement,
    owner: Box<dyn Send + Sync>,
}

/// The part of a caller's buffer that holds one tensor. The fields are dropped in this order.
pub(super) struct Lent {
    buffer: Buffer,
    offset: u64,
    _owner: Box<dyn Send + Sync>,
}

impl CallerBuffer {
    /// # Safety
    /// The buffer is as `placement` says, on the device that it will be given to, and lives until `owner` is dropped.
    pub unsafe fn new(placement: Placement, owner: Box<dyn Send + Sync>) -> Self {
        Self { placement, owner }
    }

    pub(super) fn holding(self, device: &Arc<Device>, bytes: u64) -> Result<Lent> {
        use vk::BufferUsageFlags as Usage;
        let Placement { buffer, size, usage, offset } = self.placement;
        let needed = [
            (Usage::SHADER_DEVICE_ADDRESS, "SHADER_DEVICE_ADDRESS"),
            (Usage::TRANSFER_SRC, "TRANSFER_SRC"),
            (Usage::TRANSFER_DST, "TRANSFER_DST"),
            (Usage::UNIFORM_TEXEL_BUFFER, "UNIFORM_TEXEL_BUFFER"),
        ];
        for (bit, name) in needed {
            ensure!(usage.contains(bit), InvalidArgument, "the VkBuffer lacks VK_BUFFER_USAGE_{name}_BIT");
        }
        // SAFETY: the buffer is this device's.
        let memory = unsafe { device.raw.get_buffer_memory_requirements(buffer) }.size;
        ensure!(
            size <= memory,
            InvalidArgument,
            "`size` is {size}, but the VkBuffer has {memory} bytes at most"
        );
        let end = bytes.checked_next_multiple_of(ALIGNMENT).and_then(|padded| padded.checked_add(offset));
        let end = end.unwrap_or(u64::MAX);
        ensure!(
            end <= size,
            InvalidArgument,
            "its {bytes} bytes, rounded up to a multiple of {ALIGNMENT}, do not fit at offset {offset} of {size}"
        );
        // SAFETY: the buffer has memory, an address and `end` bytes, and `owner` is dropped later.
        let buffer = unsafe { Buffer::lent(device, buffer, end, usage) };
        let lent = Lent { buffer, offset, _owner: self.owner };
        ensure!(
            offset.is_multiple_of(ALIGNMENT) && lent.region().address().is_multiple_of(ALIGNMENT),
            InvalidArgument,
            "its offset, {offset}, and its device address must be multiples of {ALIGNMENT}"
        );
        Ok(lent)
    }
}

impl Lent {
    pub fn region(&self) -> Region<'_> {
        Region { buffer: &self.buffer, offset: self.offset }
    }
}
