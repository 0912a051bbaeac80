//! Division, roots, exponentials and logarithms of complex numbers.
//!
//! No step overflows unless the result does, and the sign of a zero picks the side of a branch cut.

use super::Array;
use super::floats::compensated_sum;
use crate::ir::Tensor;

pub fn is_zero(z: Array<'_>) -> Tensor<'_> {
    z.re.equal(0.0) & z.imag().equal(0.0)
}

fn is_infinite(z: Array<'_>) -> Tensor<'_> {
    z.re.is_infinite() | z.imag().is_infinite()
}

pub fn argument(z: Array<'_>) -> Tensor<'_> {
    z.imag().atan2(z.re)
}

pub fn polar<'b>(radius: Tensor<'b>, angle: Tensor<'b>) -> Array<'b> {
    Array::new(radius * angle.cos(), (radius * angle.sin()).replace_where(angle.equal(0.0), angle))
}

pub fn hypot<'b>(x: Tensor<'b>, y: Tensor<'b>) -> Tensor<'b> {
    let (larger, ratio) = larger_and_ratio(x, y);
    (larger * (1.0 + ratio * ratio).sqrt()).replace_where(is_infinite(Array::new(x, y)), f64::INFINITY)
}

/// The larger magnitude, and the smaller one over it.
fn larger_and_ratio<'b>(x: Tensor<'b>, y: Tensor<'b>) -> (Tensor<'b>, Tensor<'b>) {
    let (larger, smaller) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
    (larger, (smaller / larger).replace_where(smaller.equal(larger), 1.0))
}

/// Smith's method, with C's rules for zeros and infinities.
pub fn divide<'b>(above: Array<'b>, below: Array<'b>) -> Array<'b> {
    // Multiplying both by i makes the divisor's real part the larger one.
    let steep = below.re.abs().lt(below.imag().abs());
    let [a, b] = [above, below].map(|z| z.replace_where(steep, z.times_i()));
    let ratio = b.imag() / b.re;
    let quotient = (a - a.times_i() * ratio) / (b.re + b.imag() * ratio);

    let is_finite = |z: Array<'b>| z.re.is_finite() & z.imag().is_finite();
    let direction =
        |z: Array<'b>| z.each_part(|part| part.is_infinite().convert(part.element()).copy_sign(part));
    let limit = quotient
        .replace_where(is_infinite(above) & is_finite(below), direction(above) * below.conj() * f64::INFINITY)
        .replace_where(is_finite(above) & is_infinite(below), above * direction(below).conj() * 0.0)
        .replace_where(is_zero(below), above * below.re.full_like(f64::INFINITY).copy_sign(below.re));
    quotient.replace_where(quotient.re.is_nan() & quotient.imag().is_nan(), limit)
}

pub fn sqrt(z: Array<'_>) -> Array<'_> {
    let (x, y) = (z.re, z.imag());
    let scale = x.full_like(4.0).replace_where(x.abs().max(y.abs()).gt(1.0), 0.5);
    let scaled = z * (scale * scale);
    let larger = ((scaled.re.abs() + scaled.abs()) * 0.5).sqrt() / scale;
    let smaller = (y.abs() / (2.0 * larger)).replace_where(is_zero(z), 0.0);
    let left = x.lt(0.0);
    Array::new(left.select(smaller, larger), left.select(larger, smaller).copy_sign(y))
        .replace_where(y.is_infinite(), Array::new(y.abs(), y))
}

pub fn rsqrt(z: Array<'_>) -> Array<'_> {
    let (root, zero) = (sqrt(z), z.re.full_like(0.0));
    (root.conj() / root.abs() / root.abs())
        .replace_where(is_infinite(z), Array::new(zero, zero.copy_sign(-z.imag())))
        .replace_where(is_zero(z), Array::new(zero.full_like(f64::INFINITY), zero.full_like(f64::NAN)))
}

pub fn exp(z: Array<'_>) -> Array<'_> {
    let (x, y) = (z.re, z.imag());
    // Near overflow, the radius is applied as two equal factors.
    let large = x.gt(80.0);
    let factor = x.replace_where(large, x * 0.5).exp();
    let result = polar(factor, y) * factor.replace_where(!large, 1.0);
    Array::new(result.re, result.imag().replace_where(y.equal(0.0), y))
        .replace_where(x.equal(f64::NEG_INFINITY) & !y.is_finite(), 0.0)
}

pub fn expm1(z: Array<'_>) -> Array<'_> {
    let (x, y, plain) = (z.re, z.imag(), exp(z));
    let half_sine = (y * 0.5).sin();
    let near = x.expm1() * y.cos() - 2.0 * half_sine * half_sine;
    Array::new(x.abs().lt(1.0).select(near, plain.re - 1.0), plain.imag())
        // As in XLA: unlike `exp`, it has no limit where the angle has none.
        .replace_where(x.equal(f64::NEG_INFINITY) & !y.is_finite(), Array::new(near, near))
}

pub fn log(z: Array<'_>) -> Array<'_> {
    log_with_excess(z, square_norm_plus(z, z.re.full_like(-1.0)))
}

pub fn log1p(z: Array<'_>) -> Array<'_> {
    log_with_excess(z + 1.0, square_norm_plus(z, 2.0 * z.re))
}

fn square_norm_plus<'b>(z: Array<'b>, addend: Tensor<'b>) -> Tensor<'b> {
    compensated_sum(addend, &[z.re.square_terms(), z.imag().square_terms()].concat())
}

/// `excess` is `|z|^2 - 1`, which holds the digits that matter near the unit circle.
fn log_with_excess<'b>(z: Array<'b>, excess: Tensor<'b>) -> Array<'b> {
    let near = excess.gt(-0.75) & excess.lt(3.0);
    Array::new(near.select(0.5 * excess.log1p(), log_abs(z)), argument(z))
}

/// Accurate away from the unit circle.
pub fn log_abs(z: Array<'_>) -> Tensor<'_> {
    let (larger, ratio) = larger_and_ratio(z.re, z.imag());
    (larger.log() + 0.5 * (ratio * ratio).log1p()).replace_where(is_infinite(z), f64::INFINITY)
}

pub fn pow<'b>(base: Array<'b>, exponent: Array<'b>) -> Array<'b> {
    let (radius, angle) = (base.abs(), argument(base));
    let (c, d) = (exponent.re, exponent.imag());
    let twist = (d * radius.log()).replace_where(d.equal(0.0), 0.0);
    polar(radius.pow(c) * (-d * angle).exp(), c * angle + twist)
        .replace_where(is_zero(base) & c.gt(0.0), 0.0)
        .replace_where(is_zero(exponent) | is_zero(base - 1.0), 1.0)
}
