//! The exponential and its relatives. Each writes its argument as `n ln 2 + r`, with `r` small.

use std::f64::consts::{LN_2, LOG2_E};

use super::tables::{EXP, LN_2_PARTS};
use super::{clamp, nearest_integer, scale};
use crate::spirv::Value;

pub fn exp(x: Value<'_>) -> Value<'_> {
    let limit = saturating_exponent(x) * LN_2;
    let (n, r) = reduce(clamp(x, -limit, limit));
    scale(small_expm1(r) + 1.0, n)
}

pub fn exp2(x: Value<'_>) -> Value<'_> {
    let x = clamp(x, -saturating_exponent(x), saturating_exponent(x));
    let (n, integer) = nearest_integer(x);
    scale(small_expm1((x - n) * LN_2) + 1.0, integer)
}

pub fn expm1(x: Value<'_>) -> Value<'_> {
    // Just past overflow, where half of 2^n is still finite.
    let (n, r) = reduce(clamp(x, -40.0, x.by_precision(88.9, 709.9)));
    let half = x.power_of_two(n - 1);
    x.abs().lt(1e-20).select(x, half.fma(small_expm1(r), half - 0.5) * 2.0)
}

pub fn logistic(x: Value<'_>) -> Value<'_> {
    x.like(1.0) / (exp(-x) + 1.0)
}

pub fn tanh(x: Value<'_>) -> Value<'_> {
    let doubled = x.abs() * 2.0;
    let (n, r) = reduce(doubled.gt(40.0).select(x.like(40.0), doubled));
    let power = x.power_of_two(n);
    let grown = power.fma(small_expm1(r), power - 1.0);
    (grown / (grown + 2.0)).times_sign_of(x)
}

/// Two to this power is infinite, and its reciprocal is zero.
pub fn saturating_exponent(x: Value<'_>) -> f64 {
    x.by_precision(160.0, 1100.0)
}

/// The integer `n`, and `r`.
fn reduce(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let (n, integer) = nearest_integer(x * LOG2_E);
    (integer, LN_2_PARTS.of(x).iter().fold(x, |rest, part| n.fma(-part, rest)))
}

fn small_expm1(r: Value<'_>) -> Value<'_> {
    (r * r).fma(EXP.at(r), r)
}
