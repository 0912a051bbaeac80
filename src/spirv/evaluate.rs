//! What each arithmetic node computes, on bits. Where SPIR-V leaves a result undefined, any will do.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::code::{Op, Type};
use crate::ir::Float;

/// The result of a scalar operation whose first operand has the type `from`, or `None` for other nodes.
pub fn evaluate(op: Op, from: Type, to: Type, operands: [u64; 3]) -> Option<u64> {
    match op {
        Op::Core(Core::Select) => Some(if operands[0] != 0 { operands[1] } else { operands[2] }),
        Op::Core(Core::Bitcast) => Some(operands[0]),
        _ if from == Type::F32 => float(op, to, operands.map(|bits| f32::from_bits(bits as u32).into())),
        _ if from == Type::F64 => float(op, to, operands.map(f64::from_bits)),
        Op::Core(Core::ConvertUToF) => Some(float_bits(to, (operands[0] as u32).into())),
        Op::Core(Core::ConvertSToF) => Some(float_bits(to, (operands[0] as i32).into())),
        _ => integer(op, operands[0] as u32, operands[1] as u32).map(u64::from),
    }
}

pub fn float_bits(kind: Type, value: f64) -> u64 {
    if kind == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn integer(op: Op, a: u32, b: u32) -> Option<u32> {
    let (signed_a, signed_b) = (a as i32, b as i32);
    Some(match op {
        Op::Core(Core::IAdd) => a.wrapping_add(b),
        Op::Core(Core::ISub) => a.wrapping_sub(b),
        Op::Core(Core::IMul) => a.wrapping_mul(b),
        Op::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Op::Core(Core::UDiv) => a.checked_div(b).unwrap_or(0),
        Op::Core(Core::UMod) => a.checked_rem(b).unwrap_or(0),
        Op::Core(Core::SDiv) => signed_a.checked_div(signed_b).unwrap_or(0) as u32,
        Op::Core(Core::BitwiseAnd | Core::LogicalAnd) => a & b,
        Op::Core(Core::BitwiseOr | Core::LogicalOr) => a | b,
        Op::Core(Core::BitwiseXor | Core::LogicalNotEqual) => a ^ b,
        Op::Core(Core::Not) => !a,
        Op::Core(Core::LogicalNot) => a ^ 1,
        Op::Core(Core::ShiftLeftLogical) => a.wrapping_shl(b),
        Op::Core(Core::ShiftRightLogical) => a.wrapping_shr(b),
        Op::Core(Core::ShiftRightArithmetic) => signed_a.wrapping_shr(b) as u32,
        Op::Core(Core::SDot) => {
            let products = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
            products.map(|(a, b)| i32::from(a as i8) * i32::from(b as i8)).sum::<i32>() as u32
        }
        Op::Core(Core::BitCount) => a.count_ones(),
        Op::Core(Core::IEqual | Core::LogicalEqual) => (a == b).into(),
        Op::Core(Core::INotEqual) => (a != b).into(),
        Op::Core(Core::ULessThan) => (a < b).into(),
        Op::Core(Core::ULessThanEqual) => (a <= b).into(),
        Op::Core(Core::SLessThan) => (signed_a < signed_b).into(),
        Op::Core(Core::SLessThanEqual) => (signed_a <= signed_b).into(),
        Op::Glsl(Glsl::UMin) => a.min(b),
        Op::Glsl(Glsl::UMax) => a.max(b),
        Op::Glsl(Glsl::SMin) => signed_a.min(signed_b) as u32,
        Op::Glsl(Glsl::SMax) => signed_a.max(signed_b) as u32,
        Op::Glsl(Glsl::FindUMsb) => 31u32.wrapping_sub(a.leading_zeros()),
        _ => return None,
    })
}

/// An f64 is wide enough that rounding twice does not change these operations on f32.
fn float(op: Op, to: Type, [a, b, c]: [f64; 3]) -> Option<u64> {
    let value = match op {
        Op::Core(Core::FOrdEqual) => return Some((a == b).into()),
        Op::Core(Core::FUnordNotEqual) => return Some((a != b).into()),
        Op::Core(Core::FOrdLessThan) => return Some((a < b).into()),
        Op::Core(Core::FOrdLessThanEqual) => return Some((a <= b).into()),
        Op::Core(Core::IsNan) => return Some(a.is_nan().into()),
        Op::Core(Core::ConvertFToU) => return Some((a as u32).into()),
        Op::Core(Core::ConvertFToS) => return Some((a as i32 as u32).into()),
        Op::NarrowToF16 => return Some(Float::F16.encode(a)),
        Op::Core(Core::FConvert) => a,
        Op::Core(Core::FNegate) => -a,
        Op::Core(Core::FAdd) => a + b,
        Op::Core(Core::FSub) => a - b,
        Op::Core(Core::FMul) => a * b,
        Op::Core(Core::FDiv) => a / b,
        // `mul_add` calls the C library, and MinGW's was seen to give NaN for `fma(1e-161, 1e-161, 1)`.
        Op::Glsl(Glsl::Fma) if to == Type::F32 => libm::fmaf(a as f32, b as f32, c as f32).into(),
        Op::Glsl(Glsl::Fma) => libm::fma(a, b, c),
        Op::Glsl(Glsl::FAbs) => a.abs(),
        Op::Glsl(Glsl::Floor) => a.floor(),
        Op::Glsl(Glsl::Sqrt) => a.sqrt(),
        Op::Glsl(Glsl::InverseSqrt) => a.sqrt().recip(),
        _ => return None,
    };
    Some(float_bits(to, value))
}
