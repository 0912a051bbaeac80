//! Jacobi rotations, which find eigenvalues and singular values.
//!
//! A round pairs off all the indices and rotates every pair at once, and a sweep of rounds brings every
//! pair together. Sweeps go on until the element type's precision is reached.

use super::Array;
use super::matrices::{COLUMNS, ROWS, regroup};
use crate::error::Result;
use crate::ir::{Binary, Comparison, Element, Tensor};
use crate::stablehlo::expand::complex::{hypot, is_zero};

/// About ten are enough for most matrices.
const MAX_SWEEPS: f64 = 60.0;

/// For each index: `new = own + (cosine - 1) own + sine partner`. Holding `cosine - 1` keeps the many
/// small rotations from stretching the vectors.
#[derive(Clone, Copy)]
pub struct Rotation<'b> {
    partners: Tensor<'b>,
    cosine_less_one: Array<'b>,
    sine: Array<'b>,
    /// What it adds to the diagonal.
    pub shift: Tensor<'b>,
}

impl<'b> Rotation<'b> {
    /// The smaller rotation that makes `[[mine, conj(coupling)], [coupling, theirs]]` diagonal.
    pub fn new(round: Tensor<'b>, mine: Tensor<'b>, theirs: Tensor<'b>, coupling: Array<'b>) -> Result<Self> {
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

    pub fn conj(self) -> Self {
        Self { sine: self.sine.conj(), ..self }
    }

    /// Mixes rows, or columns.
    pub fn apply(self, matrix: Array<'b>, axis: usize) -> Result<Array<'b>> {
        let [cosine_less_one, sine] =
            [self.cosine_less_one, self.sine].map(|vector| vector.transposed_if(axis == COLUMNS));
        Ok(matrix + (matrix * cosine_less_one? + matrix.pick(axis, self.partners)? * sine?))
    }
}

/// The rounds of a sweep.
pub fn rounds(size: usize) -> usize {
    (size - 1) | 1
}

/// A column of all the indices, and one of their partners in a round-robin tournament. With an odd
/// size, one index is its own partner.
pub fn pairs(round: Tensor<'_>, size: usize) -> Result<(Tensor<'_>, Tensor<'_>)> {
    let (own, ring) = (round.builder().iota(Element::I32, &[1, size, 1], ROWS)?, rounds(size) as f64);
    let opposite = (round * 2.0 + ring - own) % ring;
    let with_last = opposite.replace_where(own.equal(round), ring).replace_where(own.equal(ring), round);
    Ok((own, if size.is_multiple_of(2) { with_last } else { opposite }))
}

/// Repeats a sweep until nothing in the mask that it gives is set.
pub fn sweep_until<'b, const N: usize>(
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
