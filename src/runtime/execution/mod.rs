//! One run of an executable, from its arguments to submitted command buffers.
//!
//! `script` cuts a plan into segments when it is loaded. `launch` turns a call of `execute` into a job,
//! and `playback` is that job's work: it records the segments in a `slot` and submits them.

mod launch;
mod playback;
mod script;
mod slot;
mod workgroup_range;

pub use launch::{ExecuteOptions, Execution, HostCallbacks};

pub(super) use playback::Runnable;
pub(super) use script::{Command, Script, Segment};
