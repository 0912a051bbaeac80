//! Lets kernels read the host's own bytes, such as a file mapping, where they lie.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ash::{ext, vk};
use bytes::Bytes;

use super::buffer::Buffer;
use super::result::Translate;
use super::{Device, Region};
use crate::error::{Result, ensure};
use crate::plan::ALIGNMENT;
use crate::target::Capabilities;

const HANDLE: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// Each import is one of the few memory objects that a driver allows, which may be 4096.
static LIVE: AtomicU32 = AtomicU32::new(0);

/// Offers no way to write the bytes. The fields are dropped in this order.
pub struct Import {
    pages: ImportedPages,
    bytes: Bytes,
    offset: u64,
}

impl Import {
    /// Imports the pages that hold the bytes. An error says why they must be copied instead.
    pub fn new(device: &Arc<Device>, bytes: Bytes) -> Result<Self> {
        let adapter = &device.adapter;
        let page = crate::os::page_size();
        ensure!(adapter.properties.imports_read_only_pages(), Unavailable, "the driver cannot import");
        let Capabilities { read_alignment, max_buffer_bytes, .. } = adapter.target.capabilities;
        let offset = bytes.as_ptr().addr() as u64 % page;
        ensure!(
            offset.is_multiple_of(read_alignment.into()),
            Unavailable,
            "they do not start at a multiple of {read_alignment}"
        );
        let size = (offset + bytes.len() as u64).next_multiple_of(page);
        ensure!(!bytes.is_empty() && size <= max_buffer_bytes, Unavailable, "of their size");
        let padded_end = offset + (bytes.len() as u64).next_multiple_of(ALIGNMENT);
        ensure!(padded_end <= size, Unavailable, "a wide load at their end would reach the next page");

        let start = bytes.as_ptr().wrapping_sub(offset as usize).cast_mut().cast();
        // SAFETY: each of the pages holds some of `bytes`, which are dropped after them.
        let pages = unsafe { ImportedPages::new(device, start, size) }?;
        Ok(Self { pages, bytes, offset })
    }

    pub fn region(&self) -> Region<'_> {
        Region { buffer: &self.pages.buffer, offset: self.offset }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

/// Whole pages of the host's memory, as a buffer. The fields are dropped in this order.
pub(super) struct ImportedPages {
    pub buffer: Buffer,
    _memory: Memory,
}

impl ImportedPages {
    /// # Safety
    /// The pages are mapped, and stay so for as long as this lives.
    pub unsafe fn new(device: &Arc<Device>, start: *mut c_void, size: u64) -> Result<Self> {
        let adapter = &device.adapter;
        let alignment = adapter.properties.imports.min_imported_host_pointer_alignment;
        let can_import = (1..=crate::os::page_size()).contains(&alignment) && importable(device);
        ensure!(can_import, Unavailable, "the driver cannot import");
        let allowed = adapter.properties.core.limits.max_memory_allocation_count / 2;
        ensure!(LIVE.load(Relaxed) < allowed, Unavailable, "{allowed} ranges are imported already");

        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(HANDLE);
        let (mut buffer, needs) =
            Buffer::new(device, vk::BufferCreateInfo::default().size(size).push_next(&mut external))?;
        let functions = ext::external_memory_host::Device::new(&adapter.instance.raw, &device.raw);
        let query = functions.fp().get_memory_host_pointer_properties_ext;
        let mut offered = vk::MemoryHostPointerPropertiesEXT::default();
        // SAFETY: the extension is enabled, and `start` is the start of a mapped page.
        unsafe { query(device.raw.handle(), HANDLE, start, &mut offered) }
            .result()
            .of("vkGetMemoryHostPointerPropertiesEXT")?;
        let coherent = adapter.memory_types(vk::MemoryPropertyFlags::HOST_COHERENT);
        let types =
            offered.memory_type_bits & needs.memory_type_bits & coherent & adapter.memory_types_holding(size);
        ensure!(types != 0 && needs.size <= size, Unavailable, "no memory type can hold them");

        let mut import =
            vk::ImportMemoryHostPointerInfoEXT::default().handle_type(HANDLE).host_pointer(start);
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(size)
            .memory_type_index(types.trailing_zeros())
            .push_next(&mut import)
            .push_next(&mut flags);
        // SAFETY: the caller's promise.
        let raw = unsafe { device.raw.allocate_memory(&info, None) }.of("vkAllocateMemory")?;
        LIVE.fetch_add(1, Relaxed);
        let memory = Memory { device: device.clone(), raw };
        // SAFETY: the memory's type and size were checked, and it is dropped after the buffer.
        unsafe { buffer.bind(raw, 0) }?;
        Ok(Self { buffer, _memory: memory })
    }
}

fn importable(device: &Device) -> bool {
    let adapter = &device.adapter;
    let info = vk::PhysicalDeviceExternalBufferInfo::default().usage(Buffer::USAGE).handle_type(HANDLE);
    let mut found = vk::ExternalBufferProperties::default();
    // SAFETY: the device is this instance's, and offers the extension that defines the handle type.
    unsafe {
        adapter.instance.raw.get_physical_device_external_buffer_properties(adapter.raw, &info, &mut found)
    };
    let features = found.external_memory_properties.external_memory_features;
    features.contains(vk::ExternalMemoryFeatureFlags::IMPORTABLE)
        && !features.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY)
}

struct Memory {
    device: Arc<Device>,
    raw: vk::DeviceMemory,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: its one buffer is not used again.
        unsafe { self.device.raw.free_memory(self.raw, None) };
        LIVE.fetch_sub(1, Relaxed);
    }
}
