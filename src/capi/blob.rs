//! `vkpjrt_blob`: a serialized executable, in memory or in a file.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use bytes::Bytes;

use super::arguments::{create, file_path, free, query};
use super::error::{Failure, fallible};
use crate::boundary::{array, required};
use crate::error::{Result, ensure, error};
use crate::os;
use crate::runtime::{Blob, Parts};

/// A serialized executable.
pub struct BlobHandle(pub(super) Blob);

/// Bits of a mask: what a blob holds beside its program.
#[repr(u32)]
pub enum Part {
    /// Large constants and bound weights, stored so that they can be mapped. Valid everywhere.
    Tensors = 1,
    /// Compiled kernels. Valid for the same build of the library and the same kind of device.
    ProgramCache = 2,
}

pub fn read_parts(mask: u32) -> Result<Parts> {
    let parts = Parts {
        tensors: mask & Part::Tensors as u32 != 0,
        program_cache: mask & Part::ProgramCache as u32 != 0,
    };
    ensure!(to_mask(parts) == mask, InvalidArgument, "{mask:#x} is not a mask of blob parts");
    Ok(parts)
}

fn to_mask(parts: Parts) -> u32 {
    Part::Tensors as u32 * u32::from(parts.tensors)
        + Part::ProgramCache as u32 * u32::from(parts.program_cache)
}

/// Copies the bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_memory(
    data: *const c_void,
    size: usize,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || {
        // SAFETY: the header's rule for arrays.
        let bytes = unsafe { array(data.cast(), size, "data") }?;
        Blob::from_bytes(Bytes::copy_from_slice(bytes)).map(BlobHandle)
    })
}

/// Maps the file, which must not change while anything made from it lives. Replacing it is safe,
/// though Windows may refuse to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_file(
    path: *const c_char,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    // SAFETY: the header's rule for strings.
    create(blob, || Blob::open(unsafe { file_path(path) }?).map(BlobHandle))
}

/// Maps a regular file from its first byte, or reads a pipe to its end. The descriptor stays yours.
/// On Windows it is one of the shared C runtime, ucrtbase.dll, as `_open` gives in a build with /MD.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_descriptor(
    descriptor: c_int,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || {
        ensure!(descriptor >= 0, InvalidArgument, "{descriptor} is not a file descriptor");
        let file = os::file_from_descriptor(descriptor)
            .map_err(|cause| error!(InvalidArgument, "cannot use descriptor {descriptor}: {cause}"))?;
        Blob::from_file(&file).map(BlobHandle)
    })
}

/// A mask of vkpjrt_part.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_parts(blob: Option<&BlobHandle>) -> u32 {
    query(blob, |blob| to_mask(blob.0.parts()))
}

/// The blob as one array. That takes a copy of its weights, which vkpjrt_blob_write does not.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_bytes(
    blob: Option<&BlobHandle>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> *mut Failure {
    fallible(|| {
        let (data, size) = (required(data, "data")?, required(size, "size")?);
        let bytes = required(blob, "blob")?.0.bytes();
        data.write(bytes.as_ptr().cast());
        size.write(bytes.len());
        Ok(())
    })
}

/// Writes a file atomically: a reader sees the old one or the new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_write(blob: Option<&BlobHandle>, path: *const c_char) -> *mut Failure {
    // SAFETY: the header's rule for strings.
    fallible(|| required(blob, "blob")?.0.write(unsafe { file_path(path) }?))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_free(blob: Option<Box<BlobHandle>>) {
    free(blob);
}
