//! One run of an executable, from its arguments to submitted command buffers.
//!
//! A plan becomes a `script` when it is loaded. That is cut into `segments` short enough to submit,
//! and a long dispatch into `slice`s. `launch` turns a call of `execute` into a job, with memory for its `results`.
//! `runnable` holds what the runs share, and `playback` is the job's work: it submits the `recording`s in a `slot`,
//! which are made for the run's own `run_memory`. A loop that the device decides goes in `batches` of trips.

mod batches;
mod launch;
mod playback;
mod recording;
mod results;
mod run_memory;
mod runnable;
mod script;
mod segments;
mod slice;
mod slot;

pub use launch::{ExecuteOptions, Execution, HostCallbacks};

pub(super) use runnable::{Run, Runnable};
pub(super) use script::{Command, Script};
pub(super) use slice::Slice;
