//! Special functions of `f32` and `f64` tensors: the error and gamma families, zeta and Bessel.

mod coefficients;

use std::f64::consts::{PI, TAU};

use coefficients::{
    BESSEL_FAR, BESSEL_NEAR, DIGAMMA_FAR, DIGAMMA_NEAR, ERF_FAR, ERF_INV_FAR, ERF_INV_NEAR, ERF_NEAR, ERFC,
    LGAMMA_FAR, LGAMMA_NEAR,
};

use crate::error::Result;
use crate::ir::{Tensor, Unary};

/// A numerator and a denominator for each precision, with the highest power first.
struct Rational {
    single: [&'static [f64]; 2],
    double: [&'static [f64]; 2],
}

impl Rational {
    fn at<'b>(&self, t: Tensor<'b>) -> Tensor<'b> {
        let [numerator, denominator] = t.by_precision(self.single, self.double);
        if denominator == [1.0] {
            t.polynomial(numerator)
        } else {
            t.polynomial(numerator) / t.polynomial(denominator)
        }
    }
}

pub fn erf(x: Tensor<'_>) -> Tensor<'_> {
    let tail = ERF_FAR.at(x.abs().min(x.by_precision(4.0, 6.0)) - 1.0).exp();
    x.abs().lt(1.0).select(small_erf(x), (1.0 - tail).copy_sign(x))
}

fn small_erf(x: Tensor<'_>) -> Tensor<'_> {
    x + x * ERF_NEAR.at(x * x)
}

pub fn erfc(x: Tensor<'_>) -> Tensor<'_> {
    let size = x.abs().min(x.by_precision(10.5, 27.5));
    // The exponential would magnify the square's rounding error, so that is put back to first order.
    let ([high, middle, low], square) = (size.square_terms(), (size * size).truncated(1));
    let (rest, lost) = (ERFC.at(size), high - square + middle + low);
    // Short factors make the largest term of the divisor exact.
    let head = size.truncated(3);
    let divisor = 1.75 * head + (rest + (1.75 * (size - head) + lost * (1.75 * head + rest)));
    let tail = (-square).exp() / divisor;
    tail.replace_where(x.lt(0.0), 2.0 - tail).replace_where(size.lt(0.5), 1.0 - small_erf(x))
}

pub fn erf_inv(x: Tensor<'_>) -> Tensor<'_> {
    let depth = -((1.0 - x) * (1.0 + x)).log();
    let slope = depth.lt(4.0).select(ERF_INV_NEAR.at(depth), ERF_INV_FAR.at(depth.sqrt() - 2.0));
    x * slope.replace_where(x.abs().equal(1.0), f64::INFINITY)
}

/// Below this the gamma functions are fitted, and above it they follow their asymptotic series.
const ASYMPTOTIC: f64 = 8.0;

pub fn lgamma(x: Tensor<'_>) -> Tensor<'_> {
    let (size, small) = (x.abs(), x.abs().lt(1.0));
    let (log, t) = (size.log(), small.select(size, size - 1.0));
    let near = t * (t - 1.0) * LGAMMA_NEAR.at(t);
    let rest = 0.5 * (TAU.ln() - 1.0) + LGAMMA_FAR.at(1.0 / (size * size)) / size;
    let shifted = near.replace_where(size.ge(ASYMPTOTIC), (size - 0.5) * (log - 1.0) + rest);
    // `shifted` is lgamma(|x| + 1) for a small x, and lgamma(|x|) otherwise.
    let sine = ((size - size.round()).abs() * PI).sin() / PI;
    let reflected = -sine.replace_where(!small, sine * size).log() - shifted;
    x.lt(0.0)
        .select(reflected, shifted.replace_where(small, shifted - log))
        .replace_where(x.is_infinite() | is_pole(x), f64::INFINITY)
}

pub fn digamma(x: Tensor<'_>) -> Tensor<'_> {
    // The positive root less one, as a part that `f32` holds exactly and the rest.
    const ROOT: [f64; 2] = [0.461_632_132_530_212_4, 1.243_814_993_891_891e-8];
    let (size, small) = (x.abs(), x.abs().lt(1.0));
    let (inverse, t) = (1.0 / size, small.select(size, size - 1.0));
    let near = (t - ROOT[0] - ROOT[1]) * DIGAMMA_NEAR.at(t);
    let far = size.log() - inverse * (0.5 + inverse * DIGAMMA_FAR.at(inverse * inverse));
    let shifted = near.replace_where(size.ge(ASYMPTOTIC), far);
    // `shifted` is digamma(|x| + 1) for a small x, and digamma(|x|) otherwise.
    let reflected = shifted.replace_where(!small, shifted + inverse)
        + PI / ((size - size.round()) * PI).unary(Unary::Tan);
    x.lt(0.0)
        .select(reflected, shifted.replace_where(small, shifted - 1.0 / x))
        .replace_where(x.lt(0.0) & is_whole(x), f64::NAN)
}

fn is_whole(x: Tensor<'_>) -> Tensor<'_> {
    x.equal(x.floor())
}

fn is_pole(x: Tensor<'_>) -> Tensor<'_> {
    x.le(0.0) & is_whole(x)
}

pub fn polygamma<'b>(order: Tensor<'b>, x: Tensor<'b>) -> Result<Tensor<'b>> {
    let size = lgamma(order + 1.0).exp().round() * zeta(order + 1.0, x)?;
    Ok(size
        .replace_where(is_whole(order * 0.5), -size)
        .replace_where(order.equal(0.0), digamma(x))
        .replace_where(order.lt(0.0) | !is_whole(order), f64::NAN))
}

/// Hurwitz's: the sum of `(q + k)^-s` over `k = 0, 1, ..`.
pub fn zeta<'b>(s: Tensor<'b>, q: Tensor<'b>) -> Result<Tensor<'b>> {
    // For a negative q, the terms before the sign changes are a difference of two more such sums.
    let (builder, negative, even) = (q.builder(), q.lt(0.0), is_whole(s * 0.5));
    let starts = [q.replace_where(negative, q - q.floor()), (q.floor() + 1.0 - q), 1.0 + q.abs()];
    let sums = positive_zeta(builder.stack(&[s; 3])?, builder.stack(&starts)?)?;
    let [after, mirrored, beyond] = [0, 1, 2].map(|index| sums.take(q.rank(), index));
    let (after, before) = (after?, mirrored? - beyond?);
    Ok(after
        .replace_where(negative, after + even.select(before, -before))
        .replace_where(is_pole(q) | s.equal(1.0), f64::INFINITY)
        .replace_where(s.lt(1.0) | s.gt(1.0) & (negative & !is_whole(s) | is_pole(q) & !even), f64::NAN))
}

/// Sums the first terms, and the rest by the Euler-Maclaurin formula.
fn positive_zeta<'b>(s: Tensor<'b>, q: Tensor<'b>) -> Result<Tensor<'b>> {
    const TERMS: usize = 12;
    /// The Bernoulli numbers B2, B4, ..
    const BERNOULLI: [f64; 8] = [
        1.0 / 6.0,
        -1.0 / 30.0,
        1.0 / 42.0,
        -1.0 / 30.0,
        5.0 / 66.0,
        -691.0 / 2730.0,
        7.0 / 6.0,
        -3617.0 / 510.0,
    ];
    let (dims, axes) = ([&q.dims()[..], &[TERMS]].concat(), (0..q.rank()).collect::<Vec<_>>());
    let bases = q.broadcast(&dims, &axes)? + q.builder().iota(q.element(), &dims, q.rank())?;
    let head = bases.pow(-s.broadcast(&dims, &axes)?).sum(&[q.rank()])?;

    let end = q + TERMS as f64;
    let (mut factor, mut series) = (s / (2.0 * end), q.full_like(0.5));
    for (index, bernoulli) in BERNOULLI.into_iter().enumerate() {
        let order = 2.0 * (index + 1) as f64;
        series = series + factor * bernoulli;
        factor = factor * (s + (order - 1.0)) / end * (s + order) / end / ((order + 1.0) * (order + 2.0));
    }
    let power = end.pow(1.0 - s);
    Ok(head + (power * (1.0 / (s - 1.0) + series / end)).replace_where(power.equal(0.0), 0.0))
}

pub fn bessel_i1e(x: Tensor<'_>) -> Tensor<'_> {
    let size = x.abs();
    // The root halves the polynomial's rounding errors, and the fitted part is the smaller one.
    let near = size / (4.0 + size * (8.0 + size * (BESSEL_NEAR.at(size) + 6.0 * size))).sqrt();
    size.le(20.0).select(near, BESSEL_FAR.at(1.0 / size) / size.sqrt()).copy_sign(x)
}
