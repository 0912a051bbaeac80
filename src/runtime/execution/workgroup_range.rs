//! Cuts a dispatch that would run for seconds into ranges of its workgroups, to be submitted apart.

use crate::plan::Dispatch;

/// A range ends with idle compute units, so each has at least this many workgroups for every unit.
const MIN_WORKGROUPS_PER_UNIT: u64 = 32;

/// A box of a dispatch's workgroups. Most dispatches are one range.
#[derive(Clone, Copy)]
pub struct WorkgroupRange {
    pub first: [u32; 3],
    pub workgroups: [u32; 3],
}

impl WorkgroupRange {
    /// Ranges that cover the dispatch, each with no more than `most_nanoseconds` if it then fills the device.
    pub fn all(dispatch: &Dispatch, most_nanoseconds: u64, compute_units: u32) -> Vec<Self> {
        let whole = Self { first: [0; 3], workgroups: dispatch.workgroups };
        let most = (whole.count() / (MIN_WORKGROUPS_PER_UNIT * u64::from(compute_units))).max(1);
        let mut wanted = dispatch.nanoseconds.div_ceil(most_nanoseconds).clamp(1, most);
        let mut ranges = vec![whole];
        for axis in [2, 1, 0] {
            let parts = wanted.min(whole.workgroups[axis].into()).max(1);
            ranges = ranges.into_iter().flat_map(|range| range.cut(axis, parts)).collect();
            wanted = wanted.div_ceil(parts);
        }
        ranges
    }

    /// Its share of an amount that belongs to the whole dispatch.
    pub fn share(self, dispatch: &Dispatch, amount: u64) -> u64 {
        let whole = Self { workgroups: dispatch.workgroups, ..self }.count().max(1);
        (u128::from(amount) * u128::from(self.count()) / u128::from(whole)) as u64
    }

    fn count(self) -> u64 {
        self.workgroups.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    fn cut(self, axis: usize, parts: u64) -> impl Iterator<Item = Self> {
        let edge = move |part: u64| (u64::from(self.workgroups[axis]) * part / parts) as u32;
        (0..parts).map(move |part| {
            let mut range = self;
            range.first[axis] = edge(part);
            range.workgroups[axis] = edge(part + 1) - edge(part);
            range
        })
    }
}
