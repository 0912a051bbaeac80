//! Takes out the strides that may follow from a size that varies, as the first of `[batch, length, 384]` does.

use super::{Use, is_round};
use crate::index::{Index, Sum};
use crate::ir::TensorType;
use crate::kernels::emitter::Emitter;
use crate::spirv::{Buffer, Value};

impl<'t, 'c> Emitter<'t, 'c> {
    /// The number of a position in a buffer, with its strides taken out, and what is left of `offset` past it.
    /// Both stay multiples of `group` if they were.
    pub(in crate::kernels) fn strided_position(
        &self,
        buffer: Buffer<'c>,
        at: Index<'t>,
        mut offset: usize,
        group: usize,
    ) -> (Value<'c>, u32) {
        let Some((binding, ty)) = self.varying_binding(buffer) else {
            return (self.number(at), offset as u32);
        };
        let dims: Vec<_> = ty.dims.iter().copied().filter(|&size| size > 1).collect();
        let (row, Sum { terms, constant }) = (dims.last().copied().unwrap_or(1), at.sum());
        let is_plain_matrix = dims.len() <= 2 && is_round(row);
        let mut number = self.code.u32(0);
        for (atom, factor) in terms {
            let varies = factor.unsigned_abs() as usize >= row.max(2)
                && (!is_plain_matrix || (factor != row as i64 && self.indices.varies(atom)));
            number = number + self.atom(atom) * self.size(varies, Use::Stride(binding), factor as usize);
        }
        // Row 3 of a matrix 17 wide is three strides further, where otherwise it is a constant 51.
        for axis in 1..dims.len().saturating_sub(usize::from(is_round(row))) {
            let stride: usize = dims[axis..].iter().product();
            if stride.is_multiple_of(group) {
                number = number + self.size(true, Use::Stride(binding), stride) * (offset / stride) as u32;
                offset %= stride;
            }
        }
        (number + constant as u32, offset as u32)
    }

    /// Notes a buffer's type, for [`Self::strided_position`].
    pub(in crate::kernels) fn typed(&self, buffer: Buffer<'c>, ty: &'t TensorType) -> Buffer<'c> {
        if let Some(binding) = buffer.binding_number().filter(|_| self.sizes_vary()) {
            self.binding_types.borrow_mut().entry(binding).or_insert(ty);
        }
        buffer
    }

    fn varying_binding(&self, buffer: Buffer<'c>) -> Option<(u32, &'t TensorType)> {
        let binding = buffer.binding_number().filter(|_| self.sizes_vary())?;
        Some((binding, *self.binding_types.borrow().get(&binding)?))
    }
}
