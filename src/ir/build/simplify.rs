//! Identities and constant folding, applied as nodes are made. No rule changes a result's bits.

use super::Tensor;
use crate::ir::{Binary, Element, Op, ScalarOp, TensorType, Unary};

/// Something simpler that equals the elementwise operation.
pub(super) fn map<'b>(op: ScalarOp, operands: &[Tensor<'b>], ty: &TensorType) -> Option<Tensor<'b>> {
    let splats: Vec<Option<u64>> = operands.iter().map(|operand| operand.as_splat()).collect();
    let element = operands[0].element();
    if ty.count() > 0
        && let Some(bits) = splats.iter().copied().collect::<Option<Vec<_>>>()
        && let Some(bits) = fold(op, element, &bits)
    {
        return Some(operands[0].builder.add(Op::Splat(bits), &[], vec![ty.clone()])[0]);
    }
    let exact = !element.is_float();
    match (op, &splats[..]) {
        (ScalarOp::Convert(to) | ScalarOp::Bitcast(to), _) if to == element => Some(operands[0]),
        (ScalarOp::Select, [Some(condition), ..]) => Some(operands[if *condition == 0 { 2 } else { 1 }]),
        // x * 1 and x / 1 are x for every number.
        (ScalarOp::Binary(Binary::Multiply | Binary::Divide), [_, Some(one)])
            if *one == element.encode(1.0) =>
        {
            Some(operands[0])
        }
        (ScalarOp::Binary(Binary::Max), [Some(lowest), _])
            if element.is_float() && element.bits() >= 16 && *lowest == element.encode(f64::NEG_INFINITY) =>
        {
            Some(operands[1])
        }
        // x + 0 is not x for a negative zero, so these are for integers.
        (ScalarOp::Binary(op), [_, Some(0)]) if exact && keeps_its_operand_beside_zero(op) => {
            Some(operands[0])
        }
        (ScalarOp::Binary(Binary::Add | Binary::Or | Binary::Xor), [Some(0), _]) if exact => {
            Some(operands[1])
        }
        (ScalarOp::Binary(Binary::And), [Some(1), _]) if element == Element::Bool => Some(operands[1]),
        _ => None,
    }
}

fn keeps_its_operand_beside_zero(op: Binary) -> bool {
    use Binary::*;
    matches!(op, Add | Subtract | Or | Xor | ShiftLeft | ShiftRightArithmetic | ShiftRightLogical)
}

/// Evaluates the operations that shapes, indices and loop bounds are made of.
pub(super) fn fold(op: ScalarOp, element: Element, bits: &[u64]) -> Option<u64> {
    if let Element::Float(format) = element {
        let value = format.decode(bits[0]);
        return match op {
            ScalarOp::Convert(Element::Float(to)) if !value.is_nan() => Some(to.encode(value)),
            _ => None,
        };
    }
    let (a, b) = (element.integer(bits[0]), element.integer(bits[bits.len() - 1]));
    let is_distance = (0..element.bits().into()).contains(&b);
    let integer = match op {
        ScalarOp::Convert(Element::Bool) => return Some(u64::from(a != 0)),
        ScalarOp::Convert(Element::Float(to)) => return (a.abs() < 1 << 53).then(|| to.encode(a as f64)),
        ScalarOp::Convert(to) => return Some(to.truncate(a as u64)),
        ScalarOp::Bitcast(_) => return Some(bits[0]),
        ScalarOp::Compare { comparison, .. } => return Some(comparison.holds(a.cmp(&b)).into()),
        ScalarOp::Unary(Unary::Not) => !a,
        ScalarOp::Unary(Unary::Negate) => -a,
        ScalarOp::Unary(Unary::Abs) => a.abs(),
        ScalarOp::Unary(Unary::Sign) => a.signum(),
        ScalarOp::Binary(Binary::Add) if element == Element::Bool => a | b,
        ScalarOp::Binary(Binary::Add) => a + b,
        ScalarOp::Binary(Binary::Subtract) => a - b,
        ScalarOp::Binary(Binary::Multiply) => a.wrapping_mul(b),
        ScalarOp::Binary(Binary::Divide) => a.checked_div(b)?,
        ScalarOp::Binary(Binary::Remainder) => a.checked_rem(b)?,
        ScalarOp::Binary(Binary::Power) => a.wrapping_pow(u32::try_from(b).ok()?),
        ScalarOp::Binary(Binary::ShiftLeft) if is_distance => a << b,
        ScalarOp::Binary(Binary::ShiftRightArithmetic)
            if is_distance && matches!(element, Element::Signed(_)) =>
        {
            a >> b
        }
        ScalarOp::Binary(Binary::ShiftRightLogical) if is_distance => {
            i128::from(element.truncate(bits[0]) >> b)
        }
        ScalarOp::Binary(Binary::Max) => a.max(b),
        ScalarOp::Binary(Binary::Min) => a.min(b),
        ScalarOp::Binary(Binary::And) => a & b,
        ScalarOp::Binary(Binary::Or) => a | b,
        ScalarOp::Binary(Binary::Xor) => a ^ b,
        _ => return None,
    };
    Some(element.truncate(integer as u64))
}

impl Tensor<'_> {
    /// The bits of every element, when they are known to be the same.
    pub fn as_splat(self) -> Option<u64> {
        self.inspect(|node, _| if let Op::Splat(bits) = node.op { Some(bits) } else { None })
    }
}
