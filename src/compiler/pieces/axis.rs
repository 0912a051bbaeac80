//! An axis of a tensor, given by positions alone, so that it survives reshapes.
//!
//! In `[2, 3, 40]` the middle axis has a size of 3 and 40 inner elements. It is also an axis of `[6, 40]`.

use crate::ir::{View, element_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis {
    pub size: usize,
    /// How many elements apart its neighbours are.
    pub inner: usize,
}

impl Axis {
    pub fn of(dims: &[usize], dim: usize) -> Self {
        Self { size: dims[dim], inner: element_count(&dims[dim + 1..]) }
    }

    /// One for each dimension that is longer than one.
    pub fn all_of(dims: &[usize]) -> impl Iterator<Item = Self> {
        (0..dims.len()).map(|dim| Self::of(dims, dim)).filter(|axis| axis.size > 1)
    }

    /// The dimension that it is a part of, and the axis as one of that dimension alone.
    pub fn within(self, dims: &[usize]) -> Option<(usize, Self)> {
        (0..dims.len()).find_map(|dim| {
            let after = element_count(&dims[dim + 1..]);
            let is_within = self.inner.is_multiple_of(after) && dims[dim].is_multiple_of(self.span() / after);
            is_within.then_some((dim, Self { inner: self.inner / after, ..self }))
        })
    }

    /// The reverse of [`Self::within`].
    pub fn in_whole(self, dims: &[usize], dim: usize) -> Self {
        Self { inner: self.inner * element_count(&dims[dim + 1..]), ..self }
    }

    /// A tensor of this many elements as what is outside the axis, a part of the axis, and what is inside.
    pub fn dims(self, count: usize, length: usize) -> [usize; 3] {
        [count / self.span(), length, self.inner]
    }

    fn span(self) -> usize {
        self.size * self.inner
    }

    /// The first and the last place on the axis that a view reads. `None` if one of the view's own axes
    /// runs along more than one of the outside, the axis and the inside.
    pub fn reach(self, offset: i64, steps: impl IntoIterator<Item = (usize, i64)>) -> Option<(usize, usize)> {
        let (span, inner) = (self.span() as i64, self.inner as i64);
        let (mut along, mut inside) = ([offset % span / inner; 2], [offset % inner; 2]);
        for (most, stride) in steps {
            let end = usize::from(stride > 0);
            along[end] += most as i64 * (stride % span / inner);
            inside[end] += most as i64 * (stride % inner);
        }
        let is_within = along[0] >= 0 && along[1] < self.size as i64 && inside[0] >= 0 && inside[1] < inner;
        is_within.then_some((along[0] as usize, along[1] as usize))
    }

    /// The view, for a source that has only `length` of the axis, from `first`.
    pub fn narrow(self, view: &View, first: usize, length: usize) -> View {
        let (span, inner) = (self.span() as i64, self.inner as i64);
        let shorter = |distance: i64| distance / span * (length as i64 * inner) + distance % span;
        let mut view = View { offset: shorter(view.offset) - first as i64 * inner, ..view.clone() };
        let strides = view.strides.iter_mut().chain(view.shifts.iter_mut().map(|shift| &mut shift.stride));
        strides.for_each(|stride| *stride = shorter(*stride));
        view
    }
}
