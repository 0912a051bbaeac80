//! The safe core behind both front doors: clients, devices, buffers, executables and events.
//!
//! Every handle is a cheap clone, may be used from any thread, and keeps alive what it needs. A
//! client's threads end with its last handle, so nothing that they hold may contain a handle.

mod buffer;
mod choice;
mod client;
mod completions;
mod device;
mod dump;
mod engine;
mod event;
mod executable;
mod execute;
mod host_array;
mod job;
mod library;
mod load;
mod log;
mod memory;
mod run;
mod script;
mod settings;
mod slice;
mod slot;
mod statistics;
mod threads;
mod timeline;
mod trace;
mod transfer;
mod tune;
mod weak_map;
mod weights;
mod workers;

pub use buffer::{Backing, Buffer};
pub use client::Client;
pub use device::Device;
pub use event::Event;
pub use executable::LoadedExecutable;
pub use execute::{ExecuteOptions, Execution, HostCallbacks};
pub use host_array::HostArray;
pub use load::{CompileOptions, LoadOptions};
pub use log::{LogCallback, LogLevel};
pub use settings::{DeviceChoice, Settings};
pub use statistics::{Footprint, RunStatistics};
pub use threads::contain;

pub use crate::store::{BUILD_ID, Blob, CachePolicy, LoadReport, Parts, Use, Weights};
pub use crate::vulkan::{DeviceKind, KernelReport, MemoryStatistics};
