//! `vkpjrt_buffer`: making one from host memory or a file, moving it, and reading it back.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::arguments::{create, file_path, free, query};
use super::device::DeviceHandle;
use super::enums::{Backing, Memory, RawMemory, read_memory};
use super::error::{Failure, fallible};
use super::loan::Loan;
use super::tensor_type::{OwnedType, Type, read_type};
use crate::boundary::vulkan::VulkanBuffer;
use crate::boundary::{Release, UserData, array, array_mut, host_array, required};
use crate::error::{Result, ensure};
use crate::ir::TensorType;
use crate::runtime::{Buffer, Device, HostArray};

/// A tensor in one memory of one device. It never moves, and its value changes only if you
/// write it, or name it as an output. Donation ends it.
pub struct BufferHandle {
    pub(super) core: Buffer,
    device: Arc<DeviceHandle>,
    ty: OwnedType,
}

impl BufferHandle {
    pub(super) fn new(
        device: Option<&DeviceHandle>,
        make: impl FnOnce(&Device) -> Result<Buffer>,
    ) -> Result<Self> {
        let device = required(device, "device")?.share()?;
        let core = make(&device.core)?;
        Ok(Self { ty: OwnedType::new(core.ty())?, core, device })
    }
}

/// Copies `size` bytes, which must be exactly the tensor's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_from_host(
    device: Option<&DeviceHandle>,
    memory: RawMemory,
    r#type: Option<&Type>,
    data: *const c_void,
    size: usize,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    create(buffer, || {
        // SAFETY: the header's rule for arrays.
        let (ty, bytes) = unsafe { (read_type(r#type)?, array(data.cast(), size, "data")?) };
        check_size(&ty, size)?;
        BufferHandle::new(device, |device| {
            Buffer::from_host(device, read_memory(memory)?, ty, HostArray::dense(bytes))
        })
    })
}

/// Copies a tensor whose first element is at `data`, with a stride in bytes for each dimension.
/// A stride may be zero or negative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_from_strided(
    device: Option<&DeviceHandle>,
    memory: RawMemory,
    r#type: Option<&Type>,
    data: *const c_void,
    byte_strides: *const i64,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    create(buffer, || {
        // SAFETY: the header's rule for arrays, and the comment above.
        let (host, ty) = unsafe {
            let ty = read_type(r#type)?;
            (host_array(data.cast(), &ty, Some(array(byte_strides, ty.dims.len(), "byte_strides")?))?, ty)
        };
        BufferHandle::new(device, |device| Buffer::from_host(device, read_memory(memory)?, ty, host))
    })
}

/// Uses your memory in place where the device can, and never writes to it. Keep it unchanged until
/// `release(release_data)` is called. That happens exactly once, on any thread, even if this call
/// fails. `release` may be NULL for memory that outlives everything made from the client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_from_borrowed(
    device: Option<&DeviceHandle>,
    r#type: Option<&Type>,
    data: *const c_void,
    size: usize,
    release: Option<extern "C" fn(release_data: *mut c_void)>,
    release_data: *mut c_void,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    let loan = Loan::new(release, release_data);
    create(buffer, move || {
        // SAFETY: the header's rule for arrays. The bytes are ours until the loan is dropped.
        let (ty, bytes) = unsafe { (read_type(r#type)?, loan.of(data, size)?) };
        check_size(&ty, size)?;
        BufferHandle::new(device, |device| Buffer::borrowing(device, ty, bytes))
    })
}

/// Maps the tensor at `offset` in a file, read-only. The file must not change while it is in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_from_file(
    device: Option<&DeviceHandle>,
    r#type: Option<&Type>,
    path: *const c_char,
    offset: u64,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    create(buffer, || {
        // SAFETY: the header's rules for arrays and strings.
        let (ty, path) = unsafe { (read_type(r#type)?, file_path(path)?) };
        BufferHandle::new(device, |device| Buffer::from_file(device, ty, path, offset))
    })
}

/// Uses part of your VkBuffer in place, for a client that was created on your VkDevice. vkpjrt writes
/// there only when you ask, and you order your own use with semaphores. Elements of 2 and 4 bits are
/// packed, the first in the lowest bits. Keep the VkBuffer until `release(release_data)` is called,
/// as for vkpjrt_buffer_from_borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_from_vulkan(
    device: Option<&DeviceHandle>,
    r#type: Option<&Type>,
    vulkan: *const VulkanBuffer,
    release: Option<extern "C" fn(release_data: *mut c_void)>,
    release_data: *mut c_void,
    buffer: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    let release = Release(release, UserData(release_data));
    create(buffer, move || {
        // SAFETY: the header's rules for arrays and structs, and the comment above.
        let (ty, theirs) = unsafe { (read_type(r#type)?, VulkanBuffer::read(vulkan, "vulkan", release)?) };
        BufferHandle::new(device, |device| Buffer::within(device, ty, theirs))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_type(buffer: Option<&BufferHandle>) -> Option<&Type> {
    query(buffer, |buffer| Some(&buffer.ty.view))
}

/// In bytes.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_size(buffer: Option<&BufferHandle>) -> usize {
    query(buffer, |buffer| buffer.core.ty().bytes() as usize)
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_device(buffer: Option<&BufferHandle>) -> Option<&DeviceHandle> {
    query(buffer, |buffer| Some(&*buffer.device))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_memory(buffer: Option<&BufferHandle>) -> Memory {
    query(buffer, |buffer| buffer.core.memory().into())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_backing(buffer: Option<&BufferHandle>) -> Backing {
    query(buffer, |buffer| buffer.core.backing().into())
}

/// Queues a copy to any memory of any device. `buffer` stays valid.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_copy_to(
    buffer: Option<&BufferHandle>,
    device: Option<&DeviceHandle>,
    memory: RawMemory,
    copy: Option<&mut MaybeUninit<*mut BufferHandle>>,
) -> *mut Failure {
    create(copy, || {
        let source = &required(buffer, "buffer")?.core;
        BufferHandle::new(device, |device| source.copy_to(device, read_memory(memory)?))
    })
}

/// Whether vkpjrt_buffer_wait would return at once.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_is_ready(buffer: Option<&BufferHandle>) -> bool {
    query(buffer, |buffer| buffer.core.ready().poll().is_some())
}

/// Waits for the run or the copy that makes the buffer, and returns its error.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_wait(buffer: Option<&BufferHandle>) -> *mut Failure {
    fallible(|| required(buffer, "buffer")?.core.ready().wait())
}

/// Waits, then copies the buffer to `data`. `size` must be exactly the buffer's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_read(
    buffer: Option<&BufferHandle>,
    data: *mut c_void,
    size: usize,
) -> *mut Failure {
    fallible(|| {
        let buffer = &required(buffer, "buffer")?.core;
        check_size(buffer.ty(), size)?;
        // SAFETY: the header's rule for arrays.
        buffer.read(unsafe { array_mut(data.cast(), size, "data") }?)
    })
}

/// Queues a copy of `size` bytes to `offset` in the buffer, which must not be mapped or borrowed.
/// Earlier work still sees the old content. Writing all of a buffer also clears its error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_buffer_write(
    buffer: Option<&BufferHandle>,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> *mut Failure {
    fallible(|| {
        let buffer = &required(buffer, "buffer")?.core;
        // SAFETY: the header's rule for arrays.
        buffer.write(offset as u64, unsafe { array(data.cast(), size, "data") }?)
    })
}

/// Runs that use the buffer are not affected, unless this is the last handle: see vkpjrt_client_free.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_buffer_free(buffer: Option<Box<BufferHandle>>) {
    free(buffer);
}

fn check_size(ty: &TensorType, size: usize) -> Result<()> {
    ensure!(
        ty.bytes() == size as u64,
        InvalidArgument,
        "{ty} has {} bytes, but `size` is {size}",
        ty.bytes()
    );
    Ok(())
}
