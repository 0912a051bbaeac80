//! The first few elements of each line, by sorting all of it.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ir::{Builder, Comparison, Element, Graph, ScalarOp, Tensor};

/// The largest or the smallest elements along the last axis, and their `i32` indices. Of equals, the first comes first.
pub fn top_k(input: Tensor<'_>, count: usize, largest: bool) -> Result<[Tensor<'_>; 2]> {
    ensure!(input.rank() > 0, InvalidArgument, "cannot take the top of the scalar {}", input.ty());
    let (builder, element, axis) = (input.builder(), input.element(), input.rank() - 1);
    let comparison = if largest { Comparison::Gt } else { Comparison::Lt };
    let precedes = ScalarOp::Compare { comparison, total_order: element.is_float() };
    let comparator = builder.scalar_function(&[element, element, Element::I32, Element::I32], |scalars| {
        Ok(vec![builder.map(precedes, &scalars[..2])?])
    })?;
    let indices = builder.iota(Element::I32, &input.dims(), axis)?;
    let top = approx_top_k(builder, &[input, indices], axis, count, &comparator)?;
    Ok([top[0], top[1]])
}

/// The first `count` elements along the axis in the comparator's order. The answer is exact.
pub fn approx_top_k<'b>(
    builder: &'b Builder,
    inputs: &[Tensor<'b>],
    axis: usize,
    count: usize,
    comparator: &Arc<Graph>,
) -> Result<Vec<Tensor<'b>>> {
    builder.sort(inputs, axis, comparator)?.iter().map(|sorted| sorted.slice_axis(axis, 0..count)).collect()
}
