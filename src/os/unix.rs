//! Files and processes, as Linux, Android and macOS all have them.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// `None` if the system has no such path. On Unix, any bytes are one.
pub fn path_from_c(path: &CStr) -> Option<&Path> {
    Some(Path::new(OsStr::from_bytes(path.to_bytes())))
}

/// A file of our own for a C caller's descriptor, which is not negative.
pub fn file_from_descriptor(descriptor: c_int) -> io::Result<File> {
    // SAFETY: it is only duplicated, which fails cleanly if it is not open.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from)
}

/// A plain `open` of a named pipe would wait for a writer.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

pub fn is_regular_file(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.is_file())
}

/// Atomic. Whoever has the old file open or mapped keeps it.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Locks a file that is open for writing, until it is closed. `false` if another has the lock.
pub fn try_lock(file: &File) -> io::Result<bool> {
    // `File::try_lock` is not supported on Android.
    // SAFETY: the descriptor is open.
    if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0 {
        return Ok(true);
    }
    let cause = io::Error::last_os_error();
    if cause.kind() == ErrorKind::WouldBlock { Ok(false) } else { Err(cause) }
}

/// Makes the directory if it is missing, and refuses one that another user could write to.
pub fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let metadata = fs::metadata(path)?;
    if metadata.uid() != user() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "another user can write to it"));
    }
    Ok(())
}

pub fn is_own(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.uid() == user())
}

fn user() -> libc::uid_t {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// Text that changes whenever the file's content does.
pub fn file_version(file: &File) -> io::Result<String> {
    let file = file.metadata()?;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    Ok(format!("{} {} {} {times:?}", file.dev(), file.ino(), file.size()))
}

/// The most bytes that a file may grow to, as `ulimit -f` sets it. A write past that ends the process.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is valid. After a failure, the limit stays infinite.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

pub fn page_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64).saturating_mul(page_size())
}

/// Names the calling thread, even after its locals have been destroyed.
pub fn thread_id() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

pub const THREADS_ARE_LOST: &str =
    "this handle was made before fork() and cannot be used in the child; start the child with spawn or exec";

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Handlers outlive `dlclose`, and so does our code: ELF is linked with `-z nodelete`, and macOS never unloads
/// a library that has thread-local variables.
pub fn prepare_process() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler touches only an atomic, and the library's code stays mapped.
    unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
}

pub fn thread_losses() -> u32 {
    FORKS.load(Relaxed)
}

pub fn add_exit_handler(handler: extern "C" fn()) {
    // SAFETY: the library's code stays mapped.
    unsafe { libc::atexit(handler) };
}

/// Keeps a library loaded that was so already.
pub struct LoadedLibrary(NonNull<c_void>);

impl LoadedLibrary {
    pub fn named(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in NUL, and `RTLD_NOLOAD` runs no code.
        NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).map(Self)
    }

    /// In this library or in one that it depends on. Null if it is in none.
    pub fn find(&self, symbol: &CStr) -> *const c_void {
        // SAFETY: the handle is open, and the name ends in NUL.
        unsafe { libc::dlsym(self.0.as_ptr(), symbol.as_ptr()) }
    }
}

impl Drop for LoadedLibrary {
    fn drop(&mut self) {
        // SAFETY: the handle is closed once.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
