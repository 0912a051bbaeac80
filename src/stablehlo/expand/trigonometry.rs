//! Circular and hyperbolic functions and their inverses, on real or complex numbers.
//!
//! The complex inverses follow Kahan, "Branch cuts for complex elementary functions" (1987).

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::floats::HUGE;
use super::{Array, complex};
use crate::ir::{Tensor, Unary};

/// `-i f(i z)`, which turns an odd hyperbolic function into its circular twin, and back.
pub fn rotated<'b>(z: Array<'b>, function: fn(Array<'b>) -> Array<'b>) -> Array<'b> {
    -function(z.times_i()).times_i()
}

/// `sinh x` and `cosh x`, each over the third value, which keeps them from overflowing early.
fn hyperbolic(x: Tensor<'_>) -> [Tensor<'_>; 3] {
    let large = x.abs().gt(40.0);
    let less_one = x.abs().replace_where(large, x.abs() * 0.5).expm1();
    let power = less_one + 1.0;
    let fraction = less_one / power;
    [
        (0.5 * (less_one + fraction)).replace_where(large, 0.5 * power).copy_sign(x),
        (1.0 + 0.5 * less_one * fraction).replace_where(large, 0.5 * power),
        power.replace_where(!large, 1.0),
    ]
}

/// `a * b * scale`, but a zero stays zero beside an infinity.
fn scaled_product<'b>(a: Tensor<'b>, b: Tensor<'b>, scale: Tensor<'b>) -> Tensor<'b> {
    let product = a * b * scale;
    product.replace_where(product.is_nan() & (a.equal(0.0) | b.equal(0.0)), 0.0)
}

pub fn sinh(z: Array<'_>) -> Array<'_> {
    let [sinh, cosh, scale] = hyperbolic(z.re);
    let Some(y) = z.im else { return (sinh * scale).into() };
    Array::new(scaled_product(sinh, y.cos(), scale), scaled_product(cosh, y.sin(), scale))
}

pub fn cosh(z: Array<'_>) -> Array<'_> {
    let [sinh, cosh, scale] = hyperbolic(z.re);
    let Some(y) = z.im else { return (cosh * scale).into() };
    Array::new(cosh * y.cos() * scale, scaled_product(sinh, y.sin(), scale))
}

pub fn tanh(z: Array<'_>) -> Array<'_> {
    let (x, y) = (z.re, z.imag());
    let ([sinh, cosh, _], sin, cos) = (hyperbolic(x), y.sin(), y.cos());
    let near = Array::new(sinh * cosh, sin * cos) / (sinh * sinh + cos * cos);
    let decay = (4.0 * sin * cos * (-2.0 * x.abs()).exp()).replace_where(x.is_infinite(), 0.0);
    near.replace_where(x.abs().gt(20.0), Array::new(x.sign().replace_where(decay.is_nan(), decay), decay))
}

pub fn tan(z: Array<'_>) -> Array<'_> {
    if z.is_complex() { rotated(z, tanh) } else { z.re.unary(Unary::Tan).into() }
}

pub fn asin(z: Array<'_>) -> Array<'_> {
    let x = z.re;
    let Some(y) = z.im else { return x.atan2(((1.0 - x) * (1.0 + x)).sqrt()).into() };
    let (below, above) = (complex::sqrt(-z + 1.0), complex::sqrt(z + 1.0));
    let far = Array::new(y.abs(), (complex::log_abs(z) + LN_2).copy_sign(y));
    let near = Array::new((below * above).re, real_asinh((below.conj() * above).imag()));
    let chosen = near.replace_where(is_huge(z), far);
    Array::new(x.atan2(chosen.re), chosen.imag())
}

pub fn acos(z: Array<'_>) -> Array<'_> {
    let x = z.re;
    let Some(y) = z.im else { return ((1.0 - x) * (1.0 + x)).sqrt().atan2(x).into() };
    let near = 2.0 * complex::sqrt(-z + 1.0).re.atan2(complex::sqrt(z + 1.0).re);
    Array::new(near.replace_where(is_huge(z), y.abs().atan2(x)), -asin(z).imag())
}

pub fn atan(z: Array<'_>) -> Array<'_> {
    if z.is_complex() { rotated(z, atanh) } else { z.re.atan2(1.0).into() }
}

pub fn asinh(z: Array<'_>) -> Array<'_> {
    if z.is_complex() { rotated(z, asin) } else { real_asinh(z.re).into() }
}

fn real_asinh(x: Tensor<'_>) -> Tensor<'_> {
    let size = x.abs();
    log1p_or_doubled(size + size * size / (1.0 + (1.0 + size * size).sqrt()), size).copy_sign(x)
}

pub fn acosh(z: Array<'_>) -> Array<'_> {
    let x = z.re;
    let Some(y) = z.im else {
        let excess = (x - 1.0) + ((x - 1.0) * (x + 1.0)).sqrt();
        return log1p_or_doubled(excess, x).replace_where(x.lt(1.0), f64::NAN).into();
    };
    let angle = acos(z);
    Array::new(angle.imag().abs(), angle.re.copy_sign(y))
}

/// `log(1 + excess)`, which is `log(2 x)` once `x` is huge.
fn log1p_or_doubled<'b>(excess: Tensor<'b>, x: Tensor<'b>) -> Tensor<'b> {
    let huge = x.gt(HUGE);
    let log = excess.replace_where(huge, x - 1.0).log1p();
    log.replace_where(huge, log + LN_2)
}

pub fn atanh(z: Array<'_>) -> Array<'_> {
    let (x, size) = (z.re, z.re.abs());
    let gap = 1.0 - size;
    let Some(y) = z.im else { return (0.5 * (2.0 * size / gap).log1p()).copy_sign(x).into() };
    // At the poles the square of a tiny y would vanish.
    let re = (0.25 * (4.0 * size / (gap * gap + y * y)).log1p())
        .replace_where(gap.equal(0.0) & y.abs().lt(1.0 / HUGE), 0.5 * (LN_2 - y.abs().log()))
        .replace_where(is_huge(z), (size / z.abs() / z.abs()).replace_where(z.abs().is_infinite(), 0.0));
    let im = (0.5 * (2.0 * y).atan2(gap * (1.0 + size) - y * y))
        .replace_where((size + y.abs()).gt(HUGE * HUGE), FRAC_PI_2);
    Array::new(re.copy_sign(x), im.copy_sign(y))
}

fn is_huge(z: Array<'_>) -> Tensor<'_> {
    z.re.abs().gt(HUGE) | z.imag().abs().gt(HUGE)
}
