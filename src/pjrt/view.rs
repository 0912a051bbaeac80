//! Sharing buffers with the host's own Vulkan code.
//!
//! Where PJRT has a device pointer, ours points to a `vkpjrt_vulkan_buffer`. Where it has a stream, ours points
//! to a `vkpjrt_semaphore_value`.

use super::abi::{In, InSlice, bare_calls, calls};
use super::buffer::{Buffer, place};
use super::client::Client;
use super::device::Device;
use super::layout::{Buffer_MemoryLayout, ensure_row_major};
use super::memory::Memory;
use crate::boundary::vulkan::{SemaphoreValue, VulkanBuffer};
use crate::boundary::{UserData, element, required, tensor_type};
use crate::error::{Result, ensure};
use crate::ir::MemoryKind;
use crate::runtime::{self, RawBuffer, TimelinePoint};

calls!(
    fn Client_CreateViewOfDeviceBuffer(
        _client: In<Client>,
        device_buffer_ptr: UserData,
        dims: InSlice<i64>,
        element_type: u32,
        layout: In<Buffer_MemoryLayout>,
        device: In<Device>,
        on_delete_callback: Option<extern "C" fn(UserData, UserData)>,
        on_delete_callback_arg: UserData,
        stream: In<SemaphoreValue>,
        buffer: *mut Buffer,
        memory: In<Memory>,
    ) {
        let owner = OnDelete(*on_delete_callback, *device_buffer_ptr, *on_delete_callback_arg);
        let ty = tensor_type(element::from_code(*element_type)?, dims.get("dims")?)?;
        ensure_row_major(layout.optional(), &ty)?;
        let (device, kind) = place(device.optional(), memory.optional())?;
        ensure!(kind == MemoryKind::Device, InvalidArgument, "a view cannot be in {} memory", kind.name());
        let filled = point(device.core()?, stream)?;
        // SAFETY: the host keeps its buffer until the callback.
        let theirs = unsafe { VulkanBuffer::read(device_buffer_ptr.0.cast(), "device_buffer_ptr", owner) }?;
        *buffer = Buffer::give(runtime::Buffer::view(device.core()?, ty, theirs, filled)?, device);
    }

    fn Buffer_OpaqueDeviceMemoryDataPointer(buffer: In<Buffer>, device_memory_ptr: *const VulkanBuffer) {
        let buffer = buffer.get()?;
        let placement = RawBuffer::of(&buffer.core)?.placement()?;
        *device_memory_ptr = buffer.placement.get_or_init(|| VulkanBuffer::new(placement));
    }

    fn Buffer_IncreaseExternalReferenceCount(buffer: In<Buffer>) {
        let buffer = buffer.get()?;
        buffer.external_references.lock().push(RawBuffer::of(&buffer.core)?);
    }

    fn Buffer_DecreaseExternalReferenceCount(buffer: In<Buffer>) {
        let reference = buffer.get()?.external_references.lock().pop();
        ensure!(reference.is_some(), InvalidArgument, "the buffer has no external reference");
    }
);

bare_calls!(
    fn Wait_Until_Buffer_Ready_On_Stream(stream: In<SemaphoreValue>, buffer: In<Buffer>) {
        let buffer = &buffer.get()?.core;
        buffer.signal_when_ready(required(point(buffer.device(), stream)?, "stream")?)?;
    }
);

fn point(device: &runtime::Device, stream: &In<SemaphoreValue>) -> Result<Option<TimelinePoint>> {
    // On any other device it is no pointer of ours, but a number such as DLPack's.
    ensure!(
        stream.is_null() || device.is_adopted(),
        FailedPrecondition,
        "a stream needs a client that was created on your VkDevice"
    );
    // SAFETY: the host names a timeline semaphore of its device.
    stream.optional().map(|stream| unsafe { stream.read() }).transpose()
}

struct OnDelete(Option<extern "C" fn(UserData, UserData)>, UserData, UserData);

impl Drop for OnDelete {
    fn drop(&mut self) {
        if let Some(callback) = self.0 {
            callback(self.1, self.2);
        }
    }
}
