//! How large a signed word can be, as far as the masks and shifts that made it tell.

use rspirv::spirv::Op as Core;

use super::Value;
use super::code::{Code, Id, Op};

const ANY: [i64; 2] = [i32::MIN as i64, i32::MAX as i64];
/// Unpacking a quantized weight takes fewer steps than this.
const MOST_STEPS: usize = 5;

impl Value<'_> {
    /// The least and the greatest that it can be.
    pub(super) fn signed_bounds(self) -> [i64; 2] {
        bounds(&self.builder.code.borrow(), self.id, MOST_STEPS)
    }
}

fn bounds(code: &Code, id: Id, steps: usize) -> [i64; 2] {
    let node = &code[id];
    let of = |operand: usize| bounds(code, node.operands[operand], steps - 1);
    let amount = || code.as_constant(node.operands[1]).filter(|amount| (1..32).contains(amount));
    let found = match node.op {
        Op::Constant(bits) => [i64::from(bits as i32); 2],
        _ if steps == 0 => ANY,
        Op::Core(Core::BitwiseAnd) => {
            let highest = [of(0), of(1)].into_iter().filter(|[low, _]| *low >= 0).map(|[_, high]| high).min();
            highest.map_or(ANY, |high| [0, high])
        }
        Op::Core(Core::BitwiseOr) => match [of(0), of(1)] {
            [[low, a], [other_low, b]] if low.min(other_low) >= 0 => [0, a + b],
            _ => ANY,
        },
        Op::Core(Core::ShiftLeftLogical) => amount().map_or(ANY, |amount| of(0).map(|end| end << amount)),
        Op::Core(Core::ShiftRightArithmetic) => amount().map_or(ANY, |amount| of(0).map(|end| end >> amount)),
        Op::Core(Core::ShiftRightLogical) => {
            amount().map_or(ANY, |amount| [0, i64::from(u32::MAX >> amount)])
        }
        Op::Core(op @ (Core::IAdd | Core::ISub)) => {
            let ([low, high], other) = (of(0), of(1));
            if op == Core::IAdd {
                [low + other[0], high + other[1]]
            } else {
                [low - other[1], high - other[0]]
            }
        }
        _ => ANY,
    };
    // Past these it wraps.
    if found[0] >= ANY[0] && found[1] <= ANY[1] { found } else { ANY }
}
