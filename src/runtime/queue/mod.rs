//! Orders a device's jobs, which are runs and transfers, and follows each until the device finishes it.
//!
//! The `scheduler` gives each `job` to a thread, the caller's or one of the `workers`. Once the job has
//! submitted its commands, its queue's `timeline` holds its memory and resolves its event. `pace` says how
//! much one submission may hold, and `lead` how many may be in a queue that a `transfer` has to share.
//! Small transfers share a submission as a `batch`. A job's `order` says what it follows, which for an `overwrite`
//! includes every reader of the old content.

mod batch;
mod cancellation;
mod completions;
mod job;
mod lead;
mod order;
mod overwrite;
mod pace;
mod scheduler;
mod threads;
mod timeline;
mod transfer;
mod workers;

pub use threads::contain;

pub(super) use job::{BufferCopy, Job, JobUsage};
pub(super) use order::Order;
pub(super) use pace::{FULL_CREDITS, Pace, Timing};
pub(super) use scheduler::{JobThread, Scheduler};
pub(super) use threads::{Role, Threads};
pub(super) use timeline::Timeline;
pub(super) use workers::{RECHECK, wait_for_host};
