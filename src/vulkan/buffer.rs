//! A Vulkan buffer with its address and texel views, and positions within one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::result::Translate;
use super::{Device, Placement};
use crate::error::Result;
use crate::plan::ALIGNMENT;

/// Where something starts in device memory. It can only be read.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) offset: u64,
}

/// A region that may be written. Only a [`Block`](super::Block) gives one; an import never does.
#[derive(Clone, Copy)]
pub struct Writable<'a>(pub(super) Region<'a>);

impl Region<'_> {
    #[must_use]
    pub fn at(self, offset: u64) -> Self {
        Self { offset: self.offset + offset, ..self }
    }

    pub fn address(self) -> u64 {
        self.buffer.address + self.offset
    }

    /// Names the buffer. Unlike a Vulkan handle, it is never reused.
    pub fn id(self) -> u64 {
        self.buffer.id
    }

    /// As the host's own Vulkan code would name it.
    pub fn placement(self) -> Placement {
        let Buffer { raw, size, usage, .. } = *self.buffer;
        Placement { buffer: raw, size, usage, offset: self.offset }
    }

    /// Whether it starts in the middle of a texel, as only an import can.
    pub fn is_skewed(self) -> bool {
        !self.offset.is_multiple_of(ALIGNMENT)
    }

    /// A view from the start of this texel to the end of the buffer, or as far as a view can reach.
    pub(super) fn texels(self) -> Result<vk::BufferView> {
        let Buffer { device, raw, size, views, .. } = self.buffer;
        let (offset, mut views) = (self.offset / ALIGNMENT * ALIGNMENT, views.lock());
        if let Some(&view) = views.get(&offset) {
            return Ok(view);
        }
        let info = vk::BufferViewCreateInfo::default()
            .buffer(*raw)
            .format(vk::Format::R32G32B32A32_UINT)
            .offset(offset)
            .range((size - offset).min(u64::from(device.adapter.target.capabilities.max_texels) * ALIGNMENT));
        // SAFETY: the buffer is bound and made for texels, and the range is whole texels within it.
        let view = unsafe { device.raw.create_buffer_view(&info, None) }.of("vkCreateBufferView")?;
        views.insert(offset, view);
        Ok(view)
    }
}

impl Writable<'_> {
    #[must_use]
    pub fn at(self, offset: u64) -> Self {
        Self(self.0.at(offset))
    }
}

pub(super) struct Buffer {
    pub device: Arc<Device>,
    pub raw: vk::Buffer,
    pub size: u64,
    usage: vk::BufferUsageFlags,
    is_ours: bool,
    id: u64,
    address: u64,
    views: Mutex<FxHashMap<u64, vk::BufferView>>,
}

impl Buffer {
    pub const USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(
        vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS.as_raw()
            | vk::BufferUsageFlags::STORAGE_BUFFER.as_raw()
            | vk::BufferUsageFlags::UNIFORM_TEXEL_BUFFER.as_raw()
            | vk::BufferUsageFlags::INDIRECT_BUFFER.as_raw()
            | vk::BufferUsageFlags::TRANSFER_SRC.as_raw()
            | vk::BufferUsageFlags::TRANSFER_DST.as_raw(),
    );

    /// A buffer with no memory yet, and what that memory must be like.
    pub fn new(device: &Arc<Device>, info: vk::BufferCreateInfo) -> Result<(Self, vk::MemoryRequirements)> {
        // Either queue may then use it, with no transfer of ownership.
        let families = device.adapter.families.pair();
        let info = match &families {
            Some(pair) => info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(pair),
            None => info,
        };
        // SAFETY: callers give a size above zero and within the device's limit.
        let raw = unsafe { device.raw.create_buffer(&info.usage(Self::USAGE), None) }.of("vkCreateBuffer")?;
        // SAFETY: the buffer was just made.
        let requirements = unsafe { device.raw.get_buffer_memory_requirements(raw) };
        Ok((Self::wrap(device, raw, info.size, Self::USAGE, true), requirements))
    }

    /// The caller's buffer, as far as `end`.
    ///
    /// # Safety
    /// It is this device's, has memory, a device address and that many bytes, and outlives the result.
    pub unsafe fn lent(device: &Arc<Device>, raw: vk::Buffer, end: u64, usage: vk::BufferUsageFlags) -> Self {
        let mut buffer = Self::wrap(device, raw, end, usage, false);
        // SAFETY: the caller's promise.
        unsafe { buffer.find_address() };
        buffer
    }

    fn wrap(
        device: &Arc<Device>,
        raw: vk::Buffer,
        size: u64,
        usage: vk::BufferUsageFlags,
        is_ours: bool,
    ) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Relaxed);
        Self { device: device.clone(), raw, size, usage, is_ours, id, address: 0, views: Mutex::default() }
    }

    /// # Safety
    /// The memory meets the buffer's requirements, has a device address, and outlives every use.
    pub unsafe fn bind(&mut self, memory: vk::DeviceMemory, offset: u64) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.device.raw.bind_buffer_memory(self.raw, memory, offset).of("vkBindBufferMemory")?;
            self.find_address();
        }
        Ok(())
    }

    /// # Safety
    /// The buffer has memory.
    unsafe fn find_address(&mut self) {
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.raw);
        // SAFETY: the caller's promise.
        self.address = unsafe { self.device.raw.get_buffer_device_address(&info) };
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: unfinished commands hold their buffers, so none uses these.
        unsafe {
            self.views.get_mut().values().for_each(|&view| self.device.raw.destroy_buffer_view(view, None));
            if self.is_ours {
                self.device.raw.destroy_buffer(self.raw, None);
            }
        }
    }
}
