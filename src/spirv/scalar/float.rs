//! Arithmetic on floats of every format.

use super::Scalar;
use crate::ir::{Binary, Element, Specials, Unary};
use crate::spirv::code::Type;
use crate::spirv::real::SIGN;
use crate::spirv::{Value, math};

pub fn unary<'b>(op: Unary, operand: Scalar<'b>) -> Scalar<'b> {
    let layout = operand.format().layout();
    if operand.low.kind == Type::U32 && layout.specials == Specials::Ieee {
        let on_bits = |change: fn(Value<'b>, u32) -> Value<'b>| Scalar {
            widened: operand.widened.map(|real| change(real.to_bits(), SIGN).bits_to_f32()),
            ..operand.with(change(operand.low, layout.sign_bit() as u32))
        };
        match op {
            Unary::Abs => return on_bits(|bits, sign| bits & (sign - 1)),
            Unary::Negate => return on_bits(|bits, sign| bits ^ sign),
            _ => {}
        }
    }
    let x = operand.real();
    let result = match op {
        Unary::IsFinite => return Scalar::from_value(Element::Bool, x.is_finite()),
        Unary::Abs => x.abs(),
        Unary::Negate => -x,
        Unary::Sign => x.abs().gt(0.0).select(x.like(1.0).times_sign_of(x), x),
        Unary::Ceil => math::ceil(x),
        Unary::Floor => math::floor(x),
        Unary::RoundEven => math::round_even(x),
        Unary::RoundAwayFromZero => math::round_away_from_zero(x),
        Unary::Sqrt => math::sqrt(x),
        Unary::Rsqrt => math::rsqrt(x),
        Unary::Cbrt => math::cbrt(x),
        Unary::Exp => math::exp(x),
        Unary::Exp2 => math::exp2(x),
        Unary::Expm1 => math::expm1(x),
        Unary::Log => math::log(x),
        Unary::Log2 => math::log2(x),
        Unary::Log1p => math::log1p(x),
        Unary::Logistic => math::logistic(x),
        Unary::Sin => math::sin(x),
        Unary::Cos => math::cos(x),
        Unary::Tan => math::tan(x),
        Unary::Tanh => math::tanh(x),
        Unary::Not | Unary::CountLeadingZeros | Unary::CountOnes => {
            unreachable!("{op:?} does not take floats")
        }
    };
    Scalar::from_real(operand.format(), result)
}

pub fn binary<'b>(op: Binary, left: Scalar<'b>, right: Scalar<'b>) -> Scalar<'b> {
    let (format, a, b) = (left.format(), left.real(), right.real());
    let result = match op {
        Binary::Max | Binary::Min => {
            let (left, right) = if a.constant_bits().is_some() { (right, left) } else { (left, right) };
            return Scalar::select(second_wins(left.real(), right.real(), op == Binary::Max), right, left);
        }
        Binary::Add => return Scalar::from_arithmetic(format, hide_zero(a) + hide_zero(b)),
        Binary::Subtract => return Scalar::from_arithmetic(format, hide_zero(a) - hide_zero(b)),
        Binary::Multiply => return Scalar::from_arithmetic(format, hide_zero(a) * hide_zero(b)),
        Binary::Divide => math::divide(hide_zero(a), hide_zero(b)),
        Binary::Remainder => math::remainder(a, b),
        Binary::Power => math::pow(a, b),
        Binary::Atan2 => math::atan2(hide_zero(a), hide_zero(b)),
        _ => unreachable!("{op:?} does not take floats"),
    };
    Scalar::from_real(format, result)
}

pub fn fma<'b>(a: Scalar<'b>, b: Scalar<'b>, c: Scalar<'b>) -> Scalar<'b> {
    Scalar::from_arithmetic(a.format(), hide_zero(a.real()).fma(hide_zero(b.real()), hide_zero(c.real())))
}

/// Whether `b` is the maximum, or else the minimum, when NaN beats everything and -0 is below +0.
fn second_wins<'b>(a: Value<'b>, b: Value<'b>, maximum: bool) -> Value<'b> {
    let (low, high) = if maximum { (a, b) } else { (b, a) };
    let wins_ties = if maximum { !b.is_negative() } else { b.is_negative() };
    // Against a constant this folds to one comparison.
    b.is_nan() | wins_ties.select(low.le(high), low.lt(high))
}

/// Hides a constant zero, or a driver may simplify `x * 0` and `x + 0` as if there were no NaN, infinity or
/// -0. See `test_exact_operations_keep_nan_infinity_and_signed_zero` in tests/test_maths.py.
fn hide_zero(x: Value<'_>) -> Value<'_> {
    if x.constant_bits().is_some() && x.equal(0.0).as_constant() == Some(1) { x.hidden() } else { x }
}
