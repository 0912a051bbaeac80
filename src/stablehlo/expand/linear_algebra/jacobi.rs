//! Jacobi's method, which finds eigenvalues and singular values by rotating pairs of rows.
//!
//! A small matrix takes one kernel. A large one is cut into blocks of rows that meet in a round-robin
//! tournament, with a workgroup for each meeting. With 192 rows, a sweep is 11 rounds of six workgroups, and
//! one more in which each block meets itself.

use super::Array;
use super::matrices::{COLUMNS, ROWS, repeat, repeat_while};
use crate::error::Result;
use crate::ir::linear_algebra::{Jacobi, MOST_SWEEPS, Routine, Sweeps};
use crate::ir::{Binary, Comparison, Element, Tensor, TensorType};

/// The most that one workgroup rotates.
const MOST_ROWS: usize = 32;
/// Each squares the angles that are left.
const MOST_REFINEMENTS: usize = 2;

/// See [`Jacobi`].
#[derive(Clone, Copy)]
pub struct Rotations<'b> {
    pub length: usize,
    pub is_two_sided: bool,
    /// For each matrix, the size of an element off the diagonal that may stay.
    pub negligible: Tensor<'b>,
}

/// Whether Jacobi's method alone is fastest. It does more arithmetic than the others, in fewer dispatches.
pub fn suits_one_kernel(batch: usize, size: usize) -> bool {
    size <= MOST_ROWS / 2 || size <= MOST_ROWS && batch <= 4
}

impl<'b> Rotations<'b> {
    pub fn whole(self, work: Array<'b>) -> Result<Array<'b>> {
        Ok(self.sweep(work, work.shape()[ROWS], Sweeps::UntilSettled)?[0])
    }

    /// Makes no sweep unless some matrix is unsettled.
    pub fn in_blocks(self, work: Array<'b>, unsettled: Tensor<'b>) -> Result<Array<'b>> {
        let [batch, size, _] = work.shape();
        let meetings = size.div_ceil(MOST_ROWS);
        let block = size.div_ceil(2 * meetings);
        // Rows of zeros fill the last blocks, and are never rotated.
        let [work] =
            repeat_while(MOST_SWEEPS, unsettled, [work.pad_to(ROWS, 2 * meetings * block)?], |[work]| {
                let [work, within] = self.sweep(work, block, Sweeps::One)?;
                let initial = [work, within.zeros(&[batch * meetings, 1, 1])?];
                let [work, across] = repeat(2 * meetings - 1, initial, |_, [work, so_far]| {
                    let seated = work.pick(ROWS, next_seats(work, meetings, block)?)?;
                    let [work, flags] = self.sweep(seated, 2 * block, Sweeps::AcrossHalves)?;
                    Ok([work, so_far + flags])
                })?;
                Ok(([work], within.join(across, 0)?.re.gt(0.0)))
            })?;
        work.slice_axis(ROWS, 0..size)
    }

    /// Makes all the small rotations at once, by matrix products, if that is wanted for any matrix. Gives which
    /// matrices are unsettled, of those.
    pub fn refined(self, work: Array<'b>, wanted: Tensor<'b>) -> Result<(Array<'b>, Tensor<'b>)> {
        let [work, unsettled] =
            repeat_while(MOST_REFINEMENTS, wanted, [work, wanted.into()], |[work, _]| {
                let work = work + exponential_less_one(self.small_angles(work)?)?.matmul(work)?;
                // It is stricter than a sweep, whose last rotations follow its test.
                let unsettled =
                    self.couplings(work, self.routine(Sweeps::One).tolerance().max(8.0) / 2.0, 1.0)?.1;
                let unsettled = Array::from(unsettled.convert(Element::I32))
                    .fold(Binary::Max, &[ROWS, COLUMNS])?
                    .re
                    .gt(0.0)
                    & wanted;
                Ok(([work, unsettled.into()], unsettled))
            })?;
        Ok((work, unsettled.re))
    }

    /// The matrix that is to become diagonal, and where below its diagonal it is further from that than these
    /// many rounding errors, and this share of what is negligible.
    fn couplings(self, work: Array<'b>, roundings: f64, share: f64) -> Result<(Array<'b>, Tensor<'b>)> {
        let (w, negligible) =
            (work.slice_axis(COLUMNS, 0..self.length)?, Array::from(self.negligible * share));
        let (couplings, noise, least) = if self.is_two_sided {
            let v = work.slice_axis(COLUMNS, self.length..2 * self.length)?;
            let symmetric = |a: Array<'b>, b: Array<'b>| -> Result<Array<'b>> {
                let product = a.matmul(b.adjoint()?)?;
                Ok((product + product.adjoint()?) * 0.5)
            };
            (symmetric(w, v)?, symmetric(w.abs().into(), v.abs().into())?, negligible)
        } else {
            let gram = w.matmul(w.adjoint()?)?;
            let down = Array::from(diagonal(gram)?.re.sqrt().keep()?);
            let along = down.transposed_if(true)?;
            let (first, second) = (down.re.broadcast_to(&gram.dims())?, along.re.broadcast_to(&gram.dims())?);
            (gram, down * along, negligible * first.max(second))
        };
        let excess = |limit: Array<'b>| (Array::from(couplings.abs()) - limit).re.gt(0.0);
        let is_far = excess(noise * (w.re.epsilon() * roundings)) & excess(least);
        Ok((couplings, is_far & couplings.triangle(Comparison::Gt)?))
    }

    /// A skew matrix of angles, so small that four terms of its exponential are exact.
    fn small_angles(self, work: Array<'b>) -> Result<Array<'b>> {
        let ((couplings, is_far), most) =
            (self.couplings(work, 1.0, 0.25)?, (16.0 * work.re.epsilon()).powf(1.0 / 6.0));
        let values = diagonal(couplings)?;
        let angles = couplings / (values - values.transposed_if(true)?);
        let angles = angles.only_where(is_far & angles.abs().lt(most)).map_parts(Tensor::keep)?;
        let angles = (angles - angles.adjoint()?).map_parts(Tensor::keep)?;
        let excess = (Array::from(angles.abs()).fold(Binary::Add, &[COLUMNS])?.re / most).max(1.0).keep()?;
        let [down, along] =
            [false, true].map(|it| Array::from(excess).transposed_if(it)?.re.broadcast_to(&angles.dims()));
        (angles / down?.max(along?)).map_parts(Tensor::keep)
    }

    fn routine(self, sweeps: Sweeps) -> Jacobi {
        Jacobi { length: self.length, is_two_sided: self.is_two_sided, sweeps }
    }

    /// Of each block of this many rows. Gives a flag for each too.
    fn sweep(self, work: Array<'b>, rows: usize, sweeps: Sweeps) -> Result<[Array<'b>; 2]> {
        let [batch, size, width] = work.shape();
        let blocks = work.reshape(&[batch * size / rows, rows, width])?;
        let negligible =
            self.negligible.broadcast_to(&[batch, size / rows, 1])?.reshape(&[batch * size / rows, 1, 1])?;
        let results = blocks
            .run(Routine::Jacobi(self.routine(sweeps)), &[blocks.parts(), vec![negligible]].concat())?;
        Ok([results[0].reshape(&work.dims())?, results[1]])
    }
}

fn exponential_less_one(angles: Array<'_>) -> Result<Array<'_>> {
    let square = angles.matmul(angles)?;
    let factor = (angles * (1.0 / 6.0) + square * (1.0 / 24.0)).map_parts(Tensor::keep)?;
    Ok(angles + square * 0.5 + square.matmul(factor)?)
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

/// The least of each matrix's sizes that is not zero.
pub fn least_positive(sizes: Tensor<'_>) -> Result<Tensor<'_>> {
    let sizes = Array::from(sizes.replace_where(sizes.equal(0.0), f64::INFINITY));
    Ok(sizes.fold(Binary::Min, &[ROWS, COLUMNS])?.re)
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

/// The real parts, as a column.
pub fn diagonal(matrix: Array<'_>) -> Result<Array<'_>> {
    let [batch, rows, columns] = matrix.shape();
    let flat = matrix.re.reshape(&[batch, rows * columns, 1])?;
    let end = (rows.min(columns) - 1) * (columns + 1) + 1;
    Ok(flat.slice(&[0; 3], &[batch, end, 1], &[1, columns + 1, 1])?.into())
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
