//! Skips the zeros that a transposed convolution puts between the elements of its input.
//!
//! Along an axis dilated by `d`, the places fall into `d` phases, and those of one phase meet real
//! elements at every `d`th tap. So each phase is a smaller convolution of its own.
//!
//! For `d = 2` the input `a 0 b 0 c` meets the taps `p q r s`: even places use `p r`, and odd ones `q s`.

use crate::error::Result;
use crate::ir::{Padding, Tensor, WindowAxis, element_count};

/// How one spatial axis is split.
#[derive(Clone, Copy)]
pub struct Phases {
    /// The number of phases. One leaves the axis whole.
    pub count: usize,
    /// The first tap at which place 0 meets a real element. For place `p` it is `p` less, modulo `count`.
    first_tap: usize,
}

impl Phases {
    pub const WHOLE: Self = Self { count: 1, first_tap: 0 };

    pub fn of(axis: &WindowAxis) -> Self {
        let count = axis.base_dilation;
        match axis.stride == 1 && axis.window_dilation == 1 && (2..=axis.size).contains(&count) {
            true => Self { count, first_tap: axis.low.rem_euclid(count as i64) as usize },
            false => Self::WHOLE,
        }
    }
}

/// Splits `[groups, batch, places.., taps.., features]`. Each group becomes one for each phase.
pub fn windows_by_phase<'b>(tensor: Tensor<'b>, phases: &[Phases]) -> Result<Tensor<'b>> {
    let (spatial, dims) = (phases.len(), tensor.dims());
    let (mut taps, first_tap) = (pad_to_phases(tensor, 2, phases)?, 2 + 2 * spatial);
    taps = taps_by_phase(taps.reshape(&split_axes(&taps.dims(), 2, phases))?, first_tap, phases)?;
    let (layout, split) = (taps.layout(), taps.dims());
    let axis = |index: usize| (split[index], layout.strides[index]);
    let along = |first: usize| (0..spatial).map(move |index| axis(first + 2 * index));
    // A place's phase chooses its taps, so the two axes of phases are read along their diagonal.
    let diagonal = along(3).zip(along(first_tap + 1)).map(|(place, tap)| (place.0, place.1 + tap.1));
    let axes = [axis(0)].into_iter().chain(diagonal).chain([axis(1)]).chain(along(2));
    let (sizes, strides): (Vec<_>, _) = axes.chain(along(first_tap)).chain([axis(split.len() - 1)]).unzip();
    let groups = dims[0] * element_count(&sizes[1..=spatial]);
    layout.restride(&sizes, strides)?.reshape(&[&[groups], &sizes[spatial + 1..]].concat())
}

/// Splits `[taps.., features, groups, outputs]` likewise.
pub fn kernel_by_phase<'b>(tensor: Tensor<'b>, phases: &[Phases]) -> Result<Tensor<'b>> {
    let (spatial, rest) = (phases.len(), 2 * phases.len());
    let along = |first: usize| (first..rest).step_by(2);
    let order: Vec<_> = along(0).chain([rest, rest + 1]).chain(along(1)).chain([rest + 2]).collect();
    let split = taps_by_phase(tensor, 0, phases)?.transpose(&order)?;
    let dims = split.dims();
    let groups = element_count(&dims[spatial + 1..rest + 2]);
    split.reshape(&[&dims[..=spatial], &[groups, dims[rest + 2]]].concat())
}

/// Makes each axis of taps, from `first` on, into two: the taps of a phase, and the phase.
fn taps_by_phase<'b>(tensor: Tensor<'b>, first: usize, phases: &[Phases]) -> Result<Tensor<'b>> {
    // Windows get their padding as well as the kernel, so that an infinity meets no added zero.
    let padded = pad_to_phases(tensor, first, phases)?;
    let mut taps = padded.reshape(&split_axes(&padded.dims(), first, phases))?;
    for (axis, &Phases { count, first_tap }) in (first + 1..).step_by(2).zip(phases) {
        // Written out twice, the axis can be read backwards from any tap without wrapping round.
        let mut dims = taps.dims();
        let kept: Vec<_> = (0..=dims.len()).filter(|&other| other != axis).collect();
        let twice = taps.broadcast(&[&dims[..axis], &[2], &dims[axis..]].concat(), &kept)?;
        dims[axis] *= 2;
        let start = (first_tap + 1) % count;
        taps = twice.reshape(&dims)?.slice_axis(axis, start..start + count)?.reverse(&[axis])?;
    }
    Ok(taps)
}

/// Adds zeros until each axis from `first` on is a multiple of its phases.
fn pad_to_phases<'b>(tensor: Tensor<'b>, first: usize, phases: &[Phases]) -> Result<Tensor<'b>> {
    let mut padding = vec![Padding::default(); tensor.rank()];
    for ((padding, size), phases) in padding.iter_mut().zip(tensor.dims()).skip(first).zip(phases) {
        padding.high = (size.next_multiple_of(phases.count) - size) as i64;
    }
    tensor.pad(tensor.builder().scalar(tensor.element(), 0.0), &padding)
}

/// Each axis from `first` on is followed by one for its phases.
fn split_axes(dims: &[usize], first: usize, phases: &[Phases]) -> Vec<usize> {
    let split = dims[first..].iter().zip(phases).flat_map(|(size, it)| [size / it.count, it.count]);
    dims[..first].iter().copied().chain(split).chain(dims[first + phases.len()..].iter().copied()).collect()
}
