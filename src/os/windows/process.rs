//! The process, and how it ends.
//!
//! `exit` runs the program's handlers while every thread is alive. `ExitProcess` then kills the other threads
//! wherever they are, and only after that runs the handlers and destructors of each DLL.

use std::ffi::c_int;

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::SystemInformation::{
    GetSystemInfo, GlobalMemoryStatusEx, MEMORYSTATUSEX, SYSTEM_INFO,
};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

#[link(name = "ucrtbase", kind = "raw-dylib")]
unsafe extern "C" {
    /// Adds to the program's handlers. A DLL's `atexit` would add to its own.
    fn _crt_atexit(handler: extern "C" fn()) -> c_int;
}

pub const THREADS_ARE_LOST: &str = "the process is exiting, and Windows has ended the library's threads";

/// Makes `FreeLibrary` leave our code mapped, for the exit handler and for threads that are still ending.
pub fn prepare_process() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with that flag, the name is any address in the module.
    unsafe { GetModuleHandleExW(flags, prepare_process as *const u16, &mut std::ptr::null_mut()) };
}

pub fn thread_losses() -> u32 {
    (RtlDllShutdownInProgress() != 0).into()
}

pub fn add_exit_handler(handler: extern "C" fn()) {
    // SAFETY: the library's code stays mapped.
    unsafe { _crt_atexit(handler) };
}

pub fn thread_id() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() as usize }
}

pub fn page_size() -> u64 {
    let mut system = SYSTEM_INFO::default();
    // SAFETY: the structure is the one that the call fills.
    unsafe { GetSystemInfo(&mut system) };
    system.dwPageSize.into()
}

pub fn physical_memory() -> u64 {
    let mut memory = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure is the one that the call fills, and has its size.
    unsafe { GlobalMemoryStatusEx(&mut memory) };
    memory.ullTotalPhys
}
