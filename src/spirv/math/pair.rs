//! Numbers with half as many bits again as their type, without a fused multiply-add.

use std::ops::Mul;

use super::tables::Table;
use crate::spirv::Value;

/// `high + low`, where `high` has at most half the type's bits, so that a product of two is exact.
#[derive(Clone, Copy)]
pub struct Pair<'b> {
    pub high: Value<'b>,
    pub low: Value<'b>,
}

impl<'b> Pair<'b> {
    pub fn constant(parts: &Table, like: Value<'b>) -> Self {
        Self { high: like.like(parts.of(like)[0]), low: like.like(parts.of(like)[1]) }
    }

    /// The sum of terms that come largest first.
    pub fn sum(first: Value<'b>, others: &[Value<'b>]) -> Self {
        let add_others = |start| others.iter().fold(start, |sum, &term| sum + term);
        let high = add_others(first).leading_half();
        Self { high, low: add_others(first - high) }
    }

    pub fn rounded(self) -> Value<'b> {
        self.high + self.low
    }

    /// The product, as an exact term and a small one.
    pub fn product_terms(self, other: Self) -> (Value<'b>, Value<'b>) {
        (self.high * other.high, self.high.fma(other.low, self.low * other.rounded()))
    }
}

impl Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (large, small) = self.product_terms(other);
        Self::sum(large, &[small])
    }
}
