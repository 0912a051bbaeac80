//! The online softmax, which meets a query's logits a few at a time.
//!
//! It keeps the largest logit so far, and rescales its sums when that grows: after logits `1 2` and then `5`,
//! the sums so far are multiplied by `exp(2 - 5)`.
//!
//! The totals are kept divided by the power of two above the sum of their weights. That is exact, and an
//! average of values near the largest float then cannot overflow on the way.

use super::Attention;
use crate::ir::{Element, ScalarOp, Unary};
use crate::spirv::{Scalar, Value, Variable};

/// The exponent bits of an f32.
const EXPONENT: u32 = 0xff << 23;

/// The state of one query's softmax, over some of its keys.
#[derive(Clone, Copy)]
pub(super) struct Statistics<'c> {
    pub largest: Value<'c>,
    /// The sum of `exp(logit - largest)`.
    pub sum: Value<'c>,
}

pub(super) struct OnlineSoftmax<'c> {
    largest: Variable<'c>,
    sum: Variable<'c>,
    /// Weights that are rounded to 16 bits can do with a rough exponential.
    is_rough: bool,
}

impl<'c> OnlineSoftmax<'c> {
    pub fn new(attention: &Attention<'_, '_, 'c>) -> Self {
        let code = attention.emitter.code;
        let [largest, sum] = [f32::NEG_INFINITY, 0.0].map(|initial| code.variable(float(code.f32(initial))));
        Self { largest, sum, is_rough: attention.softmax.weights.bits() == 16 }
    }

    pub fn statistics(&self) -> Statistics<'c> {
        Statistics { largest: self.largest.get().value(), sum: self.sum.get().value() }
    }

    /// Takes one thread's logits, of `sharers` neighbouring lanes that have the same query. Gives their
    /// weights, and what to multiply the totals so far by.
    pub fn step(&self, logits: &[Value<'c>], sharers: usize) -> (Vec<Value<'c>>, Value<'c>) {
        let before = self.statistics();
        let largest = among_lanes(sharers, logits.iter().copied().fold(before.largest, larger), larger);
        let weigh = |logit| match self.is_rough {
            true => rough_weight(logit, largest),
            false => weight(logit, largest),
        };
        let (decay, weights) = (weigh(before.largest), logits.iter().copied().map(weigh).collect::<Vec<_>>());
        let own_sum = weights[1..].iter().fold(weights[0], |sum, &weight| sum + weight);
        let sum = before.sum.fma(decay, among_lanes(sharers, own_sum, |a, b| a + b));
        self.largest.set(float(largest));
        self.sum.set(float(sum));
        let scale = inverse_power_above(sum);
        (weights.into_iter().map(|weight| weight * scale).collect(), decay * scale * power_above(before.sum))
    }
}

impl<'c> Statistics<'c> {
    /// Its sum, when the weights are relative to a logit at least as large as its own.
    pub fn sum_below(self, largest: Value<'c>) -> Value<'c> {
        self.sum * weight(self.largest, largest)
    }

    /// What its totals are multiplied by, to be added to those of more keys.
    pub fn share_of(self, whole: Self) -> Value<'c> {
        weight(self.largest, whole.largest) * inverse_power_above(whole.sum) * power_above(self.sum)
    }

    /// What plain sums of weighted values are multiplied by, to give its totals.
    pub fn scale_of_totals(self) -> Value<'c> {
        inverse_power_above(self.sum)
    }

    /// What its totals are divided by, to give averages.
    pub fn scaled_sum(self) -> Value<'c> {
        self.sum * inverse_power_above(self.sum)
    }
}

/// Never NaN if `a` is not. A NaN logit reaches the result through its weight.
pub(super) fn larger<'c>(a: Value<'c>, b: Value<'c>) -> Value<'c> {
    a.lt(b).select(b, a)
}

pub(super) fn weight<'c>(logit: Value<'c>, largest: Value<'c>) -> Value<'c> {
    float(below(largest, logit)).unary(Unary::Exp).value()
}

pub(super) fn rough_weight<'c>(logit: Value<'c>, largest: Value<'c>) -> Value<'c> {
    below(largest, logit).rough_exp()
}

/// `logit - largest`. While every key is hidden that would be NaN, so it is minus infinity.
fn below<'c>(largest: Value<'c>, logit: Value<'c>) -> Value<'c> {
    logit - largest.not_equal(f64::NEG_INFINITY).select(largest, 0.0)
}

/// Gives each of `count` neighbouring lanes the combination of all their values.
pub(super) fn among_lanes<'c>(
    count: usize,
    own: Value<'c>,
    combine: impl Fn(Value<'c>, Value<'c>) -> Value<'c>,
) -> Value<'c> {
    (0..count.ilog2()).fold(own, |all, bit| combine(all, float(all).shuffle_xor(1 << bit).value()))
}

pub(super) fn float(value: Value<'_>) -> Scalar<'_> {
    Scalar::from_value(Element::F32, value)
}

/// 8 for a sum of 5. A sum of weights is zero, or else about one or more and far from the largest float.
fn power_above(sum: Value<'_>) -> Value<'_> {
    from_bits((bits(sum) & EXPONENT) + (1 << 23))
}

/// Negating a float's exponent reflects its bits about those of one.
fn inverse_power_above(sum: Value<'_>) -> Value<'_> {
    from_bits(!bits(power_above(sum)) + (2 * 1f32.to_bits() + 1))
}

fn bits(x: Value<'_>) -> Value<'_> {
    Scalar::apply(ScalarOp::Bitcast(Element::U32), &[float(x)]).value()
}

fn from_bits(bits: Value<'_>) -> Value<'_> {
    Scalar::apply(ScalarOp::Bitcast(Element::F32), &[Scalar::from_value(Element::U32, bits)]).value()
}
