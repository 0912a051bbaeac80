//! `vkpjrt_error`, and the version.

use std::ffi::{CString, c_char};

use super::arguments::{c_string, free, query};
use super::enums::Code;
use crate::boundary::{give, guard};
use crate::error::Result;

/// Grows by one with each release that adds to this header. Nothing is ever changed or removed.
pub const VKPJRT_API_VERSION: u32 = 2;

/// Why a call failed.
pub struct Failure {
    code: crate::error::Code,
    message: CString,
}

/// The body of a function that can fail.
pub fn fallible(body: impl FnOnce() -> Result<()>) -> *mut Failure {
    match guard(body) {
        Ok(()) => std::ptr::null_mut(),
        Err(error) => give(Failure { code: error.code, message: c_string(&error.message) }),
    }
}

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The VKPJRT_API_VERSION that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_api_version() -> u32 {
    VKPJRT_API_VERSION
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_error_code(error: Option<&Failure>) -> Code {
    query(error, |error| error.code.into())
}

/// Names the cause, for people to read. Its wording may change between releases.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_error_message(error: Option<&Failure>) -> *const c_char {
    query(error, |error| error.message.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_error_free(error: Option<Box<Failure>>) {
    free(error);
}
