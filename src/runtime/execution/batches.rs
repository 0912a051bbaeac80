//! How many trips of a gated loop to submit before the host looks whether it has ended.
//!
//! A batch of `b` trips costs one read-back, and the last one skips `b / 2` trips on average. For a loop of
//! about as many trips as it has made so far, `n`, their sum is least at `b = sqrt(2 n read-back / skipped trip)`.
//! On a GPU, with four dispatches a trip, the batches are 5, 10, 20, 30, 45, 55, ...

use crate::runtime::queue::FULL_CREDITS;

/// A batch is a number of units, each of which is the same recording of a few trips.
#[derive(Clone, Copy)]
pub struct Batching {
    pub unit_trips: u64,
    /// What fits in one submission.
    pub most_units: u64,
    /// The time of a read-back, as a number of skipped trips.
    read_back_cost: f64,
}

impl Batching {
    /// For a trip that is a whole submission or more.
    pub const SINGLE_TRIPS: Self = Self { unit_trips: 1, most_units: 1, read_back_cost: 0.0 };

    pub fn new(trip_dispatches: u64, trip_credits: u64, skips_per_read_back: u64) -> Self {
        let read_back_cost = skips_per_read_back as f64 / trip_dispatches.max(1) as f64;
        let fitting = (FULL_CREDITS / trip_credits.max(1)).max(1);
        let unit_trips = best_batch(1, read_back_cost).clamp(1, fitting);
        Self { unit_trips, most_units: fitting / unit_trips, read_back_cost }
    }

    /// The units of the next batch, after this many.
    pub fn units_after(self, units: u64) -> u64 {
        (best_batch(units * self.unit_trips, self.read_back_cost) / self.unit_trips).clamp(1, self.most_units)
    }

    /// Whether to read back before the first trip, which costs less than to skip it.
    pub fn reads_back_first(self) -> bool {
        self.read_back_cost < 1.0
    }
}

fn best_batch(trips: u64, read_back_cost: f64) -> u64 {
    (2.0 * trips as f64 * read_back_cost).sqrt() as u64
}
