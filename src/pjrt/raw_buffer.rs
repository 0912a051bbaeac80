//! `PJRT_RawBuffer`, and raw copies: ranges of a buffer's bytes as the device holds them.

use std::ffi::c_void;
use std::sync::Arc;

use super::abi::{Declared, In, Shown, calls, structs};
use super::buffer::Buffer;
use super::device::Device;
use super::error::{Failure, report};
use super::memory::Memory;
use crate::boundary::vulkan::VulkanBuffer;
use crate::boundary::{UserData, array, give, guard};
use crate::error::{Result, ensure, error};
use crate::ir::MemoryKind;
use crate::runtime::{self, Event};

/// Hosts count references to it, so its handle is an `Arc`.
#[repr(C)]
pub struct RawBuffer {
    /// Hosts read this word.
    table: &'static RawBuffer_FunctionTable,
    core: runtime::RawBuffer,
    /// `None` for memory that is never written.
    placement: Option<VulkanBuffer>,
    place: (Arc<Device>, MemoryKind),
}

impl RawBuffer {
    fn memory(&self) -> &Memory {
        self.place.0.memory(self.place.1)
    }
}

calls!(
    fn RawBuffer_CreateRawAliasOfBuffer(buffer: In<Buffer>, raw_buffer: *const RawBuffer) {
        let Buffer { core: buffer, device, .. } = buffer.get()?;
        let core = runtime::RawBuffer::of(buffer)?;
        let (placement, place) =
            (core.placement().ok().map(VulkanBuffer::new), (device.clone(), buffer.memory()));
        *raw_buffer = Arc::into_raw(Arc::new(RawBuffer { table: &TABLE, core, placement, place }));
    }

    fn RawBuffer_Destroy(buffer: *const RawBuffer) {
        if !buffer.is_null() {
            // SAFETY: the host gives up one reference.
            unsafe { Arc::decrement_strong_count(*buffer) };
        }
    }

    fn RawBuffer_GetOnDeviceSizeInBytes(buffer: In<RawBuffer>, on_device_size_in_bytes: usize) {
        *on_device_size_in_bytes = buffer.get()?.core.size() as usize;
    }

    fn RawBuffer_GetMemorySpace(buffer: In<RawBuffer>, memory_space: *const Memory) {
        *memory_space = buffer.get()?.memory();
    }

    // Null is the answer for memory that the host may not touch, and we order every access ourselves.
    fn RawBuffer_GetHostPointer(buffer: In<RawBuffer>, host_pointer: *mut c_void) {
        *host_pointer = buffer.get().map(|_| std::ptr::null_mut())?;
    }

    fn RawBuffer_CopyRawHostToDevice(
        buffer: In<RawBuffer>,
        src: *const u8,
        offset: i64,
        transfer_size: i64,
        event: *mut Event,
    ) {
        let buffer = &buffer.get()?.core;
        let (offset, size) = range(buffer, *offset, *transfer_size)?;
        // SAFETY: the header pairs this pointer with this size.
        *event = give(buffer.write(offset, unsafe { array(*src, size as usize, "src") }?)?);
    }

    fn RawBuffer_CopyRawDeviceToHost(
        buffer: In<RawBuffer>,
        dst: UserData,
        offset: i64,
        transfer_size: i64,
        event: *mut Event,
    ) {
        // SAFETY: the header pairs this pointer with this size.
        *event = give(unsafe { read(&buffer.get()?.core, *dst, *offset, *transfer_size) }?);
    }

    fn Buffer_CopyRawToHost(
        buffer: In<Buffer>,
        dst: UserData,
        offset: i64,
        transfer_size: i64,
        event: *mut Event,
    ) {
        let raw = runtime::RawBuffer::of(&buffer.get()?.core)?;
        // SAFETY: the header pairs this pointer with this size.
        *event = give(unsafe { read(&raw, *dst, *offset, *transfer_size) }?);
    }
);

fn range(buffer: &runtime::RawBuffer, offset: i64, size: i64) -> Result<(u64, u64)> {
    ensure!(offset >= 0 && size >= 0, InvalidArgument, "a range cannot have offset {offset} and size {size}");
    buffer.check_range(offset as u64, size as u64).map(|()| (offset as u64, size as u64))
}

/// # Safety
/// The host leaves `size` bytes at `to` to us until the event resolves.
unsafe fn read(buffer: &runtime::RawBuffer, to: UserData, offset: i64, size: i64) -> Result<Event> {
    let (offset, size) = range(buffer, offset, size)?;
    ensure!(size == 0 || !to.0.is_null(), InvalidArgument, "`dst` is null");
    // SAFETY: the caller's promise, and the pieces lie within the size.
    buffer.read_with(offset, size, move |at, bytes| unsafe {
        to.pointer().cast::<u8>().add(at).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    })
}

/// It stands for functions with other arguments too, which a C callee may ignore.
type Refusal = extern "C" fn() -> *mut Failure;
type Callback = Option<extern "C" fn(*mut Failure, UserData)>;

#[repr(C)]
pub struct Promise(&'static DeviceEventPromise_FunctionTable);

structs!(
    struct RawBuffer_FunctionTable {
        struct_size: usize,
        instance_size: usize,
        extension_start: Shown<()>,
        inc_ref: unsafe extern "C" fn(*const RawBuffer),
        dec_ref: unsafe extern "C" fn(*const RawBuffer),
        get_on_device_size_in_bytes: extern "C" fn(&RawBuffer) -> usize,
        get_memory_space: extern "C" fn(&RawBuffer) -> &Memory,
        get_host_pointer: extern "C" fn(&RawBuffer) -> *mut c_void,
        copy_raw_host_to_device_and_return_event: Refusal,
        copy_raw_device_to_host_and_return_event: Refusal,
        opaque_device_memory_data_pointer: extern "C" fn(&RawBuffer) -> Option<&VulkanBuffer>,
        make_allocation_ready_event: Refusal,
        get_raw_buffer_async_value: Refusal,
        is_mutable: extern "C" fn(&RawBuffer) -> bool,
        slice: Refusal,
        schedule_copy_to:
            extern "C" fn(usize, usize, usize, Option<&Promise>, Option<&Promise>, Callback, UserData),
    }

    struct DeviceEventPromise_FunctionTable {
        _struct_size: usize,
        _instance_size: usize,
        _extension_start: Shown<()>,
        _inc_ref: Shown<()>,
        _dec_ref: Shown<()>,
        _event: Shown<()>,
        _set: Shown<()>,
        set_error: extern "C" fn(&Promise, *mut Failure),
        _set_ready: Shown<()>,
    }
);

static TABLE: RawBuffer_FunctionTable = {
    unsafe extern "C" fn inc_ref(buffer: *const RawBuffer) {
        // SAFETY: the host holds a reference.
        unsafe { Arc::increment_strong_count(buffer) };
    }
    unsafe extern "C" fn dec_ref(buffer: *const RawBuffer) {
        _ = guard(|| {
            // SAFETY: the host gives up a reference.
            unsafe { Arc::decrement_strong_count(buffer) };
            Ok(())
        });
    }
    extern "C" fn size(buffer: &RawBuffer) -> usize {
        buffer.core.size() as usize
    }
    extern "C" fn memory(buffer: &RawBuffer) -> &Memory {
        buffer.memory()
    }
    extern "C" fn host_pointer(_: &RawBuffer) -> *mut c_void {
        std::ptr::null_mut()
    }
    extern "C" fn device_pointer(buffer: &RawBuffer) -> Option<&VulkanBuffer> {
        buffer.placement.as_ref()
    }
    extern "C" fn is_mutable(buffer: &RawBuffer) -> bool {
        buffer.placement.is_some()
    }
    extern "C" fn refuse() -> *mut Failure {
        report(Err(error!(Unimplemented, "vkpjrt offers neither slices of raw buffers nor PJRT_DeviceEvent")))
    }
    extern "C" fn refuse_copy(
        _: usize,
        _: usize,
        _: usize,
        made: Option<&Promise>,
        read: Option<&Promise>,
        callback: Callback,
        data: UserData,
    ) {
        if let Some(callback) = callback {
            callback(refuse(), data);
        }
        made.into_iter().chain(read).for_each(|promise| (promise.0.set_error)(promise, refuse()));
    }

    RawBuffer_FunctionTable {
        struct_size: RawBuffer_FunctionTable::SIZE,
        instance_size: size_of::<usize>(),
        extension_start: Shown(std::ptr::null()),
        inc_ref,
        dec_ref,
        get_on_device_size_in_bytes: size,
        get_memory_space: memory,
        get_host_pointer: host_pointer,
        copy_raw_host_to_device_and_return_event: refuse,
        copy_raw_device_to_host_and_return_event: refuse,
        opaque_device_memory_data_pointer: device_pointer,
        make_allocation_ready_event: refuse,
        get_raw_buffer_async_value: refuse,
        is_mutable,
        slice: refuse,
        schedule_copy_to: refuse_copy,
    }
};
