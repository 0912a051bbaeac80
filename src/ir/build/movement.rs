//! Data movement whose pattern is known when compiling. Views of views become one view.

use std::ops::Range;

use super::{Builder, Tensor, check_axes, check_length, check_size, other_axes, pick};
use crate::error::{Result, ensure};
use crate::ir::{MAX_ELEMENTS, Op, Shift, TensorType, View, element_count, row_major_strides};

/// What to add before, after and between the elements of an axis. A negative edge removes elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: usize,
}

/// A tensor as strides over another one's elements.
pub struct Layout<'b> {
    pub(super) source: Tensor<'b>,
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl<'b> Layout<'b> {
    pub fn dense(source: Tensor<'b>) -> Self {
        Self { source, offset: 0, strides: row_major_strides(&source.dims()) }
    }

    /// Reads the same source with other strides.
    pub fn restride(&self, dims: &[usize], strides: Vec<i64>) -> Result<Tensor<'b>> {
        self.shifted(dims, strides, Vec::new())
    }

    pub fn shifted(
        &self,
        dims: &[usize],
        strides: Vec<i64>,
        shifts: Vec<(Shift, Tensor<'b>)>,
    ) -> Result<Tensor<'b>> {
        let (builder, ty) = (self.source.builder, TensorType::new(self.source.element(), dims));
        if let Some(bits) = self.source.as_splat() {
            return builder.single(Op::Splat(bits), &[], ty);
        }
        let (view, indices) = self.view(dims, strides, shifts)?;
        if view.offset == 0 && view.is_contiguous(dims) && self.source.dims() == dims {
            return Ok(self.source);
        }
        builder.single(Op::View(view), &[&[self.source], &indices[..]].concat(), ty)
    }

    /// The view and its index tensors, with the shifts that are known folded into the offset.
    pub fn view(
        &self,
        dims: &[usize],
        mut strides: Vec<i64>,
        shifts: Vec<(Shift, Tensor<'b>)>,
    ) -> Result<(View, Vec<Tensor<'b>>)> {
        check_size(dims)?;
        strides.iter_mut().zip(dims).filter(|(_, size)| **size == 1).for_each(|(stride, _)| *stride = 0);
        let (mut view, mut indices) = (View { offset: self.offset, strides, shifts: Vec::new() }, Vec::new());
        for (shift, index) in shifts {
            ensure!(
                index.element().is_integer(),
                InvalidArgument,
                "indices must be integers, got {}",
                index.ty()
            );
            if let Some(bits) = index.as_splat() {
                view.offset +=
                    index.element().integer(bits).clamp(0, shift.max as i128) as i64 * shift.stride;
            } else if shift.max > 0 && shift.stride != 0 {
                view.shifts.push(shift);
                indices.push(index);
            }
        }
        Ok((view, indices))
    }
}

impl<'b> Tensor<'b> {
    pub fn layout(self) -> Layout<'b> {
        match self.definition_if(|node| matches!(node.op, Op::View(_))) {
            Some((Op::View(View { offset, strides, shifts }), operands)) if shifts.is_empty() => {
                Layout { source: operands[0], offset, strides }
            }
            _ => Layout::dense(self),
        }
    }

    /// A view of its positions, with an index tensor for each shift.
    pub fn view(self, view: &View, dims: &[usize], indices: Vec<Self>) -> Result<Self> {
        let layout = Layout { offset: view.offset, ..Layout::dense(self) };
        layout.shifted(dims, view.strides.clone(), view.shifts.iter().copied().zip(indices).collect())
    }

    pub fn reshape(self, dims: &[usize]) -> Result<Self> {
        ensure!(
            element_count(dims) == self.count(),
            InvalidArgument,
            "cannot reshape {} to {dims:?}",
            self.ty()
        );
        check_size(dims)?;
        let layout = self.layout();
        match regrouped_strides(&self.dims(), &layout.strides, dims) {
            Some(strides) => layout.restride(dims, strides),
            None => Layout::dense(self).restride(dims, row_major_strides(dims)),
        }
    }

    /// The slice of length one at this place on the axis. Of a stack along that axis, it is the part itself.
    pub fn component(self, axis: usize, place: usize) -> Result<Self> {
        let length = self.dims()[axis];
        match self.definition_if(|node| node.op == Op::Concatenate { axis } && node.operands.len() == length)
        {
            Some((_, parts)) => Ok(parts[place]),
            None => self.slice_axis(axis, place..place + 1),
        }
    }

    /// Axis `i` of the result is axis `permutation[i]`.
    pub fn transpose(self, permutation: &[usize]) -> Result<Self> {
        check_length("permutation", permutation.len(), self.rank())?;
        check_axes("permutation", permutation, self.rank())?;
        let layout = self.layout();
        layout.restride(&pick(&self.dims(), permutation), pick(&layout.strides, permutation))
    }

    /// Axis `i` becomes axis `axes[i]` of the result.
    pub fn broadcast(self, dims: &[usize], axes: &[usize]) -> Result<Self> {
        check_length("broadcast dimensions", axes.len(), self.rank())?;
        check_axes("broadcast dimensions", axes, dims.len())?;
        let (layout, mut strides) = (self.layout(), vec![0; dims.len()]);
        for ((size, stride), &axis) in self.dims().into_iter().zip(&layout.strides).zip(axes) {
            ensure!(
                size == 1 || size == dims[axis],
                InvalidArgument,
                "cannot broadcast {} to {dims:?} along {axes:?}",
                self.ty()
            );
            strides[axis] = if size == 1 { 0 } else { *stride };
        }
        layout.restride(dims, strides)
    }

    /// Broadcasts as NumPy does, with the last axes aligned.
    pub fn broadcast_to(self, dims: &[usize]) -> Result<Self> {
        self.broadcast(dims, &(dims.len().saturating_sub(self.rank())..dims.len()).collect::<Vec<_>>())
    }

    pub fn slice(self, starts: &[usize], limits: &[usize], steps: &[usize]) -> Result<Self> {
        [starts, limits, steps]
            .iter()
            .try_for_each(|list| check_length("slice bounds", list.len(), self.rank()))?;
        let (mut layout, mut dims) = (self.layout(), self.dims());
        let mut strides = layout.strides.clone();
        for (axis, size) in dims.iter_mut().enumerate() {
            let (start, limit, step) = (starts[axis], limits[axis], steps[axis]);
            let inside = start <= limit && limit <= *size && step > 0;
            ensure!(
                inside,
                InvalidArgument,
                "cannot slice [{start}:{limit}:{step}] from dimension {axis} of {}",
                self.ty()
            );
            layout.offset += start as i64 * strides[axis];
            strides[axis] *= step.min(*size) as i64;
            *size = (limit - start).div_ceil(step);
        }
        layout.restride(&dims, strides)
    }

    pub fn slice_axis(self, axis: usize, range: Range<usize>) -> Result<Self> {
        check_axes("slice dimension", &[axis], self.rank())?;
        let (mut starts, mut limits) = (vec![0; self.rank()], self.dims());
        (starts[axis], limits[axis]) = (range.start, range.end);
        self.slice(&starts, &limits, &vec![1; self.rank()])
    }

    /// One index of the axis, which goes away.
    pub fn take(self, axis: usize, index: usize) -> Result<Self> {
        self.slice_axis(axis, index..index + 1)?
            .reshape(&pick(&self.dims(), &other_axes(self.rank(), &[axis])))
    }

    pub fn reverse(self, axes: &[usize]) -> Result<Self> {
        check_axes("reversed dimensions", axes, self.rank())?;
        let (mut layout, dims) = (self.layout(), self.dims());
        let mut strides = layout.strides.clone();
        for &axis in axes {
            layout.offset += (dims[axis] as i64 - 1) * strides[axis];
            strides[axis] = -strides[axis];
        }
        layout.restride(&dims, strides)
    }

    pub fn pad(self, filler: Self, padding: &[Padding]) -> Result<Self> {
        check_length("padding", padding.len(), self.rank())?;
        let fills = filler.ty() == TensorType::new(self.element(), &[]);
        ensure!(fills, InvalidArgument, "cannot pad {} with {}", self.ty(), filler.ty());
        let (mut grown, mut starts, mut limits) = (Vec::new(), Vec::new(), Vec::new());
        for (size, &Padding { low, high, interior }) in self.dims().into_iter().zip(padding) {
            let largest = low.unsigned_abs().max(high.unsigned_abs()).max(interior as u64);
            ensure!(
                largest <= MAX_ELEMENTS as u64,
                ResourceExhausted,
                "padding of {largest} is over the limit of 2^31"
            );
            let spread = (size + size.saturating_sub(1).saturating_mul(interior).min(1 << 60)) as i64;
            ensure!(
                spread + low + high >= 0,
                InvalidArgument,
                "padding ({low}, {high}) removes more than {spread} elements"
            );
            grown.push((spread + low.max(0) + high.max(0)) as usize);
            starts.push((-low).max(0) as usize);
            limits.push((spread + low.max(0) + high) as usize);
        }
        let padded =
            if self.count() == 0 || self.as_splat().is_some_and(|bits| Some(bits) == filler.as_splat()) {
                filler.broadcast(&grown, &[])?
            } else if grown == self.dims() {
                self
            } else {
                let low = padding.iter().map(|padding| padding.low.max(0) as usize).collect();
                let step = padding.iter().map(|padding| padding.interior + 1).collect();
                self.builder.single(
                    Op::Pad { low, step },
                    &[self, filler],
                    TensorType::new(self.element(), &grown),
                )?
            };
        padded.slice(&starts, &limits, &vec![1; self.rank()])
    }

    /// Pads one axis at its ends.
    pub fn pad_axis(self, filler: Self, axis: usize, low: i64, high: i64) -> Result<Self> {
        let padding =
            |other| if other == axis { Padding { low, high, interior: 0 } } else { Padding::default() };
        self.pad(filler, &(0..self.rank()).map(padding).collect::<Vec<_>>())
    }

    /// The same tensor, stored once rather than computed by each of its readers.
    pub fn keep(self) -> Result<Self> {
        self.builder.single(Op::Keep, &[self], self.ty())
    }
}

impl Builder {
    pub fn concatenate<'b>(&'b self, parts: &[Tensor<'b>], axis: usize) -> Result<Tensor<'b>> {
        ensure!(!parts.is_empty(), InvalidArgument, "expected at least one operand");
        let mut ty = parts[0].ty();
        check_axes("concatenated dimension", &[axis], ty.dims.len())?;
        let mut total = 0usize;
        for part in parts {
            ty.dims[axis] = part.dims().get(axis).copied().unwrap_or(0);
            ensure!(
                part.ty() == ty,
                InvalidArgument,
                "cannot join {} and {} along {axis}",
                parts[0].ty(),
                part.ty()
            );
            total = total.saturating_add(ty.dims[axis]);
        }
        ty.dims[axis] = total;
        match parts.iter().copied().filter(|part| part.count() > 0).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            ref parts => self.single(Op::Concatenate { axis }, parts, ty),
        }
    }

    /// Joins tensors of one shape along a new last axis.
    pub fn stack<'b>(&'b self, parts: &[Tensor<'b>]) -> Result<Tensor<'b>> {
        let dims = [&super::common_dims(parts)?[..], &[1]].concat();
        self.concatenate(
            &parts.iter().map(|part| part.reshape(&dims)).collect::<Result<Vec<_>>>()?,
            dims.len() - 1,
        )
    }

    /// The same two tensors, held in memory with their elements in pairs, as a complex array's parts are.
    pub fn interleaved<'b>(&'b self, parts: [Tensor<'b>; 2]) -> Result<[Tensor<'b>; 2]> {
        let [first, second] = parts.map(|part| part.layout().source);
        let is_stored =
            first.inspect(|node, _| matches!(node.op, Op::Parameter(_) | Op::Constant(_) | Op::Keep));
        if is_stored && (first.depth, first.value) == (second.depth, second.value) {
            return Ok(parts);
        }
        let pairs = self.stack(&parts)?.keep()?;
        Ok([pairs.take(parts[0].rank(), 0)?, pairs.take(parts[0].rank(), 1)?])
    }
}

/// The strides that read the same elements under a new shape, unless it merges axes that are apart.
fn regrouped_strides(dims: &[usize], strides: &[i64], new_dims: &[usize]) -> Option<Vec<i64>> {
    if dims.contains(&0) {
        return None;
    }
    let mut old = dims.iter().zip(strides).rev().filter(|(size, _)| **size > 1);
    let mut new_strides = vec![0; new_dims.len()];
    // What is left of the old axes that are being split: `left` elements, `stride` apart.
    let (mut left, mut stride) = (1, 0);
    for (axis, &size) in new_dims.iter().enumerate().rev() {
        while left % size != 0 {
            let (&next_size, &next_stride) = old.next()?;
            if left == 1 {
                stride = next_stride;
            } else if next_stride != stride * left as i64 {
                return None;
            }
            left *= next_size;
        }
        new_strides[axis] = stride;
        (left, stride) = (left / size, stride * size as i64);
    }
    Some(new_strides)
}
