//! Singular values, by rotating the columns until they are orthogonal.

use super::Array;
use super::jacobi::{Rotation, elements, nan_unless_finite, normalised, pairs, rounds, sorted, sweep_until};
use super::matrices::{COLUMNS, ROWS, repeat};
use super::qr::qr;
use crate::error::Result;
use crate::ir::{Binary, Comparison, Element};

/// Gives the falling singular values and, if they are wanted, `U` and `V^H`.
pub fn svd(matrix: Array<'_>, with_vectors: bool, full: bool) -> Result<Vec<Array<'_>>> {
    let [batch, rows, columns] = matrix.shape();
    if rows < columns {
        let results = svd(matrix.adjoint()?, with_vectors, full)?;
        let [values, left, right] = results[..] else { return Ok(results) };
        return Ok(vec![values, right.adjoint()?, left.adjoint()?]);
    }
    let width = if full { rows } else { columns };
    if matrix.re.count() == 0 {
        let values = matrix.zeros(&[batch, columns])?.re.into();
        let results = [values, matrix.identity(rows, width)?, matrix.identity(columns, columns)?];
        return Ok(results[..if with_vectors { 3 } else { 1 }].to_vec());
    }
    if rows < 2 * columns || rows < 64 {
        return svd_by_rotations(matrix, with_vectors.then_some(width));
    }
    // A tall matrix has the singular values of its much smaller R.
    let reflectors = qr(matrix)?;
    let top = reflectors.factors.slice_axis(ROWS, 0..columns)?;
    let mut results = svd(top.only_where(top.triangle(Comparison::Le)?), with_vectors, full)?;
    if let [_, left, _] = &mut results[..] {
        let rest = matrix.identity(rows, width)?.slice_axis(COLUMNS, columns..width)?;
        *left = reflectors.times(left.pad_to(ROWS, rows)?.join(rest, COLUMNS)?)?;
    }
    Ok(results)
}

/// `width` is how many columns of `U` to give.
fn svd_by_rotations(matrix: Array<'_>, width: Option<usize>) -> Result<Vec<Array<'_>>> {
    let [batch, length, size] = matrix.shape();
    let (matrix, scale) = normalised(matrix)?;
    let epsilon = scale.epsilon();
    // A row holds a column of the matrix, and then that column of V.
    let mut work = matrix.transposed_if(true)?;
    if width.is_some() {
        work = work.join(matrix.identity(size, size)?, COLUMNS)?;
    }
    let settled = matrix.builder().full(Element::Bool, &[batch, size, 1], 0.0)?;
    let [work] = sweep_until([work], |[work]| {
        let [work, unsettled] = repeat(rounds(size), [work, settled.into()], |round, [work, unsettled]| {
            let (own, partners) = pairs(round, size)?;
            // Both of a pair sum the same terms in the same order, and so agree on the angle.
            let columns = work.slice_axis(COLUMNS, 0..length)?;
            let (first, second) =
                (columns.pick(ROWS, own.min(partners))?, columns.pick(ROWS, own.max(partners))?);
            let coupling = (second.conj() * first).fold(Binary::Add, &[COLUMNS])?;
            let coupling = coupling.replace_where(own.gt(partners), coupling.conj());
            let squares = columns.square_abs().fold(Binary::Add, &[COLUMNS])?;
            let (mine, theirs) = (squares.re, squares.pick(ROWS, partners)?.re);

            let counts = mine.min(theirs).gt(epsilon * epsilon / size as f64);
            let coupling = coupling.only_where(counts).only_where(own.not_equal(partners));
            let skew =
                coupling.abs().gt((mine * theirs).sqrt() * (epsilon * (length as f64).sqrt().max(4.0)));
            let rotation = Rotation::new(round, mine, theirs, coupling)?;
            Ok([rotation.apply(work, ROWS)?, (unsettled.re | skew).into()])
        })?;
        Ok(([work], unsettled.re))
    })?;

    let (values, order) = sorted(work.slice_axis(COLUMNS, 0..length)?.norm(COLUMNS)?, Comparison::Gt)?;
    let values = (nan_unless_finite(values.into(), scale) * scale).reshape(&[batch, size])?;
    let Some(width) = width else { return Ok(vec![values]) };
    let work = work.pick(ROWS, order)?;
    // Dividing the columns by their lengths would fail for those that vanish; Q is always orthonormal.
    let reflectors = qr(work.slice_axis(COLUMNS, 0..length)?.transposed_if(true)?)?;
    let own = matrix.builder().iota(Element::I32, &[1, size, 1], ROWS)?;
    let right = work.slice_axis(COLUMNS, length..length + size)?.conj();
    let right = right.replace_where(elements(reflectors.factors, own, own)?.re.lt(0.0), -right);
    Ok(vec![values, nan_unless_finite(reflectors.product(width)?, scale), nan_unless_finite(right, scale)])
}
