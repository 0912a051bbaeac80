//! Finds the nodes that matter: barriers, writes to buffers, and all that they depend on.

use rspirv::spirv::Op as Core;
use rustc_hash::FxHashMap;

use super::code::{Code, Id, Op};

/// For each node, a mask of the lanes that are used.
pub struct Liveness(Vec<u8>);

const WHOLE: u8 = u8::MAX;

impl Liveness {
    pub fn of(code: &Code) -> Self {
        let mut writes: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        let mut pending = Vec::new();
        for (id, node) in code.iter() {
            match node.op {
                Op::Atomic(Core::AtomicLoad) => {}
                Op::Store { .. } | Op::Atomic(_) | Op::Barrier { .. } => pending.push((id, WHOLE)),
                Op::Write | Op::SharedAtomic(_) | Op::MatrixStore(_) => {
                    writes.entry(node.operands[0]).or_default().push(id)
                }
                _ => {}
            }
        }
        let mut used = vec![0; code.nodes.len()];
        while let Some((id, lanes)) = pending.pop() {
            let before = used[id.0 as usize];
            used[id.0 as usize] |= lanes;
            if before != 0 {
                continue;
            }
            let node = &code[id];
            let lanes = if let Op::Component(lane) = node.op { 1 << lane } else { WHOLE };
            pending.extend(node.operands.iter().map(|&operand| (operand, lanes)));
            pending.extend(code[code.homes[id.0 as usize]].owner.map(|owner| (owner, WHOLE)));
            if matches!(node.op, Op::Variable | Op::Shared { .. }) {
                pending.extend(writes.remove(&id).into_iter().flatten().map(|write| (write, WHOLE)));
            }
        }
        Self(used)
    }

    pub fn is_live(&self, id: Id) -> bool {
        self.0[id.0 as usize] != 0
    }

    /// The one lane of a vector that is used, if the others are not.
    pub fn only_lane(&self, id: Id) -> Option<u32> {
        let lanes = self.0[id.0 as usize];
        lanes.is_power_of_two().then(|| lanes.ilog2())
    }
}
