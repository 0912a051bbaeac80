//! Integer arithmetic, comparisons and conversions against 128-bit integers and `ir::Float`.

use super::{Arithmetic, apply, full_target, plain_target, random_bits, real_elements};
use crate::ir::{Binary, Comparison, Element, Float, ScalarOp, Unary};
use crate::target::Family;

fn run<const N: usize>(op: ScalarOp, element: Element, rows: &[[u64; N]]) -> Vec<u64> {
    apply(&plain_target(), Arithmetic::Unfused, op, element, rows)
}

fn edge_integers(element: Element) -> Vec<u64> {
    let top = 1 << (element.bits() - 1);
    let edges = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 1 << 32, top - 1, top, top + 1, !0, !1, !6];
    edges.into_iter().chain(random_bits("integers").take(3)).map(|bits| element.truncate(bits)).collect()
}

fn all_pairs(values: &[u64]) -> Vec<[u64; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

fn integer_binary(op: Binary, element: Element, [a_bits, b_bits]: [u64; 2]) -> i128 {
    let (a, b, amount) = (element.integer(a_bits), element.integer(b_bits), b_bits.min(64));
    match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => a.checked_div(b).unwrap_or(-1),
        Binary::Remainder => a.checked_rem(b).unwrap_or(a),
        Binary::Power if b < 0 && a.abs() != 1 => 0,
        Binary::Power => {
            (0..64).rfold(1, |x: i128, bit| x.wrapping_mul(x).wrapping_mul(a.pow((b >> bit) as u32 & 1)))
        }
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << amount,
        Binary::ShiftRightLogical => i128::from(a_bits) >> amount,
        Binary::ShiftRightArithmetic => Element::Signed(element.bits() as u8).integer(a_bits) >> amount,
        Binary::Atan2 => unreachable!(),
    }
}

#[test]
fn binary_integer_operations() {
    use Binary::*;
    let arithmetic = [Add, Subtract, Multiply, Divide, Remainder, Power, Max, Min];
    let bitwise = [And, Or, Xor, ShiftLeft, ShiftRightLogical, ShiftRightArithmetic];
    for element in real_elements().filter(|element| element.is_integer()) {
        let rows = all_pairs(&edge_integers(element));
        for op in arithmetic.into_iter().chain(bitwise) {
            for target in [plain_target(), full_target(Family::Gpu)] {
                for (&row, found) in
                    rows.iter().zip(apply(&target, Arithmetic::Unfused, ScalarOp::Binary(op), element, &rows))
                {
                    assert_eq!(
                        found,
                        element.truncate(integer_binary(op, element, row) as u64),
                        "{op:?} {element} {row:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn unary_integer_operations() {
    for element in real_elements().filter(|element| element.is_integer()) {
        let rows: Vec<_> = edge_integers(element).into_iter().map(|bits| [bits]).collect();
        let check = |op, exact: &dyn Fn(u64) -> i128| {
            let expected: Vec<_> = rows.iter().map(|&[bits]| element.truncate(exact(bits) as u64)).collect();
            assert_eq!(run(ScalarOp::Unary(op), element, &rows), expected, "{op:?} {element}");
        };
        check(Unary::Abs, &|bits| element.integer(bits).abs());
        check(Unary::Negate, &|bits| -element.integer(bits));
        check(Unary::Sign, &|bits| element.integer(bits).signum());
        check(Unary::Not, &|bits| !element.integer(bits));
        check(Unary::CountOnes, &|bits| bits.count_ones().into());
        check(Unary::CountLeadingZeros, &|bits| (bits.leading_zeros() + element.bits() - 64).into());
    }
}

#[test]
fn comparisons() {
    use Comparison::*;
    for element in real_elements() {
        let specials = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NAN, -f64::NAN].map(|x| element.encode(x));
        let rows = all_pairs(&[&edge_integers(element)[6..], &specials].concat());
        for (comparison, total_order) in
            [Eq, Ne, Lt, Le, Gt, Ge].into_iter().flat_map(|c| [(c, false), (c, true)])
        {
            for (&[a, b], found) in
                rows.iter().zip(run(ScalarOp::Compare { comparison, total_order }, element, &rows))
            {
                let order = match element {
                    Element::Float(format) if total_order => {
                        let (x, y) = (format.decode(a), format.decode(b));
                        if x.is_nan() && y.is_nan() && a != b {
                            continue; // `decode` drops the payloads, which decide this.
                        }
                        Some(x.total_cmp(&y))
                    }
                    Element::Float(format) => format.decode(a).partial_cmp(&format.decode(b)),
                    _ => Some(element.integer(a).cmp(&element.integer(b))),
                };
                let holds = order.map_or(comparison == Ne, |order| match comparison {
                    Eq => order.is_eq(),
                    Ne => order.is_ne(),
                    Lt => order.is_lt(),
                    Le => order.is_le(),
                    Gt => order.is_gt(),
                    Ge => order.is_ge(),
                });
                assert_eq!(found, u64::from(holds), "{comparison:?} {total_order} {element} {a:#x} {b:#x}");
            }
        }
    }
}

/// Values of `from` at, just below and just above the places where `to` changes how it rounds.
fn conversion_inputs(from: Element, to: Element) -> Vec<[u64; 1]> {
    if from.bits() <= 8 {
        return (0..1 << from.bits()).map(|bits| [bits]).collect();
    }
    let mut edges = vec![0.0, 0.5, f64::INFINITY, f64::NAN];
    edges.extend([1, 3, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64].map(|bits| 2f64.powi(bits)));
    if let Element::Float(format) = to {
        let largest = format.layout().largest();
        let large = [25, 31, 40, 62].map(|bits| format.encode(2f64.powi(bits)));
        let steps = [0, 1, 2, largest - 1].into_iter().chain(large).chain(random_bits("ties").take(40));
        edges.extend(
            steps.map(|bits| format.decode(bits % largest).midpoint(format.decode(bits % largest + 1))),
        );
        edges.push(1.5 * format.decode(largest) - 0.5 * format.decode(largest - 1));
    }
    let around = edges
        .into_iter()
        .flat_map(|x| [x, -x])
        .flat_map(|x| [!0, 0, 1].map(|step| from.encode(x).wrapping_add(step)));
    around.chain(random_bits("conversions").take(100)).map(|bits| [from.truncate(bits)]).collect()
}

fn converted(from: Element, to: Element, bits: u64) -> u64 {
    match (from, to) {
        (Element::Float(format), Element::Signed(_) | Element::Unsigned(_)) => {
            let lowest = to.integer(1 << (to.bits() - 1)).min(0);
            to.truncate((format.decode(bits) as i128).clamp(lowest, lowest + (1 << to.bits()) - 1) as u64)
        }
        (Element::Float(format), _) => to.encode(format.decode(bits)),
        (_, Element::F64 | Element::Bool) => to.encode(from.integer(bits) as f64),
        (_, Element::Float(_)) => {
            // Round to odd, so that the way through f64 does not round twice.
            let (value, magnitude) = (from.integer(bits), from.integer(bits).abs());
            let odd = if magnitude >> 53 == 0 {
                magnitude
            } else {
                (magnitude | ((magnitude & 0x7ff) + 0x7ff)) & !0x7ff
            };
            to.encode((odd * value.signum()) as f64)
        }
        _ => to.truncate(from.integer(bits) as u64),
    }
}

#[test]
fn conversions_between_all_types() {
    for (from, to) in real_elements().flat_map(|from| real_elements().map(move |to| (from, to))) {
        let rows = conversion_inputs(from, to);
        for (&[bits], found) in rows.iter().zip(run(ScalarOp::Convert(to), from, &rows)) {
            let expected = converted(from, to, bits);
            let both_nan = matches!(to, Element::Float(format) if [found, expected].iter().all(|&x| format.decode(x).is_nan()));
            assert!(found == expected || both_nan, "{from} {bits:#x} to {to}: {found:#x}, not {expected:#x}");
        }
    }
}

#[test]
fn reduced_precision_is_a_narrower_format_without_subnormals() {
    let op = ScalarOp::ReducePrecision { exponent_bits: 5, mantissa_bits: 10 };
    for format in [Float::F32, Float::F64] {
        let rows = conversion_inputs(Element::Float(format), Element::F16);
        for (&[bits], found) in rows.iter().zip(run(op, Element::Float(format), &rows)) {
            let x = format.decode(bits);
            let expected = match x.abs() {
                _ if x.is_nan() => bits,
                ..6e-5 => format.encode(0f64.copysign(x)),
                _ => format.encode(Float::F16.decode(Float::F16.encode(x))),
            };
            assert_eq!(found, expected, "{format:?} {x:e}");
        }
    }
}

#[test]
fn nan_without_a_mantissa_is_infinity() {
    let op = ScalarOp::ReducePrecision { exponent_bits: 5, mantissa_bits: 0 };
    for element in [Element::F16, Element::F32, Element::F64] {
        assert_eq!(run(op, element, &[[element.encode(f64::NAN)]]), [element.encode(f64::INFINITY)]);
    }
}
