//! Operations on an `F32` or `F64` register, and access to its bits. Each serves both types.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::code::{Input, Node, Op, Type};
use super::{Operand, Value};
use crate::ir::{Float, FloatLayout};

pub const SIGN: u32 = 1 << 31;

impl<'b> Value<'b> {
    /// `self * factor + addend`, with one rounding or two, as the driver likes.
    pub fn fma(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Self {
        let operands = [self.id, factor.beside(self).id, addend.beside(self).id];
        self.builder.pure(Node::new(Op::Glsl(Glsl::Fma), self.kind, &operands))
    }

    /// `exp` of an f32 that is at most zero, by the device's own instruction. It is good to 14 bits.
    pub fn rough_exp(self) -> Self {
        let exponent = self * std::f64::consts::LOG2_E;
        // Vulkan promises nothing for infinities, NaN or a subnormal result.
        let otherwise = exponent.is_nan().select(exponent, 0.0);
        exponent.ge(-126.0).select(exponent.unary(Op::Glsl(Glsl::Exp2)), otherwise)
    }

    pub(super) fn abs(self) -> Self {
        self.unary(Op::Glsl(Glsl::FAbs))
    }

    pub(super) fn sqrt(self) -> Self {
        self.unary(Op::Glsl(Glsl::Sqrt))
    }

    pub(super) fn is_nan(self) -> Self {
        self.cast(Core::IsNan, Type::Bool)
    }

    pub(super) fn is_finite(self) -> Self {
        (self.top_word() & !SIGN).lt(self.like(f64::INFINITY).top_word())
    }

    /// Whether the sign bit of a float or an integer is set.
    pub fn is_negative(self) -> Self {
        self.top_word().signed_lt(0)
    }

    /// Flips the sign if `other` is negative.
    pub(super) fn times_sign_of(self, other: Self) -> Self {
        self.with_top_word(self.top_word() ^ (other.top_word() & SIGN))
    }

    /// The same number, in a form that the driver cannot tell is a constant.
    pub(super) fn hidden(self) -> Self {
        self.with_top_word(self.top_word() | self.builder.input(Input::HiddenZero))
    }

    /// The value for f32 or the one for f64.
    pub(super) fn by_precision<T>(self, single: T, double: T) -> T {
        if self.kind == Type::F32 { single } else { double }
    }

    pub(super) fn layout(self) -> FloatLayout {
        self.by_precision(Float::F32, Float::F64).layout()
    }

    /// Where the exponent starts in the top word.
    pub(super) fn exponent_shift(self) -> u32 {
        self.layout().mantissa_bits % 32
    }

    pub(super) fn biased_exponent(self) -> Self {
        (self.top_word() & !SIGN) >> self.exponent_shift()
    }

    /// Two to the power of a signed integer in the normal range, with the type of `self`.
    pub(super) fn power_of_two(self, exponent: Self) -> Self {
        self.like(0.0).with_top_word((exponent + self.layout().bias as u32) << self.exponent_shift())
    }

    /// Keeps the leading half of the significand, so that the product of two such numbers is exact.
    pub(super) fn leading_half(self) -> Self {
        match self.kind {
            Type::F32 => (self.to_bits() & !0xfff).bits_to_f32(),
            _ => Self::words_to_f64(self.to_words().0 & !0x7ff_ffff, self.top_word()),
        }
    }

    /// The word that holds the sign and the exponent.
    pub(super) fn top_word(self) -> Self {
        if self.kind == Type::F64 { self.to_words().1 } else { self.to_bits() }
    }

    pub(super) fn with_top_word(self, word: Self) -> Self {
        if self.kind == Type::F64 { Self::words_to_f64(self.to_words().0, word) } else { word.bits_to_f32() }
    }

    pub(super) fn to_bits(self) -> Self {
        if self.kind == Type::U32 { self } else { self.cast(Core::Bitcast, Type::U32) }
    }

    pub(super) fn bits_to_f32(self) -> Self {
        self.cast(Core::Bitcast, Type::F32)
    }

    /// The low and high words of an `F64`.
    pub(super) fn to_words(self) -> (Self, Self) {
        if let Some(bits) = self.constant_bits() {
            return (self.builder.u32(bits as u32), self.builder.u32((bits >> 32) as u32));
        }
        let words =
            self.builder.pure(Node::new(Op::Core(Core::Bitcast), Type::U32, &[self.id]).with_lanes(2));
        (words.component(0), words.component(1))
    }

    pub(super) fn words_to_f64(low: Self, high: Self) -> Self {
        match low.constant_bits().zip(high.constant_bits()) {
            Some((low_bits, high_bits)) => low.builder.literal(Type::F64, (high_bits << 32) | low_bits),
            None => Self::vector(&[low, high]).cast(Core::Bitcast, Type::F64),
        }
    }

    /// Converts a signed integer.
    pub(super) fn to_float(self, kind: Type) -> Self {
        self.cast(Core::ConvertSToF, kind)
    }

    /// Rounds towards zero. The result must fit a signed integer.
    pub(super) fn to_integer(self) -> Self {
        self.cast(Core::ConvertFToS, Type::U32)
    }
}
