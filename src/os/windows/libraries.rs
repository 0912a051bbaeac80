//! The loaded DLLs. They have no build id, so a driver is known by its file.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::windows::ffi::OsStringExt;
use std::{ptr, slice};

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GetModuleFileNameW, GetModuleHandleExW, GetProcAddress,
};
use windows_sys::Win32::System::ProcessStatus::{K32EnumProcessModules, K32GetModuleInformation, MODULEINFO};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::check;
use crate::os::Library;

/// A module's first page is always mapped, and holds its headers.
const HEADER_BYTES: usize = 4096;
const LONGEST_PATH: usize = 32_768;

pub fn libraries_exporting(symbols: &[&CStr]) -> Vec<Library> {
    let exporter = |module: Module| {
        let library = module.library()?;
        // An export may be forwarded to another DLL.
        let defines = |symbol: &&CStr| module.find(symbol).is_some_and(|address| library.contains(address));
        symbols.iter().any(defines).then_some(library)
    };
    let modules = loaded_modules().unwrap_or_default();
    modules.into_iter().filter_map(|module| Module::at(module.addr())).filter_map(exporter).collect()
}

/// A loaded DLL cannot be written, but an installer can move it away and put another in its place. So the
/// file counts only if its headers are the loaded ones.
pub fn file_loaded_at(address: usize) -> Option<File> {
    let module = Module::at(address)?;
    let (mut file, mut headers) = (File::open(module.path()?).ok()?, Vec::new());
    (&file).take(HEADER_BYTES as u64).read_to_end(&mut headers).and_then(|_| file.rewind()).ok()?;
    (link_stamp(&headers)? == link_stamp(module.headers())?).then_some(file)
}

/// What the linker wrote and the loader leaves alone: the link time or hash, the sizes and the entry point;
/// then, past the load address, the image's size and checksum.
fn link_stamp(headers: &[u8]) -> Option<[&[u8]; 2]> {
    let signature = u32::from_le_bytes(*headers.get(0x3c..)?.first_chunk()?) as usize;
    let headers = headers.get(signature..)?;
    Some([headers.get(..48)?, headers.get(80..92)?])
}

fn loaded_modules() -> Option<Vec<HMODULE>> {
    let mut modules = Vec::new();
    loop {
        let (room, mut needed) = (size_of_val(&*modules) as u32, 0);
        // SAFETY: the list has that many bytes.
        check(unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut needed) })
            .ok()?;
        modules.resize(needed as usize / size_of::<HMODULE>(), ptr::null_mut());
        if needed <= room {
            return Some(modules);
        }
    }
}

/// Keeps a DLL loaded that was so already.
struct Module(HMODULE);

impl Module {
    fn at(address: usize) -> Option<Self> {
        let mut module = ptr::null_mut();
        // SAFETY: with this flag the name is an address, which is only compared.
        let found =
            unsafe { GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address as _, &mut module) };
        check(found).ok().map(|()| Self(module))
    }

    fn library(&self) -> Option<Library> {
        let mut image = MODULEINFO::default();
        let size = size_of_val(&image) as u32;
        // SAFETY: the module is loaded, and the structure has that size.
        check(unsafe { K32GetModuleInformation(GetCurrentProcess(), self.0, &mut image, size) }).ok()?;
        let extent = self.0.addr()..self.0.addr() + image.SizeOfImage as usize;
        Some(Library { segments: vec![extent], build_id: None })
    }

    fn find(&self, symbol: &CStr) -> Option<usize> {
        // SAFETY: the module is loaded, and the name ends in NUL.
        unsafe { GetProcAddress(self.0, symbol.as_ptr().cast()) }.map(|function| function as usize)
    }

    fn path(&self) -> Option<OsString> {
        let mut path = vec![0; LONGEST_PATH];
        // SAFETY: the module is loaded, and there is room for that many characters.
        let length = unsafe { GetModuleFileNameW(self.0, path.as_mut_ptr(), LONGEST_PATH as u32) } as usize;
        (length > 0).then(|| OsString::from_wide(&path[..length]))
    }

    fn headers(&self) -> &[u8] {
        // SAFETY: a module's handle is its address, and it stays loaded while we hold it.
        unsafe { slice::from_raw_parts(self.0.cast(), HEADER_BYTES) }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `at` took.
        unsafe { FreeLibrary(self.0) };
    }
}
