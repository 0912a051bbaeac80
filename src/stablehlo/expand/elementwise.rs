//! StableHLO's elementwise operations, on real or complex operands.

use std::f64::consts::LN_2;

use super::{Array, complex, trigonometry};
use crate::error::{Result, ensure, error};
use crate::ir::{Binary, Builder, Comparison, Element, ScalarOp, Tensor, Unary};

/// As in [`Builder::map`], an operand of rank zero is broadcast.
pub fn elementwise<'b>(builder: &'b Builder, op: ScalarOp, operands: &[Array<'b>]) -> Result<Array<'b>> {
    match (op, operands) {
        (ScalarOp::Convert(to), [operand]) => return Ok(operand.convert(to)),
        (ScalarOp::Bitcast(to), [operand]) => return operand.bitcast(to),
        _ if !operands.iter().any(|operand| operand.is_complex()) => {
            return Ok(builder.map(op, &Array::flatten(operands))?.into());
        }
        _ => {}
    }
    let refusal = || {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty().to_string()).collect();
        error!(InvalidArgument, "{op:?} cannot take ({})", types.join(", "))
    };
    let dims = operands.iter().map(|operand| operand.dims()).max_by_key(Vec::len).unwrap_or_default();
    let spread = |operand: &Array<'b>| {
        ensure!(operand.re.rank() == 0 || operand.dims() == dims, InvalidArgument, "{}", refusal());
        operand.map_parts(|part| part.broadcast_to(&dims))
    };
    let result = match (op, &operands.iter().map(spread).collect::<Result<Vec<_>>>()?[..]) {
        (ScalarOp::Unary(op), &[z]) => unary(op, z),
        (_, [.., a, b]) if a.element() != b.element() => None,
        (ScalarOp::Binary(op), &[a, b]) => binary(op, a, b),
        (ScalarOp::Compare { comparison, .. }, &[a, b]) => Some(compare(comparison, a, b).into()),
        (ScalarOp::Select, &[condition, a, b]) if condition.element() == Element::Bool => {
            Some(b.replace_where(condition.re, a))
        }
        _ => None,
    };
    result.ok_or_else(refusal)
}

fn unary(op: Unary, z: Array<'_>) -> Option<Array<'_>> {
    Some(match op {
        Unary::Abs => z.abs().into(),
        Unary::Negate => -z,
        Unary::Sign => (z / z.abs()).replace_where(complex::is_zero(z), z),
        Unary::Sqrt => complex::sqrt(z),
        Unary::Rsqrt => complex::rsqrt(z),
        Unary::Cbrt => complex::polar(z.abs().unary(Unary::Cbrt), complex::argument(z) / 3.0),
        Unary::Exp => complex::exp(z),
        Unary::Exp2 => complex::polar(z.re.unary(Unary::Exp2), z.imag() * LN_2),
        Unary::Expm1 => complex::expm1(z),
        Unary::Log => complex::log(z),
        Unary::Log2 => complex::log(z) / LN_2,
        Unary::Log1p => complex::log1p(z),
        Unary::Logistic => Array::from(z.re.full_like(1.0)) / (complex::exp(-z) + 1.0),
        Unary::Sin => trigonometry::rotated(z, trigonometry::sinh),
        Unary::Cos => trigonometry::cosh(z.times_i()),
        Unary::Tan => trigonometry::tan(z),
        Unary::Tanh => trigonometry::tanh(z),
        _ => return None,
    })
}

fn binary<'b>(op: Binary, a: Array<'b>, b: Array<'b>) -> Option<Array<'b>> {
    Some(match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Max => b.replace_where(compare(Comparison::Ge, a, b), a),
        Binary::Min => b.replace_where(compare(Comparison::Le, a, b), a),
        Binary::Power => complex::pow(a, b),
        Binary::Atan2 => -complex::log((b + a.times_i()) / complex::sqrt(a * a + b * b)).times_i(),
        _ => return None,
    })
}

/// The order is by real part, and then by imaginary part.
fn compare<'b>(comparison: Comparison, a: Array<'b>, b: Array<'b>) -> Tensor<'b> {
    a.re.equal(b.re).select(a.imag().compare(comparison, b.imag()), a.re.compare(comparison, b.re))
}
