//! Element and tensor types. Tensors are dense and row-major on the host and on a device.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Float, Packing};

/// The most elements that a tensor in memory may have. Kernels index with 32 bits, and number the spare
/// threads of their last workgroup too.
pub const MAX_STORED_ELEMENTS: usize = (1 << 32) - (1 << 16);

/// The most elements whose positions a program can compute with, as scatters, sorts and iotas do, in `i32`.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// A size that is known only once a program meets its arguments, written `?`. No graph or buffer has one.
pub const UNKNOWN_SIZE: usize = usize::MAX;

/// `Complex` and `Token` appear only in signatures and buffers. Inside a graph a complex tensor is
/// two real ones, and a token is an empty tensor.
///
/// On the host, an element narrower than a byte sits in a byte's low bits. We write the others as zero and
/// ignore them on reading, except that any non-zero byte is a true `Bool`. A device has a [`Packing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    Bool,
    /// Holds the width in bits: 2, 4, 8, 16, 32 or 64.
    Signed(u8),
    Unsigned(u8),
    Float(Float),
    /// Of `F32` or `F64`, with the real part first.
    Complex(Float),
    Token,
}

impl Element {
    pub const I32: Self = Self::Signed(32);
    pub const I64: Self = Self::Signed(64);
    pub const U32: Self = Self::Unsigned(32);
    pub const U64: Self = Self::Unsigned(64);
    pub const F16: Self = Self::Float(Float::F16);
    pub const BF16: Self = Self::Float(Float::BF16);
    pub const F32: Self = Self::Float(Float::F32);
    pub const F64: Self = Self::Float(Float::F64);

    pub fn all() -> impl Iterator<Item = Self> {
        let integers = [2, 4, 8, 16, 32, 64].map(|bits| [Self::Signed(bits), Self::Unsigned(bits)]);
        [Self::Bool, Self::Complex(Float::F32), Self::Complex(Float::F64), Self::Token]
            .into_iter()
            .chain(integers.into_iter().flatten())
            .chain(Float::ALL.map(Self::Float))
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::Signed(bits) | Self::Unsigned(bits) => bits.into(),
            Self::Float(format) => format.bits(),
            Self::Complex(format) => 2 * format.bits(),
            Self::Token => 0,
        }
    }

    /// On the host and in literals.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The room that it takes in a device's buffer.
    pub fn device_bits(self) -> usize {
        8 * self.bytes() / Packing::of(self).ratio()
    }

    /// The room that so many take there.
    pub fn device_bytes(self, count: usize) -> u64 {
        Packing::of(self).device_bytes((count as u64).saturating_mul(self.bytes() as u64))
    }

    /// How many lie in so many of a device's bytes.
    pub fn count_in(self, device_bytes: usize) -> usize {
        8 * device_bytes / self.device_bits()
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The type that arithmetic is done in: `f32` for a narrower float.
    pub fn widened(self) -> Self {
        if self.is_float() && self.bits() < 32 { Self::F32 } else { self }
    }

    /// The stored bits of a real number; integers round towards zero and wrap.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::Bool => u64::from(value != 0.0),
            Self::Float(format) | Self::Complex(format) => format.encode(value),
            _ => self.truncate(value as i128 as u64),
        }
    }

    /// Keeps the bits that belong to the element.
    pub fn truncate(self, bits: u64) -> u64 {
        bits & u64::MAX.checked_shr(64u32.saturating_sub(self.bits())).unwrap_or(0)
    }

    /// The value of an integer or `Bool` from its stored bits.
    pub fn integer(self, bits: u64) -> i128 {
        match self {
            Self::Signed(width) => i128::from((bits << (64 - width)) as i64 >> (64 - width)),
            _ => self.truncate(bits).into(),
        }
    }
}

impl fmt::Display for Element {
    /// As MLIR writes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("i1"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Unsigned(bits) => write!(f, "ui{bits}"),
            Self::Float(format) => f.write_str(format.layout().name),
            Self::Complex(format) => write!(f, "complex<{}>", format.layout().name),
            Self::Token => f.write_str("!stablehlo.token"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub element: Element,
    pub dims: Vec<usize>,
}

impl TensorType {
    pub fn new(element: Element, dims: &[usize]) -> Self {
        Self { element, dims: dims.to_vec() }
    }

    pub fn is_static(&self) -> bool {
        !self.dims.contains(&UNKNOWN_SIZE)
    }

    /// Whether `actual` is this type, with any size in place of each unknown one.
    pub fn admits(&self, actual: &Self) -> bool {
        let fits = |(&size, &actual): (&usize, &usize)| size == actual || size == UNKNOWN_SIZE;
        self.element == actual.element
            && self.dims.len() == actual.dims.len()
            && self.dims.iter().zip(&actual.dims).all(fits)
    }

    /// The number of elements. It saturates, so a check against a limit cannot be fooled.
    pub fn count(&self) -> usize {
        element_count(&self.dims)
    }

    /// On the host and in literals.
    pub fn bytes(&self) -> u64 {
        (self.count() as u64).saturating_mul(self.element.bytes() as u64)
    }

    pub fn device_bytes(&self) -> u64 {
        self.element.device_bytes(self.count())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.element == Element::Token {
            return self.element.fmt(f);
        }
        write!(f, "tensor<{}{}>", Shape(&self.dims), self.element)
    }
}

/// Sizes as they stand in a tensor's type: `2x?x`.
pub struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&size| match size {
            UNKNOWN_SIZE => f.write_str("?x"),
            size => write!(f, "{size}x"),
        })
    }
}

pub fn element_count(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// How many elements apart the neighbours along each dimension are.
pub fn row_major_strides(dims: &[usize]) -> Vec<i64> {
    let mut strides = vec![1i64; dims.len()];
    for axis in (1..dims.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(dims[axis] as i64);
    }
    strides
}
