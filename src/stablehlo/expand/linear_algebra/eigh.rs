//! Hermitian eigenproblems. A row of the work holds `A v` and then `v`, so its eigenvalue is their product.
//!
//! A small matrix is solved by Jacobi's method, and a larger one in tridiagonal form. That has errors relative
//! to the largest eigenvalue, so where the rows differ in scale, Jacobi's method then finds the small ones.

use super::Array;
use super::jacobi::{Rotations, least_positive, nan_unless_finite, normalised, sorted, suits_one_kernel};
use super::matrices::{COLUMNS, ROWS};
use super::tridiagonal::eigenvectors;
use crate::error::Result;
use crate::ir::{Binary, Comparison, Tensor};

/// Rows whose sizes differ by more than this would cost the small eigenvalues some digits.
const GRADED: f64 = 16.0;

/// Reads the lower triangle, or its conjugate. Gives the eigenvectors and the rising eigenvalues.
pub fn eigh(matrix: Array<'_>, conjugate: bool) -> Result<Vec<Array<'_>>> {
    let [batch, size, _] = matrix.shape();
    if matrix.re.count() == 0 {
        return Ok(vec![matrix, matrix.zeros(&[batch, size])?.re.into()]);
    }
    let lower = if conjugate { matrix.conj() } else { matrix };
    let whole = lower.replace_where(lower.triangle(Comparison::Lt)?, lower.adjoint()?);
    let (matrix, scale) = normalised(whole.replace_where(matrix.triangle(Comparison::Eq)?, lower.re))?;
    let (least, epsilon) = (least_positive(matrix.largest(&[COLUMNS])?)?.min(1.0), scale.epsilon());
    let negligible = (least * least * (epsilon / size as f64)).max(epsilon * epsilon);
    let work = if suits_one_kernel(batch, size) {
        diagonalised(matrix, negligible)?
    } else {
        let (vectors, rotations) =
            (eigenvectors(matrix)?, Rotations { length: size, is_two_sided: true, negligible });
        let work = vectors.matmul(matrix.conj())?.join(vectors, COLUMNS)?;
        let (work, unsettled) = rotations.refined(work, least.lt(GRADED.recip()))?;
        rotations.in_blocks(work, unsettled)?
    };

    let (values, order) = sorted(rayleigh_quotients(work)?.re, Comparison::Lt)?;
    let vectors = work.slice_axis(COLUMNS, size..2 * size)?.pick(ROWS, order)?.transposed_if(true)?;
    Ok(vec![
        nan_unless_finite(vectors, scale),
        (nan_unless_finite(values.into(), scale) * scale).reshape(&[batch, size])?,
    ])
}

/// The finished work of a small matrix.
pub fn diagonalised<'b>(matrix: Array<'b>, negligible: Tensor<'b>) -> Result<Array<'b>> {
    let size = matrix.shape()[ROWS];
    let work = matrix.conj().join(matrix.identity(size, size)?, COLUMNS)?;
    Rotations { length: size, is_two_sided: true, negligible }.whole(work)
}

/// A column of the work's eigenvalues.
pub fn rayleigh_quotients<'b>(work: Array<'b>) -> Result<Array<'b>> {
    let size = work.shape()[ROWS];
    let (images, vectors) = (work.slice_axis(COLUMNS, 0..size)?, work.slice_axis(COLUMNS, size..2 * size)?);
    let sum = |terms: Array<'b>| Array::from(terms.re).fold(Binary::Add, &[COLUMNS]);
    Ok(sum(vectors.conj() * images)? / sum(vectors.square_abs())?)
}
