//! Reading a C caller's arguments and writing its outputs.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::path::Path;

use super::error::{Failure, fallible};
use crate::boundary::{give, guard};
pub use crate::boundary::{read_options, write_sized};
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
