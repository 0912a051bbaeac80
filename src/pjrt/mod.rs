//! The PJRT C API, version 0.114, as a thin layer over [`crate::runtime`].
//!
//! [`abi`] has the plumbing, [`table`] lists the functions in the header's order, and each other file
//! implements those of one kind of object. Functions and their arguments have the header's names.

#![allow(unsafe_code, reason = "the C boundary")]
#![allow(non_camel_case_types, reason = "the names are those of pjrt_c_api.h")]

pub mod abi;
mod buffer;
mod callbacks;
mod client;
mod cluster;
mod compile;
pub mod compile_options;
mod description;
mod device;
mod error;
mod event;
mod executable;
mod execute;
mod layout;
mod loaded_executable;
mod memory;
mod named_value;
mod profiler;
mod raw_buffer;
mod shardings;
pub mod table;
mod topology;
mod transport;
mod view;
mod xspace;

/// The entry point that every PJRT host looks up.
#[unsafe(no_mangle)]
pub extern "C" fn GetPjrtApi() -> &'static table::Api {
    &table::API
}
