//! Vulkan objects that destroy themselves: devices, memory, pipelines, command buffers and queues.
//!
//! Each object keeps its device alive. What the types cannot see is the device's own progress, so the
//! runtime keeps two rules: everything that submitted commands use is held until they finish, and the
//! host touches no memory that unfinished commands write.

#![allow(unsafe_code, reason = "every Vulkan call is unsafe")]

mod adapter;
mod bfloat16;
mod block;
mod budget;
mod buffer;
mod caller;
mod chunk;
mod commands;
mod cooperative_matrix2;
mod device;
mod enabled;
mod enumerate;
mod families;
mod features;
mod heap;
mod identity;
mod import;
mod instance;
mod pipeline;
mod pool;
mod properties;
mod queue;
mod report;
mod result;
mod shared_pages;
mod target;
mod timestamps;

pub use adapter::{Adapter, DeviceKind};
pub use block::Block;
pub use buffer::{Region, Writable};
pub use caller::{
    CallerBuffer, CallerDevice, CallerHandles, Placement, QueueLock, Semaphores, TimelinePoint,
};
pub use chunk::Class;
pub use commands::{Commands, Recorder, Workgroups};
pub use device::Device;
pub use families::QueueKind;
pub use heap::{Heap, HeapOptions, MemoryStatistics};
pub use import::Import;
use instance::Instance;
pub use instance::adapters;
pub use pipeline::Pipeline;
pub use queue::Queue;
pub use report::KernelReport;
pub use shared_pages::SharedPages;
pub use timestamps::Timestamps;
