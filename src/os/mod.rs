//! Everything that depends on the operating system.

#![allow(unsafe_code, reason = "file mappings and the dynamic linker have no safe interface")]

mod abandonable;
mod exit;
mod files;
mod libraries;
mod process;

pub use abandonable::Abandonable;
pub use exit::{BeforeExit, at_exit, thread_id, watch_thread};
pub use files::{file_version, is_own, make_private_directory, map_file, open_without_waiting, page_size};
pub use libraries::{Library, libraries_exporting};
pub use process::{Process, physical_memory};
