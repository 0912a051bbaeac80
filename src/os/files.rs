//! Read-only file mappings, and directories that only their owner can change.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use bytes::Bytes;

/// A plain `open` of a named pipe would wait for a writer.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Maps a whole regular file. The mapping lasts as long as any slice of the result.
pub fn map_file(file: &File) -> io::Result<Bytes> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    // SAFETY: the mapping is read-only, and our interfaces require that a mapped file is not changed.
    unsafe { memmap2::Mmap::map(file) }.map(Bytes::from_owner)
}

pub fn page_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Makes the directory if it is missing, and refuses one that another user could write to.
pub fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let metadata = fs::metadata(path)?;
    if !is_own(&metadata) || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user can write to it"));
    }
    Ok(())
}

pub fn is_own(file: &fs::Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    file.uid() == unsafe { libc::geteuid() }
}

/// Text that changes whenever the file's content does.
pub fn file_version(file: &File) -> io::Result<String> {
    let file = file.metadata()?;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Ok(format!("{} {} {} {times:?}", file.dev(), file.ino(), file.size()))
}
