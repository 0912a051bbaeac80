//! Sliding windows, as views with one more axis for each axis that slides.

use super::sliding::Sliding;
use super::{Builder, Function, Padding, Tensor, check_length, common_dims};
use crate::error::{Result, ensure};
use crate::ir::{Collisions, Element, MAX_ELEMENTS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    pub size: usize,
    pub stride: usize,
    pub low: i64,
    pub high: i64,
    pub base_dilation: usize,
    pub window_dilation: usize,
    /// Only convolutions use it.
    pub reversed: bool,
}

impl Default for WindowAxis {
    fn default() -> Self {
        Self { size: 1, stride: 1, low: 0, high: 0, base_dilation: 1, window_dilation: 1, reversed: false }
    }
}

impl WindowAxis {
    pub(super) fn padding(&self) -> Padding {
        Padding { low: self.low, high: self.high, interior: self.base_dilation - 1 }
    }
}

impl Tensor<'_> {
    /// The axes that choose a window, and then the axes within it.
    pub(super) fn windows(self, filler: Self, window: &[WindowAxis]) -> Result<Self> {
        check_length("window", window.len(), self.rank())?;
        for axis in window {
            let in_range = [axis.stride, axis.base_dilation, axis.window_dilation]
                .iter()
                .all(|n| (1..=MAX_ELEMENTS).contains(n));
            ensure!(
                in_range && axis.size <= MAX_ELEMENTS,
                InvalidArgument,
                "a stride, dilation or size is out of range in {axis:?}"
            );
        }
        let padded = self.pad(filler, &window.iter().map(WindowAxis::padding).collect::<Vec<_>>())?;
        let (layout, rank) = (padded.layout(), self.rank());
        let (mut dims, mut strides) = (vec![0; 2 * rank], vec![0; 2 * rank]);
        for (index, (axis, size)) in window.iter().zip(padded.dims()).enumerate() {
            let span = if axis.size == 0 { 0 } else { (axis.size - 1) * axis.window_dilation + 1 };
            dims[index] = if size == 0 || span > size { 0 } else { (size - span) / axis.stride + 1 };
            dims[rank + index] = axis.size;
            strides[index] = layout.strides[index].saturating_mul(axis.stride as i64);
            strides[rank + index] = layout.strides[index].saturating_mul(axis.window_dilation as i64);
        }
        layout.restride(&dims, strides)
    }
}

impl Builder {
    /// Finds the position that `select` prefers in each window, and scatters the source there.
    pub fn select_and_scatter<'b>(
        &'b self,
        operand: Tensor<'b>,
        source: Tensor<'b>,
        initial: Tensor<'b>,
        window: &[WindowAxis],
        select: &Function<'b>,
        combiner: &Function<'b>,
    ) -> Result<Tensor<'b>> {
        let (element, dims) = (operand.element(), operand.dims());
        let selects = select.has_type(&[element; 2], &[Element::Bool]);
        ensure!(selects, InvalidArgument, "the select function must compare two {element}");
        // Ordering each pair by position makes the choice the same in any order of reduction.
        let choose = self.function(&[element, Element::I32, element, Element::I32], |pair| {
            let [a, at_a, b, at_b] = [pair[0], pair[1], pair[2], pair[3]];
            let a_first = at_a.lt(at_b);
            let first_wins = select.apply(&[a_first.select(a, b), a_first.select(b, a)])?[0];
            let a_wins = at_b.lt(0.0) | (at_a.ge(0.0) & first_wins.equal(a_first));
            Ok(vec![a_wins.select(a, b), a_wins.select(at_a, at_b)])
        })?;
        let nowhere = [self.scalar(element, 0.0), self.scalar(Element::I32, -1.0)];
        let positions = self.positions(operand.count())?.reshape(&dims)?;
        let chosen =
            Sliding { combiner: &choose, identities: &nowhere }.reduce(&[operand, positions], window)?[1];
        common_dims(&[chosen, source])?;
        let apart = window.iter().all(|axis| axis.size <= axis.stride && axis.window_dilation == 1);
        let collisions = if apart { Collisions::None } else { Collisions::Any };
        Ok(combiner.scatter_at(&[initial.broadcast(&dims, &[])?], chosen, &[source], collisions)?[0])
    }
}
