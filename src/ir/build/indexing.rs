//! Gathers, dynamic slices and dynamic updates: views at indices that are known only at run time.

use super::movement::Layout;
use super::{Tensor, check_axes, check_length, other_axes, pick};
use crate::error::{Result, ensure};
use crate::ir::{Op, Shift};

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
pub(super) struct Windows<'b> {
    pub dims: Vec<usize>,
    pub strides: Vec<i64>,
    /// Each index tensor has the shape of the batch.
    pub shifts: Vec<(Shift, Tensor<'b>)>,
    pub batch_axes: Vec<usize>,
}

impl IndexDimensions {
    /// The operand's axes that the windows run along.
    pub(super) fn spanned(&self, rank: usize) -> Result<Vec<usize>> {
        let dropped = [&self.collapsed[..], &self.operand_batching].concat();
        check_axes("collapsed and batching dimensions", &dropped, rank)?;
        check_length("window dimensions", self.window.len(), rank - dropped.len())?;
        Ok(other_axes(rank, &dropped))
    }

    pub(super) fn windows<'b>(
        &self,
        dims: &[usize],
        strides: &[i64],
        indices: Tensor<'b>,
        sizes: &[usize],
    ) -> Result<Windows<'b>> {
        let spanned = self.spanned(dims.len())?;
        self.check_windows(dims, sizes, &spanned)?;
        let indices = self.index_vectors(indices, dims)?;
        let index_dims = indices.dims();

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

    fn check_windows(&self, dims: &[usize], sizes: &[usize], spanned: &[usize]) -> Result<()> {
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
        Ok(())
    }

    /// The indices, checked against an operand of `dims`. They gain an axis for the index vector if they lack one.
    fn index_vectors<'b>(&self, indices: Tensor<'b>, dims: &[usize]) -> Result<Tensor<'b>> {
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
        Ok(indices)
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
