//! Errors that name their file, and outputs that are never half written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use vkpjrt::error::{Code, Error, Result};
use vkpjrt::store;

use crate::invalid;

/// For `map_err`: names the file that an operation failed on.
pub fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| {
        let cause = cause.into();
        let error = store::from_io_error(&cause).context(path.display());
        match cause.kind() {
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Error { code: Code::DataLoss, ..error },
            ErrorKind::Unsupported => Error { code: Code::Unimplemented, ..error },
            _ => error,
        }
    }
}

/// Refuses a bad output before the long work. An output is replaced whole, so it cannot be a pipe or a device.
pub fn check_output(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(invalid(format!(
            "cannot write {}: there is no folder {}",
            path.display(),
            folder.display()
        )));
    }
    if path.exists() && !path.is_file() {
        return Err(invalid(format!("cannot write {}: it is not a regular file", path.display())));
    }
    Ok(())
}

pub fn write(path: &Path, contents: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    store::replace(path, contents).map_err(at(path))
}
