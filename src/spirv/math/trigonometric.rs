//! Circular functions.

use std::f64::consts::{FRAC_PI_2, PI};

use super::angles::quarter_turns;
use super::divide;
use super::tables::{ATAN, COS, SIN};
use crate::spirv::Value;

pub fn sin(x: Value<'_>) -> Value<'_> {
    let (quadrant, r) = quarter_turns(x.abs());
    turned_sin(quadrant, r).times_sign_of(x)
}

pub fn cos(x: Value<'_>) -> Value<'_> {
    let (quadrant, r) = quarter_turns(x.abs());
    turned_sin(quadrant + 1, r)
}

pub fn tan(x: Value<'_>) -> Value<'_> {
    let (quadrant, r) = quarter_turns(x.abs());
    divide(turned_sin(quadrant, r), turned_sin(quadrant + 1, r)).times_sign_of(x)
}

pub fn atan2<'b>(y: Value<'b>, x: Value<'b>) -> Value<'b> {
    let is_steep = y.abs().gt(x.abs());
    let (short, long) = (is_steep.select(x.abs(), y.abs()), is_steep.select(y.abs(), x.abs()));
    // A GPU divides by multiplying with the reciprocal, which must be a normal number.
    let factor = long.gt(1e30).select(x.like(0.25), long.lt(1e-30).select(x.like(1e9), 1.0));
    let slope =
        short.equal(long).select(long.equal(0.0).select(x.like(0.0), 1.0), short * factor / (long * factor));
    let z = slope * slope;
    let angle = (slope * z).fma(ATAN.at(z), slope);
    let angle = is_steep.select(x.like(FRAC_PI_2) - angle, angle);
    x.is_negative().select(x.like(PI) - angle, angle).times_sign_of(y)
}

/// The sine of a small angle plus some quarter turns.
fn turned_sin<'b>(quadrant: Value<'b>, r: Value<'b>) -> Value<'b> {
    let z = r * r;
    let (sine, cosine) = ((r * z).fma(SIN.at(z), r), z.fma(COS.at(z), 1.0));
    (quadrant & 1).equal(0).select(sine, cosine).times_sign_of(quadrant << 30)
}
