//! Floats narrower than f32, to and from f32.
//!
//! The results are those of [`Float::decode`] and [`Float::encode`], but for the payloads of NaNs.
//! Only f16 has conversions that Vulkan holds to our rounding. It leaves that of its bf16 type to the driver.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::Scalar;
use crate::ir::{Element, Float, Specials};
use crate::spirv::Value;
use crate::spirv::code::{Node, Op, Type};
use crate::spirv::real::SIGN;
use crate::target::Target;

const INFINITY: u32 = 0x7f80_0000;
const NAN: u32 = 0x7fc0_0000;

impl<'b> Scalar<'b> {
    pub(super) fn format(self) -> Float {
        match self.element {
            Element::Float(format) => format,
            element => unreachable!("{element} is not a float"),
        }
    }

    /// A float's exact value, as an `F64` for f64 and otherwise as an `F32`.
    pub(super) fn real(self) -> Value<'b> {
        if self.low.is_float() {
            self.low
        } else {
            self.widened.unwrap_or_else(|| decode(self.format(), self.low))
        }
    }

    /// Rounds an `F32` or `F64` to the nearest value of the format.
    pub(super) fn from_real(format: Float, real: Value<'b>) -> Self {
        let value = match (format, real.kind) {
            (Float::F32, Type::F32) | (Float::F64, Type::F64) => real,
            (Float::F32, _) => real.cast(Core::FConvert, Type::F32),
            (Float::F64, _) => real.cast(Core::FConvert, Type::F64),
            (_, Type::F32) => return Self::narrowed(format, real),
            _ => return Self::narrowed(format, round_to_odd(real).bits_to_f32()),
        };
        Self::from_value(Element::Float(format), value)
    }

    /// As [`Self::from_real`], for what the device's arithmetic has made of the format's own values.
    pub(super) fn from_arithmetic(format: Float, real: Value<'b>) -> Self {
        if format != Float::BF16 {
            return Self::from_real(format, real);
        }
        // A NaN is then quiet or has no bits to round, and need only be kept from carrying into the sign.
        Self::from_upper_half(round_upper_half(real.to_bits().signed_min(NAN).min(SIGN | NAN)))
    }

    /// An `F32` that f16 or bf16 holds exactly.
    pub(super) fn from_exact(format: Float, real: Value<'b>) -> Self {
        let low = if format == Float::BF16 { real.to_bits() >> 16 } else { Self::narrowed(format, real).low };
        Self { widened: Some(real), ..Self::from_value(Element::Float(format), low) }
    }

    fn narrowed(format: Float, real: Value<'b>) -> Self {
        let (bits, builder, element) = (real.to_bits(), real.builder, Element::Float(format));
        match format {
            Float::BF16 => {
                let is_nan = (bits & !SIGN).gt(INFINITY);
                Self::from_upper_half(is_nan.select((bits & SIGN) | NAN, round_upper_half(bits)))
            }
            Float::F16 if driver_narrows_f16(builder.target()) => {
                Self::from_value(element, builder.pure(Node::new(Op::NarrowToF16, Type::U32, &[real.id])))
            }
            Float::F16 => {
                Self { widened: Some(round_as_f16(real)), ..Self::from_value(element, encode(format, bits)) }
            }
            _ => Self::from_value(element, encode(format, bits)),
        }
    }

    fn from_upper_half(bits: Value<'b>) -> Self {
        Self {
            widened: Some((bits & 0xffff_0000).bits_to_f32()),
            ..Self::from_value(Element::BF16, bits >> 16)
        }
    }
}

/// To nearest with ties to even. The lower half is left over.
fn round_upper_half(bits: Value<'_>) -> Value<'_> {
    bits + 0x7fff + ((bits >> 16) & 1)
}

/// The nearest f16, as an `F32`.
fn round_as_f16(real: Value<'_>) -> Value<'_> {
    let (bits, overflow) = (real.to_bits(), 65536f32);
    // The last place of this number is f16's step at the operand's exponent, so adding it rounds.
    let exponent = (bits & INFINITY).max((127 - 14) << 23).min(overflow.to_bits());
    let magic = (exponent + (13 << 23)).bits_to_f32();
    let rounded = (real.abs() + magic) - magic;
    let magnitude = rounded.ge(f64::from(overflow)).select(bits.like(INFINITY), rounded.to_bits());
    (magnitude | (bits & SIGN)).bits_to_f32()
}

fn decode(format: Float, bits: Value<'_>) -> Value<'_> {
    let (builder, layout) = (bits.builder, format.layout());
    if format == Float::BF16 {
        return (bits << 16).bits_to_f32();
    }
    if format == Float::F16 && bits.as_constant().is_none() && driver_widens_f16(builder.target()) {
        return builder
            .pure(Node::new(Op::Glsl(Glsl::UnpackHalf2x16), Type::F32, &[bits.id]).with_lanes(2))
            .component(0);
    }
    if layout.specials == Specials::ExponentOnly {
        return bits.lt(255).select((bits << 23).max(1 << 22), NAN).bits_to_f32();
    }
    let (sign_bit, largest) = (layout.sign_bit() as u32, layout.largest() as u32);
    let magnitude = bits & (sign_bit - 1);
    let normal = (magnitude << (23 - layout.mantissa_bits)) + (((127 - layout.bias) as u32) << 23);
    let subnormal = magnitude.to_float(Type::F32) * format.decode(1);
    let finite = magnitude.lt(1 << layout.mantissa_bits).select(subnormal.to_bits(), normal);
    let unsigned = match layout.specials {
        Specials::Ieee => magnitude.le(largest).select(finite, normal | INFINITY),
        Specials::NanAllOnes => magnitude.le(largest).select(finite, NAN),
        Specials::NanNegativeZero => bits.not_equal(sign_bit).select(finite, NAN),
        Specials::None | Specials::ExponentOnly => finite,
    };
    (unsigned | ((bits << (32 - format.bits())) & SIGN)).bits_to_f32()
}

/// Whether `UnpackHalf2x16` is exact. Vulkan lets it read subnormals as zeros, unless a kernel can ask otherwise.
fn driver_widens_f16(Target { capabilities, .. }: &Target) -> bool {
    // A driver that divides exactly runs on the CPU, whose own conversion is exact too. Without F16C there is
    // none (`lp_has_fp16` in Mesa), and lavapipe calls a null pointer. Eight lanes mean AVX, the nearest sign.
    let uses_f16c = capabilities.exact_division && capabilities.subgroup_size().is_some_and(|size| size >= 8);
    capabilities.preserves_subnormals16 || uses_f16c
}

fn driver_narrows_f16(target: &Target) -> bool {
    target.capabilities.rounds_to_even16 && driver_widens_f16(target)
}

/// From the bits of an f32, for any format but bf16.
fn encode(format: Float, bits: Value<'_>) -> Value<'_> {
    let layout = format.layout();
    let (nan, largest) = (layout.nan() as u32, layout.largest() as u32);
    if layout.specials == Specials::ExponentOnly {
        let exponent = bits.ge(3 << 21).select((bits + (1 << 22)) >> 23, 0);
        return (bits - 1).lt(INFINITY).select(exponent, nan);
    }
    let dropped = 23 - layout.mantissa_bits;
    let round = |bits| shift_right_to_even(bits, dropped);
    let (absolute, sign) = (bits & !SIGN, (bits >> (32 - format.bits())) & layout.sign_bit() as u32);
    let is_nan = absolute.gt(INFINITY);
    // Adding a number whose last place is the format's smallest step makes the device round to that step.
    let magic = bits.builder.f32(format.decode(1) as f32 * (1 << 23) as f32);
    let subnormal = (absolute.bits_to_f32() + magic).to_bits() - magic.to_bits();
    let rebias = ((127 - layout.bias) as u32) << 23;
    let magnitude = absolute.lt(rebias + (1 << 23)).select(subnormal, round(absolute - rebias));
    match layout.specials {
        Specials::Ieee => sign | is_nan.select(bits.like(nan), magnitude.min(largest + 1)),
        Specials::NanAllOnes => sign | magnitude.min(nan),
        Specials::NanNegativeZero => {
            magnitude.le(largest).select(magnitude.not_equal(0).select(sign | magnitude, 0), nan)
        }
        Specials::None | Specials::ExponentOnly => {
            is_nan.select(bits.like(nan), sign | magnitude.min(largest))
        }
    }
}

fn shift_right_to_even(bits: Value<'_>, amount: u32) -> Value<'_> {
    (bits + ((1 << (amount - 1)) - 1) + ((bits >> amount) & 1)) >> amount
}

/// The bits of the f32 towards zero, with the last one set if that is inexact. Rounding this to a
/// narrower format gives what rounding the f64 would.
fn round_to_odd(real: Value<'_>) -> Value<'_> {
    let nearest = real.cast(Core::FConvert, Type::F32);
    let (rounded, exact) = (nearest.cast(Core::FConvert, Type::F64).abs(), real.abs());
    let (above, below) = (rounded.gt(exact), rounded.lt(exact));
    (nearest.to_bits() - above.to_u32()) | (above | below).to_u32()
}
