//! Arithmetic on integers of up to 32 bits, defined for every operand as XLA defines it.

use rspirv::spirv::Op as Core;

use super::Scalar;
use super::compare::{equal, less};
use crate::ir::{Binary, Unary};
use crate::spirv::Value;
use crate::spirv::code::{Input, Op, Type};

pub fn unary(op: Unary, operand: Scalar<'_>) -> Scalar<'_> {
    let (x, signed) = (operand.value(), operand.is_signed());
    let result = match op {
        Unary::Abs if signed => x.signed_max(-x),
        Unary::Abs => x,
        Unary::Negate => -x,
        Unary::Sign if signed => x.signed_clamp(-1, 1),
        Unary::Sign => x.min(1),
        Unary::Not => !x,
        Unary::CountLeadingZeros => operand.to_stored().0.leading_zeros() - (32 - operand.element.bits()),
        Unary::CountOnes => operand.to_stored().0.count_ones(),
        _ => unreachable!("{op:?} does not take integers"),
    };
    Scalar::from_stored(operand.element, result, None)
}

pub fn binary<'b>(op: Binary, left: Scalar<'b>, right: Scalar<'b>) -> Scalar<'b> {
    let (a, b, signed, bits) = (left.value(), right.value(), left.is_signed(), left.element.bits());
    let result = match op {
        // These cannot leave the type's range.
        Binary::And => return left.with(mask(a, b)),
        Binary::Or => return left.with(a | b),
        Binary::Xor => return left.with(a ^ b),
        Binary::Max => return left.with(if signed { a.signed_max(b) } else { a.max(b) }),
        Binary::Min => return left.with(if signed { a.signed_min(b) } else { a.min(b) }),
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => b.not_equal(0).select(quotient(a, b, signed), u32::MAX),
        Binary::Remainder if signed => a - quotient(a, b, signed) * b,
        Binary::Remainder => b.equal(0).select(a, a % b.max(1)),
        Binary::ShiftLeft => b.lt(bits).select(a << (b & 31), 0),
        Binary::ShiftRightLogical => b.lt(bits).select(left.to_stored().0 >> (b & 31), 0),
        Binary::ShiftRightArithmetic => (a << (32 - bits)).signed_shift_right(b.min(bits - 1) + (32 - bits)),
        Binary::Power | Binary::Atan2 => unreachable!("{op:?} is not an instruction on integers"),
    };
    Scalar::from_stored(left.element, result, None)
}

/// `a & b`, with a constant hidden from a driver that has the quirk `miscompiles_masks`.
pub fn mask<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let hide = |value: Value<'b>| match value.as_constant() {
        Some(_) if value.kind == Type::U32 && value.builder.target().quirks.miscompiles_masks => {
            value ^ value.builder.input(Input::HiddenZero)
        }
        _ => value,
    };
    hide(a) & hide(b)
}

/// Divides by one where the division is undefined, which is also the answer for the lowest value over -1.
fn quotient<'b>(a: Value<'b>, b: Value<'b>, signed: bool) -> Value<'b> {
    if !signed {
        return a / b.max(1);
    }
    let undefined = b.equal(0) | (b.equal(u32::MAX) & a.equal(1 << 31));
    a.binary(Op::Core(Core::SDiv), undefined.select(b.like(1), b))
}

/// By repeated squaring, for integers of any width.
pub fn power<'b>(base: Scalar<'b>, exponent: Scalar<'b>) -> Scalar<'b> {
    let (builder, zero, one) = (base.low.builder, base.like(0), base.like(1));
    let is_odd = |number: Scalar<'b>| (number.low & 1).not_equal(0);
    let negative = less(exponent, zero);
    let [product, square, rest] =
        [one, base, Scalar::select(negative, zero, exponent)].map(|x| builder.variable(x));
    let step = || {
        let (factor, bits) = (square.get(), rest.get());
        product.set(product.get().binary(Binary::Multiply, Scalar::select(is_odd(bits), factor, one)));
        square.set(factor.binary(Binary::Multiply, factor));
        rest.set(bits.binary(Binary::ShiftRightLogical, one));
        !equal(rest.get(), zero)
    };
    builder.repeat_while(base.element.bits(), step, || ());
    // A negative power rounds to zero unless the base is 1 or -1.
    let is_unit = equal(base, one) | equal(base, base.like(u64::MAX));
    let reciprocal = Scalar::select(is_unit, Scalar::select(is_odd(exponent), base, one), zero);
    Scalar::select(negative, reciprocal, product.get())
}
