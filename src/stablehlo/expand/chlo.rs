//! The operations of the CHLO dialect.

use std::sync::Arc;

use super::array::broadcast_dims;
use super::{Array, special, trigonometry};
use crate::error::{Result, bail, ensure};
use crate::ir::{Builder, Comparison, Element, Graph, ScalarOp, Specials, Tensor};

enum Function<'b> {
    /// Of real or complex numbers.
    Analytic(fn(Array<'b>) -> Array<'b>),
    Real(fn(Tensor<'b>) -> Tensor<'b>),
    RealPair(fn(Tensor<'b>, Tensor<'b>) -> Result<Tensor<'b>>),
    /// These two work in the operands' own type. The others take narrow floats through `f32`.
    Exact(fn(Array<'b>) -> Array<'b>),
    ExactPair(fn(Tensor<'b>, Tensor<'b>) -> Result<Tensor<'b>>),
}

/// An elementwise operation that has no attributes, named without `chlo.`; `None` for other names.
pub fn chlo<'b>(name: &str, operands: &[Array<'b>]) -> Option<Result<Array<'b>>> {
    use Function::{Analytic, Exact, ExactPair, Real, RealPair};
    let function = match name {
        "acos" => Analytic(trigonometry::acos),
        "acosh" => Analytic(trigonometry::acosh),
        "asin" => Analytic(trigonometry::asin),
        "asinh" => Analytic(trigonometry::asinh),
        "atan" => Analytic(trigonometry::atan),
        "atanh" => Analytic(trigonometry::atanh),
        "cosh" => Analytic(trigonometry::cosh),
        "sinh" => Analytic(trigonometry::sinh),
        "tan" => Analytic(trigonometry::tan),
        "bessel_i1e" => Real(special::bessel_i1e),
        "digamma" => Real(special::digamma),
        "erf" => Real(special::erf),
        "erf_inv" => Real(special::erf_inv),
        "erfc" => Real(special::erfc),
        "lgamma" => Real(special::lgamma),
        "is_inf" => Real(Tensor::is_infinite),
        "is_neg_inf" => Real(|x| x.equal(f64::NEG_INFINITY)),
        "is_pos_inf" => Real(|x| x.equal(f64::INFINITY)),
        "polygamma" => RealPair(special::polygamma),
        "zeta" => RealPair(special::zeta),
        "conj" => Exact(Array::conj),
        "square" => Exact(square),
        "mulhi" => ExactPair(multiply_high),
        "next_after" => ExactPair(next_after),
        _ => return None,
    };
    Some(function.apply(operands))
}

impl<'b> Function<'b> {
    fn apply(self, operands: &[Array<'b>]) -> Result<Array<'b>> {
        if let [a, b] = operands {
            ensure!(a.ty() == b.ty(), InvalidArgument, "expected one type, got {} and {}", a.ty(), b.ty());
        }
        let wide = |operand: Array<'b>| operand.widened()?.expect_real();
        let result = match (self, operands) {
            (Self::Analytic(function), &[z]) => function(z.widened()?),
            (Self::Real(function), &[x]) => function(wide(x)?).into(),
            (Self::RealPair(function), &[a, b]) => function(wide(a)?, wide(b)?)?.into(),
            (Self::Exact(function), &[z]) => function(z),
            (Self::ExactPair(function), &[a, b]) => function(a.expect_real()?, b.expect_real()?)?.into(),
            _ => bail!(InvalidArgument, "{} is the wrong number of operands", operands.len()),
        };
        Ok(if result.element().is_float() { result.convert(operands[0].element()) } else { result })
    }
}

fn square(z: Array<'_>) -> Array<'_> {
    let (x, Some(y)) = (z.re, z.im) else { return z * z };
    let re = ((x - y) * (x + y)).replace_where(x.is_finite() & x.abs().equal(y.abs()), 0.0);
    Array::new(re, 2.0 * (x * y))
}

/// The upper half of the double-width product.
pub fn multiply_high<'b>(a: Tensor<'b>, b: Tensor<'b>) -> Result<Tensor<'b>> {
    let element = a.element();
    ensure!(element.is_integer(), InvalidArgument, "expected integers, got {}", a.ty());
    if element.bits() < 64 {
        let wide = if element.bits() < 32 { Element::U32 } else { Element::U64 };
        return Ok(((a.convert(wide) * b.convert(wide)) >> f64::from(element.bits())).convert(element));
    }
    let low = |x: Tensor<'b>| x & f64::from(u32::MAX);
    let first = (a >> 32.0) * low(b) + ((low(a) * low(b)) >> 32.0);
    let second = low(a) * (b >> 32.0) + low(first);
    let unsigned = (a >> 32.0) * (b >> 32.0) + (first >> 32.0) + (second >> 32.0);
    // A negative factor was read as 2^64 too large.
    Ok(unsigned - b.replace_where(a.ge(0.0), 0.0) - a.replace_where(b.ge(0.0), 0.0))
}

/// Works on the bits, since a device may compare denormals as zeros.
fn next_after<'b>(from: Tensor<'b>, towards: Tensor<'b>) -> Result<Tensor<'b>> {
    let element = from.element();
    let Element::Float(format) = element else {
        bail!(InvalidArgument, "expected floats, got {}", from.ty())
    };
    let (format, a, b) = (format.layout(), from.bits(), towards.bits());
    let sign_bit = from.builder().scalar_bits(a.element(), format.sign_bit());
    let (size, goal) = (a & !sign_bit, b & !sign_bit);
    let inwards = (a & sign_bit).not_equal(b & sign_bit) | size.gt(goal);
    let mut next = inwards
        .select(a - 1.0, a + 1.0)
        .replace_where(size.equal(0.0), b & sign_bit | 1.0)
        .replace_where(a.equal(b) | (size | goal).equal(0.0), b);
    if format.specials == Specials::NanNegativeZero {
        next = next.replace_where(next.equal(sign_bit), 0.0);
    }
    let nan = from.builder().scalar_bits(a.element(), format.nan());
    Ok(next.replace_where(from.is_nan() | towards.is_nan(), nan).reinterpret(element))
}

/// Gives the operands of a `chlo.broadcast_*` operation one shape. `axes` places the lower-ranked one.
pub fn broadcast_pair<'b>(pair: [Array<'b>; 2], axes: Option<&[usize]>) -> Result<[Array<'b>; 2]> {
    let rank = pair[0].re.rank().max(pair[1].re.rank());
    let raise = |operand: Array<'b>| match axes {
        Some(axes) if operand.re.rank() < rank => {
            let sizes = operand.dims();
            let size =
                |axis| axes.iter().zip(&sizes).find(|(to, _)| **to == axis).map_or(1, |(_, &size)| size);
            operand.map_parts(|part| part.broadcast(&(0..rank).map(size).collect::<Vec<_>>(), axes))
        }
        _ => Ok(operand),
    };
    let (left, right) = (raise(pair[0])?, raise(pair[1])?);
    let dims = broadcast_dims(&left.dims(), &right.dims());
    let spread = |operand: Array<'b>| operand.map_parts(|part| part.broadcast_to(&dims));
    Ok([spread(left)?, spread(right)?])
}

/// The largest elements along the last axis, and their `i32` indices. Of equals, the first comes first.
pub fn top_k(input: Tensor<'_>, count: usize) -> Result<[Tensor<'_>; 2]> {
    ensure!(input.rank() > 0, InvalidArgument, "cannot take the top of the scalar {}", input.ty());
    let (builder, element, axis) = (input.builder(), input.element(), input.rank() - 1);
    let greater = ScalarOp::Compare { comparison: Comparison::Gt, total_order: element.is_float() };
    let comparator = builder.scalar_function(&[element, element, Element::I32, Element::I32], |scalars| {
        Ok(vec![builder.map(greater, &scalars[..2])?])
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
