//! The part of an axis that one piece has, and how the piece is read from a whole tensor and put into one.

use super::axis::Axis;
use crate::error::Result;
use crate::ir::{Builder, Element, Shift, Tensor, View};

#[derive(Clone, Copy)]
pub struct Span<'b> {
    pub length: usize,
    first: usize,
    /// It starts further on by this shift of this index.
    moved: Option<(Shift, Tensor<'b>)>,
}

impl<'b> Span<'b> {
    pub fn at(first: usize, length: usize) -> Self {
        Self { length, first, moved: None }
    }

    /// The piece with this number. One that would reach past `size` ends there, and overlaps an earlier one.
    pub fn numbered(number: Tensor<'b>, length: usize, size: usize) -> Self {
        let moved = match size.is_multiple_of(length) {
            true => (Shift { stride: length as i64, max: size / length - 1 }, number),
            false => (Shift { stride: 1, max: size - length }, number * length as f64),
        };
        Self { length, first: 0, moved: Some(moved) }
    }

    /// Where it starts, as an `i32`.
    pub fn start(self, builder: &'b Builder) -> Tensor<'b> {
        match self.moved {
            Some((shift, index)) => index.min(shift.max as f64) * shift.stride as f64,
            None => builder.scalar(Element::I32, self.first as f64),
        }
    }

    /// A view whose dimension `dim` starts where the span does.
    pub fn of_view(
        self,
        source: Tensor<'b>,
        mut view: View,
        dims: &[usize],
        dim: usize,
        mut indices: Vec<Tensor<'b>>,
    ) -> Result<Tensor<'b>> {
        view.offset += self.first as i64 * view.strides[dim];
        if let Some((shift, index)) = self.moved {
            view.shifts.push(Shift { stride: shift.stride * view.strides[dim], ..shift });
            indices.push(index.broadcast(dims, &[])?);
        }
        source.view(&view, dims, indices)
    }

    pub fn of_stored(self, tensor: Tensor<'b>, axis: Axis) -> Result<Tensor<'b>> {
        let strides = [axis.size * axis.inner, axis.inner, 1].map(|stride| stride as i64).into();
        let view = View { offset: 0, strides, shifts: Vec::new() };
        self.of_view(tensor, view, &axis.dims(tensor.count(), self.length), 1, Vec::new())
    }

    /// Both have the dimensions of [`Axis::dims`].
    pub fn put(self, piece: Tensor<'b>, whole: Tensor<'b>) -> Result<Tensor<'b>> {
        let zero = whole.builder().scalar(Element::I32, 0.0);
        whole.dynamic_update_slice(piece, &[zero, self.start(whole.builder()), zero])
    }
}
