//! Helpers for formulas on `f32` and `f64` tensors.

use crate::ir::{Element, ScalarOp, Tensor, Unary};

/// Beyond this, `1 + x * x` rounds to `x * x` even in `f64`. At this size the square still fits in `f32`.
pub const HUGE: f64 = 1e9;

impl<'b> Tensor<'b> {
    /// The value for its precision.
    pub(super) fn by_precision<T>(self, single: T, double: T) -> T {
        if self.element() == Element::F64 { double } else { single }
    }

    pub(super) fn epsilon(self) -> f64 {
        self.by_precision(f32::EPSILON.into(), f64::EPSILON)
    }

    pub(super) fn smallest_normal(self) -> f64 {
        self.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    pub(super) fn is_nan(self) -> Self {
        self.not_equal(self)
    }

    pub(super) fn is_infinite(self) -> Self {
        self.abs().equal(f64::INFINITY)
    }

    pub(super) fn round(self) -> Self {
        self.unary(Unary::RoundEven)
    }

    /// Its bits, as an unsigned integer.
    pub(super) fn bits(self) -> Self {
        self.reinterpret(Element::Unsigned(self.element().bits() as u8))
    }

    /// A bitcast between elements of one width, which cannot fail.
    pub(super) fn reinterpret(self, to: Element) -> Self {
        self.bitcast(to).unwrap_or(self)
    }

    /// Clears the lowest `count` bits.
    pub(super) fn truncated(self, count: u32) -> Self {
        let bits = self.bits();
        (bits & self.builder().scalar_bits(bits.element(), u64::MAX << count)).reinterpret(self.element())
    }

    /// A select, because Mesa 22 miscompiles the bitwise form: see `Quirks::miscompiles_masks`.
    pub(super) fn copy_sign(self, source: Self) -> Self {
        let negative = source.reinterpret(Element::Signed(source.element().bits() as u8)).lt(0.0);
        negative.select(-self.abs(), self.abs())
    }

    /// Three terms that add up to its square, with no need for a fused multiply-add.
    pub(super) fn square_terms(self) -> [Self; 3] {
        let high = self.truncated(self.by_precision(12, 27));
        let low = self - high;
        [high * high, 2.0 * high * low, low * low]
    }

    /// Evaluates a polynomial whose highest power comes first.
    pub(super) fn polynomial(self, coefficients: &[f64]) -> Self {
        let step = |sum, next| self.builder().map(ScalarOp::Fma, &[sum, self, next]).unwrap_or(sum);
        coefficients.iter().map(|&value| self.full_like(value)).reduce(step).unwrap_or(self)
    }
}

/// A sum that carries its rounding errors along, for terms that cancel.
pub fn compensated_sum<'b>(first: Tensor<'b>, others: &[Tensor<'b>]) -> Tensor<'b> {
    let (sum, lost) = others.iter().fold((first, first.full_like(0.0)), |(sum, lost), &term| {
        let next = sum + term;
        let taken = next - sum;
        (next, lost + ((sum - (next - taken)) + (term - taken)))
    });
    sum + lost
}
