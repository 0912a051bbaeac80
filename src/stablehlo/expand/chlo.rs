//! The elementwise operations of the CHLO dialect, by name.

use super::array::broadcast_dims;
use super::{Array, bitwise, special, trigonometry};
use crate::error::{Result, bail, ensure};
use crate::ir::Tensor;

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
        "mulhi" => ExactPair(bitwise::multiply_high),
        "next_after" => ExactPair(bitwise::next_after),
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
