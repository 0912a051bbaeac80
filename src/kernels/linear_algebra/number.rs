//! A real or complex number in registers, so that each routine is written once for both.
//!
//! `a.conj() * b` is one product of real numbers, and four of complex ones. An index is a number too, to be
//! stored and selected.

use std::ops;

use crate::ir::{Binary, Element, Unary};
use crate::spirv::{Scalar, Value, Variable};

#[derive(Clone, Copy)]
pub struct Number<'c> {
    re: Scalar<'c>,
    im: Option<Scalar<'c>>,
}

/// A mutable [`Number`].
#[derive(Clone, Copy)]
pub struct Register<'c> {
    re: Variable<'c>,
    im: Option<Variable<'c>>,
}

impl<'c> From<Scalar<'c>> for Number<'c> {
    fn from(re: Scalar<'c>) -> Self {
        Self { re, im: None }
    }
}

impl<'c> Number<'c> {
    pub fn from_parts(parts: impl IntoIterator<Item = Scalar<'c>>) -> Self {
        let mut parts = parts.into_iter();
        let Some(re) = parts.next() else { unreachable!("a number has a real part") };
        Self { re, im: parts.next() }
    }

    pub fn index(value: Value<'c>) -> Self {
        Scalar::from_value(Element::I32, value).into()
    }

    pub fn parts(self) -> impl Iterator<Item = Scalar<'c>> {
        std::iter::once(self.re).chain(self.im)
    }

    /// The real part's register.
    pub fn value(self) -> Value<'c> {
        self.re.value()
    }

    /// A real constant of the same precision.
    pub fn constant(self, value: f64) -> Self {
        let element = self.re.element();
        self.value().builder().constant(element, element.encode(value)).into()
    }

    pub fn real(self) -> Self {
        self.re.into()
    }

    pub fn imaginary(self) -> Self {
        self.im.map_or(self.constant(0.0), Self::from)
    }

    /// With an imaginary part if that is wanted, even if it is zero.
    pub fn complex_if(self, wanted: bool) -> Self {
        Self { re: self.re, im: wanted.then(|| self.imaginary().re) }
    }

    pub fn conj(self) -> Self {
        Self { re: self.re, im: self.im.map(|im| im.unary(Unary::Negate)) }
    }

    /// `|re| + |im|`, LAPACK's `cabs1`, by which it chooses pivots.
    pub fn abs1(self) -> Self {
        let size = |part: Scalar<'c>| Self::from(part.unary(Unary::Abs));
        self.im.map_or(size(self.re), |im| size(self.re) + size(im))
    }

    pub fn largest_part(self) -> Self {
        self.im.map_or(self.abs1(), |_| self.real().abs1().max(self.imaginary().abs1()))
    }

    pub fn square_abs(self) -> Self {
        (self * self.conj()).real()
    }

    pub fn abs(self) -> Self {
        self.im.map_or(self.abs1(), |_| self.real().hypot(self.imaginary()))
    }

    /// Of real numbers, as are `sqrt` and `max`.
    pub fn hypot(self, other: Self) -> Self {
        let (a, b, one) = (self.abs1(), other.abs1(), self.constant(1.0));
        let larger = a.max(b);
        let ratio = (a.replace_where(b.value().lt(a.value()), b) / larger)
            .replace_where(a.value().equal(b.value()), one);
        larger * (one + ratio * ratio).sqrt()
    }

    pub fn sqrt(self) -> Self {
        self.re.unary(Unary::Sqrt).into()
    }

    pub fn max(self, other: Self) -> Self {
        self.re.binary(Binary::Max, other.re).into()
    }

    /// `self`, but `other` where the condition holds.
    pub fn replace_where(self, condition: Value<'c>, other: Self) -> Self {
        let select = |own: Self, other: Self| Scalar::select(condition, other.re, own.re);
        let im = self.im.or(other.im).map(|_| select(self.imaginary(), other.imaginary()));
        Self { re: select(self, other), im }
    }

    /// `self + a * b`, fused.
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        let fma = |sum: Scalar<'c>, a: Option<Scalar<'c>>, b: Option<Scalar<'c>>| match a.zip(b) {
            Some((a, b)) => Scalar::from_value(sum.element(), a.value().fma(b.value(), sum.value())),
            None => sum,
        };
        let (a_re, b_re) = (Some(a.re), Some(b.re));
        let im = self.im.or(a.im).or(b.im).map(|_| fma(fma(self.imaginary().re, a_re, b.im), a.im, b_re));
        Self { re: fma(fma(self.re, a_re, b_re), a.conj().im, b.im), im }
    }

    pub fn register(self) -> Register<'c> {
        let code = self.value().builder();
        Register { re: code.variable(self.re), im: self.im.map(|im| code.variable(im)) }
    }

    fn each_part(self, op: Binary, other: Scalar<'c>) -> Self {
        Self::from_parts(self.parts().map(|part| part.binary(op, other)))
    }
}

impl<'c> Register<'c> {
    pub fn get(self) -> Number<'c> {
        Number { re: self.re.get(), im: self.im.map(Variable::get) }
    }

    pub fn set(self, number: Number<'c>) {
        self.re.set(number.re);
        self.im.iter().for_each(|im| im.set(number.imaginary().re));
    }

    pub fn add_product(self, a: Number<'c>, b: Number<'c>) {
        self.set(self.get().plus_product(a, b));
    }
}

impl ops::Add for Number<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let im = self.im.zip(other.im).map(|(a, b)| a.binary(Binary::Add, b));
        Self { re: self.re.binary(Binary::Add, other.re), im: im.or(self.im).or(other.im) }
    }
}

impl ops::Neg for Number<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::from_parts(self.parts().map(|part| part.unary(Unary::Negate)))
    }
}

impl ops::Sub for Number<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl ops::Mul for Number<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let by_real = self.each_part(Binary::Multiply, other.re);
        match (self.im, other.im) {
            (_, None) => by_real,
            (None, _) => other * self,
            (Some(b), Some(d)) => {
                by_real
                    + Self { re: b.unary(Unary::Negate), im: Some(self.re) }.each_part(Binary::Multiply, d)
            }
        }
    }
}

impl ops::Div for Number<'_> {
    type Output = Self;

    /// A complex divisor is scaled first, so that its square neither overflows nor vanishes.
    fn div(self, other: Self) -> Self {
        if other.im.is_none() {
            return self.each_part(Binary::Divide, other.re);
        }
        let scale = other.largest_part();
        let direction = (other / scale).replace_where(scale.value().equal(0.0), other.constant(1.0));
        self * (direction.conj() / direction.square_abs()) / scale
    }
}
