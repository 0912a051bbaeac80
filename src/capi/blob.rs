//! `vkpjrt_blob`: a serialized executable, in memory or in a file.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use bytes::Bytes;

use super::arguments::{c_string, create, file_path, free, optional_text, query};
use super::error::{Failure, fallible};
use super::loan::{Loan, borrowed_file};
use crate::boundary::{array, required};
use crate::error::{Result, ensure, error};
use crate::runtime::{Blob, Parts};
use crate::store::map_range_of;

/// A serialized executable.
pub struct BlobHandle {
    pub(super) core: Blob,
    entries: Vec<CString>,
}

impl BlobHandle {
    pub(super) fn new(core: Blob) -> Self {
        Self { entries: core.functions().map(|function| c_string(function.entry())).collect(), core }
    }
}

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
        Blob::from_bytes(Bytes::copy_from_slice(bytes)).map(BlobHandle::new)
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
    create(blob, || Blob::open(unsafe { file_path(path) }?).map(BlobHandle::new))
}

/// Maps a regular file from its first byte, or reads a pipe to its end. The descriptor stays yours.
/// On Windows it is one of the shared C runtime, ucrtbase.dll, as `_open` gives in a build with /MD.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_descriptor(
    descriptor: c_int,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || Blob::from_file(&borrowed_file(descriptor)?).map(BlobHandle::new))
}

/// Maps `size` bytes at `offset` in a regular file, such as an uncompressed asset of an archive. The rest is
/// as for vkpjrt_blob_from_descriptor. Weights can be used in place if `offset` is a multiple of 16.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_descriptor_range(
    descriptor: c_int,
    offset: u64,
    size: u64,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(blob, || {
        Blob::from_bytes(map_range_of(&borrowed_file(descriptor)?, offset, size)?).map(BlobHandle::new)
    })
}

/// Uses your memory in place, with `release` as for vkpjrt_buffer_from_borrowed. It is needed until the blob
/// and everything made from it are freed. Weights can be used in place if `data` is aligned to 16 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_from_borrowed(
    data: *const c_void,
    size: usize,
    release: Option<extern "C" fn(release_data: *mut c_void)>,
    release_data: *mut c_void,
    blob: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    let loan = Loan::new(release, release_data);
    // SAFETY: the header's rule for arrays, and the comment above.
    create(blob, move || Blob::from_bytes(unsafe { loan.of(data, size) }?).map(BlobHandle::new))
}

/// Makes one blob with the entries of all of `blobs`, and one copy of each tensor. `entries[i]` renames the
/// only entry of `blobs[i]`. It may be NULL to keep that blob's names, and so may `entries` itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_merge(
    blobs: *const *mut BlobHandle,
    entries: *const *const c_char,
    count: usize,
    merged: Option<&mut MaybeUninit<*mut BlobHandle>>,
) -> *mut Failure {
    create(merged, || {
        let mut named = Vec::new();
        // SAFETY: the header's rules for arrays, handles and strings.
        unsafe {
            let entries = array(entries, if entries.is_null() { 0 } else { count }, "entries")?;
            for (index, blob) in
                array(blobs.cast::<Option<&BlobHandle>>(), count, "blobs")?.iter().enumerate()
            {
                let blob = blob.ok_or_else(|| error!(InvalidArgument, "blob {index} is null"))?;
                let entry = entries.get(index).map_or(Ok(None), |&entry| optional_text(entry, "entries"))?;
                named.push((blob.core.clone(), entry));
            }
        }
        Blob::merge(&named).map(BlobHandle::new)
    })
}

/// How many functions it holds: at least one.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_entry_count(blob: Option<&BlobHandle>) -> usize {
    query(blob, |blob| blob.entries.len())
}

/// What the `entry` of vkpjrt_load_options chooses a function by.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_entry_name(blob: Option<&BlobHandle>, index: usize) -> *const c_char {
    query(blob, |blob| blob.entries.get(index).map_or(std::ptr::null(), |entry| entry.as_ptr()))
}

/// A mask of vkpjrt_part, for the first entry.
#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_parts(blob: Option<&BlobHandle>) -> u32 {
    query(blob, |blob| to_mask(blob.core.parts()))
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
        let bytes = required(blob, "blob")?.core.bytes();
        data.write(bytes.as_ptr().cast());
        size.write(bytes.len());
        Ok(())
    })
}

/// Writes a file atomically: a reader sees the old one or the new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkpjrt_blob_write(blob: Option<&BlobHandle>, path: *const c_char) -> *mut Failure {
    // SAFETY: the header's rule for strings.
    fallible(|| required(blob, "blob")?.core.write(unsafe { file_path(path) }?))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkpjrt_blob_free(blob: Option<Box<BlobHandle>>) {
    free(blob);
}
