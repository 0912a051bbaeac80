//! Eigenvectors of large Hermitian matrices: reduction to tridiagonal form, and then divide and conquer.
//!
//! A tridiagonal matrix is two of half the size, plus a matrix of rank one that joins them. Given the halves'
//! eigenvalues `d` and eigenvectors, what is left is `diag(d) + z z^T`. Its eigenvalues are the roots of
//! `1 + sum(z^2 / (d - x))`, and its eigenvectors are `z / (d - x)`. They come out orthogonal because `z` is
//! worked out again from the roots, as Gu and Eisenstat showed. All the merges of a level are one batch.
//!
//! LAPACK sets aside equal `d` and tiny `z`, which makes sizes depend on the data. Here they are moved apart,
//! and away from zero, by less than a rounding error.

use super::Array;
use super::eigh::{diagonalised, rayleigh_quotients};
use super::jacobi::{diagonal, normalised, sorted};
use super::matrices::{COLUMNS, ROWS, repeat};
use super::qr::{Reflection, Reflectors};
use crate::error::Result;
use crate::ir::linear_algebra::{Routine, pole_spacing};
use crate::ir::{Binary, Comparison, Tensor};

/// The most rows that one kernel reduces.
const MOST_ROWS: usize = 384;
/// The most rows of the blocks that Jacobi's method solves.
const LARGEST_LEAF: usize = 16;

/// Each row of the result is an eigenvector. Their eigenvalues rise.
pub fn eigenvectors(matrix: Array<'_>) -> Result<Array<'_>> {
    let [factors, taus, subdiagonal] = reduce(matrix)?;
    let bands = diagonal(factors)?.join(subdiagonal.re.into(), COLUMNS)?;
    let vectors = divide_and_conquer(normalised(bands)?.0)?.convert(matrix.element()).transposed_if(true)?;
    Reflectors { factors, taus }.times(vectors, 1)?.transposed_if(true)?.map_parts(Tensor::keep)
}

/// Gives the diagonal with the reflectors below the subdiagonal, and a column each of taus and of the
/// subdiagonal. Those end in zero.
fn reduce(matrix: Array<'_>) -> Result<[Array<'_>; 3]> {
    let [batch, size, _] = matrix.shape();
    if size <= MOST_ROWS {
        let [factors, vectors] = matrix.factored(Routine::Tridiagonal, None)?;
        let line = |number| vectors.slice_axis(ROWS, number..number + 1)?.transposed_if(true);
        return Ok([factors, line(0)?, line(1)?]);
    }
    // The whole device takes each of the first columns. A loop keeps one size, so it stops after a quarter.
    let count = (size / 4).min(size - MOST_ROWS);
    let zeros = matrix.zeros(&[batch, count, 1])?;
    let [matrix, taus, subdiagonal] =
        repeat(count, [matrix, zeros, zeros], |step, [matrix, taus, heads]| {
            let column = matrix.row(step)?.adjoint()?;
            let Reflection { vector, tau, head } = Reflection::of(column, step + 1.0)?;
            let vector = vector.map_parts(Tensor::keep)?;
            let product = (tau * matrix.matmul(vector)?).only_where(vector.indices(ROWS)?.gt(step));
            let overlap = (product.conj() * vector).fold(Binary::Add, &[ROWS])?;
            let other = (product - vector * (tau * overlap * 0.5)).map_parts(Tensor::keep)?;
            let reflected = matrix - (vector * other.adjoint()? + other * vector.adjoint()?);
            Ok([
                reflected.with_band(
                    COLUMNS,
                    step,
                    column.replace_where(column.indices(ROWS)?.gt(step), vector),
                )?,
                taus.with_band(ROWS, step, tau)?,
                heads.with_band(ROWS, step, head.into())?,
            ])
        })?;
    let [corner, later_taus, later_subdiagonal] = reduce(matrix.corner(count)?)?;
    Ok([
        matrix.with_corner(corner)?,
        taus.join(later_taus, ROWS)?,
        subdiagonal.join(later_subdiagonal, ROWS)?,
    ])
}

/// Takes the diagonal and the subdiagonal as two columns, with elements below two. Gives eigenvectors as rows.
fn divide_and_conquer<'b>(bands: Array<'b>) -> Result<Array<'b>> {
    let [batch, size, _] = bands.shape();
    let leaves = size.div_ceil(LARGEST_LEAF).next_power_of_two();
    let leaf = size.div_ceil(leaves);
    let bands = bands.pad_to(ROWS, leaves * leaf)?;
    let (diagonal, below) = (bands.slice_axis(COLUMNS, 0..1)?, bands.slice_axis(COLUMNS, 1..2)?);
    // The padding has eigenvalues above all the others.
    let diagonal = diagonal.replace_where(diagonal.indices(ROWS)?.ge(size as f64), 8.0);
    let above = below.zeros(&[batch, 1, 1])?.join(below.slice_axis(ROWS, 0..leaves * leaf - 1)?, ROWS)?;

    let in_leaves = |column: Array<'b>| column.reshape(&[batch * leaves, leaf, 1]);
    let (diagonal, beside, above) = (in_leaves(diagonal)?, in_leaves(below)?, in_leaves(above)?);
    let place = diagonal.indices(ROWS)?;
    let torn = diagonal
        - Array::from(above.abs()).only_where(place.equal(0.0))
        - Array::from(beside.abs()).only_where(place.equal((leaf - 1) as f64));
    let zeros = torn.zeros(&[batch * leaves, leaf, leaf])?;
    let depth = zeros.indices(ROWS)? - zeros.indices(COLUMNS)?;
    let blocks = zeros
        .replace_where(depth.equal(0.0), torn)
        .replace_where(depth.equal(1.0), above)
        .replace_where(depth.equal(-1.0), beside);
    let work = diagonalised(blocks, blocks.builder().scalar(blocks.element(), blocks.re.epsilon() / 16.0))?;
    let (mut values, mut vectors) = (rayleigh_quotients(work)?, work.slice_axis(COLUMNS, leaf..2 * leaf)?);
    while let [blocks, half, _] = vectors.shape()
        && blocks > batch
    {
        let joints = below.reshape(&[blocks / 2, 2 * half, 1])?.slice_axis(ROWS, half - 1..half)?;
        (values, vectors) = merge(values, vectors, joints)?;
    }
    // The last merge gave rising eigenvalues, so the padding's come last.
    vectors.slice_axis(ROWS, 0..size)?.slice_axis(COLUMNS, 0..size)
}

/// Joins each pair of neighbouring blocks, by the element of the subdiagonal that lay between them.
fn merge<'b>(values: Array<'b>, vectors: Array<'b>, joints: Array<'b>) -> Result<(Array<'b>, Array<'b>)> {
    let [blocks, half, _] = vectors.shape();
    let (batch, size) = (blocks / 2, 2 * half);
    let stacked = vectors.reshape(&[batch, size, half])?;
    let last = stacked.slice_axis(ROWS, 0..half)?.slice_axis(COLUMNS, half - 1..half)?;
    let first = stacked.slice_axis(ROWS, half..size)?.slice_axis(COLUMNS, 0..1)?;
    let ends = last.join(first.replace_where(joints.re.lt(0.0), -first), ROWS)?;

    let (poles, order) = sorted(values.reshape(&[batch, size, 1])?.re, Comparison::Lt)?;
    let (ends, least) = (ends.pick(ROWS, order)?, (poles.epsilon() / 4.0).powi(2) / size as f64);
    let weights = (ends * ends * joints.abs()).re.max(least);
    let poles = Array::from(poles);
    let roots = poles.run(Routine::Secular, &[poles.re, weights])?;
    let (distances, origins) = (roots[0], roots[1]);
    let nearest = poles.pick(ROWS, origins.re)?.map_parts(Tensor::keep)?;

    // From some poles down a column to every pole along a row.
    let numbers = Array::from(poles.indices(ROWS)?);
    let gaps = |from: Array<'b>, from_numbers: Array<'b>| -> Result<Array<'b>> {
        let places = (numbers.transposed_if(true)? - from_numbers).convert(poles.element());
        Ok(poles.transposed_if(true)? - from + places * pole_spacing(poles.element(), size))
    };
    let from_roots = gaps(nearest, origins)? - distances;
    // Each root is paired with the pole on its far side, so that no factor exceeds one but the last.
    let next = poles.slice_axis(ROWS, 1..size)?.pad_to(ROWS, size)?;
    let far_gaps = gaps(poles, numbers)?
        .replace_where(from_roots.triangle(Comparison::Ge)?, gaps(next, numbers + 1.0)?)
        .replace_where(from_roots.indices(ROWS)?.equal((size - 1) as f64), 1.0);
    let sizes = Array::from((from_roots / far_gaps).fold(Binary::Multiply, &[ROWS])?.abs().sqrt());
    let exact_ends =
        sizes.replace_where(ends.transposed_if(true)?.re.lt(0.0), -sizes).map_parts(Tensor::keep)?;
    let mixes = exact_ends * (distances / from_roots);
    let mixes =
        (mixes / mixes.square_abs().fold(Binary::Add, &[COLUMNS])?.re.sqrt()).map_parts(Tensor::keep)?;

    // In their first order, each half of the mixes takes only one block's vectors.
    let is_there = (Array::from(order).transposed_if(true)? - numbers).re.equal(0.0);
    let places = numbers.transposed_if(true)?.only_where(is_there).fold(Binary::Add, &[COLUMNS])?;
    let halves = mixes.transposed_if(true)?.pick(ROWS, places.re)?.reshape(&[blocks, half, size])?;
    let columns = vectors.transposed_if(true)?.matmul(halves.map_parts(Tensor::keep)?)?;
    Ok((nearest + distances, columns.reshape(&[batch, size, size])?.transposed_if(true)?))
}
