//! Dot products and convolutions of two quantized tensors, as products of their stored integers.
//!
//! With zero points `a` and `b`, the sum of `(x - a) * (y - b)` is
//!
//! ```text
//! sum(x * y) - b * sum(x) - a * sum(y - b)
//! ```
//!
//! so the one large product keeps its narrow operands, which matrix units take. A convolution's sums are
//! themselves convolutions with ones, and so leave its padding out, which stands for a real zero.

use super::conversion::{along, store};
use crate::error::Result;
use crate::ir::{
    ConvolutionDimensions, DotDimensions, Element, Tensor, TensorType, WindowAxis, element_count, other_axes,
    pick,
};
use crate::stablehlo::lower::contraction::{convolution_geometry, dot_dimensions};
use crate::stablehlo::lower::step::Step;
use crate::stablehlo::lower::value::Value;
use crate::stablehlo::quantization::{Quantization, whole_range};
use crate::stablehlo::syntax::Type;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// `None` where the product is not one of integers: an operand is a float, a scale changes along the depth,
/// or the sums could overflow 64 bits.
pub fn of_integers<'b>(name: &str, step: &Step<'_, 'b>) -> Result<Option<Value<'b>>> {
    let ([Value::Quantized(left, of_left), Value::Quantized(right, of_right), ..], [Type::Quantized(result)]) =
        (&step.operands[..], step.declared)
    else {
        return Ok(None);
    };
    let product = match name {
        "dot" | "dot_general" => Product::Dot(dot_dimensions(step)?),
        _ => {
            convolution_geometry(step).map(|(dimensions, window)| Product::Convolution(dimensions, window))?
        }
    };
    let (left, right) = (Operand::new(*left, of_left), Operand::new(*right, of_right));
    // This also checks the dimension numbers, which the rest relies on.
    let dims = product.of(left.stored, right.stored, Element::I32)?.dims();

    let axis =
        of_right.axis.and_then(|axis| product.result_axis(axis, left.stored.rank(), right.stored.rank()));
    let to = &result.quantization;
    let largest = product.depth(right.stored) as f64 * reach(of_left) * reach(of_right);
    if of_left.axis.is_some()
        || axis.is_some() != of_right.axis.is_some()
        || to.axis.is_some_and(|_| to.axis != axis)
        || !result.stored.admits(&TensorType::new(result.stored.element, &dims))
        || element_count(&dims) == 0
        || largest == 0.0
        || largest >= 2f64.powi(62)
    {
        return Ok(None);
    }

    // The terms may wrap, since their total does not.
    let sum = if largest < 2f64.powi(31) { Element::I32 } else { Element::I64 };
    let mut total = product.of(left.stored, right.stored, sum)?;
    if right.zero_points.iter().any(|&zero_point| zero_point != 0.0) {
        let sums = product.sums_of_left(left.stored, right.stored, sum, &dims)?;
        total = total - sums * along(total, axis, right.zero_points.iter().copied())?;
    }
    if left.zero_points[0] != 0.0 {
        let wide = right.stored.convert(sum);
        let centred = wide - along(wide, of_right.axis, right.zero_points)?;
        total = total - product.sums_of_right(left.stored, centred, &dims)? * left.zero_points[0];
    }
    Ok(Some(Value::Quantized(rescale(total, axis, [of_left, of_right], to)?, to.clone())))
}

/// Stored as `i8` if it fits, since that is what matrix units take.
struct Operand<'b> {
    stored: Tensor<'b>,
    zero_points: Vec<f64>,
}

impl<'b> Operand<'b> {
    fn new(stored: Tensor<'b>, quantization: &Quantization) -> Self {
        let (stored, shift) = match quantization.storage {
            Element::Unsigned(8) => ((stored ^ 128.0).convert(Element::Signed(8)), 128),
            narrow if narrow.bits() < 8 => (stored.convert(Element::Signed(8)), 0),
            _ => (stored, 0),
        };
        Self { stored, zero_points: quantization.zero_points.iter().map(|&it| (it - shift) as f64).collect() }
    }
}

/// The furthest that a stored integer can be from its zero point.
fn reach(quantization: &Quantization) -> f64 {
    let (lowest, highest) = whole_range(quantization.storage).into_inner();
    quantization.zero_points.iter().map(|it| (it - lowest).max(highest - it)).max().unwrap_or(0) as f64
}

/// From steps of the operands' scales to the result's stored integers.
fn rescale<'b>(
    total: Tensor<'b>,
    axis: Option<usize>,
    [left, right]: [&Quantization; 2],
    to: &Quantization,
) -> Result<Tensor<'b>> {
    let result_scales: Vec<_> = to.rounded_scales().collect();
    let left_scale: f64 = left.rounded_scales().product();
    let ratio = |(right, result): (f64, &f64)| left_scale * right / result;
    let ratios: Vec<_> = right.rounded_scales().zip(result_scales.iter().cycle()).map(ratio).collect();
    let real = Element::Float(to.expressed).widened();
    // The usual result has the product of the scales, but for their three roundings. Its sums stay exact.
    let rounding = 2.0 * if real == Element::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    if ratios.iter().all(|ratio| (ratio - 1.0).abs() <= rounding) {
        let fits = to.storage == Element::I32 && to.zero_points.iter().all(|&it| it == 0);
        return store(if fits { total } else { total.convert(Element::I64) }, to);
    }
    let total = total.convert(real);
    store(total * along(total, axis, ratios)?, to)
}

enum Product {
    Dot(DotDimensions),
    Convolution(ConvolutionDimensions, Vec<WindowAxis>),
}

impl Product {
    fn of<'b>(&self, left: Tensor<'b>, right: Tensor<'b>, sum: Element) -> Result<Tensor<'b>> {
        match self {
            Self::Dot(dimensions) => left.dot_general(right, dimensions, sum),
            Self::Convolution(dimensions, window) => left.convolution(right, dimensions, window, sum),
        }
    }

    /// The most terms in one sum.
    fn depth(&self, right: Tensor<'_>) -> usize {
        let summed = match self {
            Self::Dot(dimensions) => &dimensions.contracting[RIGHT],
            Self::Convolution(dimensions, window) => &dimensions.kernel[..=window.len()],
        };
        element_count(&pick(&right.dims(), summed))
    }

    /// Where an axis of the right operand is in the result, unless it is summed over.
    fn result_axis(&self, axis: usize, left_rank: usize, right_rank: usize) -> Option<usize> {
        match self {
            Self::Dot(dimensions) => {
                let kept = other_axes(right_rank, &dimensions.contracting[RIGHT]);
                let places = places_in_result(
                    dimensions,
                    RIGHT,
                    right_rank,
                    left_rank - dimensions.contracting[LEFT].len(),
                );
                Some(places[kept.iter().position(|&it| it == axis)?])
            }
            Self::Convolution(dimensions, _) => {
                dimensions.output.last().copied().filter(|_| dimensions.kernel.last() == Some(&axis))
            }
        }
    }

    /// The product of the left operand with ones in the shape of the right.
    fn sums_of_left<'b>(
        &self,
        left: Tensor<'b>,
        right: Tensor<'b>,
        sum: Element,
        dims: &[usize],
    ) -> Result<Tensor<'b>> {
        match self {
            Self::Dot(dimensions) => {
                let places = places_in_result(dimensions, LEFT, left.rank(), dimensions.batching[LEFT].len());
                left.convert(sum).sum(&dimensions.contracting[LEFT])?.broadcast(dims, &places)
            }
            // The outputs of a group all have the same sums.
            Self::Convolution(dimensions, window) => {
                let (mut ones, last) = (right.dims(), window.len() + 1);
                ones[dimensions.kernel[last]] = dimensions.feature_groups.max(dimensions.batch_groups);
                let ones = left.builder().full(left.element(), &ones, 1.0)?;
                repeat_elements(self.of(left, ones, sum)?, dimensions.output[last], dims)
            }
        }
    }

    /// The product of ones in the shape of the left operand with the right.
    fn sums_of_right<'b>(&self, left: Tensor<'b>, right: Tensor<'b>, dims: &[usize]) -> Result<Tensor<'b>> {
        match self {
            Self::Dot(dimensions) => {
                let first = left.rank() - dimensions.contracting[LEFT].len();
                let places = places_in_result(dimensions, RIGHT, right.rank(), first);
                right.sum(&dimensions.contracting[RIGHT])?.broadcast(dims, &places)
            }
            // Every image has the same sums, and every input feature the same padding.
            Self::Convolution(dimensions, window) => {
                let (mut ones, mut kernel, features) =
                    (left.dims(), right.dims(), dimensions.kernel[window.len()]);
                ones[dimensions.input[0]] = dimensions.batch_groups;
                ones[dimensions.input[window.len() + 1]] = dimensions.feature_groups;
                kernel[features] = 1;
                let ones = left.builder().full(right.element(), &ones, 1.0)?;
                let sums = self.of(ones, right.sum(&[features])?.reshape(&kernel)?, right.element())?;
                sums.broadcast_to(dims)
            }
        }
    }
}

/// The result's axis for each axis of an operand that is not summed over. Its own free axes start at `first`.
fn places_in_result(dimensions: &DotDimensions, side: usize, rank: usize, first: usize) -> Vec<usize> {
    let mut next = first;
    let place = |axis| {
        dimensions.batching[side].iter().position(|&it| it == axis).unwrap_or_else(|| {
            next += 1;
            next - 1
        })
    };
    other_axes(rank, &dimensions.contracting[side]).into_iter().map(place).collect()
}

/// Repeats each slice along the axis until the tensor has these dimensions.
fn repeat_elements<'b>(tensor: Tensor<'b>, axis: usize, dims: &[usize]) -> Result<Tensor<'b>> {
    let mut split = tensor.dims();
    split.insert(axis + 1, dims[axis] / split[axis]);
    tensor.broadcast(&split, &other_axes(split.len(), &[axis + 1]))?.reshape(dims)
}
