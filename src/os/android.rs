//! Android.
//!
//! Its drivers are hardware modules in a linker namespace that an app cannot look into, and they export none of
//! an installable driver's symbols. So no driver's binary is found, and the policy `auto` saves no driver cache.

use std::path::PathBuf;

pub use super::elf::{file_loaded_at, libraries_exporting};

pub const INSTALL_LOADER: &str = "it is part of Android, so";
pub const INSTALL_DRIVER: &str =
    "install the latest system update, which is where the driver comes from; it must offer Vulkan 1.2";

pub fn vulkan_loaders() -> Vec<PathBuf> {
    vec!["libvulkan.so".into()]
}

pub fn cache_directory() -> Result<PathBuf, &'static str> {
    Err("on Android only the app knows its cache directory, from Context.getCacheDir()")
}
