//! Between a quantized tensor's stored integers and the floats that they stand for.

use crate::error::Result;
use crate::ir::{Element, Tensor, TensorType, Unary};
use crate::stablehlo::quantization::{Quantization, whole_range};

pub fn dequantize<'b>(stored: Tensor<'b>, quantization: &Quantization) -> Result<Tensor<'b>> {
    // The difference needs one bit more than the storage type has.
    let wide = if quantization.storage.bits() < 32 { Element::I32 } else { Element::I64 };
    let mut steps = stored;
    if has_zero_points(quantization) {
        let stored = stored.convert(wide);
        steps = stored - along(stored, quantization.axis, zero_points(quantization))?;
    }
    let steps = steps.convert(Element::Float(quantization.expressed));
    Ok(steps * along(steps, quantization.axis, quantization.scales.iter().copied())?)
}

pub fn quantize<'b>(real: Tensor<'b>, quantization: &Quantization) -> Result<Tensor<'b>> {
    let real = real.convert(Element::Float(quantization.expressed));
    store(real / along(real, quantization.axis, quantization.scales.iter().copied())?, quantization)
}

/// Adds the zero point to a number of steps of the scale, then rounds and clamps it. NaN is stored as zero.
pub fn store<'b>(mut steps: Tensor<'b>, quantization: &Quantization) -> Result<Tensor<'b>> {
    if has_zero_points(quantization) {
        steps = steps + along(steps, quantization.axis, zero_points(quantization))?;
    }
    let Quantization { storage, ref range, .. } = *quantization;
    let clamp = |integers: Tensor<'b>| integers.max(*range.start() as f64).min(*range.end() as f64);
    if !steps.element().is_float() {
        return Ok(clamp(steps).convert(storage));
    }
    // This saturates. A narrower range is applied afterwards, since a float may not hold its ends.
    let stored = steps.unary(Unary::RoundEven).convert(storage);
    Ok(if *range == whole_range(storage) { stored } else { clamp(stored) })
}

fn has_zero_points(quantization: &Quantization) -> bool {
    quantization.zero_points.iter().any(|&zero_point| zero_point != 0)
}

fn zero_points(quantization: &Quantization) -> impl Iterator<Item = f64> {
    quantization.zero_points.iter().map(|&zero_point| zero_point as f64)
}

/// A tensor of the same type with one of the numbers in each slice along the axis, or a scalar if they are equal.
pub fn along<'b>(
    like: Tensor<'b>,
    axis: Option<usize>,
    numbers: impl IntoIterator<Item = f64>,
) -> Result<Tensor<'b>> {
    let numbers: Vec<_> = numbers.into_iter().collect();
    let first = numbers.first().copied().unwrap_or_default();
    match axis {
        Some(axis) if numbers.iter().any(|&number| number != first) => {
            let table = like.builder().table(TensorType::new(like.element(), &[numbers.len()]), numbers)?;
            table.broadcast(&like.dims(), &[axis])
        }
        _ => Ok(like.builder().scalar(like.element(), first)),
    }
}
