//! Singular values, by rotating the columns until they are orthogonal.
//!
//! Their lengths are then the singular values, and the rotations make up `V`. A large matrix starts from the
//! eigenvectors of `A^H A`, which leaves little to rotate.

use super::Array;
use super::jacobi::{
    Rotations, diagonal, least_positive, nan_unless_finite, normalised, sorted, suits_one_kernel,
};
use super::matrices::{COLUMNS, ROWS, repeat_while};
use super::qr::qr;
use super::tridiagonal::eigenvectors;
use crate::error::Result;
use crate::ir::{Binary, Comparison, Element, Tensor};

/// A row or column counts as much shorter than the rest when its square is smaller by this factor.
const GRADED: f64 = 256.0;
/// Each pass settles a quarter of the digits.
const MOST_PASSES: usize = 5;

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
    if rows < 3 * columns || rows < 64 {
        return svd_by_rotations(matrix, with_vectors.then_some(width));
    }
    // A tall matrix has the singular values of its much smaller R.
    let reflectors = qr(matrix)?;
    let top = reflectors.factors.slice_axis(ROWS, 0..columns)?;
    let mut results = svd(top.only_where(top.triangle(Comparison::Le)?), with_vectors, full)?;
    if let [_, left, _] = &mut results[..] {
        let rest = matrix.identity(rows, width)?.slice_axis(COLUMNS, columns..width)?;
        *left = reflectors.times(left.pad_to(ROWS, rows)?.join(rest, COLUMNS)?, 0)?;
    }
    Ok(results)
}

/// `width` is how many columns of `U` to give.
fn svd_by_rotations(matrix: Array<'_>, width: Option<usize>) -> Result<Vec<Array<'_>>> {
    let [batch, length, size] = matrix.shape();
    let (matrix, scale) = normalised(matrix)?;
    // A row holds a column of the matrix, and then that column of V.
    let identity = matrix.identity(size, if width.is_some() { size } else { 0 })?;
    let work = matrix.transposed_if(true)?.join(identity, COLUMNS)?;
    let (epsilon, squares) = (scale.epsilon(), matrix.square_abs());
    let (of_columns, of_rows) = (squares.fold(Binary::Add, &[ROWS])?, squares.fold(Binary::Add, &[COLUMNS])?);
    let (least_column, usual) =
        (least_positive(of_columns.re)?, of_columns.fold(Binary::Add, &[COLUMNS])?.re);
    // A rounding error of the usual row, unless some row or column is much shorter.
    let least = least_column.min(least_positive(of_rows.re)?);
    let negligible = ((usual / length as f64).min(least * GRADED).sqrt() * epsilon).max(epsilon * epsilon);
    let rotations = Rotations { length, is_two_sided: false, negligible };
    let work = if suits_one_kernel(batch, size) {
        Rotations { negligible: negligible / GRADED.sqrt(), ..rotations }.whole(work)?
    } else {
        // Mixing columns of very different lengths would lose the short ones.
        let may_mix = (least_column * size as f64).ge(usual * epsilon.powf(2.0 / 3.0));
        let (work, unsettled) = nearly_orthogonal(work, rotations, may_mix)?;
        rotations.in_blocks(work, unsettled)?
    };

    let (values, order) = sorted(work.slice_axis(COLUMNS, 0..length)?.norm(COLUMNS)?, Comparison::Gt)?;
    let values = (nan_unless_finite(values.into(), scale) * scale).reshape(&[batch, size])?;
    let Some(width) = width else { return Ok(vec![values]) };
    let work = work.pick(ROWS, order)?;
    // Dividing the columns by their lengths would fail for those that vanish; Q is always orthonormal.
    let reflectors = qr(work.slice_axis(COLUMNS, 0..length)?.transposed_if(true)?)?;
    let right = work.slice_axis(COLUMNS, length..length + size)?.conj();
    let right = right.replace_where(diagonal(reflectors.factors)?.re.lt(0.0), -right);
    Ok(vec![values, nan_unless_finite(reflectors.product(width)?, scale), nan_unless_finite(right, scale)])
}

/// Turns the columns by the eigenvectors of their Gram matrix, and gives which matrices still need sweeps. That
/// cannot tell apart columns that are much shorter than the longest, so the next pass takes those alone.
fn nearly_orthogonal<'b>(
    work: Array<'b>,
    rotations: Rotations<'b>,
    may_mix: Tensor<'b>,
) -> Result<(Array<'b>, Tensor<'b>)> {
    let [batch, size, _] = work.shape();
    let first = work.builder().full(Element::I32, &[batch, 1, 1], size as f64)?.replace_where(may_mix, 0.0);
    let initial = [work, first.into(), may_mix.full_like(1.0).into()];
    let [work, _, unsettled] = repeat_while(MOST_PASSES, may_mix, initial, |[work, first, _]| {
        let (columns, identity) =
            (work.slice_axis(COLUMNS, 0..rotations.length)?, work.identity(size, size)?);
        let is_taken =
            (Array::from(identity.indices(ROWS)?.min(identity.indices(COLUMNS)?)) - first).re.ge(0.0);
        let gram = normalised(columns.conj().matmul(columns.transposed_if(true)?)?.only_where(is_taken))?.0;
        // The eigenvalues rise, so this keeps the finished columns first and the shortest last.
        let bound = Array::from(gram.abs()).fold(Binary::Add, &[COLUMNS])?.largest(&[ROWS])?.max(1.0);
        let vectors = eigenvectors(-(identity * (bound * 2.0)).replace_where(is_taken, gram))?;
        let vectors = orthonormalised(identity.replace_where(is_taken, vectors).map_parts(Tensor::keep)?)?;
        let (work, unsettled) = rotations.refined(vectors.matmul(work)?, may_mix.full_like(1.0))?;

        let squares =
            work.slice_axis(COLUMNS, 0..rotations.length)?.square_abs().fold(Binary::Add, &[COLUMNS])?;
        let longest =
            squares.only_where((Array::from(squares.indices(ROWS)?) - first).re.ge(0.0)).largest(&[ROWS])?;
        let is_finished = (squares - longest * longest.epsilon().sqrt()).re.gt(0.0);
        let finished =
            Array::from(is_finished.convert(Element::I32)).fold(Binary::Add, &[ROWS])?.re.max(first.re);
        Ok(([work, finished.into(), unsettled.into()], unsettled & finished.lt((size - 1) as f64)))
    })?;
    Ok((work, unsettled.re))
}

/// A step of Newton and Schulz's, since rotations would keep any error in the rows' orthogonality. Where many
/// elements are equal, so are a sum's rounding errors. So the leading bits are multiplied apart, which is exact.
fn orthonormalised(vectors: Array<'_>) -> Result<Array<'_>> {
    let (size, grid) = (vectors.shape()[ROWS], 2f64.powi(vectors.re.by_precision(11, 25)));
    let high = vectors.map_parts(|part| ((part * grid).round() * grid.recip()).keep())?;
    let low = (vectors - high).map_parts(Tensor::keep)?;
    let small = (high + low * 0.5).map_parts(Tensor::keep)?.matmul(low.adjoint()?)?;
    let excess =
        (high.matmul(high.adjoint()?)? - vectors.identity(size, size)?) + (small + small.adjoint()?);
    Ok(vectors - excess.matmul(vectors)? * 0.5)
}
