//! The maths functions against the host's, in each kind of device's arithmetic.

use std::f64::consts::FRAC_PI_2;

use super::interpreter::is_subnormal;
use super::{Arithmetic, apply, plain_target, random_bits};
use crate::ir::{Binary, Element, Float, ScalarOp, Unary};

const SAMPLES: usize = 1000;

const SPECIAL: [f64; 13] =
    [0.0, 1e-320, 1e-40, 0.5, 1.0, 2.0, 3.0, 88.7228, 709.78, 3e38, 1.7e308, f64::INFINITY, f64::NAN];

fn special() -> impl Iterator<Item = f64> + Clone {
    SPECIAL.into_iter().flat_map(|x| [x, -x])
}

fn uniform(seed: &str, low: f64, high: f64) -> impl Iterator<Item = f64> + use<> {
    random_bits(seed).take(SAMPLES).map(move |bits| low + (high - low) * (bits as f64 / u64::MAX as f64))
}

fn any(seed: &str, format: Float) -> impl Iterator<Item = f64> + use<> {
    random_bits(seed).take(SAMPLES).map(move |bits| format.decode(Element::Float(format).truncate(bits)))
}

/// The error in units of the last place; infinite for a wrong NaN, infinity or sign.
fn error(format: Float, found: f64, exact: f64) -> f64 {
    let (layout, nearest) = (format.layout(), format.decode(format.encode(exact)));
    if nearest.is_nan() || found.is_nan() {
        return if nearest.is_nan() == found.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if nearest.is_infinite() || found.is_sign_negative() != nearest.is_sign_negative() {
        return if found.to_bits() == nearest.to_bits() { 0.0 } else { f64::INFINITY };
    }
    let binade =
        f64::from_bits(exact.to_bits() & (0x7ff << 52)).max(format.decode(1 << layout.mantissa_bits));
    (found - exact).abs() / binade * 2f64.powi(layout.mantissa_bits as i32)
}

fn check<const N: usize>(
    op: ScalarOp,
    format: Float,
    limit: f64,
    inputs: &[[f64; N]],
    exact: impl Fn([f64; N]) -> f64,
) {
    let rows: Vec<_> = inputs.iter().map(|row| row.map(|x| format.encode(x))).collect();
    for arithmetic in [Arithmetic::Fused, Arithmetic::Unfused, Arithmetic::Rough] {
        for (row, bits) in
            rows.iter().zip(apply(&plain_target(), arithmetic, op, Element::Float(format), &rows))
        {
            let sees_subnormals = row.iter().any(|&bits| is_subnormal(format, bits));
            let (row, found) = (row.map(|bits| format.decode(bits)), format.decode(bits));
            let (exact, error) = (exact(row), error(format, found, exact(row)));
            let flushes = arithmetic == Arithmetic::Rough && format != Float::F16;
            // An inexact function may give zero for a subnormal result.
            let flushed = (flushes || limit > 0.0)
                && found == 0.0
                && exact != 0.0
                && exact.abs() < format.decode(1 << format.layout().mantissa_bits);
            assert!(
                error <= limit || flushed || (flushes && sees_subnormals),
                "{op:?} {format:?} {arithmetic:?} {row:?}: {found:e} is {error} ULP from {exact:e}"
            );
        }
    }
}

fn check_unary(op: Unary, exact: fn(f64) -> f64) {
    for format in [Float::F32, Float::F64] {
        let reach = f64::from(format.layout().bias);
        let near_quarter_turns = uniform("turns", 0.0, 22.0).map(|bits| bits.exp2().round() * FRAC_PI_2);

        let inputs = special().chain(any("bits", format)).chain(near_quarter_turns);
        let inputs =
            inputs.chain([2.0, 10.0, 0.68 * reach].into_iter().flat_map(|end| uniform("range", -end, end)));
        check(ScalarOp::Unary(op), format, 4.0, &inputs.map(|x| [x]).collect::<Vec<_>>(), |[x]| exact(x));
    }
}

fn pairs(format: Float) -> Vec<[f64; 2]> {
    let specials = special().flat_map(|x| special().map(move |y| (x, y)));
    let moderate = uniform("x", -10.0, 10.0).zip(uniform("y", -10.0, 10.0));
    specials.chain(moderate).chain(any("x", format).zip(any("y", format))).map(Into::into).collect()
}

#[test]
fn exponentials() {
    check_unary(Unary::Exp, f64::exp);
    check_unary(Unary::Exp2, f64::exp2);
    check_unary(Unary::Expm1, f64::exp_m1);
    check_unary(Unary::Tanh, f64::tanh);
    check_unary(Unary::Logistic, |x| 1.0 / (1.0 + (-x).exp()));
}

#[test]
fn logarithms() {
    check_unary(Unary::Log, f64::ln);
    check_unary(Unary::Log2, f64::log2);
    check_unary(Unary::Log1p, f64::ln_1p);
}

#[test]
fn circular_functions() {
    check_unary(Unary::Sin, f64::sin);
    check_unary(Unary::Cos, f64::cos);
    check_unary(Unary::Tan, f64::tan);
    for format in [Float::F32, Float::F64] {
        check(ScalarOp::Binary(Binary::Atan2), format, 4.0, &pairs(format), |[y, x]| y.atan2(x));
    }
}

/// The expected values are from 400-digit arithmetic: the host's library can be wrong here.
#[test]
fn the_angles_closest_to_a_quarter_turn() {
    let cos = ScalarOp::Unary(Unary::Cos);
    check(cos, Float::F32, 1.0, &[[16_367_173.0 * 2f64.powi(72)]], |_| -1.6147697982476211e-09);
    check(cos, Float::F64, 1.0, &[[6_381_956_970_095_103.0 * 2f64.powi(797)]], |_| -4.687165924254628e-19);
}

#[test]
fn roots() {
    check_unary(Unary::Cbrt, f64::cbrt);
    check_unary(Unary::Rsqrt, |x| x.sqrt().recip());
}

#[test]
fn quotients_and_square_roots_round_correctly() {
    let (divide, sqrt) = (ScalarOp::Binary(Binary::Divide), ScalarOp::Unary(Unary::Sqrt));
    check_unary(Unary::Sqrt, f64::sqrt);
    for format in [Float::F32, Float::F64] {
        check(divide, format, 2.5, &pairs(format), |[x, y]| x / y);
        let nearest = |x: f64| format.decode(format.encode(x));
        let is_large = |x: f64| x.abs() > 1e-12;
        let mut inputs = pairs(format);
        inputs.retain(|&[x, y]| is_large(x) && is_large(x / y) && is_large(y));
        inputs.extend((1..50).flat_map(|x| (1..50).map(move |y| [x * y, y].map(f64::from))));
        check(divide, format, 0.0, &inputs, |[x, y]| nearest(x / y));
        let inputs = any("x", format).filter(|&x| is_large(x)).chain((0..1000).map(|x| f64::from(x * x)));
        check(sqrt, format, 0.0, &inputs.map(|x| [x]).collect::<Vec<_>>(), |[x]| nearest(x.sqrt()));
    }
}

#[test]
fn powers() {
    for format in [Float::F32, Float::F64] {
        let (op, reach) = (ScalarOp::Binary(Binary::Power), f64::from(format.layout().bias));
        let near_the_limits =
            uniform("x", 0.5, 2.0).zip(uniform("y", -reach, reach)).map(|(x, y)| [x, y / x.log2()]);
        let inputs: Vec<_> = pairs(format).into_iter().chain(near_the_limits).collect();
        check(op, format, 4.0, &inputs, |[x, y]| x.powf(y));
        let whole = (-300..300).flat_map(|x| (1..16).map(move |y| [f64::from(x), f64::from(y)]));
        let exact: Vec<_> = whole.filter(|[x, y]| x.powf(*y).abs() < 1.6e7).collect();
        check(op, format, 0.0, &exact, |[x, y]| x.powf(y));
    }
}

#[test]
fn remainders_and_roundings_are_exact() {
    for format in [Float::F32, Float::F64, Float::F16] {
        check(ScalarOp::Binary(Binary::Remainder), format, 0.0, &pairs(format), |[x, y]| x % y);
        let halves = (-9..9).map(|x| f64::from(x) / 2.0).chain([0.499_999_97, 8_388_609.0, -0.3]);
        let near_powers = (21..55).flat_map(|bits| [-1.5, -0.5, 1.25].map(|step| 2f64.powi(bits) + step));
        let halves = halves.chain(near_powers.flat_map(|x| [x, -x]));
        let inputs: Vec<_> = special().chain(halves).map(|x| [x]).collect();
        let exactly =
            |op, exact: fn(f64) -> f64| check(ScalarOp::Unary(op), format, 0.0, &inputs, |[x]| exact(x));
        exactly(Unary::RoundAwayFromZero, f64::round);
        exactly(Unary::RoundEven, f64::round_ties_even);
        exactly(Unary::Ceil, f64::ceil);
        exactly(Unary::Floor, f64::floor);
        exactly(Unary::Abs, f64::abs);
        exactly(Unary::Negate, |x| -x);
        exactly(Unary::Sign, |x| if x == 0.0 { x } else { x.signum() });
    }
}

#[test]
fn extremes_keep_nan_and_order_zeros() {
    for format in [Float::F32, Float::F64, Float::BF16] {
        let pick = |op, choose: fn(f64, f64) -> f64| {
            let exact = |[x, y]: [f64; 2]| if x.is_nan() || y.is_nan() { f64::NAN } else { choose(x, y) };
            check(ScalarOp::Binary(op), format, 0.0, &pairs(format), exact);
        };
        pick(Binary::Max, |x, y| std::cmp::max_by(x, y, f64::total_cmp));
        pick(Binary::Min, |x, y| std::cmp::min_by(x, y, f64::total_cmp));
    }
}
