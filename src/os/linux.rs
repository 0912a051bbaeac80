//! Linux.

use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Xdg};

pub use super::elf::{file_loaded_at, libraries_exporting};

/// Leads into `INSTALL_DRIVER`.
pub const INSTALL_LOADER: &str =
    "install it (Debian and Ubuntu: apt install libvulkan1; Fedora: dnf install vulkan-loader), and";
pub const INSTALL_DRIVER: &str = "install your GPU's Vulkan driver, or Mesa's, which include one for the CPU \
    (Debian and Ubuntu: apt install mesa-vulkan-drivers; Fedora: dnf install mesa-vulkan-drivers). \
    NVIDIA's driver also needs libegl1 and libxext6, and in a container NVIDIA_DRIVER_CAPABILITIES=all";

/// The libraries that may offer Vulkan, best first.
pub fn vulkan_loaders() -> Vec<PathBuf> {
    vec!["libvulkan.so.1".into()]
}

/// Where the user's programs keep their caches, or why there is no such place.
pub fn cache_directory() -> Result<PathBuf, &'static str> {
    Xdg::new().map(|folders| folders.cache_dir()).map_err(|_| "there is no home directory")
}
