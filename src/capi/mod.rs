//! The C API: a thin layer over [`crate::runtime`], with one file per handle.
//!
//! cbindgen turns the exported items and their doc comments into `include/vkpjrt.h`, so those
//! comments are written for C programmers. The rules that every function follows, and that make up
//! the safety contract of the `unsafe` ones, are at the top of the header (see `cbindgen.toml`).

#![allow(unsafe_code, reason = "the C boundary")]

mod arguments;
mod blob;
mod buffer;
mod client;
mod device;
mod enums;
mod error;
mod executable;
mod execute;
mod load;
mod loan;
mod tensor_type;
mod weights;
