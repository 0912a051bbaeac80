//! What a host can watch: log messages, counts of runs, and the device's time, in a trace or a profiler.

mod log;
mod profiler;
mod statistics;
mod trace;

pub use log::{LogCallback, LogLevel};
pub use profiler::Profiler;
pub use statistics::{Footprint, RunStatistics};
pub use trace::Span;

pub(super) use statistics::Counters;
pub(super) use trace::Trace;
