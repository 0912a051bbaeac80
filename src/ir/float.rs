//! Floating-point formats, and exact conversion between their bits and `f64`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Float {
    F4E2M1FN,
    F6E2M3FN,
    F6E3M2FN,
    F8E3M4,
    F8E4M3,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E4M3B11FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F8E8M0FNU,
    BF16,
    F16,
    F32,
    F64,
}

/// Which bit patterns are not ordinary numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The largest exponent holds the infinities and NaNs.
    Ieee,
    /// No infinity; a magnitude of all ones is NaN.
    NanAllOnes,
    /// No infinity and one zero; the sign bit alone is NaN.
    NanNegativeZero,
    /// No infinity and no NaN; overflow saturates.
    None,
    /// Powers of two only, with no sign and no zero; all ones is NaN.
    ExponentOnly,
}

#[derive(Clone, Copy, Debug)]
pub struct FloatLayout {
    pub name: &'static str,
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

impl Float {
    pub const ALL: [Self; 15] = {
        use Float::*;
        [
            F4E2M1FN,
            F6E2M3FN,
            F6E3M2FN,
            F8E3M4,
            F8E4M3,
            F8E4M3FN,
            F8E4M3FNUZ,
            F8E4M3B11FNUZ,
            F8E5M2,
            F8E5M2FNUZ,
            F8E8M0FNU,
            BF16,
            F16,
            F32,
            F64,
        ]
    };

    pub fn layout(self) -> FloatLayout {
        let (name, exponent_bits, mantissa_bits, bias, specials) = match self {
            Self::F4E2M1FN => ("f4E2M1FN", 2, 1, 1, Specials::None),
            Self::F6E2M3FN => ("f6E2M3FN", 2, 3, 1, Specials::None),
            Self::F6E3M2FN => ("f6E3M2FN", 3, 2, 3, Specials::None),
            Self::F8E3M4 => ("f8E3M4", 3, 4, 3, Specials::Ieee),
            Self::F8E4M3 => ("f8E4M3", 4, 3, 7, Specials::Ieee),
            Self::F8E4M3FN => ("f8E4M3FN", 4, 3, 7, Specials::NanAllOnes),
            Self::F8E4M3FNUZ => ("f8E4M3FNUZ", 4, 3, 8, Specials::NanNegativeZero),
            Self::F8E4M3B11FNUZ => ("f8E4M3B11FNUZ", 4, 3, 11, Specials::NanNegativeZero),
            Self::F8E5M2 => ("f8E5M2", 5, 2, 15, Specials::Ieee),
            Self::F8E5M2FNUZ => ("f8E5M2FNUZ", 5, 2, 16, Specials::NanNegativeZero),
            Self::F8E8M0FNU => ("f8E8M0FNU", 8, 0, 127, Specials::ExponentOnly),
            Self::BF16 => ("bf16", 8, 7, 127, Specials::Ieee),
            Self::F16 => ("f16", 5, 10, 15, Specials::Ieee),
            Self::F32 => ("f32", 8, 23, 127, Specials::Ieee),
            Self::F64 => ("f64", 11, 52, 1023, Specials::Ieee),
        };
        FloatLayout { name, exponent_bits, mantissa_bits, bias, specials }
    }

    pub fn bits(self) -> u32 {
        let layout = self.layout();
        layout.exponent_bits + layout.mantissa_bits + u32::from(layout.specials != Specials::ExponentOnly)
    }

    pub fn decode(self, bits: u64) -> f64 {
        let layout = self.layout();
        let (sign, magnitude) = (bits & layout.sign_bit(), bits & (layout.sign_bit() - 1));
        let value = match layout.specials {
            _ if self == Self::F64 => return f64::from_bits(bits),
            Specials::NanNegativeZero if bits == layout.nan() => f64::NAN,
            Specials::Ieee if magnitude == layout.largest() + 1 => f64::INFINITY,
            _ if magnitude > layout.largest() => f64::NAN,
            Specials::ExponentOnly => power_of_two(magnitude as i32 - layout.bias),
            _ => {
                let exponent = (magnitude >> layout.mantissa_bits).max(1);
                let significand = magnitude - ((exponent - 1) << layout.mantissa_bits);
                significand as f64 * power_of_two(exponent as i32 - layout.bias - layout.mantissa_bits as i32)
            }
        };
        if sign == 0 { value } else { -value }
    }

    /// Rounds to the nearest value, ties to even. Overflow gives infinity, else NaN, else the largest.
    pub fn encode(self, value: f64) -> u64 {
        let layout = self.layout();
        let sign = if value.is_sign_negative() { layout.sign_bit() } else { 0 };
        let exponent_only = layout.specials == Specials::ExponentOnly;
        if self == Self::F64 {
            return value.to_bits();
        }
        if exponent_only && (value.is_nan() || value <= 0.0) {
            return layout.nan();
        }
        if value.is_nan() {
            return layout.nan() | sign;
        }
        let lowest = i32::from(!exponent_only) - layout.bias;
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(lowest, 512);
        let scaled = value.abs() * power_of_two(layout.mantissa_bits as i32 - exponent);
        let significand = scaled.round_ties_even().min(4e9) as u64;
        let magnitude = (((exponent - lowest) as u64) << layout.mantissa_bits) + significand;
        let magnitude = magnitude.saturating_sub(u64::from(exponent_only));
        match layout.specials {
            Specials::Ieee => sign | magnitude.min(layout.largest() + 1),
            Specials::None => sign | magnitude.min(layout.largest()),
            _ if magnitude > layout.largest() => sign | layout.nan(),
            Specials::NanNegativeZero if magnitude == 0 => 0,
            _ => sign | magnitude,
        }
    }
}

impl FloatLayout {
    pub fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The bits of the largest finite value.
    pub fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::NanAllOnes | Specials::ExponentOnly => self.sign_bit() - 2,
            Specials::NanNegativeZero | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The bits that a NaN becomes; negative zero in a format that has no NaN.
    pub fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => (self.largest() + 1) | (1 << (self.mantissa_bits - 1)),
            Specials::NanAllOnes | Specials::ExponentOnly => self.sign_bit() - 1,
            Specials::NanNegativeZero | Specials::None => self.sign_bit(),
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_narrow_number_survives_a_round_trip() {
        for format in Float::ALL.into_iter().filter(|format| format.bits() <= 16) {
            for bits in (0..1 << format.bits()).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits)), bits, "{format:?}");
            }
        }
    }

    #[test]
    fn rounding_agrees_with_the_hardware() {
        for value in [0.1, -1e-40, 1e-46, 3.402_823_567_797_336_6e38, 1e300, 16_777_217.0, f64::INFINITY] {
            assert_eq!(Float::F32.encode(value), u64::from((value as f32).to_bits()), "{value}");
        }
    }

    #[test]
    fn overflow_follows_the_format() {
        assert_eq!(Float::F8E4M3FN.decode(Float::F8E4M3FN.encode(464.0)), 448.0);
        assert!(Float::F8E4M3FN.decode(Float::F8E4M3FN.encode(465.0)).is_nan());
        assert_eq!(Float::F4E2M1FN.decode(Float::F4E2M1FN.encode(-100.0)), -6.0);
        assert_eq!(Float::F16.decode(Float::F16.encode(65520.0)), f64::INFINITY);
    }
}
