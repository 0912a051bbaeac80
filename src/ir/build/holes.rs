//! Windows that skip the holes of a dilated input, as the gradients of strided pooling and convolution have.
//!
//! Over `a . b . c`, a window of four meets just two elements, at taps that depend on its place. Over
//! `a a b b c c`, a window of two with a dilation of two meets the same ones.

use super::{Padding, Tensor, WindowAxis};
use crate::error::Result;

impl WindowAxis {
    /// How far apart the taps that meet elements are. It is one where holes are not skipped.
    pub(super) fn tap_step(&self) -> usize {
        if self.stride == 1 && self.window_dilation == 1 && self.size > 1 { self.base_dilation } else { 1 }
    }

    pub(super) fn taps_that_meet(&self) -> usize {
        self.size.div_ceil(self.tap_step())
    }
}

impl Tensor<'_> {
    /// The axes that choose a window, and then those of its taps that may meet elements. There must be a window.
    pub(super) fn windows_without_holes(mut self, filler: Self, window: &[WindowAxis]) -> Result<Self> {
        let mut window = window.to_vec();
        for (index, axis) in window.iter_mut().enumerate().filter(|(_, axis)| axis.tap_step() > 1) {
            let (step, size, mut dims) = (axis.tap_step(), axis.taps_that_meet(), self.dims());
            let kept: Vec<_> = (0..=dims.len()).filter(|&other| other != index + 1).collect();
            let repeated = self.broadcast(&[&dims[..=index], &[step], &dims[index + 1..]].concat(), &kept)?;
            dims[index] *= step;
            self = repeated.reshape(&dims)?;
            let low = axis.low + 1 - step as i64;
            let high = axis.high + 1 + ((size - 1) * step) as i64 - axis.size as i64;
            *axis = WindowAxis { size, low, high, window_dilation: step, ..WindowAxis::default() };
        }
        self.windows(filler, &window)
    }

    /// Makes `[taps.., others..]` into `[places.., taps that may meet elements.., others..]`.
    /// A tap past the window's end is zero.
    pub fn taps_by_place(self, window: &[WindowAxis], places: &[usize]) -> Result<Self> {
        let (rank, others) = (window.len(), &self.dims()[window.len()..]);
        let mut padding = vec![Padding::default(); self.rank()];
        let (mut split, mut cycles, mut starts) = (Vec::new(), Vec::new(), vec![0; rank + self.rank()]);
        for (index, axis) in window.iter().enumerate() {
            let (step, taps) = (axis.tap_step(), axis.taps_that_meet());
            padding[index].high = (taps * step - axis.size) as i64;
            starts[index] = (-1 - axis.low).rem_euclid(step as i64) as usize;
            split.extend([taps, step]);
            cycles.extend([(starts[index] + places[index]).div_ceil(step), step]);
        }
        let within = [&window.iter().map(WindowAxis::taps_that_meet).collect::<Vec<_>>(), others].concat();
        let phases: Vec<_> = (0..rank).map(|index| 2 * index + 1).collect();
        let axes = (0..rank).flat_map(|index| [2 * rank + index, phases[index]]);
        let whole: Vec<_> = cycles.chunks(2).map(|it| it[0] * it[1]).chain(within.iter().copied()).collect();
        self.pad(self.builder.scalar(self.element(), 0.0), &padding)?
            .reshape(&[&split, others].concat())?
            .reverse(&phases)?
            .broadcast(
                &[&cycles[..], &within].concat(),
                &axes.chain(3 * rank..2 * rank + self.rank()).collect::<Vec<_>>(),
            )?
            .reshape(&whole)?
            .slice(
                &starts,
                &[places, &within].concat().iter().zip(&starts).map(|(a, b)| a + b).collect::<Vec<_>>(),
                &vec![1; starts.len()],
            )
    }
}
