//! `x^y` as `2^(y log2 x)`. The exponent magnifies the logarithm's error, so both are kept as pairs.

use std::f64::consts::FRAC_1_SQRT_2;

use super::exponential::saturating_exponent;
use super::pair::Pair;
use super::tables::{EXP, LN_2_PARTS, POW, POW_FACTOR_PARTS};
use super::{clamp, decompose, nearest_integer, scale, trunc};
use crate::spirv::Value;

pub fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if y.equal(2.0).as_constant() == Some(1) {
        return x * x;
    }
    // Any larger exponent is even, and saturates unless the base is one.
    let y = clamp(y, -1e30, 1e30);
    let (large, small) = Pair::sum(y, &[]).product_terms(log2(x.abs()));
    let (is_zero, is_infinite) = (x.equal(0.0), x.abs().equal(f64::INFINITY));
    let extreme = is_zero.equal(y.lt(0.0)).select(x.like(f64::INFINITY), 0.0);
    let magnitude = (is_zero | is_infinite).select(extreme, exp2(large, small));

    let is_whole = |number: Value<'b>| trunc(number).equal(number);
    let is_odd = is_whole(y) & y.abs().ge(1.0) & !is_whole(y * 0.5);
    let is_undefined = x.is_nan() | y.is_nan() | (x.lt(0.0) & !is_infinite & !is_whole(y));
    let power = is_undefined.select(x.like(f64::NAN), is_odd.select(magnitude.times_sign_of(x), magnitude));
    (y.equal(0.0) | x.equal(1.0)).select(x.like(1.0), power)
}

/// With `x = m 2^n` and `s = (m - 1) / (m + 1)`, this is `n + 2 / (3 ln 2) s (3 + s^2 + ...)`.
fn log2(x: Value<'_>) -> Pair<'_> {
    let (m, n) = decompose(x, FRAC_1_SQRT_2);
    let (numerator, denominator) = (m - 1.0, Pair::sum(x.like(1.0), &[m]));
    let quotient = numerator / (m + 1.0);
    let high = quotient.leading_half();
    let s = Pair { high, low: (numerator - high * denominator.high - high * denominator.low) / (m + 1.0) };
    let z = s.rounded() * s.rounded();
    let tail = (z * z).fma(POW.at(z), s.low * (s.rounded() + high));
    let series = Pair::sum(x.like(3.0), &[high * high, tail]);
    let (large, small) = (s * series).product_terms(Pair::constant(&POW_FACTOR_PARTS, x));
    Pair::sum(n.to_float(x.kind), &[large, small])
}

/// `2^(large + small)`. Only the last addition rounds by much, so that exact powers come out exactly.
fn exp2<'b>(large: Value<'b>, small: Value<'b>) -> Value<'b> {
    let limit = saturating_exponent(large);
    let (large, small) = (clamp(large, -limit, limit), large.abs().lt(limit).select(small, 0.0));
    let (n, exponent) = nearest_integer(large + small);
    let r = Pair::sum(large - n, &[small]) * Pair::constant(&LN_2_PARTS, n);
    let (head, whole) = (r.high + 1.0, r.rounded());
    let tail = (r.high - (head - 1.0)) + (whole * whole).fma(EXP.at(whole), r.low);
    scale(head + tail, exponent)
}
