//! A real tensor or a complex pair of them, with the arithmetic that serves both.

use std::ops;

use super::complex;
use crate::error::{Result, bail, ensure};
use crate::ir::{Builder, DotDimensions, Element, Tensor, TensorType};

/// Operators broadcast as NumPy does. As with [`Tensor`], [`Builder::check`] reports a bad one.
#[derive(Clone, Copy)]
pub struct Array<'b> {
    pub re: Tensor<'b>,
    /// Of the same type as `re`.
    pub im: Option<Tensor<'b>>,
}

impl<'b> From<Tensor<'b>> for Array<'b> {
    fn from(re: Tensor<'b>) -> Self {
        Self { re, im: None }
    }
}

impl<'b> Array<'b> {
    pub(super) fn new(re: Tensor<'b>, im: Tensor<'b>) -> Self {
        Self { re, im: Some(im) }
    }

    pub fn complex(re: Tensor<'b>, im: Tensor<'b>) -> Result<Self> {
        ensure!(
            re.ty() == im.ty() && matches!(re.element(), Element::F32 | Element::F64),
            InvalidArgument,
            "cannot make complex numbers of {} and {}",
            re.ty(),
            im.ty()
        );
        Ok(Self::new(re, im))
    }

    /// One tensor for a real array, and two for a complex one.
    pub fn parts(self) -> Vec<Tensor<'b>> {
        std::iter::once(self.re).chain(self.im).collect()
    }

    pub fn flatten(arrays: &[Self]) -> Vec<Tensor<'b>> {
        arrays.iter().flat_map(|array| array.parts()).collect()
    }

    /// Undoes [`Self::flatten`], for arrays that are complex where `like` is.
    pub fn regroup(tensors: &[Tensor<'b>], like: &[Self]) -> Vec<Self> {
        let mut tensors = tensors.iter().copied();
        let next = |like: &Self| Some(Self { re: tensors.next()?, im: like.im.and_then(|_| tensors.next()) });
        like.iter().map_while(next).collect()
    }

    /// Applies an operation that moves elements, or is linear in them, to each part.
    pub fn map_parts(self, mut each: impl FnMut(Tensor<'b>) -> Result<Tensor<'b>>) -> Result<Self> {
        Ok(Self { re: each(self.re)?, im: self.im.map(each).transpose()? })
    }

    /// Gives `each` all the real parts, and then, if any array is complex, all the imaginary ones.
    pub fn zip_parts(
        arrays: &[Self],
        mut each: impl FnMut(&[Tensor<'b>]) -> Result<Tensor<'b>>,
    ) -> Result<Self> {
        let mut apply =
            |part: fn(Self) -> Tensor<'b>| each(&arrays.iter().copied().map(part).collect::<Vec<_>>());
        let complex = arrays.iter().any(|array| array.is_complex());
        Ok(Self { re: apply(|array| array.re)?, im: complex.then(|| apply(Self::imag)).transpose()? })
    }

    pub(super) fn each_part(self, each: impl Fn(Tensor<'b>) -> Tensor<'b>) -> Self {
        Self { re: each(self.re), im: self.im.map(each) }
    }

    pub fn builder(self) -> &'b Builder {
        self.re.builder()
    }

    pub fn is_complex(self) -> bool {
        self.im.is_some()
    }

    pub fn element(self) -> Element {
        match self.re.element() {
            Element::Float(format) if self.is_complex() => Element::Complex(format),
            element => element,
        }
    }

    pub fn dims(self) -> Vec<usize> {
        self.re.dims()
    }

    pub fn ty(self) -> TensorType {
        TensorType { element: self.element(), dims: self.dims() }
    }

    /// The tensor, for an operation that takes no complex numbers.
    pub fn expect_real(self) -> Result<Tensor<'b>> {
        ensure!(!self.is_complex(), InvalidArgument, "expected real numbers, got {}", self.ty());
        Ok(self.re)
    }

    /// Zeros for a real array.
    pub fn imag(self) -> Tensor<'b> {
        self.im.unwrap_or_else(|| self.re.full_like(0.0))
    }

    pub fn conj(self) -> Self {
        Self { re: self.re, im: self.im.map(|im| -im) }
    }

    pub fn abs(self) -> Tensor<'b> {
        self.im.map_or_else(|| self.re.abs(), |im| complex::hypot(self.re, im))
    }

    /// A conversion to a real type drops the imaginary part.
    pub fn convert(self, to: Element) -> Self {
        match to {
            Element::Complex(format) => {
                Self::new(self.re, self.imag()).each_part(|part| part.convert(Element::Float(format)))
            }
            _ => self.re.convert(to).into(),
        }
    }

    pub fn bitcast(self, to: Element) -> Result<Self> {
        match (to, self.im) {
            _ if to == self.element() => Ok(self),
            (Element::Complex(_), _) | (_, Some(_)) => {
                bail!(InvalidArgument, "cannot bitcast {} to {to}", self.ty())
            }
            _ => Ok(self.re.bitcast(to)?.into()),
        }
    }

    /// `self`, but `other` where the condition holds.
    pub fn replace_where(self, condition: Tensor<'b>, other: impl ArrayOperand<'b>) -> Self {
        let (this, other) = self.aligned(condition).0.aligned(other);
        let condition = this.aligned(condition).1.re;
        let im = this.im.or(other.im).map(|_| condition.select(other.imag(), this.imag()));
        Self { re: condition.select(other.re, this.re), im }
    }

    /// Both operands with one shape. If there is none, the operation that follows reports it.
    fn aligned(self, other: impl ArrayOperand<'b>) -> (Self, Self) {
        let other = other.beside(self);
        let dims = broadcast_dims(&self.dims(), &other.dims());
        let spread = |array: Self| array.each_part(|part| part.broadcast_to(&dims).unwrap_or(part));
        (spread(self), spread(other))
    }

    /// Converts narrow floats to `f32`.
    pub(super) fn widened(self) -> Result<Self> {
        let element = self.re.element();
        ensure!(element.is_float(), InvalidArgument, "expected floats or complex numbers, got {}", self.ty());
        Ok(if element == element.widened() { self } else { self.convert(element.widened()) })
    }

    pub fn sum(self, axes: &[usize]) -> Result<Self> {
        self.map_parts(|part| part.sum(axes))
    }

    /// Extends a real product, such as a convolution, to complex operands. `product` is told the real
    /// element type to give.
    pub fn bilinear(
        self,
        right: Self,
        element: Element,
        mut product: impl FnMut(Tensor<'b>, Tensor<'b>, Element) -> Result<Tensor<'b>>,
    ) -> Result<Self> {
        let part = if let Element::Complex(format) = element { Element::Float(format) } else { element };
        let mut result = right.map_parts(|right| product(self.re, right, part))?;
        if let Some(im) = self.im {
            result = result + right.map_parts(|right| product(im, right, part))?.times_i();
        }
        Ok(result.convert(element))
    }

    pub fn dot_general(self, right: Self, dimensions: &DotDimensions, element: Element) -> Result<Self> {
        self.bilinear(right, element, |left, right, part| left.dot_general(right, dimensions, part))
    }

    pub fn reshape(self, dims: &[usize]) -> Result<Self> {
        self.map_parts(|part| part.reshape(dims))
    }

    pub fn slice_axis(self, axis: usize, range: ops::Range<usize>) -> Result<Self> {
        self.map_parts(|part| part.slice_axis(axis, range.clone()))
    }

    pub(super) fn reverse(self, axes: &[usize]) -> Result<Self> {
        self.map_parts(|part| part.reverse(axes))
    }

    /// Adds zeros at the end of the axis, if it is shorter than `size`.
    pub(super) fn pad_to(self, axis: usize, size: usize) -> Result<Self> {
        let zero = self.builder().scalar(self.re.element(), 0.0);
        self.map_parts(|part| part.pad_axis(zero, axis, 0, size.saturating_sub(part.dims()[axis]) as i64))
    }

    pub(super) fn join(self, other: Self, axis: usize) -> Result<Self> {
        Self::zip_parts(&[self, other], |parts| self.builder().concatenate(parts, axis))
    }

    pub(super) fn times_i(self) -> Self {
        Self::new(-self.imag(), self.re)
    }
}

/// An array, a real tensor, or a number that takes the other operand's real element type.
pub trait ArrayOperand<'b> {
    fn beside(self, other: Array<'b>) -> Array<'b>;
}

impl<'b> ArrayOperand<'b> for Array<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> ArrayOperand<'b> for Tensor<'b> {
    fn beside(self, _: Array<'b>) -> Array<'b> {
        self.into()
    }
}

impl<'b> ArrayOperand<'b> for f64 {
    fn beside(self, other: Array<'b>) -> Array<'b> {
        other.builder().scalar(other.re.element(), self).into()
    }
}

impl<'b, T: ArrayOperand<'b>> ops::Add<T> for Array<'b> {
    type Output = Self;
    fn add(self, other: T) -> Self {
        let (this, other) = self.aligned(other);
        let im = this.im.zip(other.im).map(|(a, b)| a + b);
        Self { re: this.re + other.re, im: im.or(this.im).or(other.im) }
    }
}

impl<'b, T: ArrayOperand<'b>> ops::Sub<T> for Array<'b> {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        let (this, other) = self.aligned(other);
        Self { re: this.re - other.re, im: other.im.map(|im| this.imag() - im).or(this.im) }
    }
}

impl<'b, T: ArrayOperand<'b>> ops::Mul<T> for Array<'b> {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let (this, other) = self.aligned(other);
        match (this.im, other.im) {
            (Some(b), Some(d)) => Self::new(this.re * other.re - b * d, this.re * d + b * other.re),
            (_, None) => this.each_part(|part| part * other.re),
            (None, _) => other.each_part(|part| this.re * part),
        }
    }
}

impl<'b, T: ArrayOperand<'b>> ops::Div<T> for Array<'b> {
    type Output = Self;
    fn div(self, other: T) -> Self {
        let (this, other) = self.aligned(other);
        if other.is_complex() { complex::divide(this, other) } else { this.each_part(|part| part / other.re) }
    }
}

impl ops::Neg for Array<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.each_part(|part| -part)
    }
}

/// The shape that NumPy broadcasts two shapes to, if they are compatible.
pub fn broadcast_dims(left: &[usize], right: &[usize]) -> Vec<usize> {
    let (long, short) = if left.len() < right.len() { (right, left) } else { (left, right) };
    let mut dims = long.to_vec();
    for (size, &other) in dims.iter_mut().rev().zip(short.iter().rev()).filter(|(size, _)| **size == 1) {
        *size = other;
    }
    dims
}
