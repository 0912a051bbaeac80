//! Quotients and square roots that round as IEEE 754's do.
//!
//! A GPU multiplies by a rough reciprocal, so 21 / 7 need not be 3, and a divisor over 2^126 may give zero.
//! Its square roots are as rough. One of Newton's steps, from an exact residual, corrects both.

use crate::spirv::Value;

pub fn divide<'b>(dividend: Value<'b>, divisor: Value<'b>) -> Value<'b> {
    if rounds_correctly(divisor) {
        return dividend / divisor;
    }
    // This keeps the reciprocal normal. The dividend then leaves the range only if the quotient does.
    let (limit, step) =
        divisor.by_precision((2f64.powi(64), 2f64.powi(32)), (2f64.powi(512), 2f64.powi(256)));
    let size = divisor.abs();
    let raised = size.lt(limit.recip()).select(size.like(step), 1.0);
    let factor = size.gt(limit).select(size.like(step.recip()), raised);
    let (dividend, divisor) = (dividend * factor, divisor * factor);
    corrected(dividend / divisor, divisor, dividend, divisor.like(1.0) / divisor)
}

pub fn sqrt(x: Value<'_>) -> Value<'_> {
    let root = x.sqrt();
    if rounds_correctly(x) { root } else { corrected(root, root, x, x.like(0.5) / root) }
}

fn rounds_correctly(x: Value<'_>) -> bool {
    x.builder.target().capabilities.exact_division
}

/// `guess + (goal - guess * factor) * slope`, where `guess * factor` is close to `goal`.
fn corrected<'b>(guess: Value<'b>, factor: Value<'b>, goal: Value<'b>, slope: Value<'b>) -> Value<'b> {
    let halves = |x: Value<'b>| [x.leading_half(), x - x.leading_half()];
    let products = halves(guess).into_iter().flat_map(|a| halves(factor).map(|b| (a, b)));
    let better = products.fold(goal, |residual, (a, b)| (-a).fma(b, residual)).fma(slope, guess);
    // Below this a device may flush part of the residual to zero.
    let least = guess.by_precision(2f64.powi(-78), 2f64.powi(-916));
    let smaller = guess.abs().top_word().min(goal.abs().top_word());
    (better.is_finite() & smaller.gt(guess.like(least).top_word())).select(better, guess)
}
