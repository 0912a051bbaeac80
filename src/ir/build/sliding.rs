//! Reductions over sliding windows, at a cost that does not grow with their overlap.
//!
//! Windows that overlap much are reduced one axis at a time. A long one is cut at the multiples of its size,
//! as van Herk, Gil and Werman do: of `a b c | d e f`, the window `b c d` is the suffix `b c` and the prefix `d`.
//! Nothing is subtracted, so any associative combiner works, and sums lose no accuracy.

use super::{Builder, Function, Tensor, WindowAxis, check_length, common_dims, map_all};
use crate::error::Result;
use crate::ir::{Binary, Element, Op, element_count};

/// A window is reduced as it stands if each element is in fewer than this many, or all have this few elements.
const LEAST_OVERLAP: usize = 16;
const LEAST_WORK: usize = 1 << 16;
/// Along one axis, from here on two scans are faster.
const LEAST_OVERLAP_TO_SCAN: usize = 8;

impl Builder {
    pub fn reduce_window<'b>(
        &'b self,
        inputs: &[Tensor<'b>],
        initial: &[Tensor<'b>],
        window: &[WindowAxis],
        combiner: &Function<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let dims = common_dims(inputs)?;
        check_length("window", window.len(), dims.len())?;
        combiner.check_reduces(inputs, initial)?;
        let (inputs, window) = match inputs[0].unpadded(initial[0], window).filter(|_| inputs.len() == 1) {
            Some((input, window)) => (vec![input], window),
            None => (inputs.to_vec(), window.to_vec()),
        };
        if let Some((axis, backwards)) = as_cumulative(&inputs[0].dims(), &window) {
            let scan = if backwards { Function::suffixes } else { Function::prefixes };
            return combiner.apply(&[initial, &scan(combiner, &inputs, axis)?].concat());
        }
        let (input, windows) = (inputs[0], inputs[0].windows(initial[0], &window)?);
        let is_plain = windows.count() == 0 || input.count() == 0;
        match combiner.as_commutative_op() {
            _ if is_plain => Sliding { combiner, identities: initial }.whole(&inputs, &window),
            Some(op) if inputs.len() == 1 => Ok(vec![self.slide_with(op, input, initial[0], window)?]),
            _ => Sliding { combiner, identities: initial }.reduce(&inputs, &window),
        }
    }

    /// Narrow floats accumulate in `f32`, and the initial value counts once, besides being the padding.
    fn slide_with<'b>(
        &'b self,
        op: Binary,
        mut input: Tensor<'b>,
        initial: Tensor<'b>,
        mut window: Vec<WindowAxis>,
    ) -> Result<Tensor<'b>> {
        let (element, wide) = (input.element(), input.element().widened());
        let mut identity = self.identity(op, wide);
        let is_identity = initial.convert(wide).as_splat() == identity.as_splat();
        if !is_identity {
            input = input.pad(initial, &window.iter().map(WindowAxis::padding).collect::<Vec<_>>())?;
            window.iter_mut().for_each(|axis| (axis.low, axis.high, axis.base_dilation) = (0, 0, 1));
            identity = self.exact_identity(op, wide);
        }
        let combiner = &self.function(&[wide; 2], |pair| Ok(vec![pair[0].binary(op, pair[1])]))?;
        let total = Sliding { combiner, identities: &[identity] }.reduce(&[input.convert(wide)], &window)?[0];
        Ok(if is_identity { total } else { initial.convert(wide).binary(op, total) }.convert(element))
    }
}

impl Tensor<'_> {
    /// The source of a padding with the filler, and a window that does that padding itself.
    fn unpadded(self, filler: Self, window: &[WindowAxis]) -> Option<(Self, Vec<WindowAxis>)> {
        let (Op::Pad { low, step }, operands) =
            self.definition_if(|node| matches!(node.op, Op::Pad { .. }))?
        else {
            return None;
        };
        let (source_dims, dims) = (operands[0].dims(), self.dims());
        let absorb = |(index, axis): (usize, &WindowAxis)| {
            let high = dims[index] - low[index] - (source_dims[index] - 1) * step[index] - 1;
            (axis.base_dilation == 1 && axis.low >= 0 && axis.high >= 0).then(|| WindowAxis {
                low: axis.low.saturating_add(low[index] as i64),
                high: axis.high.saturating_add(high as i64),
                base_dilation: step[index],
                ..*axis
            })
        };
        let window = window.iter().enumerate().map(absorb).collect::<Option<_>>()?;
        (operands[1].as_splat()? == filler.as_splat()?).then_some((operands[0], window))
    }
}

pub(super) struct Sliding<'s, 'b> {
    pub combiner: &'s Function<'b>,
    pub identities: &'s [Tensor<'b>],
}

impl<'b> Sliding<'_, 'b> {
    pub fn reduce(&self, inputs: &[Tensor<'b>], window: &[WindowAxis]) -> Result<Vec<Tensor<'b>>> {
        let (rank, windows) = (window.len(), inputs[0].windows(self.identities[0], window)?);
        if windows.count() == 0 || inputs[0].count() == 0 {
            return self.whole(inputs, window);
        }
        let (dims, places) = (inputs[0].dims(), &windows.dims()[..rank]);
        let work = |axis: usize| places[axis] * window[axis].taps_that_meet();
        let overlap = |axis: usize| work(axis) as f64 / dims[axis].max(places[axis]) as f64;
        let in_all = element_count(&(0..rank).map(work).collect::<Vec<_>>());
        if in_all < LEAST_WORK || (0..rank).map(overlap).product::<f64>() < LEAST_OVERLAP as f64 {
            return self.without_holes(inputs, window);
        }
        // The last axis comes first, which keeps the operands in order.
        let mut totals = inputs.to_vec();
        for axis in (0..rank).rev().filter(|&axis| window[axis] != WindowAxis::default()) {
            let mut alone = vec![WindowAxis::default(); rank];
            alone[axis] = window[axis];
            totals = match overlap(axis) < LEAST_OVERLAP_TO_SCAN as f64 {
                true => self.without_holes(&totals, &alone)?,
                false => self.by_scans(&totals, &alone, axis, places[axis])?,
            };
        }
        Ok(totals)
    }

    fn whole(&self, inputs: &[Tensor<'b>], window: &[WindowAxis]) -> Result<Vec<Tensor<'b>>> {
        self.within(&self.each(inputs, |input, identity| input.windows(identity, window))?)
    }

    fn without_holes(&self, inputs: &[Tensor<'b>], window: &[WindowAxis]) -> Result<Vec<Tensor<'b>>> {
        let sizes: Vec<_> = window.iter().map(|axis| axis.size).collect();
        let taps = inputs[0].builder.full(Element::Bool, &sizes, 1.0)?;
        self.within(&self.each(inputs, |input, identity| {
            let windows = input.windows_without_holes(identity, window)?;
            let exists = taps.taps_by_place(window, &windows.dims()[..window.len()])?;
            Ok(exists.select(windows, identity))
        })?)
    }

    fn within(&self, windows: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        let rank = windows[0].rank() / 2;
        self.combiner.reduce(windows, self.identities, &(rank..2 * rank).collect::<Vec<_>>())
    }

    /// For a window that slides along just this axis.
    fn by_scans(
        &self,
        inputs: &[Tensor<'b>],
        window: &[WindowAxis],
        axis: usize,
        places: usize,
    ) -> Result<Vec<Tensor<'b>>> {
        let WindowAxis { size, stride, window_dilation: dilation, .. } = window[axis];
        let (reach, starts) = ((size - 1) * dilation, (places - 1) * stride + 1);
        let (mut dims, length) = (inputs[0].dims(), (starts + reach).next_multiple_of(size * dilation));
        let blocks = [length / (size * dilation), size, dilation];
        let split = [&dims[..axis], &blocks, &dims[axis + 1..]].concat();
        dims[axis] = length;
        let cut = self.each(inputs, |input, identity| {
            let padded = input.pad(identity, &window.iter().map(WindowAxis::padding).collect::<Vec<_>>())?;
            padded.pad_axis(identity, axis, 0, length as i64 - padded.dims()[axis] as i64)?.reshape(&split)
        })?;
        let at_places = |tensor: Tensor<'b>, offset: usize| {
            let (mut first, mut limits, mut steps) = (vec![0; dims.len()], dims.clone(), vec![1; dims.len()]);
            (first[axis], limits[axis], steps[axis]) = (offset, offset + starts, stride);
            tensor.reshape(&dims)?.slice(&first, &limits, &steps)
        };
        let suffixes = map_all(&self.combiner.suffixes(&cut, axis + 1)?, |it| at_places(it, 0))?;
        let prefixes = map_all(&self.combiner.prefixes(&cut, axis + 1)?, |it| at_places(it, reach))?;
        // A window that is a whole block is its suffix alone.
        let is_block = at_places(inputs[0].builder.iota(Element::I32, &split, axis + 1)?, 0)?.equal(0.0);
        let prefixes = self.each(&prefixes, |prefix, identity| Ok(is_block.select(identity, prefix)))?;
        let totals = self.combiner.apply(&[suffixes, prefixes].concat())?;
        // The zero that a sum starts from turns a total of -0 into +0.
        self.combiner.apply(&[self.identities, &totals].concat())
    }

    fn each(
        &self,
        inputs: &[Tensor<'b>],
        change: impl Fn(Tensor<'b>, Tensor<'b>) -> Result<Tensor<'b>>,
    ) -> Result<Vec<Tensor<'b>>> {
        inputs.iter().zip(self.identities).map(|(&input, &identity)| change(input, identity)).collect()
    }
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
