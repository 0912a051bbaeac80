//! Hermitian eigenproblems, by rotating rows and columns until the matrix is diagonal.

use super::Array;
use super::jacobi::{Rotation, elements, nan_unless_finite, normalised, pairs, rounds, sorted, sweep_until};
use super::matrices::{COLUMNS, ROWS, repeat};
use crate::error::Result;
use crate::ir::{Comparison, Element};

/// Reads the lower triangle, or its conjugate. Gives the eigenvectors and the rising eigenvalues.
pub fn eigh(matrix: Array<'_>, conjugate: bool) -> Result<Vec<Array<'_>>> {
    let [batch, size, _] = matrix.shape();
    if matrix.re.count() == 0 {
        return Ok(vec![matrix, matrix.zeros(&[batch, size])?.re.into()]);
    }
    let (lower, on_diagonal) =
        (if conjugate { matrix.conj() } else { matrix }, matrix.triangle(Comparison::Eq)?);
    let whole = lower.replace_where(lower.triangle(Comparison::Lt)?, lower.adjoint()?);
    let (matrix, scale) = normalised(whole.replace_where(on_diagonal, lower.re))?;
    let negligible = scale.epsilon() / size as f64;

    let [matrix, vectors] = sweep_until([matrix, matrix.identity(size, size)?], |state| {
        let [matrix, vectors] = repeat(rounds(size), state, |round, [matrix, vectors]| {
            let (own, partners) = pairs(round, size)?;
            let (first, second) = (own.min(partners), own.max(partners));
            // Both of a pair read one element, since rounding leaves the matrix not quite Hermitian.
            let coupling = elements(matrix, second, first)?;
            let coupling = coupling.replace_where(own.gt(partners), coupling.conj());
            let coupling = coupling.only_where(coupling.abs().gt(negligible));
            let diagonal = elements(matrix, own, own)?.re;
            let rotation =
                Rotation::new(round, diagonal, elements(matrix, partners, partners)?.re, coupling)?;

            let rotated = rotation.conj().apply(rotation.apply(matrix, COLUMNS)?, ROWS)?;
            let cleared = matrix.indices(COLUMNS)?.equal(partners.broadcast_to(&matrix.dims())?);
            let matrix = rotated.only_where(!cleared).replace_where(on_diagonal, diagonal + rotation.shift);
            Ok([matrix, rotation.apply(vectors, ROWS)?])
        })?;
        Ok(([matrix, vectors], matrix.only_where(!on_diagonal).abs().gt(2.0 * negligible)))
    })?;

    let own = matrix.builder().iota(Element::I32, &[1, size, 1], ROWS)?;
    let (values, order) = sorted(elements(matrix, own, own)?.re, Comparison::Lt)?;
    let vectors = vectors.pick(ROWS, order)?.transposed_if(true)?;
    Ok(vec![
        nan_unless_finite(vectors, scale),
        (nan_unless_finite(values.into(), scale) * scale).reshape(&[batch, size])?,
    ])
}
