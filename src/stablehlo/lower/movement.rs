//! Constants, and operations that rearrange elements in a pattern that is known when compiling.
//!
//! The `dynamic_` forms of broadcast, iota and reshape take a shape as their last operand. It is read
//! only where their result's type has unknown sizes.

use super::step::{Results, Step, known_integers, known_size, known_sizes, one};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, Literal, Padding, Tensor, TensorType};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::dense::Dense;
use crate::stablehlo::expand::Array;

pub fn constant<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let number = |element: Element, bits: u64| {
        Dense::new(
            TensorType::new(element, &[]).into(),
            Literal::new(bits.to_le_bytes()[..element.bytes().min(8)].to_vec()),
        )
    };
    let dense = match step.attributes.get("value") {
        Some(&Attribute::Bool(value)) => &number(Element::Bool, value.into())?,
        Some(&Attribute::Integer(value, element)) => &number(element, value as u64)?,
        Some(&Attribute::Float(value, format)) => &number(Element::Float(format), format.encode(value))?,
        _ => step.attributes.dense("value")?,
    };
    let ty = &*dense.ty;
    let load = |ty: &TensorType, data| step.lowering.load(ty, |stored| step.builder.constant(stored, data));
    if let (Element::Complex(part), true) = (ty.element, dense.is_splat()) {
        let (bytes, part) = (dense.data.bytes(), TensorType::new(Element::Float(part), &ty.dims));
        let splat = |range| load(&part, Literal::new(bytes.slice(range)))?.array()?.expect_real();
        return one(Array::complex(splat(0..bytes.len() / 2)?, splat(bytes.len() / 2..bytes.len())?)?);
    }
    one(load(ty, dense.data.clone())?)
}

pub fn iota<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dims = new_dims(step)?;
    let counter =
        if dims.iter().all(|&size| size <= i32::MAX as usize) { Element::I32 } else { Element::I64 };
    let counts = step.builder.iota(counter, &dims, step.attributes.size("iota_dimension")?)?;
    one(Array::from(counts).convert(step.result()?.element))
}

fn new_dims(step: &Step<'_, '_>) -> Result<Vec<usize>> {
    step.result_dims(0, step.all_arrays()?.pop().filter(|_| has_shape_operand(step)))
}

fn has_shape_operand(step: &Step<'_, '_>) -> bool {
    step.op.name.starts_with("stablehlo.dynamic_")
}

pub fn broadcast<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let sizes = step.attributes.sizes("broadcast_sizes")?;
    rearrange(step, |part| part.broadcast_to(&[&sizes[..], &part.dims()].concat()))
}

pub fn broadcast_in_dim<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (dims, axes) = (new_dims(step)?, step.attributes.sizes("broadcast_dimensions")?);
    rearrange(step, |part| part.broadcast(&dims, &axes))
}

pub fn reshape<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dims = new_dims(step)?;
    rearrange(step, |part| part.reshape(&dims))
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
    let operand = if has_shape_operand(step) { step.arrays::<2>()?[0] } else { step.arrays::<1>()?[0] };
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
    let size = size_along(step, operand)?;
    ensure!(
        size <= i32::MAX as usize,
        ResourceExhausted,
        "the size {size} does not fit in its result, an i32"
    );
    one(step.builder.scalar(Element::I32, size as f64))
}

/// Keeps the first elements along a dimension.
pub fn set_dimension_size<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand, size] = step.arrays()?;
    one(operand.slice_axis(step.attributes.size("dimension")?, 0..known_size(size)?)?)
}

fn size_along(step: &Step<'_, '_>, operand: Array<'_>) -> Result<usize> {
    let axis = step.attributes.size("dimension")?;
    let size = operand.dims().get(axis).copied();
    size.ok_or_else(|| error!(InvalidArgument, "{} has no dimension {axis}", operand.ty()))
}
