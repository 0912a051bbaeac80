//! Paths, descriptors, locks and renaming. Each function promises what its namesake in `unix.rs` does.

use std::ffi::{CStr, c_int, c_uint};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, RawHandle};
use std::path::Path;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_TYPE_DISK, FileBasicInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx, GetFileType,
};

use super::check;

/// UTF-8, whatever the process's code page is.
pub fn path_from_c(path: &CStr) -> Option<&Path> {
    path.to_str().ok().map(Path::new)
}

type InvalidParameterHandler = Option<extern "C" fn(*const u16, *const u16, *const u16, c_uint, usize)>;

// Descriptors belong to a C runtime. This is the one that programs share, whichever we are linked with.
#[link(name = "ucrtbase", kind = "raw-dylib")]
unsafe extern "C" {
    fn _get_osfhandle(descriptor: c_int) -> isize;
    fn _set_thread_local_invalid_parameter_handler(
        handler: InvalidParameterHandler,
    ) -> InvalidParameterHandler;
}

pub fn file_from_descriptor(descriptor: c_int) -> io::Result<File> {
    // The usual handler ends the process when a descriptor is not open.
    extern "C" fn carry_on(_: *const u16, _: *const u16, _: *const u16, _: c_uint, _: usize) {}
    // SAFETY: with that handler any number may be asked about, and the thread's own is put back.
    let handle = unsafe {
        let usual = _set_thread_local_invalid_parameter_handler(Some(carry_on));
        let handle = _get_osfhandle(descriptor);
        _set_thread_local_invalid_parameter_handler(usual);
        handle
    };
    if handle <= 0 {
        return Err(io::Error::new(
            ErrorKind::InvalidInput,
            "it is not open in ucrtbase.dll, the shared C runtime",
        ));
    }
    // SAFETY: it is only duplicated, which fails cleanly if it has been closed.
    unsafe { BorrowedHandle::borrow_raw(handle as RawHandle) }.try_clone_to_owned().map(File::from)
}

/// The flag lets a directory open too, as it does on Unix.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// By its metadata alone, a pipe may pass for a file.
pub fn is_regular_file(file: &File) -> io::Result<bool> {
    // SAFETY: the handle is open.
    Ok(unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_DISK && file.metadata()?.is_file())
}

/// A file that is in use can be replaced only where the file system has POSIX renaming, as NTFS has.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).map_err(|cause| match cause.raw_os_error().map(i32::cast_unsigned) {
        Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION | ERROR_USER_MAPPED_FILE) => io::Error::new(
            ErrorKind::PermissionDenied,
            format!(
                "Windows refused to replace it, so it is unchanged ({cause}); it is read-only or still in use: \
                 free everything that was loaded from it, or write another file"
            ),
        ),
        _ => cause,
    })
}

pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

pub fn file_version(file: &File) -> io::Result<String> {
    let (mut place, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    // SAFETY: the handle is open, and each structure is the one that its call fills.
    unsafe {
        check(GetFileInformationByHandle(file.as_raw_handle(), &mut place))?;
        let size = size_of_val(&times) as u32;
        check(GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileBasicInfo,
            (&raw mut times).cast(),
            size,
        ))?;
    }
    let identity = [place.dwVolumeSerialNumber, place.nFileIndexHigh, place.nFileIndexLow];
    let size = [place.nFileSizeHigh, place.nFileSizeLow];
    Ok(format!("{identity:?} {size:?} {} {}", times.LastWriteTime, times.ChangeTime))
}

/// Windows sets none for a process.
pub fn file_size_limit() -> u64 {
    u64::MAX
}
