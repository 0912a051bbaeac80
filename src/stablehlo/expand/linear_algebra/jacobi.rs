//! Hermitian eigenproblems and singular values, by Jacobi rotations.
//!
//! A round pairs off all the indices and rotates every pair at once, and a sweep of rounds brings every
//! pair together. Sweeps go on until the element type's precision is reached.

use super::Array;
use super::matrices::{COLUMNS, ROWS, regroup, repeat};
use super::qr::qr;
use crate::error::Result;
use crate::ir::{Binary, Comparison, Element, Tensor};
use crate::stablehlo::expand::complex::{hypot, is_zero};

/// About ten are enough for most matrices.
const MAX_SWEEPS: f64 = 60.0;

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
    Ok(vec![spoiled(vectors, scale), (spoiled(values.into(), scale) * scale).reshape(&[batch, size])?])
}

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

/// Rotates the columns until they are orthogonal. `width` is how many columns of `U` to give.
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
    let values = (spoiled(values.into(), scale) * scale).reshape(&[batch, size])?;
    let Some(width) = width else { return Ok(vec![values]) };
    let work = work.pick(ROWS, order)?;
    // Dividing the columns by their lengths would fail for those that vanish; Q is always orthonormal.
    let reflectors = qr(work.slice_axis(COLUMNS, 0..length)?.transposed_if(true)?)?;
    let own = matrix.builder().iota(Element::I32, &[1, size, 1], ROWS)?;
    let right = work.slice_axis(COLUMNS, length..length + size)?.conj();
    let right = right.replace_where(elements(reflectors.factors, own, own)?.re.lt(0.0), -right);
    Ok(vec![values, spoiled(reflectors.product(width)?, scale), spoiled(right, scale)])
}

/// For each index: `new = own + (cosine - 1) own + sine partner`. Holding `cosine - 1` keeps the many
/// small rotations from stretching the vectors.
#[derive(Clone, Copy)]
struct Rotation<'b> {
    partners: Tensor<'b>,
    cosine_less_one: Array<'b>,
    sine: Array<'b>,
    /// What it adds to the diagonal.
    shift: Tensor<'b>,
}

impl<'b> Rotation<'b> {
    /// The smaller rotation that makes `[[mine, conj(coupling)], [coupling, theirs]]` diagonal.
    fn new(round: Tensor<'b>, mine: Tensor<'b>, theirs: Tensor<'b>, coupling: Array<'b>) -> Result<Self> {
        let (own, partners) = pairs(round, mine.dims()[ROWS])?;
        let (coupling, gap) = (coupling.only_where(own.not_equal(partners)), (mine - theirs) * 0.5);
        let falls = gap.lt(0.0) | gap.equal(0.0) & own.lt(partners).broadcast_to(&gap.dims())?;
        let reach = gap.abs() + hypot(gap, coupling.abs());
        let tangent = (coupling / reach.replace_where(falls, -reach)).only_where(!is_zero(coupling));
        let square = tangent.square_abs();
        let secant = (square.re + 1.0).sqrt();
        Ok(Self {
            partners,
            cosine_less_one: (-square / (secant * (secant + 1.0))).map_parts(Tensor::keep)?,
            sine: (tangent / secant).map_parts(Tensor::keep)?,
            shift: (coupling.conj() * tangent).re.keep()?,
        })
    }

    fn conj(self) -> Self {
        Self { sine: self.sine.conj(), ..self }
    }

    /// Mixes rows, or columns.
    fn apply(self, matrix: Array<'b>, axis: usize) -> Result<Array<'b>> {
        let [cosine_less_one, sine] =
            [self.cosine_less_one, self.sine].map(|vector| vector.transposed_if(axis == COLUMNS));
        Ok(matrix + (matrix * cosine_less_one? + matrix.pick(axis, self.partners)? * sine?))
    }
}

/// The rounds of a sweep.
fn rounds(size: usize) -> usize {
    (size - 1) | 1
}

/// A column of all the indices, and one of their partners in a round-robin tournament. With an odd
/// size, one index is its own partner.
fn pairs(round: Tensor<'_>, size: usize) -> Result<(Tensor<'_>, Tensor<'_>)> {
    let (own, ring) = (round.builder().iota(Element::I32, &[1, size, 1], ROWS)?, rounds(size) as f64);
    let opposite = (round * 2.0 + ring - own) % ring;
    let with_last = opposite.replace_where(own.equal(round), ring).replace_where(own.equal(ring), round);
    Ok((own, if size.is_multiple_of(2) { with_last } else { opposite }))
}

/// Repeats a sweep until nothing in the mask that it gives is set.
fn sweep_until<'b, const N: usize>(
    initial: [Array<'b>; N],
    sweep: impl FnOnce([Array<'b>; N]) -> Result<([Array<'b>; N], Tensor<'b>)>,
) -> Result<[Array<'b>; N]> {
    let builder = initial[0].builder();
    let results = builder.while_loop(
        &[vec![builder.scalar(Element::I32, MAX_SWEEPS)], Array::flatten(&initial)].concat(),
        |state| Ok(state[0].gt(0.0)),
        |state| {
            let (next, unsettled) = sweep(regroup(&state[1..], initial))?;
            let left =
                (state[0] - 1.0).replace_where(!unsettled.reduce(Binary::Or, &[0, ROWS, COLUMNS])?, 0.0);
            Ok([vec![left], Array::flatten(&next)].concat())
        },
    )?;
    Ok(regroup(&results[1..], initial))
}

/// Divides each matrix by a power of two near its largest element, and gives that too.
fn normalised(matrix: Array<'_>) -> Result<(Array<'_>, Tensor<'_>)> {
    let largest = matrix.largest(&[ROWS, COLUMNS])?.max(matrix.re.smallest_normal());
    let scale = largest.truncated(largest.by_precision(23, 52));
    Ok((matrix / scale, scale))
}

/// NaN for each matrix that held an infinity or a NaN.
fn spoiled<'b>(result: Array<'b>, scale: Tensor<'b>) -> Array<'b> {
    result.replace_where(!scale.is_finite(), f64::NAN)
}

/// The same elements of every matrix, as a column.
fn elements<'b>(matrix: Array<'b>, rows: Tensor<'b>, columns: Tensor<'b>) -> Result<Array<'b>> {
    let [batch, height, width] = matrix.shape();
    matrix.reshape(&[batch, height * width, 1])?.pick(ROWS, rows * width as f64 + columns)
}

/// A sorted column, and where each of its values came from.
fn sorted(values: Tensor<'_>, comparison: Comparison) -> Result<(Tensor<'_>, Tensor<'_>)> {
    let (builder, element) = (values.builder(), values.element());
    let comparator = builder.scalar_function(&[element, element, Element::I32, Element::I32], |scalars| {
        Ok(vec![scalars[0].compare(comparison, scalars[1])])
    })?;
    let results = builder.sort(&[values, Array::from(values).indices(ROWS)?], ROWS, &comparator)?;
    Ok((results[0], results[1]))
}
