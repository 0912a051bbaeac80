//! Simplifies a pure node before it is added. The identities are for integers and `Bool` only.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::code::{Code, Id, Node, Op, Type};
use super::evaluate::evaluate;

/// Gives a node that has the same result, or else leaves `node` in its canonical form.
pub fn simplify(code: &mut Code, node: &mut Node) -> Option<Id> {
    let &first = node.operands.first()?;
    if let Some(bits) = constant_result(code, node) {
        return Some(code.constant(node.kind, bits));
    }
    let inner = &code[first];
    match (node.op, &node.operands[..]) {
        (Op::Component(lane), _) if inner.op == Op::Core(Core::CompositeConstruct) => {
            Some(inner.operands[lane as usize])
        }
        // These undo themselves.
        (Op::Core(Core::Bitcast | Core::Not | Core::LogicalNot), _) if inner.op == node.op => {
            Some(inner.operands[0]).filter(|&source| code[source].kind == node.kind)
        }
        // Every lane holds the same constant.
        (Op::Subgroup(_), _) => code.as_constant(first).map(|_| first),
        (Op::Core(Core::Select), &[condition, yes, no]) => match code.as_constant(condition) {
            Some(taken) => Some(if taken != 0 { yes } else { no }),
            None => (yes == no).then_some(yes),
        },
        (op, &[a, b]) if matches!(inner.kind, Type::Bool | Type::U32) => {
            // Constants go last, and otherwise the older operand goes first.
            let rank = |id| (code.as_constant(id).is_some(), id);
            let (a, b) = if commutes(op) && rank(a) > rank(b) { (b, a) } else { (a, b) };
            node.operands.copy_from_slice(&[a, b]);
            match code.as_constant(b) {
                Some(constant) => with_constant(code, op, a, b, constant as u32),
                None => without_constant(code, op, a, b),
            }
        }
        _ => None,
    }
}

fn constant_result(code: &Code, node: &Node) -> Option<u64> {
    let mut operands = [0; 3];
    for (bits, &operand) in operands.iter_mut().zip(&node.operands) {
        *bits = code.as_constant(operand)?;
    }
    evaluate(node.op, code[node.operands[0]].kind, node.kind, operands).filter(|_| node.lanes == 1)
}

fn commutes(op: Op) -> bool {
    use Core::*;
    matches!(
        op,
        Op::Core(IAdd | IMul | BitwiseAnd | BitwiseOr | BitwiseXor | IEqual | INotEqual)
            | Op::Core(LogicalAnd | LogicalOr | LogicalEqual | LogicalNotEqual)
            | Op::Glsl(Glsl::UMin | Glsl::UMax | Glsl::SMin | Glsl::SMax)
            | Op::MultiplyHigh
    )
}

fn with_constant(code: &mut Code, op: Op, a: Id, b: Id, constant: u32) -> Option<Id> {
    use Core::*;
    let Op::Core(op) = op else {
        return match (op, constant) {
            (Op::MultiplyHigh | Op::Glsl(Glsl::UMin), 0) => Some(b),
            (Op::Glsl(Glsl::UMax), 0) | (Op::Glsl(Glsl::UMin), u32::MAX) => Some(a),
            _ => None,
        };
    };
    let (op, operand, constant) = match (op, constant) {
        (IAdd | BitwiseOr | BitwiseXor | LogicalOr | LogicalNotEqual, 0)
        | (ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic, 0)
        | (LogicalAnd | LogicalEqual, 1)
        | (BitwiseAnd, u32::MAX) => return Some(a),
        (IMul | BitwiseAnd | LogicalAnd, 0) | (LogicalOr, 1) | (BitwiseOr, u32::MAX) => return Some(b),
        (ULessThan, 0) => return Some(code.constant(Type::Bool, 0)),
        (ISub, _) => (IAdd, a, constant.wrapping_neg()),
        (IMul, _) if constant.is_power_of_two() => (ShiftLeftLogical, a, constant.ilog2()),
        (UDiv, _) if constant.is_power_of_two() => (ShiftRightLogical, a, constant.ilog2()),
        (UMod, _) if constant.is_power_of_two() => (BitwiseAnd, a, constant - 1),
        // Two steps of one kind, each by a constant, are one step.
        _ if code[a].op == Op::Core(op) => {
            let earlier = code.as_constant(code[a].operands[1])? as u32;
            let both = match op {
                IAdd => earlier.wrapping_add(constant),
                IMul => earlier.wrapping_mul(constant),
                BitwiseAnd => earlier & constant,
                ShiftLeftLogical | ShiftRightLogical => {
                    earlier.checked_add(constant).filter(|&sum| sum < 32)?
                }
                _ => return None,
            };
            (op, code[a].operands[0], both)
        }
        _ => return None,
    };
    let constant = code.constant(Type::U32, constant.into());
    Some(code.pure(Node::new(Op::Core(op), Type::U32, &[operand, constant])))
}

fn without_constant(code: &mut Code, op: Op, a: Id, b: Id) -> Option<Id> {
    use Core::*;
    let Op::Core(op) = op else { return None };
    let zero_first = code.as_constant(a) == Some(0);
    match op {
        ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic if zero_first => Some(a),
        ULessThanEqual if zero_first => Some(code.constant(Type::Bool, 1)),
        _ if a != b => None,
        BitwiseAnd | BitwiseOr | LogicalAnd | LogicalOr => Some(a),
        ISub | BitwiseXor => Some(code.constant(Type::U32, 0)),
        IEqual | ULessThanEqual | SLessThanEqual => Some(code.constant(Type::Bool, 1)),
        INotEqual | ULessThan | SLessThan => Some(code.constant(Type::Bool, 0)),
        _ => None,
    }
}
