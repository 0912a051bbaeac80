//! Jacobi's method, which finds eigenvalues and singular values by rotating pairs of rows.
//!
//! A small matrix takes one kernel. A large one is cut into blocks of rows that meet in a round-robin
//! tournament, with a workgroup for each meeting. With 192 rows, a sweep is 11 rounds of six workgroups, and
//! one more in which each block meets itself.

use super::Array;
use super::matrices::{COLUMNS, ROWS, regroup, repeat};
use crate::error::Result;
use crate::ir::linear_algebra::{Jacobi, MOST_SWEEPS, Routine, Sweeps};
use crate::ir::{Binary, Comparison, Element, Tensor, TensorType};

/// The most that one workgroup rotates.
pub const MOST_ROWS: usize = 32;

/// See [`Jacobi`].
#[derive(Clone, Copy)]
pub struct Rotations {
    pub length: usize,
    pub is_two_sided: bool,
}

impl Rotations {
    pub fn whole(self, work: Array<'_>) -> Result<Array<'_>> {
        Ok(self.sweep(work, work.shape()[ROWS], Sweeps::UntilSettled)?[0])
    }

    /// Makes no sweep unless some element of `unsettled` is set.
    pub fn in_blocks<'b>(self, work: Array<'b>, unsettled: Tensor<'b>) -> Result<Array<'b>> {
        let ([batch, size, width], builder) = (work.shape(), work.builder());
        let meetings = size.div_ceil(MOST_ROWS);
        let block = size.div_ceil(2 * meetings);
        // Rows of zeros fill the last blocks, and are never rotated.
        let padded = 2 * meetings * block;
        let meet = |work: Array<'b>, rows: usize, sweeps| -> Result<[Array<'b>; 2]> {
            let [work, flags] =
                self.sweep(work.reshape(&[batch * padded / rows, rows, width])?, size, sweeps)?;
            Ok([work.reshape(&[batch, padded, width])?, flags])
        };
        let any = |mask: Tensor<'b>| mask.reduce(Binary::Or, &[0, ROWS, COLUMNS]);
        let sweeps = builder.scalar(Element::I32, 0.0).replace_where(any(unsettled)?, MOST_SWEEPS as f64);
        let results = builder.while_loop(
            &[vec![sweeps], work.pad_to(ROWS, padded)?.parts()].concat(),
            |state| Ok(state[0].gt(0.0)),
            |state| {
                let [work] = regroup(&state[1..], [work]);
                let [work, within] = meet(work, block, Sweeps::One)?;
                let initial = [work, within.zeros(&[batch * meetings, 1, 1])?];
                let [work, across] = repeat(2 * meetings - 1, initial, |_, [work, so_far]| {
                    let seats = next_seats(work, meetings, block)?;
                    let [work, flags] = meet(work.pick(ROWS, seats)?, 2 * block, Sweeps::AcrossHalves)?;
                    Ok([work, so_far + flags])
                })?;
                let goes_on = any(within.join(across, 0)?.re.gt(0.0))?;
                Ok([vec![(state[0] - 1.0).replace_where(!goes_on, 0.0)], work.parts()].concat())
            },
        )?;
        regroup(&results[1..], [work])[0].slice_axis(ROWS, 0..size)
    }

    fn sweep(self, work: Array<'_>, order: usize, sweeps: Sweeps) -> Result<[Array<'_>; 2]> {
        let jacobi = Jacobi { length: self.length, is_two_sided: self.is_two_sided, order, sweeps };
        let results = work.run(Routine::Jacobi(jacobi), &work.parts())?;
        Ok([results[0], results[1]])
    }
}

/// Where each row comes from for the next round. Seats `2i` and `2i + 1` meet. The first block stays, and the
/// others move round a ring, so that after a sweep each is back in its seat.
fn next_seats(work: Array<'_>, meetings: usize, block: usize) -> Result<Tensor<'_>> {
    let ring: Vec<_> =
        (1..meetings).map(|it| 2 * it).chain((0..meetings).rev().map(|it| 2 * it + 1)).collect();
    let mut sources = vec![0; 2 * meetings];
    (0..ring.len()).for_each(|place| sources[ring[(place + 1) % ring.len()]] = ring[place]);
    let rows = sources.into_iter().flat_map(|seat| (seat * block..(seat + 1) * block).map(|row| row as f64));
    work.builder().table(TensorType::new(Element::I32, &[1, 2 * meetings * block, 1]), rows)
}

/// Whether some column of each normalised matrix is smaller than the largest by this factor, and yet not zero.
pub fn is_graded(matrix: Array<'_>, factor: f64) -> Result<Tensor<'_>> {
    let sizes = matrix.largest(&[ROWS])?;
    Ok(Array::from(sizes.gt(0.0) & sizes.lt(factor.recip())).fold(Binary::Or, &[COLUMNS])?.re)
}

/// Divides each matrix by a power of two near its largest element, and gives that too.
pub fn normalised(matrix: Array<'_>) -> Result<(Array<'_>, Tensor<'_>)> {
    let largest = matrix.largest(&[ROWS, COLUMNS])?.max(matrix.re.smallest_normal());
    let scale = largest.truncated(largest.by_precision(23, 52));
    Ok((matrix / scale, scale))
}

/// NaN for each matrix that held an infinity or a NaN.
pub fn nan_unless_finite<'b>(result: Array<'b>, scale: Tensor<'b>) -> Array<'b> {
    result.replace_where(!scale.is_finite(), f64::NAN)
}

/// The same elements of every matrix, as a column.
pub fn elements<'b>(matrix: Array<'b>, rows: Tensor<'b>, columns: Tensor<'b>) -> Result<Array<'b>> {
    let [batch, height, width] = matrix.shape();
    matrix.reshape(&[batch, height * width, 1])?.pick(ROWS, rows * width as f64 + columns)
}

/// A sorted column, and where each of its values came from.
pub fn sorted(values: Tensor<'_>, comparison: Comparison) -> Result<(Tensor<'_>, Tensor<'_>)> {
    let (builder, element) = (values.builder(), values.element());
    let comparator = builder.scalar_function(&[element, element, Element::I32, Element::I32], |scalars| {
        Ok(vec![scalars[0].compare(comparison, scalars[1])])
    })?;
    let results = builder.sort(&[values, Array::from(values).indices(ROWS)?], ROWS, &comparator)?;
    Ok((results[0], results[1]))
}
