//! Maps files and replaces them atomically, with errors that name the file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use bytes::Bytes;

use crate::error::{Code, Error, Result, error};
use crate::os;

pub fn map_range(path: &Path, offset: u64, size: u64) -> Result<Bytes> {
    range(&map(path)?, offset, size, &path.display())
}

/// A range of an open file, such as one asset of an archive.
pub fn map_range_of(file: &File, offset: u64, size: u64) -> Result<Bytes> {
    let mapped = os::map_file(file).map_err(|cause| from_io_error(&cause).context("cannot map the file"))?;
    range(&mapped, offset, size, &"the file")
}

fn range(file: &Bytes, offset: u64, size: u64, name: &dyn Display) -> Result<Bytes> {
    slice(file, offset, size).ok_or_else(|| {
        let length = file.len();
        error!(
            InvalidArgument,
            "{size} bytes at offset {offset} reach past the end of {name}, which has {length}"
        )
    })
}

pub(super) fn map(path: &Path) -> Result<Bytes> {
    let mapped = os::open_without_waiting(path).and_then(|file| os::map_file(&file));
    mapped.map_err(|cause| from_io_error(&cause).context(format!("cannot map {}", path.display())))
}

pub(super) fn slice(bytes: &Bytes, offset: u64, size: u64) -> Option<Bytes> {
    let end = offset.checked_add(size).filter(|&end| end <= bytes.len() as u64)?;
    Some(bytes.slice(offset as usize..end as usize))
}

/// Readers see the old file or the whole new one. The permissions stay, and so does a symbolic link.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if path.is_symlink() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is a link to a file that does not exist"));
    }
    if path.exists() && !path.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Opened as any new file is, so that it gets the usual permissions.
    let mut temporary = tempfile::Builder::new().make_in(directory, |name| File::create_new(name))?;
    if let Ok(old) = path.metadata() {
        // Before the content, which a private file's readers alone may see.
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write(temporary.as_file_mut())?;
    let mut temporary = temporary.into_temp_path();
    os::rename_over(&temporary, path)?;
    temporary.disable_cleanup(true);
    Ok(())
}

/// Call it before a file grows to `size`, since the operating system would end the host's process instead.
pub fn check_file_size(size: u64) -> io::Result<()> {
    let limit = os::file_size_limit();
    let excess = || format!("{size} bytes are over this process's limit of {limit} for a file");
    if size <= limit { Ok(()) } else { Err(io::Error::new(ErrorKind::FileTooLarge, excess())) }
}

pub fn from_io_error(cause: &io::Error) -> Error {
    let code = match cause.kind() {
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Code::PermissionDenied,
        ErrorKind::StorageFull
        | ErrorKind::FileTooLarge
        | ErrorKind::QuotaExceeded
        | ErrorKind::OutOfMemory => Code::ResourceExhausted,
        ErrorKind::InvalidInput | ErrorKind::IsADirectory | ErrorKind::NotADirectory => Code::InvalidArgument,
        _ => Code::Unknown,
    };
    Error::new(code, cause.to_string())
}
