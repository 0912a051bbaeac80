//! The short cuts for 16-bit floats and for bytes: that they are taken, and change no result.

use super::modules::{disassemble, validate};
use super::{Arithmetic, from_bytes, interpret, plain_target, random_bits, to_bytes};
use crate::ir::{Binary, Element, Float, Unary};
use crate::spirv::{Access, Builder, Scalar};

/// What the function makes of each four inputs, as f32, and the kernel's disassembly.
fn run(
    from: Element,
    inputs: &[u64],
    function: impl for<'b> Fn([Scalar<'b>; 4]) -> Scalar<'b>,
) -> (Vec<u64>, String) {
    let mut target = plain_target();
    target.capabilities.integer_dot_product = true;
    let (b, count) = (Builder::new(&target), inputs.len() / 4);
    let (input, output) =
        (b.buffer(from, inputs.len(), Access::Read), b.buffer(Element::F32, count, Access::Write));
    b.repeat(count as u32, |row| {
        let result = function([0, 1, 2, 3].map(|place| input.load(row * 4, place, true)));
        output.store(row, 0, result.convert(Element::F32));
    });
    let mut memory = [to_bytes(from, inputs), to_bytes(Element::F32, &vec![0; count])];
    interpret(&b, Arithmetic::Unfused, &mut memory);
    let kernel = b.finish(1).unwrap();
    validate(&kernel);
    (from_bytes(Element::F32, &memory[1])[..count].to_vec(), disassemble(&kernel))
}

#[track_caller]
fn assert_same(found: &[u64], expected: impl Iterator<Item = f64>) {
    for (&found, expected) in found.iter().zip(expected) {
        let is_nan = Float::F32.decode(found).is_nan() && expected.is_nan();
        assert!(is_nan || found == Float::F32.encode(expected), "{found:#x} is not {expected:e}");
    }
}

#[test]
fn fused_operations_round_without_the_16_bit_form() {
    for format in [Float::F16, Float::BF16] {
        let (element, round) = (Element::Float(format), |x: f64| format.decode(format.encode(x)));
        let inputs: Vec<_> = random_bits("fused").take(8000).map(|bits| bits & 0xffff).collect();
        let (found, _) = run(element, &inputs, |[a, b, c, _]| {
            a.binary(Binary::Multiply, b).unary(Unary::Negate).binary(Binary::Add, c)
        });
        let exact = |row: &[u64]| {
            let [a, b, c] = [0, 1, 2].map(|place| format.decode(row[place]) as f32);
            round((c - round((a * b).into()) as f32).into())
        };
        assert_same(&found, inputs.chunks(4).map(exact));

        // Each side of the ties at both ends of f16's range.
        let ties = [2f32.powi(-25), 3.0 * 2f32.powi(-25), 2f32.powi(-14), 65520.0, f32::MAX, f32::INFINITY];
        let near = ties
            .into_iter()
            .flat_map(|x| [x, -x])
            .flat_map(|x| [!0, 0, 1].map(|step| x.to_bits().wrapping_add(step)));
        let inputs: Vec<_> = near.flat_map(|bits| [bits.into(); 4]).collect();
        let (found, text) = run(Element::F32, &inputs, |[x, ..]| x.convert(element));
        assert_same(&found, inputs.iter().step_by(4).map(|&bits| round(Float::F32.decode(bits))));
        assert!(text.matches("OpShiftRight").count() <= 1, "{text}");
    }
}

#[test]
fn small_integers_become_16_bit_floats_with_no_rounding() {
    let words: Vec<_> = random_bits("words").take(400).map(|bits| bits & 0xffff_ffff).collect();
    for to in [Element::F16, Element::BF16] {
        let rounds = |text: &str| text.contains("OpSelect") || text.contains("UMin");
        let bytes: Vec<_> = (0..1024).map(|at| at / 4).collect();
        for from in [Element::Signed(8), Element::Unsigned(8), Element::Signed(4)] {
            let (found, text) = run(from, &bytes, |[x, ..]| x.convert(to));
            assert_same(&found, (0..256).map(|bits| from.integer(bits) as f64));
            assert!(!rounds(&text), "{text}");
        }
        for (mask, is_exact) in [(15, true), (0xffff, false)] {
            let (found, text) = run(Element::I32, &words, |[word, ..]| {
                let constant = |bits| word.value().builder().constant(Element::I32, bits);
                word.binary(Binary::And, constant(mask)).binary(Binary::Subtract, constant(8)).convert(to)
            });
            let Element::Float(format) = to else { unreachable!() };
            let exact = words.iter().step_by(4).map(|word| (word & mask) as f64 - 8.0);
            assert_same(&found, exact.map(|x| format.decode(format.encode(x))));
            assert_eq!(rounds(&text), !is_exact);
        }
    }
}

#[test]
fn bytes_that_were_one_word_are_not_taken_apart() {
    let (byte, inputs): (_, Vec<_>) = (Element::Signed(8), random_bits("bytes").take(400).collect());
    for order in [[0, 1, 2, 3], [3, 0, 2, 1]] {
        let (found, text) = run(byte, &inputs, |bytes| {
            Scalar::from_bytes(bytes).dot_of_bytes(Scalar::from_bytes(order.map(|place| bytes[place])))
        });
        let dot =
            |row: &[u64]| (0..4).map(|at| byte.integer(row[at]) * byte.integer(row[order[at]])).sum::<i128>();
        assert_same(&found, inputs.chunks(4).map(|row| dot(row) as f64));
        assert!(text.contains("OpSDot"));
        assert_eq!(text.contains("OpBitwiseOr"), order[0] != 0);
    }
}
