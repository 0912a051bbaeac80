//! Structs that start with their own size, so that either side may have the newer header.

use std::mem::MaybeUninit;

use super::array;
use crate::error::{Result, ensure};

/// Reads options that may come from an older or a newer header. What the caller lacks is zero.
///
/// # Safety
/// Zero is valid in every field of `T`, and `source` is null or has as many bytes as its first word says.
pub unsafe fn read_options<T>(source: *const T) -> Result<T> {
    let mut options = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise; no more is copied than both sides have.
    unsafe {
        if !source.is_null() {
            let bytes = array(source.cast::<u8>(), struct_size(source)?, "options")?;
            let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
            let is_understood = newer.iter().all(|&byte| byte == 0);
            ensure!(is_understood, Unimplemented, "an option is set that only a newer vkpjrt knows");
            options.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        }
        Ok(options.assume_init())
    }
}

/// Fills in as much of a struct as both sides have, and sets its `struct_size` to that.
///
/// # Safety
/// `T` starts with its size, and `output` is null or has as many bytes as its first word says.
pub unsafe fn write_sized<T>(output: *mut T, value: &T) -> Result<()> {
    ensure!(!output.is_null(), InvalidArgument, "the pointer for the result is null");
    // SAFETY: the caller's promise; no more is copied than both sides have.
    unsafe {
        let size = struct_size(output)?.min(size_of::<T>());
        output.cast::<u8>().copy_from_nonoverlapping(std::ptr::from_ref(value).cast(), size);
        output.cast::<usize>().write(size);
    }
    Ok(())
}

/// # Safety
/// `source` points to a struct that starts with its size.
unsafe fn struct_size<T>(source: *const T) -> Result<usize> {
    const LARGEST: usize = 4096;
    // SAFETY: the caller's promise.
    let size = unsafe { source.cast::<usize>().read() };
    let is_plausible = (1..=LARGEST).contains(&size) && size % size_of::<usize>() == 0;
    ensure!(is_plausible, InvalidArgument, "`struct_size` is {size}: set it to the struct's sizeof");
    Ok(size)
}
