//! Rounding to whole numbers, from the driver's `Floor` and from addition.
//!
//! Where the processor has no instruction as wide as its vector, lavapipe's `RoundEven` goes through an
//! integer: for f64 it rounds 1.5 to 1, and leaves numbers over 2^24 as they are. Mesa 22 also loses the
//! sign of a zero there. See `lp_build_round` and its neighbours in Mesa's `lp_bld_arit.c`.

use rspirv::spirv::GlslStd450Op as Glsl;

use crate::spirv::Value;
use crate::spirv::code::Op;
use crate::spirv::real::SIGN;

pub fn floor(x: Value<'_>) -> Value<'_> {
    with_sign_of(x.unary(Op::Glsl(Glsl::Floor)), x)
}

pub fn ceil(x: Value<'_>) -> Value<'_> {
    with_sign_of((-x).unary(Op::Glsl(Glsl::Floor)), x)
}

pub fn trunc(x: Value<'_>) -> Value<'_> {
    with_sign_of(x.abs().unary(Op::Glsl(Glsl::Floor)), x)
}

pub fn round_even(x: Value<'_>) -> Value<'_> {
    // Floats from here up have no fraction, so a sum that reaches them is rounded to a whole number.
    let first_whole = (1u64 << x.layout().mantissa_bits) as f64;
    with_sign_of(x.abs().lt(first_whole).select(x.abs() + first_whole - first_whole, x), x)
}

pub fn round_away_from_zero(x: Value<'_>) -> Value<'_> {
    let whole = trunc(x.abs());
    with_sign_of((x.abs() - whole).ge(0.5).select(whole + 1.0, whole), x)
}

fn with_sign_of<'b>(magnitude: Value<'b>, x: Value<'b>) -> Value<'b> {
    magnitude.with_top_word(magnitude.top_word() & !SIGN).times_sign_of(x)
}
