//! Tensors that have no operands: literals, splats and iotas.

use super::{Builder, Tensor, check_axes};
use crate::error::Result;
use crate::ir::{Element, Literal, Op, TensorType, little_endian};

impl Builder {
    /// A literal of one element stands for a splat.
    pub fn constant(&self, ty: TensorType, literal: Literal) -> Result<Tensor<'_>> {
        let (bytes, width) = (literal.bytes(), ty.element.bytes());
        let complete = bytes.len() as u64 == ty.bytes();
        // Looking further would read weights that are only mapped.
        let repeats = || bytes.len() < 4096 && bytes.chunks(width).all(|element| *element == bytes[..width]);
        if (1..=8).contains(&width) && (bytes.len() == width || complete && !bytes.is_empty() && repeats()) {
            let bits = little_endian(&bytes[..width]);
            let bits =
                if ty.element == Element::Bool { u64::from(bits != 0) } else { ty.element.truncate(bits) };
            return self.single(Op::Splat(bits), &[], ty);
        }
        self.single(Op::Constant(literal), &[], ty)
    }

    /// A constant of these numbers, each rounded to the element type.
    pub fn table(&self, ty: TensorType, values: impl IntoIterator<Item = f64>) -> Result<Tensor<'_>> {
        let element = ty.element;
        let bytes = values
            .into_iter()
            .flat_map(|value| element.encode(value).to_le_bytes().into_iter().take(element.bytes()));
        self.constant(ty, Literal::new(bytes.collect::<Vec<u8>>()))
    }

    pub fn scalar(&self, element: Element, value: f64) -> Tensor<'_> {
        self.scalar_bits(element, element.encode(value))
    }

    pub fn scalar_bits(&self, element: Element, bits: u64) -> Tensor<'_> {
        self.add(Op::Splat(element.truncate(bits)), &[], vec![TensorType::new(element, &[])])[0]
    }

    pub fn full(&self, element: Element, dims: &[usize], value: f64) -> Result<Tensor<'_>> {
        self.single(Op::Splat(element.encode(value)), &[], TensorType::new(element, dims))
    }

    /// Each element is its coordinate along the axis.
    pub fn iota(&self, element: Element, dims: &[usize], axis: usize) -> Result<Tensor<'_>> {
        check_axes("iota dimension", &[axis], dims.len())?;
        self.coordinates(dims[axis])?.convert(element).broadcast(dims, &[axis])
    }

    /// `0, 1, ..` as `i32`, or as `i64` where they are too many for that.
    fn coordinates(&self, count: usize) -> Result<Tensor<'_>> {
        if count <= i32::MAX as usize {
            return self.positions(count);
        }
        let dims = [count.div_ceil(1 << 16), 1 << 16];
        let all = self.iota(Element::I64, &dims, 0)? << 16.0 | self.iota(Element::I64, &dims, 1)?;
        all.reshape(&[dims[0] * dims[1]])?.slice_axis(0, 0..count)
    }

    /// `0, 1, ..` as `i32`.
    pub fn positions(&self, count: usize) -> Result<Tensor<'_>> {
        self.single(Op::Iota, &[], TensorType::new(Element::I32, &[count]))
    }
}
