//! What a host can watch: log messages, counts of runs, and a trace of the device's time.

mod log;
mod statistics;
mod trace;

pub use log::{LogCallback, LogLevel};
pub use statistics::{Footprint, RunStatistics};

pub(super) use statistics::Counters;
pub(super) use trace::Trace;
