//! Windows.

mod files;
mod libraries;
mod process;
mod security;

use std::io;
use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Windows};
pub use files::{
    file_from_descriptor, file_size_limit, file_version, is_regular_file, open_without_waiting, path_from_c,
    rename_over, try_lock,
};
pub use libraries::{file_loaded_at, libraries_exporting};
pub use process::{
    THREADS_ARE_LOST, add_exit_handler, page_size, physical_memory, prepare_process, thread_id, thread_losses,
};
pub use security::{is_own, make_private_directory};
use windows_sys::core::BOOL;

pub const INSTALL_LOADER: &str = "it comes with the graphics driver, so";
pub const INSTALL_DRIVER: &str = "install the newest graphics driver from your GPU's maker (AMD, Intel, NVIDIA or \
    Qualcomm); the one from Windows Update may lack Vulkan";

pub fn vulkan_loaders() -> Vec<PathBuf> {
    vec!["vulkan-1.dll".into()]
}

/// `%LOCALAPPDATA%`.
pub fn cache_directory() -> Result<PathBuf, &'static str> {
    Windows::new().map(|folders| folders.cache_dir()).map_err(|_| "the user has no profile directory")
}

/// For the functions that return zero on failure, and set the thread's last error.
fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
