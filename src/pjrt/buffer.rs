//! `PJRT_Buffer`: uploads, copies, read-backs and questions about a buffer.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::abi::{Flag, In, InSlice, OutSlice, calls};
use super::client::Client;
use super::device::Device;
use super::layout::{Buffer_MemoryLayout, HostOrder, ensure_row_major};
use super::memory::Memory;
use crate::boundary::vulkan::VulkanBuffer;
use crate::boundary::{UserData, element, give, host_array, required, signed_dims, tensor_type};
use crate::error::{Result, ensure};
use crate::ir::MemoryKind;
use crate::runtime::{self, Event, RawBuffer};

pub struct Buffer {
    pub(super) core: runtime::Buffer,
    pub(super) device: Arc<Device>,
    dims: Vec<i64>,
    /// What its device pointer points to.
    pub(super) placement: OnceLock<VulkanBuffer>,
    pub(super) external_references: Mutex<Vec<RawBuffer>>,
}

impl Buffer {
    pub(super) fn give(core: runtime::Buffer, device: Arc<Device>) -> *mut Self {
        let (placement, external_references) = Default::default();
        give(Self { dims: signed_dims(core.ty()), core, device, placement, external_references })
    }

    fn copy_to(&self, (device, kind): (Arc<Device>, MemoryKind)) -> Result<*mut Self> {
        Ok(Self::give(self.core.copy_to(device.core()?, kind)?, device))
    }
}

/// Hosts name a place by its memory, or by its device alone.
pub(super) fn place(device: Option<&Device>, memory: Option<&Memory>) -> Result<(Arc<Device>, MemoryKind)> {
    let memory = memory.or(device.map(|device| device.memory(MemoryKind::Device)));
    let memory = required(memory, "memory")?;
    Ok((memory.link.device()?, memory.kind))
}

calls!(
    fn Client_BufferFromHostBuffer(
        _client: In<Client>,
        data: *const u8,
        r#type: u32,
        dims: InSlice<i64>,
        byte_strides: InSlice<i64>,
        _host_buffer_semantics: u32,
        device: In<Device>,
        memory: In<Memory>,
        device_layout: In<Buffer_MemoryLayout>,
        done_with_host_buffer: *mut Event,
        buffer: *mut Buffer,
    ) {
        let ty = tensor_type(element::from_code(*r#type)?, dims.get("dims")?)?;
        ensure_row_major(device_layout.optional(), &ty)?;
        let (device, kind) = place(device.optional(), memory.optional())?;
        let byte_strides = Some(byte_strides.get("byte_strides")?).filter(|strides| !strides.is_empty());
        // SAFETY: the host keeps the array unchanged at least until we return.
        let host = unsafe { host_array(*data, &ty, byte_strides) }?;
        // Always a copy, which every `host_buffer_semantics` allows. JAX asks for zero-copy, but its users write to
        // their arrays afterwards.
        *buffer = Buffer::give(runtime::Buffer::from_host(device.core()?, kind, ty, host)?, device);
        *done_with_host_buffer = give(Event::ready(Ok(())));
    }

    fn Client_CreateUninitializedBuffer(
        _client: In<Client>,
        shape_dims: InSlice<i64>,
        shape_element_type: u32,
        shape_layout: In<Buffer_MemoryLayout>,
        device: In<Device>,
        memory: In<Memory>,
        buffer: *mut Buffer,
    ) {
        let ty = tensor_type(element::from_code(*shape_element_type)?, shape_dims.get("shape_dims")?)?;
        ensure_row_major(shape_layout.optional(), &ty)?;
        let (device, kind) = place(device.optional(), memory.optional())?;
        *buffer = Buffer::give(runtime::Buffer::zeroed(device.core()?, kind, ty)?, device);
    }

    fn Buffer_ToHostBuffer(
        src: In<Buffer>,
        host_layout: In<Buffer_MemoryLayout>,
        dst: UserData,
        dst_size: usize,
        event: *mut Event,
    ) {
        let source = &src.get()?.core;
        let (ty, destination) = (source.ty(), *dst);
        let (order, size) = (HostOrder::new(host_layout.optional(), ty)?, ty.bytes() as usize);
        if destination.0.is_null() {
            // The host asks for the size, or has nothing to read into because the buffer is empty.
            *dst_size = size;
            *event = if size == 0 { give(source.ready()) } else { std::ptr::null_mut() };
            return Ok(());
        }
        ensure!(*dst_size >= size, InvalidArgument, "{ty} needs {size} bytes, but `dst_size` is {dst_size}");
        // SAFETY: the host leaves `size` bytes at `dst` to us until the event resolves.
        let sink = move |offset, bytes: &[u8]| unsafe { order.write(destination, offset, bytes) };
        *event = give(source.read_with(sink)?);
    }

    fn Buffer_CopyToDevice(buffer: In<Buffer>, dst_device: In<Device>, dst_buffer: *mut Buffer) {
        *dst_buffer = buffer.get()?.copy_to(place(Some(dst_device.get()?), None)?)?;
    }

    fn Buffer_CopyToMemory(buffer: In<Buffer>, dst_memory: In<Memory>, dst_buffer: *mut Buffer) {
        *dst_buffer = buffer.get()?.copy_to(place(None, dst_memory.optional())?)?;
    }

    fn Buffer_Destroy(buffer: Option<Box<Buffer>>) {
        buffer.take();
    }

    fn Buffer_Delete(buffer: In<Buffer>) {
        buffer.get()?.core.delete();
    }

    fn Buffer_IsDeleted(buffer: In<Buffer>, is_deleted: Flag) {
        is_deleted.set(buffer.get()?.core.is_deleted());
    }

    fn Buffer_ReadyEvent(buffer: In<Buffer>, event: *mut Event) {
        *event = give(buffer.get()?.core.ready());
    }

    fn Buffer_ElementType(buffer: In<Buffer>, r#type: u32) {
        *r#type = element::code(buffer.get()?.core.ty().element)?;
    }

    fn Buffer_Dimensions(buffer: In<Buffer>, dims: OutSlice<i64>) {
        dims.show(&buffer.get()?.dims);
    }

    fn Buffer_UnpaddedDimensions(buffer: In<Buffer>, unpadded_dims: OutSlice<i64>) {
        unpadded_dims.show(&buffer.get()?.dims);
    }

    fn Buffer_DynamicDimensionIndices(_buffer: In<Buffer>, dynamic_dim_indices: OutSlice<usize>) {
        dynamic_dim_indices.show(&[]);
    }

    fn Buffer_OnDeviceSizeInBytes(buffer: In<Buffer>, on_device_size_in_bytes: usize) {
        *on_device_size_in_bytes = buffer.get()?.core.ty().device_bytes() as usize;
    }

    fn Buffer_Device(buffer: In<Buffer>, device: *const Device) {
        *device = Arc::as_ptr(&buffer.get()?.device);
    }

    fn Buffer_Memory(buffer: In<Buffer>, memory: *const Memory) {
        let buffer = buffer.get()?;
        *memory = buffer.device.memory(buffer.core.memory());
    }

    fn Buffer_IsOnCpu(_buffer: In<Buffer>, is_on_cpu: Flag) {
        is_on_cpu.set(false);
    }

    fn Buffer_UnsafePointer(buffer: In<Buffer>, buffer_pointer: usize) {
        *buffer_pointer = buffer.get()?.core.address()? as usize;
    }
);
