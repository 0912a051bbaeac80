//! A short Fourier transform in one thread's registers, whose roots of unity are constants.
//!
//! Twelve points are three transforms of four, products by roots, and four transforms of three.

use std::ops::{Add, Mul, Sub};

use crate::ir::root_of_unity;
use crate::spirv::{Operand, Value};

#[derive(Clone, Copy)]
pub struct Complex<'c> {
    pub re: Value<'c>,
    pub im: Value<'c>,
}

pub fn butterfly<'c>(points: &[Complex<'c>]) -> Vec<Complex<'c>> {
    let length = points.len();
    let radix =
        [4].into_iter().chain(2..length).find(|&radix| radix < length && length.is_multiple_of(radix));
    let Some(radix) = radix else { return of_prime(points) };
    let rest = length / radix;
    let column = |column: usize| {
        let transformed = butterfly(&points[column..].iter().step_by(rest).copied().collect::<Vec<_>>());
        transformed.into_iter().enumerate().map(|(k, it)| it.turned(k * column, length)).collect::<Vec<_>>()
    };
    let columns: Vec<_> = (0..rest).map(column).collect();
    let rows: Vec<_> =
        (0..radix).map(|k| butterfly(&columns.iter().map(|column| column[k]).collect::<Vec<_>>())).collect();
    (0..length).map(|k| rows[k % radix][k / radix]).collect()
}

/// Opposite points share their cosines and sines, and so do opposite frequencies.
fn of_prime<'c>(points: &[Complex<'c>]) -> Vec<Complex<'c>> {
    if let &[a, b] = points {
        return vec![a + b, a - b];
    }
    let (length, half) = (points.len(), points.len() / 2);
    let opposites = (1..=half).map(|j| (points[j], points[length - j]));
    let (sums, differences): (Vec<_>, Vec<_>) = opposites.map(|(a, b)| (a + b, a - b)).unzip();
    let mut results = vec![sums.iter().fold(points[0], |total, &sum| total + sum); length];
    for k in 1..=half {
        let root = |j: usize| root_of_unity((j + 1) * k, length);
        let even = (0..half).fold(points[0], |total, j| sums[j].scaled_plus(root(j)[0], total));
        let first = differences[0].scaled(root(0)[1]);
        let odd = (1..half).fold(first, |total, j| differences[j].scaled_plus(root(j)[1], total));
        (results[k], results[length - k]) = (even + odd.times_i(), even - odd.times_i());
    }
    results
}

impl<'c> Complex<'c> {
    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// The inverse transform is the forward one between two of these.
    pub fn swapped(self) -> Self {
        Self { re: self.im, im: self.re }
    }

    pub fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { Self { re: self.re * factor, im: self.im * factor } }
    }

    fn scaled_plus(self, factor: impl Operand<'c>, addend: Self) -> Self {
        Self { re: self.re.fma(factor, addend.re), im: self.im.fma(factor, addend.im) }
    }

    /// Times `exp(-2 pi i exponent / order)`.
    fn turned(self, exponent: usize, order: usize) -> Self {
        match root_of_unity(exponent, order) {
            [1.0, 0.0] => self,
            [0.0, -1.0] => Self { re: self.im, im: -self.re },
            [-1.0, 0.0] => Self { re: -self.re, im: -self.im },
            [cos, sin] => self.scaled_plus(cos, Self { re: self.im * -sin, im: self.re * sin }),
        }
    }
}

impl Add for Complex<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Complex<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Complex<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        self.scaled_plus(other.re, Self { re: -(self.im * other.im), im: self.re * other.im })
    }
}
