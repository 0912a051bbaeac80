//! Reads and writes at indices that are known only at run time.

use std::sync::Arc;

use super::movement::Layout;
use super::{
    Builder, Function, Tensor, check_axes, check_length, check_positions, common_dims, other_axes, pick,
    types_of,
};
use crate::error::{Result, ensure};
use crate::ir::{Collisions, Element, Graph, Op, Shift, row_major_strides};

/// The dimension numbers of a gather; a scatter's have other names and the same meaning.
#[derive(Clone, Debug, Default)]
pub struct IndexDimensions {
    /// `offset_dims` or `update_window_dims`.
    pub window: Vec<usize>,
    /// `collapsed_slice_dims` or `inserted_window_dims`.
    pub collapsed: Vec<usize>,
    pub operand_batching: Vec<usize>,
    pub indices_batching: Vec<usize>,
    /// `start_index_map` or `scatter_dims_to_operand_dims`.
    pub indexed: Vec<usize>,
    pub index_vector: usize,
}

/// Where the elements of all the windows lie in the operand.
struct Windows<'b> {
    dims: Vec<usize>,
    strides: Vec<i64>,
    /// Each index tensor has the shape of the batch.
    shifts: Vec<(Shift, Tensor<'b>)>,
    batch_axes: Vec<usize>,
}

impl IndexDimensions {
    /// The operand's axes that the windows run along.
    fn spanned(&self, rank: usize) -> Result<Vec<usize>> {
        let dropped = [&self.collapsed[..], &self.operand_batching].concat();
        check_axes("collapsed and batching dimensions", &dropped, rank)?;
        check_length("window dimensions", self.window.len(), rank - dropped.len())?;
        Ok(other_axes(rank, &dropped))
    }

    fn windows<'b>(
        &self,
        dims: &[usize],
        strides: &[i64],
        indices: Tensor<'b>,
        sizes: &[usize],
    ) -> Result<Windows<'b>> {
        let spanned = self.spanned(dims.len())?;
        check_length("slice sizes", sizes.len(), dims.len())?;
        check_axes(
            "indexed and batching dimensions",
            &[&self.indexed[..], &self.operand_batching].concat(),
            dims.len(),
        )?;
        let fit =
            |axis: usize| if spanned.contains(&axis) { sizes[axis] <= dims[axis] } else { sizes[axis] <= 1 };
        ensure!(
            (0..dims.len()).all(fit),
            InvalidArgument,
            "windows of {sizes:?} do not fit the shape {dims:?}"
        );
        ensure!(
            indices.element().is_integer(),
            InvalidArgument,
            "indices must be integers, got {}",
            indices.ty()
        );
        let implicit = self.index_vector == indices.rank();
        let indices =
            if implicit { indices.reshape(&[&indices.dims()[..], &[1]].concat())? } else { indices };
        let index_dims = indices.dims();
        check_axes(
            "index vector and batching dimensions",
            &[&self.indices_batching[..], &[self.index_vector]].concat(),
            index_dims.len(),
        )?;
        check_length("indexed dimensions", self.indexed.len(), index_dims[self.index_vector])?;
        check_length("batching dimensions", self.indices_batching.len(), self.operand_batching.len())?;
        let batches_agree = pick(dims, &self.operand_batching) == pick(&index_dims, &self.indices_batching);
        ensure!(
            batches_agree,
            InvalidArgument,
            "the batching dimensions of {dims:?} and {index_dims:?} differ"
        );

        let rank = self.window.len() + index_dims.len() - 1;
        check_axes("window dimensions", &self.window, rank)?;
        let batch_axes = other_axes(rank, &self.window);
        let mut windows =
            Windows { dims: vec![0; rank], strides: vec![0; rank], shifts: Vec::new(), batch_axes };
        for (&axis, &along) in self.window.iter().zip(&spanned) {
            (windows.dims[axis], windows.strides[axis]) = (sizes[along], strides[along]);
        }
        for (&axis, from) in windows.batch_axes.iter().zip(other_axes(index_dims.len(), &[self.index_vector]))
        {
            let paired = self.indices_batching.iter().position(|&batching| batching == from);
            windows.dims[axis] = index_dims[from];
            windows.strides[axis] = paired.map_or(0, |pair| strides[self.operand_batching[pair]]);
        }
        for (component, &axis) in self.indexed.iter().enumerate() {
            let shift = Shift { stride: strides[axis], max: dims[axis].saturating_sub(sizes[axis].max(1)) };
            windows.shifts.push((shift, indices.take(self.index_vector, component)?));
        }
        Ok(windows)
    }
}

impl<'b> Tensor<'b> {
    /// Indices are clamped so that each window is inside.
    pub fn gather(self, indices: Self, dimensions: &IndexDimensions, slice_sizes: &[usize]) -> Result<Self> {
        let layout = self.layout();
        let Windows { dims, strides, shifts, batch_axes } =
            dimensions.windows(&self.dims(), &layout.strides, indices, slice_sizes)?;
        let spread = |(shift, index): (Shift, Self)| Ok((shift, index.broadcast(&dims, &batch_axes)?));
        layout.shifted(&dims, strides, shifts.into_iter().map(spread).collect::<Result<_>>()?)
    }

    /// The elements at these row-major positions, which are clamped.
    pub fn at_positions(self, positions: Self) -> Result<Self> {
        let shift = Shift { stride: 1, max: self.count().saturating_sub(1) };
        Layout::dense(self).shifted(&positions.dims(), vec![0; positions.rank()], vec![(shift, positions)])
    }

    /// From `[lines, length, others..]`, what each line's `[lines, indices..]` choose. They are clamped.
    pub fn take_in_lines(self, indices: Self) -> Result<Self> {
        let (layout, own, rank) = (self.layout(), self.dims(), indices.rank());
        let dims = [&indices.dims()[..], &own[2..]].concat();
        let strides = [&layout.strides[..1], &vec![0; rank - 1], &layout.strides[2..]].concat();
        let shift = Shift { stride: layout.strides[1], max: own[1] - 1 };
        layout.shifted(&dims, strides, vec![(shift, indices.broadcast(&dims, &other_axes(rank, &[]))?)])
    }

    pub fn dynamic_slice(self, starts: &[Self], sizes: &[usize]) -> Result<Self> {
        let layout = self.layout();
        layout.shifted(sizes, layout.strides.clone(), self.start_shifts(&layout, starts, sizes)?)
    }

    pub fn dynamic_update_slice(self, update: Self, starts: &[Self]) -> Result<Self> {
        let (layout, sizes) = (Layout::dense(self), update.dims());
        ensure!(
            update.element() == self.element(),
            InvalidArgument,
            "cannot update {} with {}",
            self.ty(),
            update.ty()
        );
        let (view, indices) =
            layout.view(&sizes, layout.strides.clone(), self.start_shifts(&layout, starts, &sizes)?)?;
        match update.count() {
            0 => Ok(self),
            _ if sizes == self.dims() => Ok(update),
            _ => self.builder.single(Op::Update(view), &[&[self, update], &indices[..]].concat(), self.ty()),
        }
    }

    fn start_shifts(
        self,
        layout: &Layout<'b>,
        starts: &[Self],
        sizes: &[usize],
    ) -> Result<Vec<(Shift, Self)>> {
        let dims = self.dims();
        check_length("start indices", starts.len(), dims.len())?;
        check_length("slice sizes", sizes.len(), dims.len())?;
        let shift = |axis: usize| {
            ensure!(
                sizes[axis] <= dims[axis],
                InvalidArgument,
                "a slice of {sizes:?} does not fit {}",
                self.ty()
            );
            Ok((
                Shift { stride: layout.strides[axis], max: dims[axis] - sizes[axis] },
                starts[axis].broadcast(sizes, &[])?,
            ))
        };
        (0..dims.len()).map(shift).collect()
    }
}

impl Builder {
    /// As in XLA, a window that is partly outside the targets is dropped whole.
    pub fn scatter<'b>(
        &'b self,
        targets: &[Tensor<'b>],
        indices: Tensor<'b>,
        updates: &[Tensor<'b>],
        dimensions: &IndexDimensions,
        unique: bool,
        combiner: &Function<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (dims, update_dims) = (common_dims(targets)?, common_dims(updates)?);
        check_axes("window dimensions", &dimensions.window, update_dims.len())?;
        let mut sizes = vec![1; dims.len()];
        for (along, &axis) in dimensions.spanned(dims.len())?.into_iter().zip(&dimensions.window) {
            sizes[along] = update_dims[axis];
        }
        check_positions("a scatter into", targets[0])?;
        let target_positions = Layout::dense(self.positions(targets[0].count())?);
        let windows = dimensions.windows(&dims, &row_major_strides(&dims), indices, &sizes)?;
        ensure!(
            windows.dims == update_dims,
            InvalidArgument,
            "expected updates of shape {:?}, got {update_dims:?}",
            windows.dims
        );

        let (mut start, mut inside) = (self.scalar(Element::I32, 0.0), self.scalar(Element::Bool, 1.0));
        for (shift, index) in windows.shifts {
            let index = if index.element().bits() < 32 { index.convert(Element::I32) } else { index };
            inside = inside & index.ge(0.0) & index.le(shift.max as f64);
            start = start + index.convert(Element::I32) * shift.stride as f64;
        }
        let batch_dims = pick(&update_dims, &windows.batch_axes);
        let spread = |tensor: Tensor<'b>| {
            tensor.broadcast_to(&batch_dims)?.broadcast(&update_dims, &windows.batch_axes)
        };
        let positions = spread(start)? + target_positions.restride(&update_dims, windows.strides.clone())?;
        // The innermost axes that each window spans whole make a row, which collides whole or not at all.
        let mut row = 1;
        for (axis, &whole) in (0..update_dims.len()).rev().zip(dims.iter().rev()) {
            let spans_it = update_dims[axis] == whole && windows.strides[axis] == row as i64;
            if !spans_it || windows.batch_axes.contains(&axis) {
                break;
            }
            row *= whole;
        }
        let collisions = match row {
            // One window cannot collide with itself.
            _ if unique || batch_dims.iter().all(|&size| size == 1) => Collisions::None,
            0 | 1 => Collisions::Any,
            _ => Collisions::Rows { length: row, period: 1 },
        };
        combiner.scatter_at(targets, positions.replace_where(spread(!inside)?, -1.0), updates, collisions)
    }

    /// The combiner that keeps the update.
    pub(super) fn assignment(&self, elements: &[Element]) -> Result<Arc<Graph>> {
        self.scalar_function(&elements.repeat(2), |both| Ok(both[elements.len()..].to_vec()))
    }

    /// Chooses one of each set of equal positions, by writing over the `i32` ballot there. It gives the
    /// ballots, and whether each position is chosen. One outside the ballots may count as either.
    pub fn elect<'b>(
        &'b self,
        ballots: Tensor<'b>,
        positions: Tensor<'b>,
    ) -> Result<(Tensor<'b>, Tensor<'b>)> {
        let (voters, assign) = (
            self.positions(positions.count())?.reshape(&positions.dims())?,
            self.assignment(&[Element::I32])?,
        );
        let ballots = self.scatter_at(&[ballots], positions, &[voters], Collisions::Any, &assign)?[0];
        Ok((ballots, ballots.at_positions(positions)?.equal(voters)))
    }

    /// Combines each update into the row-major position beside it.
    pub fn scatter_at<'b>(
        &'b self,
        targets: &[Tensor<'b>],
        positions: Tensor<'b>,
        updates: &[Tensor<'b>],
        collisions: Collisions,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        if positions.count() == 0 {
            return Ok(targets.to_vec());
        }
        check_positions("a scatter into", targets[0])?;
        let op = Op::Scatter { collisions, combiner: combiner.clone() };
        self.node(op, &[targets, &[positions], updates].concat(), types_of(targets))
    }
}
