//! Reading a C caller's arguments and writing its outputs.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;

use super::error::{Failure, fallible};
use crate::boundary::{array, give, guard};
use crate::error::{Result, ensure, error};
use crate::os;

/// The body of a function that makes a handle. Nothing is made when there is nowhere to put it.
pub fn create<T>(output: Option<&mut MaybeUninit<*mut T>>, make: impl FnOnce() -> Result<T>) -> *mut Failure {
    fallible(|| {
        let output = output.ok_or_else(|| error!(InvalidArgument, "the pointer for the result is null"))?;
        output.write(give(make()?));
        Ok(())
    })
}

/// The body of a function that cannot fail: a null handle gives zero, false or null.
pub fn query<'a, H, T: Default>(handle: Option<&'a H>, answer: impl FnOnce(&'a H) -> T) -> T {
    guard(|| Ok(handle.map(answer))).ok().flatten().unwrap_or_default()
}

pub fn free<T>(handle: Option<Box<T>>) {
    query(Some(&()), |()| drop(handle));
}

/// Text that came from a program or a file may hold a null character, which C cannot.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `start` is null or a C string that stays unchanged for `'a`.
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    ensure!(!start.is_null(), InvalidArgument, "`{name}` is null");
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) };
    text.to_str().map_err(|_| error!(InvalidArgument, "`{name}` is not UTF-8"))
}

/// # Safety
/// As for [`text`].
pub unsafe fn optional_text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { text(start, name) }).transpose()
}

/// # Safety
/// As for [`text`].
pub unsafe fn file_path<'a>(start: *const c_char) -> Result<&'a Path> {
    ensure!(!start.is_null(), InvalidArgument, "`path` is null");
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(start) };
    os::path_from_c(path).ok_or_else(|| error!(InvalidArgument, "`path` is not UTF-8"))
}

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
