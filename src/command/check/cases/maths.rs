//! The maths functions in f32 and f64, against the crate `libm`, which gives the same on every host.

use std::f64::consts::PI;

use vkpjrt::ir::{Element, Float};

use super::Checks;
use crate::check::case::{Array, Case, Known, tensor, uniform};

const COUNT: usize = 2048;
const SPECIAL: [f64; 10] = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Its name; how many ULP it may be off; the range of most inputs; and the function.
type Unary = (&'static str, f64, [f64; 2], fn(f64) -> f64);
type Binary = (&'static str, f64, [[f64; 2]; 2], fn(f64, f64) -> f64);

/// These are also tried on special values, and on small ones.
const EVERYWHERE: &[Unary] = &[
    ("stablehlo.exponential", 4.0, [-80.0, 80.0], libm::exp),
    ("stablehlo.exponential_minus_one", 4.0, [-20.0, 80.0], libm::expm1),
    ("stablehlo.log", 4.0, [0.0, 1e6], libm::log),
    ("stablehlo.log_plus_one", 4.0, [-1.0, 100.0], libm::log1p),
    ("stablehlo.logistic", 4.0, [-60.0, 20.0], |x| 1.0 / (1.0 + libm::exp(-x))),
    ("stablehlo.tanh", 4.0, [-10.0, 10.0], libm::tanh),
    // These reach the slower path for large angles.
    ("stablehlo.sine", 4.0, [-1e7, 1e7], libm::sin),
    ("stablehlo.cosine", 4.0, [-1e7, 1e7], libm::cos),
    ("stablehlo.tan", 4.0, [-1e7, 1e7], libm::tan),
    ("stablehlo.sqrt", 1.0, [0.0, 1e9], libm::sqrt),
    ("stablehlo.rsqrt", 4.0, [0.0, 1e9], |x| 1.0 / libm::sqrt(x)),
    ("stablehlo.cbrt", 4.0, [-1e9, 1e9], libm::cbrt),
    ("stablehlo.floor", 0.0, [-1e7, 1e7], f64::floor),
    ("stablehlo.ceil", 0.0, [-1e7, 1e7], f64::ceil),
    ("stablehlo.round_nearest_even", 0.0, [-1e7, 1e7], f64::round_ties_even),
    ("stablehlo.round_nearest_afz", 0.0, [-1e7, 1e7], f64::round),
    ("chlo.asin", 4.0, [-1.0, 1.0], libm::asin),
    ("chlo.acos", 4.0, [-1.0, 1.0], libm::acos),
    ("chlo.atan", 4.0, [-100.0, 100.0], libm::atan),
    ("chlo.asinh", 4.0, [-1e4, 1e4], libm::asinh),
    ("chlo.atanh", 4.0, [-1.0, 1.0], libm::atanh),
    ("chlo.sinh", 4.0, [-80.0, 80.0], libm::sinh),
    ("chlo.cosh", 4.0, [-80.0, 80.0], libm::cosh),
    ("chlo.erf", 4.0, [-5.0, 5.0], libm::erf),
    ("chlo.erfc", 4.0, [-4.0, 8.0], libm::erfc),
];

const IN_RANGE: &[Unary] =
    &[("chlo.acosh", 4.0, [1.0, 100.0], libm::acosh), ("chlo.lgamma", 4.0, [2.5, 100.0], libm::lgamma)];

/// The sums below are exact enough only for f32.
const IN_RANGE_OF_F32: &[Unary] = &[
    ("chlo.erf_inv", 4.0, [-0.999, 0.999], erf_inv),
    ("chlo.digamma", 4.0, [2.0, 100.0], digamma),
    ("chlo.bessel_i1e", 4.0, [-30.0, 30.0], bessel_i1e),
];

const PAIRS: &[Binary] = &[
    ("stablehlo.power", 4.0, [[0.01, 100.0], [-15.0, 15.0]], libm::pow),
    ("stablehlo.atan2", 4.0, [[-10.0, 10.0]; 2], libm::atan2),
];

pub fn add(checks: &mut Checks) {
    for format in [Float::F32, Float::F64] {
        let label = |name: &str| {
            format!("maths {} {}", name.split_once('.').map_or(name, |it| it.1), format.layout().name)
        };
        for &(name, ulps, range, function) in EVERYWHERE {
            let shrunk = move |at: usize| uniform(0, at, range) / f64::from(1 << (at % 2 * (at % 29)));
            let input = move |at: usize| SPECIAL.get(at).copied().unwrap_or_else(|| shrunk(at));
            checks.add(label(name), move |case| apply(case, name, format, ulps, [&input], |[x]| function(x)));
        }
        let of_f32 = IN_RANGE_OF_F32.iter().filter(|_| format == Float::F32);
        for &(name, ulps, range, function) in IN_RANGE.iter().chain(of_f32) {
            let input = move |at| uniform(0, at, range);
            checks.add(label(name), move |case| apply(case, name, format, ulps, [&input], |[x]| function(x)));
        }
        for &(name, ulps, ranges, function) in PAIRS {
            let input = move |side: usize, at: usize| match at < 100 {
                true => SPECIAL[[at / 10, at % 10][side]],
                false => uniform(side as u64, at, ranges[side]),
            };
            checks.add(label(name), move |case| {
                apply(case, name, format, ulps, [&|at| input(0, at), &|at| input(1, at)], |[x, y]| {
                    function(x, y)
                });
            });
        }
    }
    let (order, x) = (|at| (at % 3 + 2) as f64, |at| uniform(0, at, [0.5, 20.0]));
    checks.add("maths zeta f32", move |case| {
        apply(case, "chlo.zeta", Float::F32, 8.0, [&order, &x], |[s, q]| zeta(s, q))
    });
    checks.add("maths polygamma f32", move |case| {
        let polygamma = |[n, x]: [f64; 2]| -libm::pow(-1.0, n) * libm::tgamma(n + 1.0) * zeta(n + 1.0, x);
        apply(case, "chlo.polygamma", Float::F32, 8.0, [&order, &x], polygamma);
    });
}

fn apply<const N: usize>(
    case: &mut Case,
    name: &str,
    format: Float,
    ulps: f64,
    inputs: [&dyn Fn(usize) -> f64; N],
    function: impl Fn([f64; N]) -> f64,
) {
    let ty = tensor(Element::Float(format), &[COUNT]);
    let values: [_; N] = std::array::from_fn(|side| {
        case.input(["x", "y"][side], Array::new(ty.element, &[COUNT], inputs[side]))
    });
    let exact = (0..COUNT).map(|at| function(values.each_ref().map(|values| values[at]))).collect();
    // In f64 the host's answer is itself rounded, and may be off by about as much as ours.
    let ulps = if format == Float::F64 && ulps > 1.0 { ulps + 2.0 } else { ulps };
    let (operands, types) = (["%x", "%y"][..N].join(", "), vec![ty.to_string(); N].join(", "));
    case.result(
        "result",
        format!("\"{name}\"({operands}) : ({types}) -> {ty}"),
        &ty,
        Known::Ulps(exact, ulps),
    );
}

/// By Newton's method.
fn erf_inv(y: f64) -> f64 {
    (0..40).fold(0.0, |x, _| x - (libm::erf(x) - y) * PI.sqrt() / 2.0 * libm::exp(x * x))
}

/// The asymptotic series, twenty steps further on.
fn digamma(x: f64) -> f64 {
    let (far, steps) = (x + 20.0, (0..20).map(|step| 1.0 / (x + f64::from(step))).sum::<f64>());
    libm::log(far) - 0.5 / far - far.powi(-2) / 12.0 + far.powi(-4) / 120.0 - far.powi(-6) / 252.0 - steps
}

/// The power series.
fn bessel_i1e(x: f64) -> f64 {
    let terms = (1..80)
        .scan(x / 2.0, |term, k| Some(std::mem::replace(term, *term * x * x / f64::from(4 * k * (k + 1)))));
    terms.sum::<f64>() * libm::exp(-x.abs())
}

/// Fifty terms, and the rest by the Euler-Maclaurin formula.
fn zeta(s: f64, q: f64) -> f64 {
    let (far, near) = (q + 50.0, (0..50).map(|k| libm::pow(q + f64::from(k), -s)).sum::<f64>());
    let rest = far / (s - 1.0) + 0.5 + s / (12.0 * far) - s * (s + 1.0) * (s + 2.0) / (720.0 * far.powi(3));
    near + libm::pow(far, -s) * rest
}
