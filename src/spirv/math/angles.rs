//! Takes whole quarter turns out of an angle of any size, without losing the digits of what is left.

use std::f64::consts::FRAC_2_PI;

use rspirv::spirv::Op as Core;

use super::nearest_integer;
use super::pair::Pair;
use super::tables::{HALF_PI_LONG_PARTS, HALF_PI_PARTS, TWO_OVER_PI};
use crate::spirv::Value;
use crate::spirv::code::Type;
use crate::spirv::scalar::Wide;

/// For `x = n pi/2 + r`, not negative: the low bits of `n`, and `r`, which is at most about pi/4.
pub fn quarter_turns(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let is_large = x.gt(x.by_precision(3200.0, 1.6e6));
    let (quadrant, rest) = subtract_in_parts(x);
    let (quadrant, rest) = (x.builder.register(quadrant), x.builder.register(rest));
    x.builder.when(is_large & x.is_finite(), || {
        let (turns, angle) = multiply_exactly(x);
        quadrant.set(turns);
        rest.set(angle);
    });
    (quadrant.get(), rest.get())
}

/// Cody and Waite's method.
fn subtract_in_parts(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let ((n, quadrant), parts) = (nearest_integer(x * FRAC_2_PI), HALF_PI_LONG_PARTS.of(x));
    let exact = n.fma(-parts[1], n.fma(-parts[0], x));
    let (head, lost) = sum_and_error(exact, n * -parts[2]);
    (quadrant, head + n.fma(-parts[3], lost))
}

/// Payne and Hanek's method: `x 2/pi` modulo 4 in fixed point, from only the bits of 2/pi that matter.
fn multiply_exactly(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let layout = x.layout();
    let leading_one = 1 << x.exponent_shift();
    let top = (x.top_word() & (leading_one - 1)) | leading_one;
    let significand = if x.kind == Type::F32 { vec![top] } else { vec![x.to_words().0, top] };
    // The bit that the significand's last place turns into a 2. Earlier ones give multiples of 4.
    let first_bit = x.biased_exponent() + 62 - (layout.bias as u32 + layout.mantissa_bits);
    let window = window(first_bit, x.by_precision(6, 33), x.by_precision(3, 6));
    let mut words = wrapping_product(&significand, &window);
    words.reverse();

    let quadrant = (words[0] + (1 << 29)) >> 30;
    let first = words[0] - (quadrant << 30);
    // Four digits, of which the first is signed, each exact as a float.
    let (digit_bits, digits) = match x.kind {
        Type::F32 => (16, [first.signed_shift_right(16), first & 0xffff, words[1] >> 16, words[1] & 0xffff]),
        _ => (32, [first, words[1], words[2], words[3]]),
    };
    let weight = |place: i32| 2f64.powi(2 - digit_bits * (place + 1));
    let (mut head, mut tail) = (digits[0].to_float(x.kind) * weight(0), x.like(0.0));
    for (place, digit) in (1..).zip(&digits[1..]) {
        let (sum, lost) = sum_and_error(head, digit.cast(Core::ConvertUToF, x.kind) * weight(place));
        (head, tail) = (sum, tail + lost);
    }
    let (large, small) = Pair::sum(head, &[tail]).product_terms(Pair::constant(&HALF_PI_PARTS, x));
    (quadrant, large + small)
}

/// Words of 2/pi from a bit within its first `starts` words, the least significant first.
fn window(first_bit: Value<'_>, starts: usize, length: usize) -> Vec<Value<'_>> {
    let mut words: Vec<_> = TWO_OVER_PI.iter().map(|&word| first_bit.like(word)).collect();
    // Each bit of the word's index moves the table along, or does not.
    for step in (0..=(starts - 1).ilog2()).rev().map(|bit| 1 << bit) {
        let moves = (first_bit & (32 * step as u32)).not_equal(0);
        let moved =
            |index: usize| moves.select(*words.get(index + step).unwrap_or(&words[index]), words[index]);
        words = (0..length + step).map(moved).collect();
    }
    let shift = first_bit & 31;
    words.windows(2).rev().map(|pair| (pair[0] << shift) | (pair[1] >> 1 >> (shift ^ 31))).collect()
}

/// As many words of the product as `long` has. The least significant word comes first in all three.
fn wrapping_product<'b>(short: &[Value<'b>], long: &[Value<'b>]) -> Vec<Value<'b>> {
    let zero = long[0].like(0);
    let mut product = vec![zero; long.len()];
    for (place, &factor) in short.iter().enumerate() {
        let mut carry = zero;
        for (word, &other) in product[place..].iter_mut().zip(long) {
            let sum = Wide::product(factor, other) + Wide::from_word(*word) + Wide::from_word(carry);
            (*word, carry) = (sum.low, sum.high);
        }
    }
    product
}

/// The rounded sum, and what rounding lost. `large` is the larger unless the sum is exact.
fn sum_and_error<'b>(large: Value<'b>, small: Value<'b>) -> (Value<'b>, Value<'b>) {
    let sum = large + small;
    (sum, small - (sum - large))
}
