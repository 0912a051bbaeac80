//! The part of a stored tensor that a kernel is bound to.
//!
//! Positions count from its start, so the kernels that read `x[0]`, `x[1]`, ... are one and the same.

use std::ops::Range;

use super::BufferId;
use crate::ir::TensorType;
use crate::plan::ALIGNMENT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subrange {
    pub buffer: BufferId,
    /// The first element, and how many there are.
    pub start: usize,
    pub count: usize,
}

impl Subrange {
    pub fn whole(buffer: BufferId, ty: &TensorType) -> Self {
        Self { buffer, start: 0, count: ty.count() }
    }

    /// The least subrange round these positions that cuts no group of elements that load together.
    pub fn around(buffer: BufferId, ty: &TensorType, positions: Range<usize>) -> Self {
        let group = ty.element.count_in(ALIGNMENT as usize).max(4);
        let start = positions.start / group * group;
        match positions.end.next_multiple_of(group).min(ty.count()).checked_sub(start) {
            Some(count @ 1..) => Self { buffer, start, count },
            _ => Self::whole(buffer, ty),
        }
    }

    /// Whether every position from `low` to `high` is in it, or in the padding at its end.
    pub fn holds(self, ty: &TensorType, (low, high): (i64, i64)) -> bool {
        let padded = self.count.next_multiple_of(ty.element.count_in(ALIGNMENT as usize));
        low >= self.start as i64 && high < (self.start + padded) as i64
    }
}
