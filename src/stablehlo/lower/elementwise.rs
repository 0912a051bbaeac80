//! StableHLO's elementwise operations.

use super::dispatch::unknown_operation;
use super::doubles;
use super::step::{Results, Step, one};
use super::value::{Value, stored_type};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Comparison, Element, ScalarOp, Unary};
use crate::stablehlo::expand::{self, Array};

pub fn lower<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    let apply = |op, operands: &[Array<'b>]| expand::elementwise(step.builder, op, operands);
    let attributes = step.attributes;
    one(match name {
        "bitcast_convert" => return bitcast(step),
        "clamp" => {
            let [low, operand, high] = step.arrays()?;
            let raised = apply(ScalarOp::Binary(Binary::Max), &[operand, low])?;
            apply(ScalarOp::Binary(Binary::Min), &[raised, high])?
        }
        "compare" => apply(comparison(step)?, &step.arrays::<2>()?)?,
        "complex" => step.tensors().and_then(|[real, imaginary]| Array::complex(real, imaginary))?,
        "convert" => step.arrays::<1>()?[0].convert(step.result()?.element),
        "fma" => apply(ScalarOp::Fma, &step.arrays::<3>()?)?,
        "imag" => step.arrays::<1>()?[0].imag().into(),
        "real" => step.arrays::<1>()?[0].re.into(),
        "reduce_precision" => {
            // No float has more bits than this, so larger numbers all mean the same.
            let bits = |name| attributes.size(name).map(|bits| bits.min(64) as u32);
            let (exponent_bits, mantissa_bits) = (bits("exponent_bits")?, bits("mantissa_bits")?);
            apply(ScalarOp::ReducePrecision { exponent_bits, mantissa_bits }, &step.arrays::<1>()?)?
        }
        "select" => apply(ScalarOp::Select, &step.arrays::<3>()?)?,
        _ => match (unary(name), binary(name)) {
            (Some(op), _) => apply(ScalarOp::Unary(op), &step.arrays::<1>()?)?,
            (_, Some(op)) => apply(ScalarOp::Binary(op), &step.arrays::<2>()?)?,
            _ => return Err(unknown_operation()),
        },
    })
}

/// Between complex types, the bits are those of the parts as they lie in memory.
fn bitcast<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([operand], ty) = (step.arrays()?, step.result()?);
    let narrows = |id| {
        step.lowering.module.values.type_of(id).storage().is_some_and(|ty| step.lowering.narrows(ty.element))
    };
    let (from_f64, to_f64) =
        (step.op.operands.iter().copied().any(narrows), step.op.results.iter().any(narrows));
    if from_f64 || to_f64 {
        let is_real = !operand.is_complex() && !matches!(ty.element, Element::Complex(_));
        ensure!(is_real, Unimplemented, "complex numbers cannot be bitcast while f64 is computed as f32");
        let bits = if from_f64 { doubles::to_bits(operand.re)? } else { operand.re };
        return one(if to_f64 {
            doubles::from_bits(bits.bitcast(Element::U64)?)?
        } else {
            bits.bitcast(ty.element)?
        });
    }
    if !operand.is_complex() || !matches!(ty.element, Element::Complex(_)) {
        return one(operand.bitcast(ty.element)?);
    }
    let stored = Value::from(operand).to_stored(step.builder)?.bitcast(stored_type(ty).element)?;
    one(Value::from_stored(stored, ty)?)
}

fn comparison(step: &Step<'_, '_>) -> Result<ScalarOp> {
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    let directions = [("EQ", Eq), ("NE", Ne), ("LT", Lt), ("LE", Le), ("GT", Gt), ("GE", Ge)];
    Ok(ScalarOp::Compare {
        comparison: step.attributes.choice("comparison_direction", &directions)?,
        total_order: step.attributes.text_or("compare_type", "NOTYPE")? == "TOTALORDER",
    })
}

fn unary(name: &str) -> Option<Unary> {
    Some(match name {
        "abs" => Unary::Abs,
        "cbrt" => Unary::Cbrt,
        "ceil" => Unary::Ceil,
        "cosine" => Unary::Cos,
        "count_leading_zeros" => Unary::CountLeadingZeros,
        "exp2" => Unary::Exp2,
        "exponential" => Unary::Exp,
        "exponential_minus_one" => Unary::Expm1,
        "floor" => Unary::Floor,
        "is_finite" => Unary::IsFinite,
        "log" => Unary::Log,
        "log2" => Unary::Log2,
        "log_plus_one" => Unary::Log1p,
        "logistic" => Unary::Logistic,
        "negate" => Unary::Negate,
        "not" => Unary::Not,
        "popcnt" => Unary::CountOnes,
        "round_nearest_afz" => Unary::RoundAwayFromZero,
        "round_nearest_even" => Unary::RoundEven,
        "rsqrt" => Unary::Rsqrt,
        "sign" => Unary::Sign,
        "sine" => Unary::Sin,
        "sqrt" => Unary::Sqrt,
        "tan" => Unary::Tan,
        "tanh" => Unary::Tanh,
        _ => return None,
    })
}

fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "add" => Binary::Add,
        "and" => Binary::And,
        "atan2" => Binary::Atan2,
        "divide" => Binary::Divide,
        "maximum" => Binary::Max,
        "minimum" => Binary::Min,
        "multiply" => Binary::Multiply,
        "or" => Binary::Or,
        "power" => Binary::Power,
        "remainder" => Binary::Remainder,
        "shift_left" => Binary::ShiftLeft,
        "shift_right_arithmetic" => Binary::ShiftRightArithmetic,
        "shift_right_logical" => Binary::ShiftRightLogical,
        "subtract" => Binary::Subtract,
        "xor" => Binary::Xor,
        _ => return None,
    })
}
