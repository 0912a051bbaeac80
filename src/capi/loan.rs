//! Bytes that stay the caller's: its own memory, or a range of a file that it has open.

use std::ffi::{c_int, c_void};
use std::fs::File;

use bytes::Bytes;

use crate::boundary::{Release, UserData, array};
use crate::error::{Result, ensure, error};
use crate::os;

/// The caller's memory, which goes back to it on drop. Make it first, so that any failure releases it.
pub struct Loan {
    bytes: &'static [u8],
    _release: Release,
}

impl Loan {
    pub fn new(release: Option<extern "C" fn(*mut c_void)>, release_data: *mut c_void) -> Self {
        Self { bytes: &[], _release: Release(release, UserData(release_data)) }
    }

    /// # Safety
    /// `data` is null or has `size` bytes, which stay unchanged until the loan is dropped.
    pub unsafe fn of(mut self, data: *const c_void, size: usize) -> Result<Bytes> {
        // SAFETY: the caller's promise.
        self.bytes = unsafe { array(data.cast(), size, "data") }?;
        Ok(Bytes::from_owner(self))
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

/// A duplicate, so that the descriptor stays the caller's.
pub fn borrowed_file(descriptor: c_int) -> Result<File> {
    ensure!(descriptor >= 0, InvalidArgument, "{descriptor} is not a file descriptor");
    os::file_from_descriptor(descriptor)
        .map_err(|cause| error!(InvalidArgument, "cannot use descriptor {descriptor}: {cause}"))
}
