//! A Fourier transform over several axes is one [`Op::Fft`] for each, on the data as it lies in memory.
//!
//! JAX writes `fft(x, axis=0)` as a transform between two transposes. Here the three become a transform of
//! the columns of `x`, and the transposes cancel.

use std::cmp::Reverse;

use super::Array;
use crate::error::{Result, ensure};
use crate::ir::{Element, FftKind, MAX_ELEMENTS, Op, TensorType, element_count, pick};

/// Transforms the last `lengths.len()` axes.
pub fn fft<'b>(input: Array<'b>, kind: FftKind, lengths: &[usize]) -> Result<Array<'b>> {
    check(input, kind, lengths)?;
    let (first, last) = (input.re.rank() - lengths.len(), input.re.rank() - 1);
    let complex = if matches!(kind, FftKind::Fft | FftKind::Rfft) { FftKind::Fft } else { FftKind::Ifft };
    let mut axes: Vec<_> = (first..=last).collect();
    if kind != FftKind::Irfft {
        axes.reverse();
    }
    let order = memory_order(input);
    let mut data = input.map_parts(|part| part.transpose(&order))?;
    for (number, &axis) in axes.iter().enumerate() {
        if number > 0 {
            let [re, im] = data.builder().interleaved([data.re, data.imag()])?;
            data = Array::new(re, im);
        }
        let place = order.iter().take_while(|&&other| other != axis).count();
        data = along(data, place, if axis == last { kind } else { complex }, lengths[axis - first])?;
    }
    let mut dims = input.dims();
    dims[last] = kind.sides(lengths[last - first])[1].1;
    debug_assert_eq!(pick(&dims, &order), data.dims());
    data.map_parts(|part| part.broadcast(&dims, &order))
}

fn check(input: Array<'_>, kind: FftKind, lengths: &[usize]) -> Result<()> {
    let mut expected = lengths.to_vec();
    if let Some(last) = expected.last_mut() {
        *last = kind.sides(*last)[0].1;
    }
    ensure!(
        (1..=3).contains(&lengths.len())
            && input.dims().ends_with(&expected)
            && input.is_complex() == (kind != FftKind::Rfft)
            && matches!(input.re.element(), Element::F32 | Element::F64),
        InvalidArgument,
        "cannot take the {kind:?} of {} with lengths {lengths:?}",
        input.ty()
    );
    let fits = lengths.iter().all(|&length| length <= MAX_ELEMENTS / 4);
    ensure!(fits, ResourceExhausted, "the lengths {lengths:?} are over the limit of 2^29");
    Ok(())
}

/// The axes, from the one with the longest stride. Those that are broadcast come first.
fn memory_order(array: Array<'_>) -> Vec<usize> {
    let strides = array.re.layout().strides;
    let mut order: Vec<_> = (0..strides.len()).collect();
    order.sort_by_key(|&axis| (strides[axis] != 0, Reverse(strides[axis].abs())));
    order
}

fn along(input: Array<'_>, axis: usize, kind: FftKind, length: usize) -> Result<Array<'_>> {
    let (mut dims, [_, (parts, size)]) = (input.dims(), kind.sides(length));
    dims[axis] = size;
    let results = match length {
        1 => vec![input.re, input.imag()],
        _ => input.builder().node(
            Op::Fft { kind, length, inner: element_count(&dims[axis + 1..]) },
            &input.parts(),
            vec![TensorType::new(input.re.element(), &dims); parts],
        )?,
    };
    Ok(Array { re: results[0], im: (parts == 2).then(|| results[1]) })
}
