//! Maths functions of an `F32` or `F64` register, within 4 ULP and with IEEE 754's special values.
//!
//! The drivers' own are far less accurate, and there are none for f64. Each function here serves both
//! types. None needs `fma` to be fused, and each is right whether or not the device flushes subnormals.

mod algebraic;
mod angles;
mod division;
mod exponential;
mod logarithm;
mod pair;
mod power;
mod rounding;
mod tables;
mod trigonometric;

pub use algebraic::{cbrt, remainder, rsqrt};
pub use division::{divide, sqrt};
pub use exponential::{exp, exp2, expm1, logistic, tanh};
pub use logarithm::{log, log1p, log2};
pub use power::pow;
pub use rounding::{ceil, floor, round_away_from_zero, round_even, trunc};
pub use trigonometric::{atan2, cos, sin, tan};

use self::tables::Table;
use super::Value;

impl Table {
    fn of(&self, x: Value<'_>) -> &'static [f64] {
        x.by_precision(self.single, self.double)
    }

    /// Evaluates the table as a polynomial.
    fn at<'b>(&self, x: Value<'b>) -> Value<'b> {
        let coefficients = self.of(x);
        coefficients[1..].iter().fold(x.like(coefficients[0]), |sum, &coefficient| sum.fma(x, coefficient))
    }
}

/// Leaves NaN as it is.
fn clamp(x: Value<'_>, low: f64, high: f64) -> Value<'_> {
    x.lt(low).select(x.like(low), x.gt(high).select(x.like(high), x))
}

/// As a float and as an integer, for a number below 2^22. An addition leaves it in the low bits:
/// a conversion is undefined for NaN, and lavapipe does it lane by lane.
fn nearest_integer(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let shifter = x.like(1.5 * (1u64 << x.layout().mantissa_bits) as f64);
    let low_word =
        |value| if x.by_precision(true, false) { Value::to_bits(value) } else { Value::to_words(value).0 };
    (x + shifter - shifter, low_word(x + shifter) - low_word(shifter))
}

/// `x * 2^exponent`, for a signed exponent of up to twice the normal range.
fn scale<'b>(x: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    let half = exponent.signed_shift_right(1);
    x * x.power_of_two(half) * x.power_of_two(exponent - half)
}

/// Writes a positive finite number as `significand * 2^exponent`, with the significand from about
/// `lowest` up to twice that.
fn decompose(x: Value<'_>, lowest: f64) -> (Value<'_>, Value<'_>) {
    let subnormal = x.lt(x.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = subnormal.select(x * 2f64.powi(64), x);
    let exponent = (normal.top_word() - x.like(lowest).top_word()).signed_shift_right(x.exponent_shift());
    let significand = normal.with_top_word(normal.top_word() - (exponent << x.exponent_shift()));
    (significand, subnormal.select(exponent - 64, exponent))
}
