//! The loaded libraries of a system whose format is ELF.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::{self, File};
use std::slice;

use super::Library;
use super::unix::LoadedLibrary;

/// The loaded libraries that define one of the symbols themselves.
pub fn libraries_exporting(symbols: &[&CStr]) -> Vec<Library> {
    let mut libraries = Vec::<(CString, Library)>::new();
    // SAFETY: `collect` gets the vector that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut libraries).cast()) };
    let exports = |(name, library): &(CString, Library)| {
        LoadedLibrary::named(name)
            .is_some_and(|loaded| symbols.iter().any(|symbol| library.contains(loaded.find(symbol).addr())))
    };
    libraries.into_iter().filter(exports).map(|(_, library)| library).collect()
}

pub fn file_loaded_at(address: usize) -> Option<File> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let covers = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        Some(range.contains(&address))
    };
    let line = maps.lines().find(|line| covers(line) == Some(true))?;
    // The kernel appends " (deleted)" to the path of a replaced file, so that does not open.
    File::open(&line[line.find('/')?..]).ok()
}

unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, libraries: *mut c_void) -> c_int {
    // SAFETY: the linker describes an object that stays loaded during this call, and `libraries` is ours.
    let (info, libraries) = unsafe { (&*info, &mut *libraries.cast::<Vec<(CString, Library)>>()) };
    if info.dlpi_name.is_null() || info.dlpi_phdr.is_null() {
        return 0;
    }
    // SAFETY: the name ends in NUL, and there are that many program headers.
    let (name, headers) = unsafe {
        (CStr::from_ptr(info.dlpi_name), slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
    };
    let ranges = |kind| {
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            (start..start + header.p_memsz as usize, header.p_align as usize)
        })
    };
    let segments: Vec<_> = ranges(libc::PT_LOAD).map(|(range, _)| range).collect();
    let build_id = ranges(libc::PT_NOTE)
        .filter(|(notes, _)| segments.iter().any(|load| load.start <= notes.start && notes.end <= load.end))
        .find_map(|(notes, alignment)| {
            // SAFETY: the notes lie within a loaded segment.
            let notes = unsafe { slice::from_raw_parts(notes.start as *const u8, notes.len()) };
            find_build_id(notes, alignment.max(4))
        });
    libraries.push((name.to_owned(), Library { segments, build_id }));
    0
}

/// Each ELF note is the size of its owner's name, the size of its content, its kind, and those two.
fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (owner_end, size, kind) = (12 + word(0)?, word(4)?, word(8)?);
        let start = owner_end.next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..owner_end)? == b"GNU\0" {
            return notes.get(start..start + size).map(<[u8]>::to_vec);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}
