//! Arithmetic, comparisons and conversions in every element type, held to the bit.

use vkpjrt::ir::{Element, Float};

use super::Checks;
use crate::check::case::{Array, Case, Known, random, tensor, uniform};

/// Every pair of nine special values, then random ones. It is no multiple of four, so quads have a tail.
const COUNT: usize = 1103;

pub fn add(checks: &mut Checks) {
    for element in Element::all().filter(|&element| element != Element::Token) {
        checks.add(format!("type {element}"), move |case| match element {
            Element::Float(format) => floats(case, format),
            Element::Complex(_) => complex(case, element),
            _ => integers(case, element),
        });
    }
}

/// The operand on this side, 0 or 1.
fn operand<T: Copy>(side: usize, special: [T; 9], other: impl Fn(u64, usize) -> T) -> Vec<T> {
    let pick = |at: usize| if at < 81 { special[[at / 9, at % 9][side]] } else { other(side as u64, at) };
    (0..COUNT).map(pick).collect()
}

fn integers(case: &mut Case, element: Element) {
    let (ty, width) = (tensor(element, &[COUNT]), element.bits());
    let top = 1 << (width - 1);
    let special = [0, 1, 2, u64::MAX, u64::MAX - 1, top, top - 1, width.into(), u64::from(width) - 1];
    // Of every length, so that quotients and shifts are not all trivial.
    let any = |seed, at| random(seed, at) >> (random(seed + 2, at) % 64);
    let [x, y] = [0, 1]
        .map(|side| operand(side, special, any).iter().map(|&it| element.truncate(it)).collect::<Vec<_>>());
    let pairs: Vec<_> = x.iter().zip(&y).map(|(&x, &y)| (element.integer(x), element.integer(y))).collect();
    case.input("x", Array { ty: ty.clone(), bits: x });
    case.input("y", Array { ty: ty.clone(), bits: y });
    let known = |of: &dyn Fn(i128, i128) -> i128| {
        Known::Bits(pairs.iter().map(|&(x, y)| element.truncate(of(x, y) as u64)).collect())
    };
    let mut apply = |name: &str, operands: &str, of: &dyn Fn(i128, i128) -> i128| {
        case.result(name, format!("stablehlo.{name} {operands} : {ty}"), &ty, known(of));
    };
    apply("and", "%x, %y", &|x, y| x & y);
    apply("or", "%x, %y", &|x, y| x | y);
    apply("xor", "%x, %y", &|x, y| x ^ y);
    apply("not", "%x", &|x, _| !x);
    apply("maximum", "%x, %y", &i128::max);
    apply("minimum", "%x, %y", &i128::min);
    if element.is_integer() {
        let unsigned = |x: i128| element.truncate(x as u64);
        let signed = |x: i128| Element::Signed(width as u8).integer(unsigned(x));
        let amount = |y: i128| unsigned(y).min(width.into());
        apply("add", "%x, %y", &|x, y| x + y);
        apply("subtract", "%x, %y", &|x, y| x - y);
        apply("multiply", "%x, %y", &i128::wrapping_mul);
        apply("divide", "%x, %y", &|x, y| x.checked_div(y).unwrap_or(-1));
        apply("remainder", "%x, %y", &|x, y| x.checked_rem(y).unwrap_or(x));
        apply("shift_left", "%x, %y", &|x, y| x << amount(y));
        apply("shift_right_logical", "%x, %y", &|x, y| i128::from(unsigned(x)) >> amount(y));
        apply("shift_right_arithmetic", "%x, %y", &|x, y| signed(x) >> amount(y));
        apply("popcnt", "%x", &|x, _| unsigned(x).count_ones().into());
        apply("count_leading_zeros", "%x", &|x, _| (unsigned(x).leading_zeros() + width - 64).into());
    }
    compare(case, element, pairs.iter().map(|(x, y)| x < y));

    let floats = tensor(Element::F32, &[COUNT]);
    let widened = Known::Ulps(pairs.iter().map(|&(x, _)| f64::from(x as f32)).collect(), 0.0);
    case.result("to_f32", format!("stablehlo.convert %x : ({ty}) -> {floats}"), &floats, widened);
    let reach = 2f64.powi(width as i32 + 1);
    let any = |seed, at| uniform(seed, at, [-reach, reach]) / f64::from(1 << (at % 24));
    let values =
        operand(1, [0.0, -0.0, 0.9, -0.9, 1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, reach / 4.0], any);
    let values = case.input("floats", Array::new(Element::F32, &[COUNT], |at| values[at]));
    let least = element.integer(top).min(0);
    let convert = |&value: &f64| match element {
        Element::Bool => u64::from(value != 0.0),
        _ => element.truncate((value as i128).clamp(least, least + (1 << width) - 1) as u64),
    };
    let converted = Known::Bits(values.iter().map(convert).collect());
    case.result("from_f32", format!("stablehlo.convert %floats : ({floats}) -> {ty}"), &ty, converted);
}

fn floats(case: &mut Case, format: Float) {
    let element = Element::Float(format);
    let (ty, floats) = (tensor(element, &[COUNT]), tensor(Element::F32, &[COUNT]));
    let special = [0.0, -0.0, 1.0, -1.5, 3.0, 0.75, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    // Past both ends of a narrow format. No result is subnormal in f32, where the device may flush it.
    let octaves = f64::from(format.layout().bias + format.layout().mantissa_bits as i32 + 1).min(30.0);
    let any =
        |seed, at| uniform(seed, at, [-2.0, 2.0]) * uniform(seed + 2, at, [-octaves, octaves]).round().exp2();
    let [x, y] = [("x", 0), ("y", 1)].map(|(name, side)| {
        let values = operand(side, special, any);
        case.input(name, Array::new(element, &[COUNT], |at| values[at]))
    });
    // Narrow floats compute in f32, and round again.
    let computed = |exact: f64| if format == Float::F64 { exact } else { f64::from(exact as f32) };
    // The sign of a new NaN is open, and a format with no NaN keeps only that.
    let has_nan = format.decode(format.layout().nan()).is_nan();
    let mut apply = |name: &str, ulps: f64, of: fn(f64, f64) -> f64| {
        let known = Known::Ulps(x.iter().zip(&y).map(|(&x, &y)| computed(of(x, y))).collect(), ulps);
        case.result(name, format!("stablehlo.{name} %x, %y : {ty}"), &ty, known);
    };
    apply("add", 0.0, |x, y| x + y);
    apply("subtract", 0.0, |x, y| x - y);
    apply("multiply", 0.0, |x, y| x * y);
    apply("maximum", 0.0, |x, y| {
        if x.is_nan() || y.is_nan() { f64::NAN } else { std::cmp::max_by(x, y, f64::total_cmp) }
    });
    apply("minimum", 0.0, |x, y| {
        if x.is_nan() || y.is_nan() { f64::NAN } else { std::cmp::min_by(x, y, f64::total_cmp) }
    });
    if has_nan {
        // A GPU may round a near-tie the other way.
        apply("divide", 1.0, |x, y| x / y);
        apply("remainder", 0.0, |x, y| x % y);
    }
    compare(case, element, x.iter().zip(&y).map(|(x, y)| x < y));
    if element != Element::F32 {
        case.result(
            "to_f32",
            format!("stablehlo.convert %x : ({ty}) -> {floats}"),
            &floats,
            Known::Ulps(x, 0.0),
        );
        let values = operand(1, special.map(|it| if it.is_nan() && !has_nan { 2.5 } else { it }), any);
        let values = case.input("floats", Array::new(Element::F32, &[COUNT], |at| values[at]));
        case.result(
            "from_f32",
            format!("stablehlo.convert %floats : ({floats}) -> {ty}"),
            &ty,
            Known::Ulps(values, 0.0),
        );
    }
}

fn complex(case: &mut Case, element: Element) {
    let ty = tensor(element, &[COUNT]);
    let [x, y] =
        [("x", 0), ("y", 1)].map(|(name, seed)| case.input(name, Array::whole(element, &[COUNT], seed, 100)));
    let product = |(x, y): (&[f64], &[f64])| [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]];
    let products = Known::Near(x.chunks(2).zip(y.chunks(2)).flat_map(product).collect(), 0.0);
    case.result("multiply", format!("stablehlo.multiply %x, %y : {ty}"), &ty, products);
    let sums = Known::Near(x.iter().zip(&y).map(|(x, y)| x + y).collect(), 0.0);
    case.result("add", format!("stablehlo.add %x, %y : {ty}"), &ty, sums);
}

fn compare(case: &mut Case, element: Element, is_less: impl Iterator<Item = bool>) {
    let (ty, flags) = (tensor(element, &[COUNT]), tensor(Element::Bool, &[COUNT]));
    let known = Known::Bits(is_less.map(u64::from).collect());
    case.result("less", format!("stablehlo.compare LT, %x, %y : ({ty}, {ty}) -> {flags}"), &flags, known);
}
