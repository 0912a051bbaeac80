//! Complex tensors, with the little arithmetic that surrounds a pass, and tables of roots of unity.

use std::ops::{Add, Mul, Sub};

use crate::error::Result;
use crate::ir::{Literal, Tensor, TensorType, root_of_unity};

/// The most entries in a constant table.
pub const LONGEST_TABLE: usize = 1 << 16;

/// The real and the imaginary parts. Both operands of an operator have one shape.
#[derive(Clone, Copy)]
pub struct Complex<'b>(pub [Tensor<'b>; 2]);

impl<'b> Complex<'b> {
    pub fn real(re: Tensor<'b>) -> Self {
        Self([re, re.full_like(0.0)])
    }

    /// The halves of a tensor, along an axis of two.
    pub fn from_pairs(pairs: Tensor<'b>, axis: usize) -> Result<Self> {
        Ok(Self([pairs.take(axis, 0)?, pairs.take(axis, 1)?]))
    }

    pub fn dims(self) -> Vec<usize> {
        self.0[0].dims()
    }

    pub fn map(self, each: impl Fn(Tensor<'b>) -> Result<Tensor<'b>>) -> Result<Self> {
        Ok(Self([each(self.0[0])?, each(self.0[1])?]))
    }

    pub fn conj(self) -> Self {
        Self([self.0[0], -self.0[1]])
    }

    /// The inverse transform is the forward one between two of these.
    pub fn swapped(self) -> Self {
        Self([self.0[1], self.0[0]])
    }

    pub fn times_i(self) -> Self {
        self.conj().swapped()
    }

    /// Followed by `other` along axis 1.
    pub fn join(self, other: Self) -> Result<Self> {
        let [re, im] = [0, 1].map(|part| self.0[0].builder().concatenate(&[self.0[part], other.0[part]], 1));
        Ok(Self([re?, im?]))
    }

    pub fn interleaved(self) -> Result<Self> {
        self.0[0].builder().interleaved(self.0).map(Self)
    }

    /// A constant vector with its element type.
    pub fn table(self, entries: impl IntoIterator<Item = [f64; 2]>) -> Result<Self> {
        Self::from_pairs(table(self.0[0], entries)?, 1)
    }

    /// `exp(-2 pi i exponent / order)` for exponents below the order, from two short tables.
    pub fn roots(self, exponents: Tensor<'b>, order: usize) -> Result<Self> {
        let step = order.isqrt().next_power_of_two();
        let coarse = self.table((0..order.div_ceil(step)).map(|at| root_of_unity(at * step, order)))?;
        let fine = self.table((0..step).map(|at| root_of_unity(at, order)))?;
        Ok(coarse.map(|part| part.at_positions(exponents >> f64::from(step.ilog2())))?
            * fine.map(|part| part.at_positions(exponents & (step - 1) as f64))?)
    }
}

/// A constant of `[entries, 2]`, with the element type of `like`.
pub fn table<'b>(like: Tensor<'b>, entries: impl IntoIterator<Item = [f64; 2]>) -> Result<Tensor<'b>> {
    let (element, numbers) = (like.element(), entries.into_iter().flatten());
    let bytes: Vec<_> =
        numbers.flat_map(|it| element.encode(it).to_le_bytes().into_iter().take(element.bytes())).collect();
    let ty = TensorType::new(element, &[bytes.len() / (2 * element.bytes()), 2]);
    like.builder().constant(ty, Literal::generated(bytes))
}

impl Add for Complex<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self([0, 1].map(|part| self.0[part] + other.0[part]))
    }
}

impl Sub for Complex<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self([0, 1].map(|part| self.0[part] - other.0[part]))
    }
}

impl Mul for Complex<'_> {
    type Output = Self;
    fn mul(self, Self([c, d]): Self) -> Self {
        let [a, b] = self.0;
        Self([a * c - b * d, a * d + b * c])
    }
}
