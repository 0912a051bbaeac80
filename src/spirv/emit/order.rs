//! Moves each condition down to its first use, for a GPU has few registers for them: NVIDIA has seven.
//!
//! `c = i < n; x = exp(y); select(c, x, 0)` becomes `x = exp(y); c = i < n; select(c, x, 0)`.

use std::collections::BTreeSet;

use crate::spirv::code::{BlockId, Code, Id, Op, Type};
use crate::spirv::liveness::Liveness;

/// The block's live nodes, in the order to write them.
pub fn with_late_conditions(code: &Code, liveness: &Liveness, block: BlockId) -> Vec<Id> {
    let (mut order, mut waiting) = (Vec::with_capacity(code[block].nodes.len()), BTreeSet::new());
    for &id in code[block].nodes.iter().filter(|&&id| liveness.is_live(id)) {
        match code[id].op {
            Op::Core(_) if code[id].kind == Type::Bool => _ = waiting.insert(id),
            // The inner blocks may use any of them.
            Op::If(..) | Op::Loop(..) | Op::MatrixMap(_) => {
                order.extend(std::mem::take(&mut waiting).into_iter().chain([id]))
            }
            _ => push_after_operands(code, id, &mut waiting, &mut order),
        }
    }
    order.extend(waiting);
    order
}

fn push_after_operands(code: &Code, id: Id, waiting: &mut BTreeSet<Id>, order: &mut Vec<Id>) {
    let (start, mut next) = (order.len(), order.len());
    order.push(id);
    while let Some(&user) = order.get(next) {
        order.extend(code[user].operands.iter().filter(|operand| waiting.remove(operand)));
        next += 1;
    }
    // A node is always younger than its operands.
    order[start..].sort_unstable();
}
