//! The safe core behind both front doors: clients, devices, buffers, executables and events.
//!
//! Every handle is a cheap clone, may be used from any thread, and keeps alive what it needs. A
//! client's threads end with its last handle, so nothing that they hold may contain a handle.

mod choice;
mod collective;
mod execution;
mod handles;
mod load;
mod observe;
mod queue;
mod settings;
mod weak_map;

pub use collective::{Launch, ProcessLink, Transport, execute_together};
pub use execution::{ExecuteOptions, Execution, HostCallbacks};
pub use handles::{Backing, Buffer, Client, Device, Event, HostArray, LoadedExecutable, RawBuffer};
pub use load::{
    CompileOptions, LoadOptions, Unloaded, blob_from_source, blob_interface, match_names, source_entries,
};
pub use observe::{Footprint, LogCallback, LogLevel, Profiler, RunStatistics, Span};
pub use queue::contain;
pub use settings::{DeviceChoice, Settings, SizeChoice};

pub use crate::store::{BUILD_ID, Blob, CachePolicy, LoadReport, Parts, ProgressCallback, Reuse, Weights};
pub use crate::vulkan::{
    CallerBuffer, CallerDevice, CallerHandles, DeviceKind, KernelReport, MemoryStatistics, Placement,
    QueueLock, Semaphores, TimelinePoint,
};
