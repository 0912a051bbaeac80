//! Four `i8` in one word, and the dot product of two such words, which many GPUs do in one instruction.

use rspirv::spirv::Op as Core;

use super::Scalar;
use crate::ir::Element;
use crate::spirv::Value;
use crate::spirv::code::Op;

impl<'b> Scalar<'b> {
    /// An `i32` with the first of them in its low byte. Bytes that were loaded as one word cost nothing.
    pub fn from_bytes(bytes: [Self; 4]) -> Self {
        debug_assert!(bytes.iter().all(|byte| byte.element == Element::Signed(8)));
        Self::from_value(Element::I32, join(bytes.map(|byte| byte.low)))
    }

    /// The sum of the products of two words' signed bytes. It needs the capability `integer_dot_product`.
    pub fn dot_of_bytes(self, other: Self) -> Self {
        debug_assert!(self.low.builder.target().capabilities.integer_dot_product);
        self.with(self.low.binary(Op::Core(Core::SDot), other.low))
    }
}

fn join(bytes: [Value<'_>; 4]) -> Value<'_> {
    // Elements past an operand's end are zeros, and usually all four are past it or none is.
    if let [Some(a), Some(b), Some(c), Some(d)] = bytes.map(or_zero)
        && [b, c, d].iter().all(|(condition, _)| condition.id == a.0.id)
    {
        return a.0.select(join([a, b, c, d].map(|(_, byte)| byte)), 0);
    }
    let sources = bytes.map(source);
    let (first, _) = sources[0];
    if (0..).zip(sources).all(|(place, (word, shift))| word.id == first.id && shift == 8 * place) {
        return first;
    }
    let moved = (0..).step_by(8).zip(sources).map(|(to, (word, from)): (u32, _)| {
        (if from < to { word << (to - from) } else { word >> (from - to) }) & (0xff << to)
    });
    moved.fold(first.like(0), |word, byte| word | byte)
}

/// The condition and the value, if this is that value or else zero.
fn or_zero(value: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let [condition, yes, no] = operands(value, Core::Select)?;
    (no.as_constant() == Some(0)).then_some((condition, yes))
}

/// A word that holds the byte, and the bit at which it starts there.
fn source(byte: Value<'_>) -> (Value<'_>, u32) {
    let shifted =
        |value, op| operands(value, op).and_then(|[word, amount]| Some((word, amount.as_constant()?)));
    if let Some((raised, 24)) = shifted(byte, Core::ShiftRightArithmetic)
        && let Some((low, 24)) = shifted(raised, Core::ShiftLeftLogical)
    {
        return shifted(low, Core::ShiftRightLogical).filter(|&(_, shift)| shift <= 24).unwrap_or((low, 0));
    }
    (byte, 0)
}

fn operands<const N: usize>(value: Value<'_>, op: Core) -> Option<[Value<'_>; N]> {
    let code = value.builder.code.borrow();
    let node = Some(&code[value.id]).filter(|node| node.op == Op::Core(op))?;
    Some(std::array::from_fn(|index| {
        let id = node.operands[index];
        Value { builder: value.builder, id, kind: code[id].kind }
    }))
}
