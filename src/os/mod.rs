//! Everything that depends on the operating system.
//!
//! `family` is what Unix and Windows each do for files and processes. `system` is what sets one system apart:
//! where Vulkan and the cache are, how loaded libraries are listed, and what to install.

#![allow(unsafe_code, reason = "file mappings and the dynamic linker have no safe interface")]

mod abandonable;
mod exit;
mod files;
mod library;
mod process;

#[cfg(target_os = "android")]
mod android;
#[cfg(all(unix, not(target_os = "macos")))]
mod elf;
#[cfg(all(unix, not(any(target_os = "android", target_os = "macos"))))]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod mach_o;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "android")]
use {android as system, unix as family};
#[cfg(all(unix, not(any(target_os = "android", target_os = "macos"))))]
use {linux as system, unix as family};
#[cfg(target_os = "macos")]
use {macos as system, unix as family};
#[cfg(windows)]
use {windows as system, windows as family};

pub use abandonable::Abandonable;
pub use exit::{BeforeExit, at_exit, watch_thread};
pub use family::{
    file_from_descriptor, file_size_limit, file_version, is_own, is_regular_file, make_private_directory,
    open_without_waiting, page_size, path_from_c, physical_memory, rename_over, thread_id, try_lock,
};
pub use files::{Pages, map_file, map_pages};
pub use library::Library;
pub use process::Process;
pub use system::{INSTALL_DRIVER, INSTALL_LOADER, cache_directory, libraries_exporting, vulkan_loaders};
