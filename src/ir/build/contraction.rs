//! General dot products, as one matrix product over views of their operands.

use super::movement::Layout;
use super::{Tensor, check_axes, other_axes, pick};
use crate::error::{Result, ensure};
use crate::ir::{Element, MatmulShape, Op, ScalarOp, TensorType, element_count};

/// Each pair holds the left operand's axes and then the right's.
#[derive(Clone, Debug, Default)]
pub struct DotDimensions {
    pub batching: [Vec<usize>; 2],
    pub contracting: [Vec<usize>; 2],
}

impl Tensor<'_> {
    /// The operands may have any real element types. Narrow ones accumulate in 32 bits.
    pub fn dot_general(self, right: Self, dimensions: &DotDimensions, element: Element) -> Result<Self> {
        let DotDimensions { batching, contracting } = dimensions;
        let (left_dims, right_dims) = (self.dims(), right.dims());
        let free = |side: usize, rank: usize| {
            let named = [&batching[side][..], &contracting[side]].concat();
            check_axes("batching and contracting dimensions", &named, rank).map(|()| other_axes(rank, &named))
        };
        let (row_axes, column_axes) = (free(0, left_dims.len())?, free(1, right_dims.len())?);
        for [left_axes, right_axes] in [batching, contracting] {
            ensure!(
                pick(&left_dims, left_axes) == pick(&right_dims, right_axes),
                InvalidArgument,
                "dimensions {left_axes:?} of {} differ from dimensions {right_axes:?} of {}",
                self.ty(),
                right.ty()
            );
        }
        let [batch, rows, depth] =
            [&batching[0], &row_axes, &contracting[0]].map(|axes| pick(&left_dims, axes));
        let columns = pick(&right_dims, &column_axes);
        let dims = [&batch[..], &rows, &columns].concat();
        let [batch, rows, columns, depth] = [batch, rows, columns, depth].map(|dims| element_count(&dims));
        if depth == 0 || dims.contains(&0) {
            return self.builder.full(element, &dims, 0.0);
        }

        let wide = accumulator([self.element(), right.element(), element]);
        let left = self
            .before_widening_to(wide)?
            .transpose(&[&batching[0][..], &row_axes, &contracting[0]].concat())?;
        let right = right
            .before_widening_to(wide)?
            .transpose(&[&batching[1][..], &contracting[1], &column_axes].concat())?;
        let product = if depth == 1 {
            let spread = |side: Self, dims: [usize; 3]| {
                side.convert(wide).reshape(&dims)?.broadcast_to(&[batch, rows, columns])
            };
            spread(left, [batch, rows, 1])? * spread(right, [batch, 1, columns])?
        } else if rows == 1 && columns == 1 {
            let flat = |side: Self| side.convert(wide).reshape(&[batch, depth]);
            (flat(left)? * flat(right)?).sum(&[1])?
        } else {
            let shape = MatmulShape { batch, rows, columns, depth };
            self.builder.single(Op::Matmul(shape), &[left, right], TensorType::new(wide, &dims))?
        };
        Ok(product.reshape(&dims)?.convert(element))
    }

    /// The narrower tensor that this is a conversion of, or else itself. Matrix units take narrow types.
    pub(super) fn before_widening_to(self, wide: Element) -> Result<Self> {
        let layout = self.layout();
        match layout.source.definition_if(|node| node.op == Op::Map(ScalarOp::Convert(wide))) {
            Some((_, operands)) if operands[0].element().bits() < wide.bits() => {
                let strides = layout.strides.clone();
                Layout { source: operands[0], ..layout }.restride(&self.dims(), strides)
            }
            _ => Ok(self),
        }
    }
}

pub(super) fn accumulator(elements: [Element; 3]) -> Element {
    match elements {
        _ if elements.contains(&Element::F64) => Element::F64,
        _ if elements.iter().any(|element| element.is_float()) => Element::F32,
        [.., result] if result.bits() == 64 => Element::I64,
        _ => Element::I32,
    }
}
