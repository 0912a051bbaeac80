//! Conversions between element types. Those to floats round once, and those from floats saturate.

use rspirv::spirv::Op as Core;

use super::compare::equal;
use super::{Scalar, Wide};
use crate::ir::{Element, Float};
use crate::spirv::code::Type;
use crate::spirv::{Value, math};

const WORD: f64 = (1u64 << 32) as f64;

pub fn convert(x: Scalar<'_>, to: Element) -> Scalar<'_> {
    let constant = |value| x.low.builder.constant(to, to.encode(value));
    match (x.element, to) {
        _ if x.element == to => x,
        (Element::Bool, _) => Scalar::select(x.low, constant(1.0), constant(0.0)),
        (Element::Float(_), Element::Bool) => Scalar::from_value(to, x.real().not_equal(0.0)),
        (_, Element::Bool) => Scalar::from_value(to, !equal(x, x.like(0))),
        (_, Element::Float(format @ (Float::F16 | Float::BF16))) if is_exact_in(x, format) => {
            Scalar::from_exact(
                format,
                if x.element.is_float() { x.real() } else { x.low.to_float(Type::F32) },
            )
        }
        (Element::Float(_), Element::Float(format)) => Scalar::from_real(format, x.real()),
        (Element::Float(_), _) => float_to_integer(x.real(), to),
        (_, Element::Float(format)) => Scalar::from_real(format, integer_to_real(x, format)),
        _ => Scalar::from_wide(to, x.wide()),
    }
}

/// Whether f16 or bf16 holds every value that `x` can have, as it does those of quantized weights.
fn is_exact_in(x: Scalar<'_>, format: Float) -> bool {
    match x.element {
        Element::Float(from) => {
            from.bits() <= 8
                && from.decode(from.layout().largest()) < format.decode(format.layout().largest())
        }
        _ => is_within(x, 2 << format.layout().mantissa_bits),
    }
}

/// Whether an integer is known to be one word, and no further than `reach` from zero.
fn is_within(x: Scalar<'_>, reach: i64) -> bool {
    let [low, high] = x.low.signed_bounds();
    let is_bounded = high <= reach && low >= if x.is_signed() { -reach } else { 0 };
    x.high.is_none() && (is_bounded || 1 << x.element.bits() <= reach)
}

fn float_to_integer(x: Value<'_>, to: Element) -> Scalar<'_> {
    let signed = matches!(to, Element::Signed(_));
    let end = 1i128 << (to.bits() - u32::from(signed));
    let lowest = if signed { -end } else { 0 };
    let (too_high, too_low) = (x.ge(end as f64), x.le(lowest as f64));
    // NaN is not in range either, and so becomes zero.
    let x = (x.lt(end as f64) & x.gt(lowest as f64)).select(x, 0.0);
    let converted = if to.bits() == 64 {
        let high = math::floor(x.abs() * WORD.recip());
        let [low, high] = [x.abs() - high * WORD, high].map(|word| word.cast(Core::ConvertFToU, Type::U32));
        let magnitude = Wide { low, high };
        Scalar::from_wide(to, Wide::select(x.is_negative(), -magnitude, magnitude))
    } else {
        Scalar::from_value(
            to,
            if to == Element::U32 { x.cast(Core::ConvertFToU, Type::U32) } else { x.to_integer() },
        )
    };
    let [lowest, highest] = [lowest, end - 1].map(|limit| converted.like(limit as u64));
    Scalar::select(too_high, highest, Scalar::select(too_low, lowest, converted))
}

/// A number that rounds to the same value of the format as the integer does.
fn integer_to_real(x: Scalar<'_>, format: Float) -> Value<'_> {
    let (signed, kind) = (x.is_signed(), if format == Float::F64 { Type::F64 } else { Type::F32 });
    let is_narrow = format.bits() < 32;
    if is_within(x, 1 << 24) || (x.element == Element::I32 && !is_narrow) {
        return x.low.to_float(kind);
    }
    if format == Float::F64 {
        let low = x.low.cast(Core::ConvertUToF, kind);
        let convert = if signed { Core::ConvertSToF } else { Core::ConvertUToF };
        return x.high.map_or(low, |high| high.cast(convert, kind) * WORD + low);
    }
    // Bits that are cut off leave a one in the last place that is kept, which breaks a false tie.
    let (mut word, excess) = if x.high.is_some() {
        let magnitude = x.wide().magnitude(signed);
        let spare = magnitude.high.leading_zeros();
        let Wide { low, high } = magnitude.shift_left(spare);
        (high | low.min(1), Some(spare.like(32) - spare))
    } else {
        (if signed { x.low.signed_max(-x.low) } else { x.low }, None)
    };
    if is_narrow {
        word = word.lt(1 << 24).select(word, (word | ((word & 0xff) + 0xff)) & !0xff);
    }
    // Both halves are exact, so their sum rounds once, however the driver would convert a whole unsigned
    // word.
    let real = (word >> 16).to_float(kind) * 65536.0 + (word & 0xffff).to_float(kind);
    let real = excess.map_or(real, |excess| real * real.power_of_two(excess));
    if signed { real.times_sign_of(x.wide().high) } else { real }
}
