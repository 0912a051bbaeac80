//! Cholesky factors. A large one is two of half the size, with a solve and a matrix product between them:
//!
//! ```text
//! l11 = cholesky(a11); l21 = a21 / l11^H; l22 = cholesky(a22 - l21 l21^H)
//! ```

use super::Array;
use super::matrices::{COLUMNS, ROWS};
use super::routines::split_point;
use super::triangular::solve_lower;
use crate::error::Result;
use crate::ir::Tensor;
use crate::ir::linear_algebra::Routine;

/// The most rows of one kernel. They fit a GPU's shared memory.
const MOST_ROWS: usize = 64;

pub fn cholesky(matrix: Array<'_>) -> Result<Array<'_>> {
    if matrix.re.count() == 0 {
        return Ok(matrix);
    }
    let factor = factor(matrix)?;
    // A failure anywhere spreads to the last diagonal element.
    let failed = factor.corner(matrix.shape()[ROWS] - 1)?.re.is_nan();
    Ok(factor.replace_where(failed, factor * f64::NAN))
}

fn factor(matrix: Array<'_>) -> Result<Array<'_>> {
    let size = matrix.shape()[ROWS];
    if size <= MOST_ROWS {
        let [factor] = matrix.factored(Routine::Cholesky, None)?;
        return Ok(factor);
    }
    let half = split_point(size);
    let left = matrix.slice_axis(COLUMNS, 0..half)?;
    let first = factor(left.slice_axis(ROWS, 0..half)?)?;
    let beside = solve_lower(first, left.slice_axis(ROWS, half..size)?.adjoint()?, false)?;
    let last = factor(matrix.corner(half)? - beside.adjoint()?.matmul(beside)?)?;
    // It is put together transposed, as its parts are stored.
    let top = first.transposed_if(true)?.join(beside.conj(), COLUMNS)?;
    let bottom =
        last.zeros(&[last.shape()[0], size - half, half])?.join(last.transposed_if(true)?, COLUMNS)?;
    top.join(bottom, ROWS)?.map_parts(Tensor::keep)?.transposed_if(true)
}
