//! macOS, where Vulkan is no part of the system: MoltenVK or KosmicKrisp provides it over Metal.

use std::ffi::{CStr, CString, c_char};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::slice;

use etcetera::base_strategy::{Apple, BaseStrategy};

use super::unix::LoadedLibrary;
use super::{Library, mach_o};

pub const INSTALL_LOADER: &str = "MoltenVK needs none, so";
pub const INSTALL_DRIVER: &str = "install a Vulkan driver for Metal: MoltenVK (brew install molten-vk), or \
    LunarG's Vulkan SDK, which has KosmicKrisp too";

/// dyld searches none of the places that package managers use. MoltenVK also works with no loader, so it
/// comes last, for when no loader is installed or none knows of a driver.
pub fn vulkan_loaders() -> Vec<PathBuf> {
    let bundled = ["@rpath", "@loader_path", "@executable_path/../Frameworks"].map(PathBuf::from);
    let chosen_sdk = std::env::var_os("VULKAN_SDK").map(|sdk| PathBuf::from(sdk).join("lib"));
    let installed = ["/opt/homebrew/lib", "/usr/local/lib", "/opt/local/lib"].map(PathBuf::from);
    let folders: Vec<_> =
        bundled.into_iter().chain(chosen_sdk).chain(installed).chain(newest_sdk()).collect();
    let names = ["libvulkan.1.dylib", "libMoltenVK.dylib"];
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
}

/// LunarG's installer makes folders such as `~/VulkanSDK/1.4.335.0`.
fn newest_sdk() -> Option<PathBuf> {
    let versions = fs::read_dir(etcetera::home_dir().ok()?.join("VulkanSDK")).ok()?;
    let numbered = versions.flatten().filter_map(|entry| {
        let numbers: Result<Vec<u32>, _> = entry.file_name().to_str()?.split('.').map(str::parse).collect();
        Some((numbers.ok()?, entry.path()))
    });
    numbered.max().map(|(_, folder)| folder.join("macOS/lib"))
}

pub fn cache_directory() -> Result<PathBuf, &'static str> {
    Apple::new().map(|folders| folders.cache_dir()).map_err(|_| "there is no home directory")
}

unsafe extern "C" {
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
}

pub fn libraries_exporting(symbols: &[&CStr]) -> Vec<Library> {
    let names =
        (0.._dyld_image_count()).map(|index| _dyld_get_image_name(index)).filter(|name| !name.is_null());
    // SAFETY: dyld's names end in NUL, and each is copied at once.
    let names: Vec<CString> = names.map(|name| unsafe { CStr::from_ptr(name) }.into()).collect();
    let exporter = |name: &CString| {
        let loaded = LoadedLibrary::named(name)?;
        symbols.iter().find_map(|symbol| defining(&loaded, name, symbol))
    };
    names.iter().filter_map(exporter).collect()
}

/// The library, if the symbol is its own rather than a dependency's.
fn defining(loaded: &LoadedLibrary, name: &CStr, symbol: &CStr) -> Option<Library> {
    let mut image = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills `image` when it succeeds. `loaded` keeps the image
    // mapped, and that starts with its header and its load commands.
    unsafe {
        if libc::dladdr(loaded.find(symbol), image.as_mut_ptr()) == 0 {
            return None;
        }
        let libc::Dl_info { dli_fname, dli_fbase, .. } = image.assume_init();
        if CStr::from_ptr(dli_fname) != name {
            return None;
        }
        let size = mach_o::size_with_commands(&*dli_fbase.cast())?;
        mach_o::describe(slice::from_raw_parts(dli_fbase.cast(), size), dli_fbase.addr())
    }
}

/// Nothing proves that a path still names the loaded file. None is needed: linkers give every library a UUID.
pub fn file_loaded_at(_address: usize) -> Option<File> {
    None
}
