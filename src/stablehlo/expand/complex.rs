//! Complex arithmetic.
use super::Array;
use crate::ir::Tensor;
pub fn hypot<'b>(x: Tensor<'b>, y: Tensor<'b>) -> Tensor<'b> {
    (x * x + y * y).sqrt()
}
pub fn divide<'b>(a: Array<'b>, b: Array<'b>) -> Array<'b> {
    a * b.conj() / (b * b.conj()).re
}
