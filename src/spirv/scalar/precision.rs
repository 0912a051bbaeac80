//! StableHLO's `reduce_precision`, on the bits of a float of any format.

use super::Scalar;
use super::compare::less;
use crate::ir::{Binary, Element, Specials};

/// Rounds the significand to even, then sends exponents out of range to infinity or zero.
pub fn reduce_precision(x: Scalar<'_>, exponent_bits: u32, mantissa_bits: u32) -> Scalar<'_> {
    let layout = x.format().layout();
    if layout.specials != Specials::Ieee {
        let exponent_bits = if exponent_bits < layout.exponent_bits { exponent_bits } else { 8 };
        return reduce_precision(x.convert(Element::F32), exponent_bits, mantissa_bits).convert(x.element);
    }
    let mut bits = x.bitcast(Element::Unsigned(x.element.bits() as u8));
    let like = move |constant| bits.like(constant);
    if mantissa_bits < layout.mantissa_bits {
        let dropped = u64::from(layout.mantissa_bits - mantissa_bits);
        let odd = bits.binary(Binary::ShiftRightLogical, like(dropped)).binary(Binary::And, like(1));
        let bias = odd.binary(Binary::Add, like((1 << (dropped - 1)) - 1));
        bits = bits.binary(Binary::Add, bias).binary(Binary::And, like(u64::MAX << dropped));
    }
    if exponent_bits < layout.exponent_bits {
        let (bias, reach, infinity) =
            (layout.bias as u64, (1 << (exponent_bits - 1)) - 1, like(layout.largest() + 1));
        let (exponent, sign) =
            (bits.binary(Binary::And, infinity), bits.binary(Binary::And, like(layout.sign_bit())));
        let overflows = less(like((bias + reach) << layout.mantissa_bits), exponent);
        bits = Scalar::select(overflows, sign.binary(Binary::Or, infinity), bits);
        bits = Scalar::select(less(like((bias - reach) << layout.mantissa_bits), exponent), bits, sign);
    }
    // Without a mantissa there is no NaN, and StableHLO's interpreter gives infinity.
    let nan = if mantissa_bits == 0 { x.like(layout.largest() + 1) } else { x };
    Scalar::select(x.real().is_nan(), nan, bits.bitcast(x.element))
}
