//! The structs in which a C caller names its own Vulkan objects, through either door.
//!
//! Handles are plain pointers and integers, so that the header needs no `vulkan.h`.

use std::ffi::c_void;
use std::sync::Arc;

use ash::vk::{self, Handle};

use super::{UserData, read_options, required};
use crate::error::{Result, bail, ensure};
use crate::runtime::{CallerBuffer, CallerDevice, CallerHandles, Placement, QueueLock, TimelinePoint};

/// Your VkDevice, and the one queue that vkpjrt submits to. Destroy it only after the client, its
/// buffers and its executables have all been freed.
#[repr(C)]
pub struct VulkanDevice {
    struct_size: usize,
    /// vkGetInstanceProcAddr. vkpjrt reaches Vulkan through it alone.
    get_instance_proc_addr: Option<unsafe extern "C" fn()>,
    instance: *mut c_void,
    /// The apiVersion that the instance was created with: 1.2 or later.
    api_version: u32,
    physical_device: *mut c_void,
    device: *mut c_void,
    /// The VkDeviceCreateInfo that the device was created with. Kernels use only what it enables,
    /// which must include bufferDeviceAddress and timelineSemaphore.
    create_info: *const c_void,
    /// A family that can compute.
    queue_family: u32,
    queue_index: u32,
    /// Set both if anything else uses that queue. vkpjrt then holds the lock for each use, on any
    /// thread. Do not call vkpjrt while you hold it.
    lock_queue: Option<extern "C" fn(queue_data: *mut c_void)>,
    unlock_queue: Option<extern "C" fn(queue_data: *mut c_void)>,
    queue_data: *mut c_void,
}

/// Where a tensor lies in a VkBuffer that is bound to memory.
#[repr(C)]
pub struct VulkanBuffer {
    struct_size: usize,
    buffer: u64,
    /// The size that it was created with.
    size: u64,
    /// The usage that it was created with, which must include SHADER_DEVICE_ADDRESS, TRANSFER_SRC,
    /// TRANSFER_DST and UNIFORM_TEXEL_BUFFER.
    usage: u32,
    /// A multiple of 16. The tensor takes its bytes from here, rounded up to a multiple of 16.
    offset: u64,
}

/// A value of a timeline VkSemaphore.
#[repr(C)]
pub struct SemaphoreValue {
    semaphore: u64,
    value: u64,
}

struct Callbacks {
    lock: extern "C" fn(*mut c_void),
    unlock: extern "C" fn(*mut c_void),
    data: UserData,
}

impl QueueLock for Callbacks {
    fn lock(&self) {
        (self.lock)(self.data.pointer());
    }

    fn unlock(&self) {
        (self.unlock)(self.data.pointer());
    }
}

impl VulkanDevice {
    /// # Safety
    /// `source` is null, or filled in as its comments say.
    pub unsafe fn read(source: *const Self) -> Result<Option<CallerDevice>> {
        if source.is_null() {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        let given = unsafe { read_options(source) }?;
        let handle =
            |pointer: *mut c_void, name| required((!pointer.is_null()).then_some(pointer as u64), name);
        let lookup = required(given.get_instance_proc_addr, "get_instance_proc_addr")?;
        let queue_lock: Option<Arc<dyn QueueLock>> = match (given.lock_queue, given.unlock_queue) {
            (Some(lock), Some(unlock)) => {
                Some(Arc::new(Callbacks { lock, unlock, data: UserData(given.queue_data) }))
            }
            (None, None) => None,
            _ => bail!(InvalidArgument, "set both `lock_queue` and `unlock_queue`, or neither"),
        };
        // SAFETY: the caller's promise.
        unsafe {
            let get_instance_proc_addr =
                std::mem::transmute::<unsafe extern "C" fn(), vk::PFN_vkGetInstanceProcAddr>(lookup);
            let handles = CallerHandles {
                instance: Handle::from_raw(handle(given.instance, "instance")?),
                api_version: given.api_version,
                physical_device: Handle::from_raw(handle(given.physical_device, "physical_device")?),
                device: Handle::from_raw(handle(given.device, "device")?),
                create_info: required(
                    given.create_info.cast::<vk::DeviceCreateInfo>().as_ref(),
                    "create_info",
                )?,
                queue: (given.queue_family, given.queue_index),
                queue_lock,
                entry: ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }),
            };
            CallerDevice::new(handles).map(Some)
        }
    }
}

impl VulkanBuffer {
    pub fn new(Placement { buffer, size, usage, offset }: Placement) -> Self {
        Self { struct_size: size_of::<Self>(), buffer: buffer.as_raw(), size, usage: usage.as_raw(), offset }
    }

    /// # Safety
    /// `source` is null, or filled in as its comments say, with a buffer that lives until `owner` is dropped.
    pub unsafe fn read(
        source: *const Self,
        name: &str,
        owner: impl Send + Sync + 'static,
    ) -> Result<CallerBuffer> {
        ensure!(!source.is_null(), InvalidArgument, "`{name}` is null");
        // SAFETY: the caller's promise.
        unsafe {
            let Self { buffer, size, usage, offset, .. } = read_options(source)?;
            ensure!(buffer != 0, InvalidArgument, "the VkBuffer is null");
            let (buffer, usage) = (Handle::from_raw(buffer), vk::BufferUsageFlags::from_raw(usage));
            Ok(CallerBuffer::new(Placement { buffer, size, usage, offset }, Box::new(owner)))
        }
    }
}

impl SemaphoreValue {
    /// # Safety
    /// The semaphore is null, or a timeline semaphore of the device that outlives the work.
    pub unsafe fn read(&self) -> Result<TimelinePoint> {
        ensure!(self.semaphore != 0, InvalidArgument, "a VkSemaphore is null");
        // SAFETY: the caller's promise.
        Ok(unsafe { TimelinePoint::new(Handle::from_raw(self.semaphore), self.value) })
    }
}
