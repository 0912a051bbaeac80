//! Chooses the time limit: how much estimated time one submission may hold.
//!
//! A watchdog resets a GPU whose submission lasts about two seconds, and a desktop stutters long before.
//! Estimates can be wrong many times over, so the limit starts low and follows the device's timestamps.

use parking_lot::Mutex;

use crate::vulkan::{Adapter, DeviceKind};

/// What one submission may hold. A command takes its share of the time limit, and one at least.
pub const FULL_CREDITS: u64 = 1024;

const MILLISECOND: u64 = 1_000_000;
/// What a submission should last. Anything from half of this to twice it is left alone.
const GOAL: u64 = 50 * MILLISECOND;
const FIRST_LIMIT: u64 = 20 * MILLISECOND;
const MIN_LIMIT: u64 = MILLISECOND / 10;
const MAX_LIMIT: u64 = 160 * MILLISECOND;
/// A CPU driver has no watchdog, and its times include compiling kernels, so its limit is fixed.
const CPU_LIMIT: u64 = 100 * MILLISECOND;
/// Old times fade once they add up to this.
const MAX_HISTORY: u64 = 10_000 * MILLISECOND;

/// One device's record of how far its estimates fall short.
pub struct Pace {
    is_cpu: bool,
    has_timestamps: bool,
    total: Mutex<Timing>,
}

/// In nanoseconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub estimated: u64,
    pub measured: u64,
    /// Whether closed gates may have skipped some of the work that was estimated.
    pub is_partial: bool,
}

impl Pace {
    pub fn new(adapter: &Adapter) -> Self {
        // Until the device has done more work than this, the cost model has the larger say.
        let total = Mutex::new(Timing { estimated: FIRST_LIMIT, measured: FIRST_LIMIT, is_partial: false });
        Self { is_cpu: adapter.kind == DeviceKind::Cpu, has_timestamps: adapter.has_timestamps(), total }
    }

    /// For an executable that has not run yet.
    pub fn first_limit(&self) -> u64 {
        if self.is_cpu {
            CPU_LIMIT
        } else {
            self.total.lock().estimate_of(FIRST_LIMIT).clamp(MIN_LIMIT, FIRST_LIMIT)
        }
    }

    /// How far a long run gets ahead of the device, and so how long other work or a cancellation waits for it.
    /// A CPU driver's submissions are longer, and nothing corrects their estimates.
    pub fn submissions_ahead(&self) -> usize {
        if self.is_cpu { 1 } else { 4 }
    }

    /// Whether to time a segment with this estimate. No limit would cut a shorter one.
    pub fn should_time(&self, estimated: u64) -> bool {
        !self.is_cpu && self.has_timestamps && estimated >= MIN_LIMIT / 2
    }

    /// Learns from the segments of one run under `limit`, and returns the limit for the next.
    pub fn next_limit(&self, limit: u64, timings: &[Timing]) -> u64 {
        // Work that may have been skipped can show that the device is slow, but not that it is fast.
        let most =
            if timings.iter().any(|it| it.is_partial) { limit.max(self.first_limit()) } else { MAX_LIMIT };
        let mut total = self.total.lock();
        for timing in timings.iter().filter(|it| !it.is_partial || it.measured > it.estimated) {
            total.estimated = total.estimated.saturating_add(timing.estimated);
            total.measured = total.measured.saturating_add(timing.measured);
        }
        while total.estimated.max(total.measured) > MAX_HISTORY {
            *total = Timing { estimated: total.estimated / 2, measured: total.measured / 2, ..*total };
        }
        let Some(longest) = timings.iter().map(|timing| timing.measured).max() else { return limit };
        if longest < GOAL / 2 {
            return (limit * (GOAL / longest.max(1)).min(4)).min(most);
        }
        let too_long = timings.iter().filter(|timing| timing.measured > 2 * GOAL);
        too_long.map(|timing| timing.estimate_of(GOAL)).fold(limit, u64::min).max(MIN_LIMIT)
    }
}

impl Timing {
    /// The estimate of like work that really lasts this long.
    fn estimate_of(self, nanoseconds: u64) -> u64 {
        (nanoseconds as f64 * self.estimated as f64 / self.measured.max(1) as f64) as u64
    }
}
