//! Sliding windows, as views with one more axis for each axis that slides.

use std::sync::Arc;

use super::reduction::check_combiner;
use super::{Builder, Padding, Tensor, check_length, common_dims};
use crate::error::{Result, ensure};
use crate::ir::{Collisions, Element, Graph, MAX_ELEMENTS, TensorType};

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
        let padding =
            |axis: &WindowAxis| Padding { low: axis.low, high: axis.high, interior: axis.base_dilation - 1 };
        let padded = self.pad(filler, &window.iter().map(padding).collect::<Vec<_>>())?;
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
    pub fn reduce_window<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        initial: &[Tensor<'b>],
        window: &[WindowAxis],
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        check_length("window", window.len(), dims.len())?;
        check_combiner(inputs, initial, combiner)?;
        if let Some((axis, backwards)) = as_cumulative(&dims, window) {
            let axes: &[usize] = if backwards { &[axis] } else { &[] };
            let orient = |tensors: &[Tensor<'b>]| {
                tensors.iter().map(|tensor| tensor.reverse(axes)).collect::<Result<Vec<_>>>()
            };
            // A scan from the end meets each pair of operands the other way round.
            let oriented = match backwards && combiner.as_commutative_op().is_none() {
                true => self.swapped(combiner, initial)?,
                false => combiner.clone(),
            };
            let prefixes = orient(&self.scan(&orient(inputs)?, axis, &oriented)?)?;
            return self.map_graph(combiner, &[initial, &prefixes].concat());
        }
        let windows = inputs.iter().zip(initial).map(|(input, &filler)| input.windows(filler, window));
        self.reduce(&windows.collect::<Result<Vec<_>>>()?, initial, &window_axes(dims.len()), combiner)
    }

    fn swapped(&self, combiner: &Graph, like: &[Tensor<'_>]) -> Result<Arc<Graph>> {
        let elements: Vec<_> = like.iter().chain(like).map(|tensor| tensor.element()).collect();
        self.scalar_function(&elements, |pair| {
            let (first, second) = pair.split_at(like.len());
            self.map_graph(combiner, &[second, first].concat())
        })
    }

    /// Finds the position that `select` prefers in each window, and scatters the source there.
    pub fn select_and_scatter<'b>(
        &'b self,
        operand: Tensor<'b>,
        source: Tensor<'b>,
        initial: Tensor<'b>,
        window: &[WindowAxis],
        select: &Graph,
        combiner: &Arc<Graph>,
    ) -> Result<Tensor<'b>> {
        let (element, dims) = (operand.element(), operand.dims());
        let scalar = TensorType::new(element, &[]);
        let selects =
            crate::ir::verify::fits(select, &[&scalar, &scalar], &[TensorType::new(Element::Bool, &[])]);
        ensure!(selects, InvalidArgument, "the select function must compare two {scalar}");
        // Ordering each pair by position makes the choice the same in any order of reduction.
        let choose = self.scalar_function(&[element, Element::I32, element, Element::I32], |pair| {
            let [a, at_a, b, at_b] = [pair[0], pair[1], pair[2], pair[3]];
            let a_first = at_a.lt(at_b);
            let first_wins = self.map_graph(select, &[a_first.select(a, b), a_first.select(b, a)])?[0];
            let a_wins = at_b.lt(0.0) | (at_a.ge(0.0) & first_wins.equal(a_first));
            Ok(vec![a_wins.select(a, b), a_wins.select(at_a, at_b)])
        })?;
        let nowhere = [self.scalar(element, 0.0), self.scalar(Element::I32, -1.0)];
        let positions = self.positions(operand.count())?.reshape(&dims)?;
        let windows = [operand.windows(nowhere[0], window)?, positions.windows(nowhere[1], window)?];
        let chosen = self.reduce(&windows, &nowhere, &window_axes(dims.len()), &choose)?[1];
        common_dims(&[chosen, source])?;
        let apart = window.iter().all(|axis| axis.size <= axis.stride && axis.window_dilation == 1);
        let collisions = if apart { Collisions::None } else { Collisions::Any };
        Ok(self.scatter_at(&[initial.broadcast(&dims, &[])?], chosen, &[source], collisions, combiner)?[0])
    }
}

fn window_axes(rank: usize) -> Vec<usize> {
    (rank..2 * rank).collect()
}

/// The axis and direction of a window that covers each element and all those before or after it.
fn as_cumulative(dims: &[usize], window: &[WindowAxis]) -> Option<(usize, bool)> {
    let mut sliding = window.iter().enumerate().filter(|(_, axis)| **axis != WindowAxis::default());
    let ((index, axis), None) = (sliding.next()?, sliding.next()) else { return None };
    let (size, reach) = (dims[index], dims[index] as i64 - 1);
    let forwards = WindowAxis { size, low: reach, ..WindowAxis::default() };
    let backwards = WindowAxis { size, high: reach, ..WindowAxis::default() };
    (size > 1 && [forwards, backwards].contains(axis)).then_some((index, *axis == backwards))
}
