//! Cuts a long dispatch into slices, boxes of its workgroups that can be submitted apart.

use crate::plan::Dispatch;

#[derive(Clone, Copy)]
pub struct Slice {
    pub first: [u32; 3],
    pub workgroups: [u32; 3],
}

impl Slice {
    pub fn whole(dispatch: &Dispatch) -> Self {
        Self { first: [0; 3], workgroups: dispatch.workgroups }
    }

    /// Slices that cover the dispatch. Each is estimated at `limit` nanoseconds at most, or else has at
    /// most one workgroup for each compute unit, and so lasts as long as a single workgroup would.
    pub fn all(dispatch: &Dispatch, limit: u64, compute_units: u32) -> Vec<Self> {
        let (whole, units) = (Self::whole(dispatch), u64::from(compute_units));
        if dispatch.nanoseconds <= limit {
            return vec![whole];
        }
        let mut room = (scale(whole.count(), limit, dispatch.nanoseconds) / units).max(1) * units;
        let mut slices = vec![whole];
        for (axis, length) in whole.workgroups.into_iter().enumerate() {
            let step = room.min(length.into()).max(1);
            slices = slices.into_iter().flat_map(|slice| slice.cut(axis, step as u32)).collect();
            room /= step;
        }
        slices
    }

    /// Its share of an amount that belongs to the whole dispatch.
    pub fn share(self, dispatch: &Dispatch, amount: u64) -> u64 {
        scale(amount, self.count(), Self::whole(dispatch).count().max(1))
    }

    fn count(self) -> u64 {
        self.workgroups.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    fn cut(self, axis: usize, step: u32) -> impl Iterator<Item = Self> {
        (0..self.workgroups[axis]).step_by(step as usize).map(move |first| {
            let mut slice = self;
            slice.first[axis] = first;
            slice.workgroups[axis] = step.min(self.workgroups[axis] - first);
            slice
        })
    }
}

/// The amount times a fraction that is at most one.
fn scale(amount: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(amount) * u128::from(numerator) / u128::from(denominator)) as u64
}
