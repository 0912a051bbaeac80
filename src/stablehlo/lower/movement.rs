//! Constants, and operations that rearrange elements in a pattern that is known when compiling.
//!
//! The `dynamic_` forms of broadcast, iota and reshape take a shape as their last operand. Their result's
//! type is static here, so it says the same.

use super::step::{Results, Step, known_integers, known_sizes, one};
use super::value::{Value, stored_type};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, Literal, Padding, Tensor, TensorType};
use crate::stablehlo::expand::Array;

pub fn constant<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dense = step.attributes.dense("value")?;
    let ty = &*dense.ty;
    if let (Element::Complex(part), true) = (ty.element, dense.is_splat()) {
        let (bytes, part) = (dense.data.bytes(), TensorType::new(Element::Float(part), &ty.dims));
        let splat = |range| step.builder.constant(part.clone(), Literal::new(bytes.slice(range)));
        return one(Array::complex(splat(0..bytes.len() / 2)?, splat(bytes.len() / 2..bytes.len())?)?);
    }
    one(Value::from_stored(step.builder.constant(stored_type(ty), dense.data.clone())?, ty)?)
}

pub fn iota<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ty = step.result()?;
    let counter =
        if ty.dims.iter().all(|&size| size <= i32::MAX as usize) { Element::I32 } else { Element::I64 };
    let counts = step.builder.iota(counter, &ty.dims, step.attributes.size("iota_dimension")?)?;
    one(Array::from(counts).convert(ty.element))
}

pub fn broadcast<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let sizes = step.attributes.sizes("broadcast_sizes")?;
    rearrange(step, |part| part.broadcast_to(&[&sizes[..], &part.dims()].concat()))
}

pub fn broadcast_in_dim<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (dims, axes) = (&step.result()?.dims, step.attributes.sizes("broadcast_dimensions")?);
    rearrange(step, |part| part.broadcast(dims, &axes))
}

pub fn reshape<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dims = &step.result()?.dims;
    rearrange(step, |part| part.reshape(dims))
}

pub fn transpose<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let permutation = step.attributes.sizes("permutation")?;
    rearrange(step, |part| part.transpose(&permutation))
}

pub fn reverse<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let axes = step.attributes.sizes("dimensions")?;
    rearrange(step, |part| part.reverse(&axes))
}

pub fn slice<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let sizes = |name| step.attributes.sizes(name);
    let (starts, limits, strides) = (sizes("start_indices")?, sizes("limit_indices")?, sizes("strides")?);
    rearrange(step, |part| part.slice(&starts, &limits, &strides))
}

/// Applies a function to each part of the first operand.
fn rearrange<'b>(step: &Step<'_, 'b>, each: impl FnMut(Tensor<'b>) -> Result<Tensor<'b>>) -> Results<'b> {
    let has_shape = step.op.name.starts_with("stablehlo.dynamic_");
    let operand = if has_shape { step.arrays::<2>()?[0] } else { step.arrays::<1>()?[0] };
    one(operand.map_parts(each)?)
}

pub fn concatenate<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let axis = step.attributes.size("dimension")?;
    one(Array::zip_parts(&step.all_arrays()?, |parts| step.builder.concatenate(parts, axis))?)
}

pub fn pad<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let attributes = step.attributes;
    let (low, high) = (attributes.integers("edge_padding_low")?, attributes.integers("edge_padding_high")?);
    padded(step.arrays()?, &low, &high, &attributes.sizes("interior_padding")?)
}

pub fn dynamic_pad<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand, filler, low, high, interior] = step.arrays()?;
    padded([operand, filler], &known_integers(low)?, &known_integers(high)?, &known_sizes(interior)?)
}

fn padded<'b>(operands: [Array<'b>; 2], low: &[i64], high: &[i64], interior: &[usize]) -> Results<'b> {
    let lengths_agree = low.len() == high.len() && low.len() == interior.len();
    ensure!(lengths_agree, InvalidArgument, "the low, high and interior paddings differ in length");
    let padding = |axis| Padding { low: low[axis], high: high[axis], interior: interior[axis] };
    let padding: Vec<_> = (0..low.len()).map(padding).collect();
    one(Array::zip_parts(&operands, |parts| parts[0].pad(parts[1], &padding))?)
}

pub fn dimension_size<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand] = step.arrays()?;
    one(step.builder.scalar(Element::I32, size_along(step, operand)? as f64))
}

pub fn set_dimension_size<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand, size] = step.arrays()?;
    let unchanged = known_sizes(size)? == [size_along(step, operand)?];
    ensure!(unchanged, Unimplemented, "dynamic shapes are not supported: this changes a dimension's size");
    one(operand)
}

fn size_along(step: &Step<'_, '_>, operand: Array<'_>) -> Result<usize> {
    let axis = step.attributes.size("dimension")?;
    let size = operand.dims().get(axis).copied();
    size.ok_or_else(|| error!(InvalidArgument, "{} has no dimension {axis}", operand.ty()))
}
