//! Logarithms. With `x = m 2^n` and `m` near one, `log m = 2 atanh(s)` for `s = (m - 1) / (m + 1)`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::decompose;
use super::tables::{LN_2_PARTS, LOG};
use crate::spirv::Value;

pub fn log(x: Value<'_>) -> Value<'_> {
    let (n, log_m) = split(x);
    with_special_values(x, add_octaves(n, log_m))
}

pub fn log2(x: Value<'_>) -> Value<'_> {
    let (n, log_m) = split(x);
    with_special_values(x, log_m.fma(LOG2_E, n))
}

pub fn log1p(x: Value<'_>) -> Value<'_> {
    let sum = x + 1.0;
    let (n, log_m) = split(sum);
    let lost = (x - (sum - 1.0)) / sum;
    sum.equal(1.0).select(x, with_special_values(sum, add_octaves(n, log_m + lost)))
}

/// `n` as a float, and `log m`.
fn split(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let (m, n) = decompose(x, FRAC_1_SQRT_2);
    let f = m - 1.0;
    let s = f / (m + 1.0);
    let z = s * s;
    // 2s = f - sf, and f is exact, so the division's error only touches a small term.
    (n.to_float(x.kind), s.fma(z.fma(LOG.at(z), -f), f))
}

fn add_octaves<'b>(n: Value<'b>, log_m: Value<'b>) -> Value<'b> {
    LN_2_PARTS.of(n).iter().rfold(log_m, |sum, &part| n.fma(part, sum))
}

fn with_special_values<'b>(x: Value<'b>, logarithm: Value<'b>) -> Value<'b> {
    let not_positive = x.equal(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN);
    x.gt(0.0).select(x.lt(f64::INFINITY).select(logarithm, x), not_positive)
}
