//! What both front doors do where a C caller meets Rust: the panic guard and the handle convention.
//!
//! A handle is a `Box`. [`give`] hands it to the caller, who lends it back as an `Option<&T>` and
//! returns it for good as an `Option<Box<T>>`. Both have the ABI of a pointer that may be null.

#![allow(unsafe_code, reason = "reads the arrays of C callers")]

pub mod element;
pub mod feature;
mod panic;
mod sized;
pub mod vulkan;

pub use self::panic::guard;
pub use self::sized::{read_options, write_sized};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, TensorType};
use crate::runtime::HostArray;

pub fn give<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| error!(InvalidArgument, "`{name}` is null"))
}

/// A caller's array, which may be null when it is empty.
///
/// # Safety
/// Unless it is null, `start` points to `length` values that stay unchanged for `'a`.
pub unsafe fn array<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    check_array(start, length, name)?;
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { std::slice::from_raw_parts(start, length) })
}

/// Like [`array`], for one that we fill.
///
/// # Safety
/// Unless it is null, `start` points to `length` values that nothing else touches for `'a`.
pub unsafe fn array_mut<'a, T>(start: *mut T, length: usize, name: &str) -> Result<&'a mut [T]> {
    if length == 0 {
        return Ok(&mut []);
    }
    check_array(start, length, name)?;
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, length) })
}

/// A caller's tensor whose first element is at `data`. Strides may be zero or negative.
///
/// # Safety
/// Every element lies in one allocation that stays unchanged for `'a`.
pub unsafe fn host_array<'a>(
    data: *const u8,
    ty: &TensorType,
    byte_strides: Option<&'a [i64]>,
) -> Result<HostArray<'a>> {
    let (origin, length) = HostArray::extent(ty, byte_strides)?;
    ensure!(length == 0 || !data.is_null(), InvalidArgument, "`data` is null");
    // SAFETY: these are the bytes from the lowest element to the highest.
    let bytes = unsafe { array(data.wrapping_sub(origin), length, "data") }?;
    Ok(HostArray { bytes, origin, byte_strides })
}

pub fn tensor_type(element: Element, dims: &[i64]) -> Result<TensorType> {
    let sizes: Result<_, _> = dims.iter().map(|&size| usize::try_from(size)).collect();
    let dims = sizes.map_err(|_| error!(InvalidArgument, "the shape {dims:?} has a negative size"))?;
    Ok(TensorType { element, dims })
}

/// A shape as C callers hold it.
pub fn signed_dims(ty: &TensorType) -> Vec<i64> {
    ty.dims.iter().map(|&size| size as i64).collect()
}

/// The caller's own pointer, which we only hand back to its callbacks.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserData(pub *mut std::ffi::c_void);

impl UserData {
    /// A closure that calls this captures the whole wrapper, where `.0` would capture the bare pointer.
    pub fn pointer(self) -> *mut std::ffi::c_void {
        self.0
    }
}

// SAFETY: both APIs say that callbacks may run on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

/// Tells the caller, when it is dropped, that we are done with what it lent.
pub struct Release(pub Option<extern "C" fn(*mut std::ffi::c_void)>, pub UserData);

impl Drop for Release {
    fn drop(&mut self) {
        if let Some(release) = self.0 {
            release(self.1.pointer());
        }
    }
}

fn check_array<T>(start: *const T, length: usize, name: &str) -> Result<()> {
    ensure!(!start.is_null(), InvalidArgument, "`{name}` is null");
    ensure!(start.is_aligned(), InvalidArgument, "`{name}` is misaligned");
    let fits = std::alloc::Layout::array::<T>(length).is_ok();
    ensure!(fits, InvalidArgument, "`{name}` cannot have {length} entries");
    Ok(())
}
