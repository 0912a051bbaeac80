//! Views, products and loops for arrays of `[batch, rows, columns]`. A vector or a scalar keeps all
//! three axes, so that it broadcasts against its matrix.

use super::Array;
use crate::error::Result;
use crate::ir::{Binary, Comparison, DotDimensions, Element, IndexDimensions, Tensor};

pub const ROWS: usize = 1;
pub const COLUMNS: usize = 2;

/// [`Builder::repeat`](crate::ir::Builder::repeat) over arrays.
pub fn repeat<'b, const N: usize>(
    count: usize,
    initial: [Array<'b>; N],
    body: impl FnOnce(Tensor<'b>, [Array<'b>; N]) -> Result<[Array<'b>; N]>,
) -> Result<[Array<'b>; N]> {
    let results = initial[0].builder().repeat(count, &Array::flatten(&initial), |step, state| {
        Ok(Array::flatten(&body(step, regroup(state, initial))?))
    })?;
    Ok(regroup(&results, initial))
}

/// Makes up to `most` trips, while some element of the mask is set. Each trip gives the next mask.
pub fn repeat_while<'b, const N: usize>(
    most: usize,
    mask: Tensor<'b>,
    initial: [Array<'b>; N],
    body: impl FnOnce([Array<'b>; N]) -> Result<([Array<'b>; N], Tensor<'b>)>,
) -> Result<[Array<'b>; N]> {
    let builder = mask.builder();
    let trips_left = |trips: Tensor<'b>, mask: Tensor<'b>| -> Result<Tensor<'b>> {
        Ok(trips.replace_where(!mask.reduce(Binary::Or, &[0, ROWS, COLUMNS])?, 0.0))
    };
    let results = builder.while_loop(
        &[vec![trips_left(builder.scalar(Element::I32, most as f64), mask)?], Array::flatten(&initial)]
            .concat(),
        |state| Ok(state[0].gt(0.0)),
        |state| {
            let (next, mask) = body(regroup(&state[1..], initial))?;
            Ok([vec![trips_left(state[0] - 1.0, mask)?], Array::flatten(&next)].concat())
        },
    )?;
    Ok(regroup(&results[1..], initial))
}

fn regroup<'b, const N: usize>(tensors: &[Tensor<'b>], like: [Array<'b>; N]) -> [Array<'b>; N] {
    let arrays = Array::regroup(tensors, &like);
    std::array::from_fn(|index| arrays[index])
}

impl<'b> Array<'b> {
    pub(super) fn shape(self) -> [usize; 3] {
        let dims = self.dims();
        [dims[0], dims[1], dims[2]]
    }

    pub(super) fn zeros(self, dims: &[usize]) -> Result<Self> {
        self.map_parts(|part| self.builder().full(part.element(), dims, 0.0))
    }

    /// Identity matrices of its element type and batch.
    pub(super) fn identity(self, rows: usize, columns: usize) -> Result<Self> {
        let zeros = self.zeros(&[self.shape()[0], rows, columns])?;
        Ok(zeros.replace_where(zeros.triangle(Comparison::Eq)?, 1.0))
    }

    /// Each element's coordinate along the axis.
    pub(super) fn indices(self, axis: usize) -> Result<Tensor<'b>> {
        self.builder().iota(Element::I32, &self.dims(), axis)
    }

    /// Compares each element's row with its column.
    pub(super) fn triangle(self, comparison: Comparison) -> Result<Tensor<'b>> {
        Ok(self.indices(ROWS)?.compare(comparison, self.indices(COLUMNS)?))
    }

    /// Zero wherever the condition fails.
    pub(super) fn only_where(self, condition: Tensor<'b>) -> Self {
        self.replace_where(!condition, 0.0)
    }

    pub(super) fn transposed_if(self, wanted: bool) -> Result<Self> {
        if wanted { self.map_parts(|part| part.transpose(&[0, COLUMNS, ROWS])) } else { Ok(self) }
    }

    pub(super) fn adjoint(self) -> Result<Self> {
        self.conj().transposed_if(true)
    }

    pub(super) fn matmul(self, right: Self) -> Result<Self> {
        let dimensions =
            DotDimensions { batching: [vec![0], vec![0]], contracting: [vec![COLUMNS], vec![ROWS]] };
        self.dot_general(right, &dimensions, self.element())
    }

    fn starts(self, axis: usize, start: Tensor<'b>) -> [Tensor<'b>; 3] {
        std::array::from_fn(|other| if other == axis { start } else { start.full_like(0.0) })
    }

    /// `count` rows or columns from `start` on.
    pub(super) fn band(self, axis: usize, start: Tensor<'b>, count: usize) -> Result<Self> {
        let mut sizes = self.shape();
        sizes[axis] = count;
        self.map_parts(|part| part.dynamic_slice(&self.starts(axis, start), &sizes))
    }

    pub(super) fn with_band(self, axis: usize, start: Tensor<'b>, band: Self) -> Result<Self> {
        Self::zip_parts(&[self, band], |parts| {
            parts[0].dynamic_update_slice(parts[1], &self.starts(axis, start))
        })
    }

    pub(super) fn row(self, index: Tensor<'b>) -> Result<Self> {
        self.band(ROWS, index, 1)
    }

    pub(super) fn column(self, index: Tensor<'b>) -> Result<Self> {
        self.band(COLUMNS, index, 1)
    }

    /// The rows or columns that a vector of indices names, for each matrix.
    pub(super) fn pick(self, axis: usize, indices: Tensor<'b>) -> Result<Self> {
        let (mut sizes, batch) = (self.shape(), self.shape()[0]);
        let count = indices.dims()[ROWS] * indices.dims()[COLUMNS];
        let indices = indices.reshape(&[indices.dims()[0], count])?.broadcast_to(&[batch, count])?;
        (sizes[0], sizes[axis]) = (batch.min(1), sizes[axis].min(1));
        let dimensions = IndexDimensions {
            window: vec![ROWS + COLUMNS - axis],
            collapsed: vec![axis],
            operand_batching: vec![0],
            indices_batching: vec![0],
            indexed: vec![axis],
            index_vector: 2,
        };
        self.map_parts(|part| part.gather(indices, &dimensions, &sizes))
    }

    /// Exchanges the row or column `index` with the one that `other` names for each matrix.
    pub(super) fn swapped(self, axis: usize, index: Tensor<'b>, other: Tensor<'b>) -> Result<Self> {
        let indices = self.indices(axis)?;
        Ok(self
            .replace_where(indices.equal(other.broadcast_to(&self.dims())?), self.band(axis, index, 1)?)
            .replace_where(indices.equal(index), self.pick(axis, other)?))
    }

    /// Reduces each part along the axes, which stay with size one.
    pub(super) fn fold(self, op: Binary, axes: &[usize]) -> Result<Self> {
        let mut dims = self.shape();
        axes.iter().for_each(|&axis| dims[axis] = 1);
        self.map_parts(|part| part.reduce(op, axes)?.reshape(&dims))
    }

    /// The largest magnitude among the real and imaginary parts.
    pub(super) fn largest(self, axes: &[usize]) -> Result<Tensor<'b>> {
        let sizes = self.im.map_or(self.re.abs(), |im| self.re.abs().max(im.abs()));
        Ok(Self::from(sizes).fold(Binary::Max, axes)?.re)
    }

    pub(super) fn square_abs(self) -> Self {
        (self * self.conj()).re.into()
    }

    /// The Euclidean length along the axis, scaled so that the squares neither overflow nor vanish.
    pub(super) fn norm(self, axis: usize) -> Result<Tensor<'b>> {
        let scale = self.largest(&[axis])?.max(self.re.smallest_normal());
        Ok((self / scale).square_abs().fold(Binary::Add, &[axis])?.re.sqrt() * scale)
    }
}

/// Where the first largest of a vector's magnitudes is, from `start` on. NaN counts as zero.
pub fn first_largest<'b>(sizes: Tensor<'b>, axis: usize, start: Tensor<'b>) -> Result<Tensor<'b>> {
    let (builder, element, indices) = (sizes.builder(), sizes.element(), Array::from(sizes).indices(axis)?);
    let sizes = sizes.replace_where(sizes.is_nan(), 0.0).replace_where(indices.lt(start), -1.0);
    let better = builder.scalar_function(&[element, Element::I32, element, Element::I32], |pairs| {
        let first = pairs[0].gt(pairs[2]) | pairs[0].equal(pairs[2]) & pairs[1].lt(pairs[3]);
        Ok(vec![first.select(pairs[0], pairs[2]), first.select(pairs[1], pairs[3])])
    })?;
    let initial = [builder.scalar(element, -1.0), builder.scalar(Element::I32, 0.0)];
    builder.reduce(&[sizes, indices], &initial, &[axis], &better)?[1].reshape(&[sizes.dims()[0], 1, 1])
}
