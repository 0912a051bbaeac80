//! vkpjrt compiles StableHLO to SPIR-V and runs it on any Vulkan device.
//!
//! Hosts come in through [`pjrt`] or [`capi`]; the Rust items are public only for the project's own
//! tests and command. The modules are listed in rows, and each imports only from rows above its own.

pub mod error;

pub mod ir;
pub mod os;

pub mod index;
pub mod stablehlo;

pub mod plan;
pub mod target;

pub mod spirv;

pub mod kernels;

pub mod compiler;

pub mod vulkan;

pub mod store;

pub mod runtime;

pub mod boundary;

pub mod capi;
pub mod pjrt;
