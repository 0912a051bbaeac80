//! What a host holds: clients, devices, buffers, executables and events, and the memory behind a buffer.

mod buffer;
mod client;
mod destination;
mod device;
mod event;
mod executable;
mod host_array;
mod lent;
mod memory;
mod packed;
mod raw_buffer;

pub use buffer::{Backing, Buffer};
pub use client::Client;
pub use device::Device;
pub use event::Event;
pub use executable::LoadedExecutable;
pub use host_array::HostArray;
pub use raw_buffer::RawBuffer;

pub(super) use destination::Destination;
pub(super) use event::Follower;
pub(super) use memory::{Contents, Lease, Memory, class_of};
