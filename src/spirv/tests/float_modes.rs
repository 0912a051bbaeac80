//! What a kernel asks of the driver's floats, and what it does for itself where the driver promises nothing.

use super::modules::{disassemble, every_operation, validate};
use super::{Arithmetic, apply, full_target, plain_target, random_bits};
use crate::ir::{Binary, Element, Float, ScalarOp, Unary};
use crate::spirv::{Access, Builder};
use crate::target::{Capabilities, Family, Target};

fn offering(change: impl FnOnce(&mut Capabilities)) -> Target {
    let mut target = plain_target();
    change(&mut target.capabilities);
    target
}

/// The disassembly of a valid kernel that squares an element.
fn square(target: &Target, element: Element) -> String {
    let b = Builder::new(target);
    let x = b.buffer(element, 8, Access::Read).load(b.local_index(), 0, false);
    b.buffer(element, 8, Access::Write).store(b.local_index(), 0, x.binary(Binary::Multiply, x));
    let kernel = b.finish(8).unwrap();
    validate(&kernel);
    disassemble(&kernel)
}

/// The float modes, with the last word of each id's declaration in place of the id.
fn modes(text: &str) -> Vec<String> {
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let resolve = |word: &'_ &str| match lines.iter().find(|line| line.starts_with(&[*word, "="])) {
        Some(declaration) => declaration[declaration.len() - 1].to_owned(),
        None => (*word).to_owned(),
    };
    (lines
        .iter()
        .filter(|line| line.len() > 2 && line[0].starts_with("OpExecutionMode") && line[2] != "LocalSize"))
    .map(|line| line[2..].iter().map(resolve).collect::<Vec<_>>().join(" "))
    .collect()
}

#[test]
fn a_kernel_declares_the_modes_that_the_device_offers() {
    let check = |target: &Target, element, expected: &[&str]| {
        let text = square(target, element);
        assert_eq!(modes(&text), expected, "{element}");
        assert_eq!(text.contains("NoContraction"), !target.capabilities.float_controls2);
    };
    check(&plain_target(), Element::F64, &[]);
    let mut target = offering(|it| (it.preserves_specials32, it.rounds_to_even64) = (true, true));
    check(&target, Element::F64, &["SignedZeroInfNanPreserve 32", "RoundingModeRTE 64"]);
    target.capabilities.float_controls2 = true;
    // Where the device cannot keep NaN, infinity and -0, Vulkan requires the three flags that say so.
    check(&target, Element::F64, &["FPFastMathDefault 32 0", "FPFastMathDefault 64 7", "RoundingModeRTE 64"]);
    target.capabilities.rounds_to_even32 = true;
    target.capabilities.preserves_subnormals16 = true;
    check(&target, Element::F32, &["FPFastMathDefault 32 0", "RoundingModeRTE 32"]);
    check(&target, Element::F16, &["FPFastMathDefault 32 0", "RoundingModeRTE 32", "DenormPreserve 16"]);
    validate(&every_operation(&target));
}

#[test]
fn the_driver_narrows_to_f16_under_the_modes_of_every_tied_width() {
    let mut target = offering(|it| (it.rounds_to_even16, it.preserves_subnormals16) = (true, true));
    let own = ["SignedZeroInfNanPreserve 16", "RoundingModeRTE 16", "DenormPreserve 16"];
    assert!(square(&target, Element::F16).contains("OpFConvert"));
    assert_eq!(modes(&square(&target, Element::F16)), own);
    (target.capabilities.ties_rounding, target.capabilities.ties_subnormals) = (true, true);
    let all = [&["RoundingModeRTE 32", "RoundingModeRTE 64"], &own[..], &["DenormPreserve 64"]].concat();
    assert_eq!(modes(&square(&target, Element::F16)), all);
    assert!(modes(&square(&target, Element::F32)).is_empty());
    target.capabilities.preserves_subnormals16 = false;
    assert!(!square(&target, Element::F16).contains("OpFConvert"));
}

#[test]
fn subnormal_f16_survives_a_device_that_flushes_it() {
    let rows: Vec<_> = (0..=0xffff).filter(|bits| bits & 0x7fff <= 0x7c00).map(|bits| [bits]).collect();
    let expected: Vec<_> = rows.iter().map(|&[bits]| Float::F32.encode(Float::F16.decode(bits))).collect();
    for family in [Family::Gpu, Family::Cpu] {
        let target = Target { family, ..plain_target() };
        let found = apply(&target, Arithmetic::Rough, ScalarOp::Convert(Element::F32), Element::F16, &rows);
        assert!(found == expected, "{family:?}");
    }
}

#[test]
fn the_driver_widens_f16_where_it_keeps_subnormals() {
    for target in [offering(|it| it.preserves_subnormals16 = true), full_target(Family::Cpu)] {
        assert!(square(&target, Element::F16).contains("UnpackHalf2x16"));
    }
}

#[test]
fn the_device_and_not_the_schedule_decides_whether_division_is_corrected() {
    let number = |x: u32| Float::F32.encode(x.into());
    let whole: Vec<_> = (1..100).map(number).collect();
    let quotients: Vec<_> = (1..100).map(|x| [number(7 * x), number(7)]).collect();
    let squares: Vec<_> = (1..100).map(|x| [number(x * x)]).collect();
    for family in [Family::Gpu, Family::Cpu] {
        for exact_division in [false, true] {
            let target = Target { family, ..offering(|it| it.exact_division = exact_division) };
            // The interpreter divides roughly whatever the target says, so only a correction is exact.
            let rough = Arithmetic::Rough;
            let divided = apply(&target, rough, ScalarOp::Binary(Binary::Divide), Element::F32, &quotients);
            let roots = apply(&target, rough, ScalarOp::Unary(Unary::Sqrt), Element::F32, &squares);
            assert_eq!([divided == whole, roots == whole], [!exact_division; 2], "{family:?}");
        }
    }
}

fn mistranslating() -> Target {
    let mut target = plain_target();
    target.quirks.mistranslates_no_contraction = true;
    target
}

#[test]
fn a_driver_that_mistranslates_sums_and_products_sees_none() {
    let [usual, rewritten] = [plain_target(), mistranslating()].map(|target| every_operation(&target));
    validate(&rewritten);
    let [usual, rewritten] = [usual, rewritten].map(|kernel| disassemble(&kernel));
    for op in ["OpFAdd", "OpFSub", "OpFMul"] {
        assert!(usual.contains(op) && !rewritten.contains(op), "{op}");
    }
}

#[test]
fn sums_and_products_as_multiply_adds_have_the_same_bits() {
    for format in [Float::F32, Float::F64] {
        let element = Element::Float(format);
        let special = [0.0, 1e-320, 1e-40, 1.0, 3.0, 3e38, 1.7e308, f64::INFINITY];
        let values = special.into_iter().flat_map(|x| [x, -x].map(|x| format.encode(x)));
        let values: Vec<_> =
            values.chain(random_bits("fma").take(30).map(|bits| element.truncate(bits))).collect();
        let rows: Vec<_> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect();
        for op in [Binary::Add, Binary::Subtract, Binary::Multiply, Binary::Remainder, Binary::Power] {
            for arithmetic in [Arithmetic::Fused, Arithmetic::Unfused, Arithmetic::Rough] {
                let [usual, rewritten] = [plain_target(), mistranslating()].map(|target| {
                    let results = apply(&target, arithmetic, ScalarOp::Binary(op), element, &rows);
                    results
                        .into_iter()
                        .map(|bits| (!format.decode(bits).is_nan()).then_some(bits))
                        .collect::<Vec<_>>()
                });
                assert!(usual == rewritten, "{op:?} {format:?} {arithmetic:?}");
            }
        }
    }
}
