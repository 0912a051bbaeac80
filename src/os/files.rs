//! Mappings: read-only ones of files, and blank pages.

use std::fs::File;
use std::io;

use bytes::Bytes;

/// Maps a whole regular file. The mapping lasts as long as any slice of the result.
pub fn map_file(file: &File) -> io::Result<Bytes> {
    if !super::is_regular_file(file)? {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    // SAFETY: the mapping is read-only, and our interfaces require that a mapped file is not changed.
    unsafe { memmap2::Mmap::map(file) }.map(Bytes::from_owner)
}

/// Pages of zeros that no file backs.
pub type Pages = memmap2::MmapRaw;

pub fn map_pages(size: usize) -> io::Result<Pages> {
    memmap2::MmapMut::map_anon(size).map(Pages::from)
}
