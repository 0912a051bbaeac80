//! Roots, and the exact remainder.

use rspirv::spirv::GlslStd450Op as Glsl;

use super::{decompose, round_even, scale};
use crate::spirv::Value;
use crate::spirv::code::{Op, Type};

pub fn rsqrt(x: Value<'_>) -> Value<'_> {
    if x.kind == Type::F32 { x.unary(Op::Glsl(Glsl::InverseSqrt)) } else { x.like(1.0) / x.sqrt() }
}

pub fn cbrt(x: Value<'_>) -> Value<'_> {
    const OFFSET: u32 = 400;
    let (significand, exponent) = decompose(x.abs(), 1.0);
    let positive = exponent + 3 * OFFSET;
    let cube = significand * x.power_of_two(positive % 3);
    // The guess is within 4% from 1 to 8, and each of Newton's steps squares the error.
    let guess = cube.fma(-0.0127, 0.2507).fma(cube, 0.7930);
    let root =
        (0..x.by_precision(3, 4)).fold(guess, |root, _| (cube / (root * root) - root).fma(1.0 / 3.0, root));
    let root = (root * x.power_of_two(positive / 3 - OFFSET)).times_sign_of(x);
    (x.is_finite() & x.not_equal(0.0)).select(root, x)
}

/// Has the sign of `x`. It is long division, with digits short enough that every product is exact.
pub fn remainder<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (builder, layout) = (x.builder, x.layout());
    let ((dividend, x_exponent), (divisor, y_exponent)) = (decompose(x.abs(), 1.0), decompose(y.abs(), 1.0));
    let divides = x.is_finite() & y.abs().gt(0.0) & x.abs().ge(y.abs());
    let (rest, gap) =
        (builder.register(dividend), builder.register(divides.select(x_exponent - y_exponent, 0)));
    let (digit_bits, high) = (x.by_precision(11, 25), divisor.leading_half());
    let step = || {
        let bits = gap.get().min(digit_bits);
        let shifted = rest.get() * x.power_of_two(bits);
        let digit = round_even(shifted / divisor);
        rest.set(shifted - digit * high - digit * (divisor - high));
        gap.set(gap.get() - bits);
        gap.get().not_equal(0)
    };
    let widest_gap = (1 << layout.exponent_bits) + layout.mantissa_bits;
    builder.repeat_while(widest_gap.div_ceil(digit_bits), step, || ());
    let rest = rest.get().lt(0.0).select(rest.get() + divisor, rest.get().abs());
    divides.select(scale(rest, y_exponent).times_sign_of(x), x.abs().lt(y.abs()).select(x, f64::NAN))
}
