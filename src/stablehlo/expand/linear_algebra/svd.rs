//! Singular values, by rotating the columns until they are orthogonal.
//!
//! Their lengths are then the singular values, and the rotations make up `V`. A large matrix starts from the
//! eigenvectors of `A^H A`, which leaves little to rotate.

use super::Array;
use super::jacobi::{MOST_ROWS, Rotations, elements, is_graded, nan_unless_finite, normalised, sorted};
use super::matrices::{COLUMNS, ROWS};
use super::qr::qr;
use super::tridiagonal::eigenvectors;
use crate::error::Result;
use crate::ir::{Binary, Comparison, Element, Tensor};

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
        *left = reflectors.times(left.pad_to(ROWS, rows)?.join(rest, COLUMNS)?)?;
    }
    Ok(results)
}

/// `width` is how many columns of `U` to give.
fn svd_by_rotations(matrix: Array<'_>, width: Option<usize>) -> Result<Vec<Array<'_>>> {
    let [batch, length, size] = matrix.shape();
    let (matrix, scale) = normalised(matrix)?;
    // A row holds a column of the matrix, and then that column of V.
    let rotations = Rotations { length, is_two_sided: false };
    let work = if size <= MOST_ROWS {
        let identity = matrix.identity(size, if width.is_some() { size } else { 0 })?;
        rotations.whole(matrix.transposed_if(true)?.join(identity, COLUMNS)?)?
    } else {
        let work = nearly_orthogonal(matrix, width.is_some())?;
        let (gram, sizes) = gram_and_sizes(work, length)?;
        let tolerance = scale.epsilon() * ((length as f64).sqrt() / 2.0).max(4.0);
        rotations.in_blocks(work, gram.abs().gt(sizes * tolerance) & gram.triangle(Comparison::Ne)?)?
    };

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

/// The work after turning by the eigenvectors of `A^H A`. Those have errors of the rounding error times the square
/// of the condition number, so this saves sweeps, and often all of them, but does not decide the accuracy.
fn nearly_orthogonal(matrix: Array<'_>, with_vectors: bool) -> Result<Array<'_>> {
    let [_, length, size] = matrix.shape();
    let (identity, epsilon) = (matrix.identity(size, size)?, matrix.re.epsilon());
    let vectors = orthonormalised(eigenvectors(matrix.adjoint()?.matmul(matrix)?)?)?;
    // Mixing columns of very different sizes would lose the small ones.
    let vectors = vectors.replace_where(is_graded(matrix, epsilon.cbrt().recip())?, identity);
    let mut work = vectors.matmul(matrix.transposed_if(true)?)?;
    if with_vectors {
        work = work.join(vectors, COLUMNS)?.map_parts(Tensor::keep)?;
    }

    // The small rotations that remain are made all at once, as the series of an exponential.
    let (gram, _) = gram_and_sizes(work, length)?;
    let own = matrix.builder().iota(Element::I32, &[1, size, 1], ROWS)?;
    let squares = Array::from(elements(gram, own, own)?.re);
    let angles = gram / (squares - squares.transposed_if(true)?);
    let is_small = angles.abs().lt(epsilon.powf(0.25) / (size as f64).sqrt() / 2.0);
    let angles = angles.only_where(is_small & gram.triangle(Comparison::Gt)?).map_parts(Tensor::keep)?;
    let angles = (angles - angles.adjoint()?).map_parts(Tensor::keep)?;
    Ok(work + (angles + angles.matmul(angles)? * 0.5).matmul(work)?)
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

/// The dot products of the work's columns of the matrix, and the products of their lengths.
fn gram_and_sizes(work: Array<'_>, length: usize) -> Result<(Array<'_>, Tensor<'_>)> {
    let columns = work.slice_axis(COLUMNS, 0..length)?;
    let lengths = Array::from(columns.square_abs().fold(Binary::Add, &[COLUMNS])?.re.sqrt());
    Ok((columns.matmul(columns.adjoint()?)?, (lengths * lengths.transposed_if(true)?).re))
}
