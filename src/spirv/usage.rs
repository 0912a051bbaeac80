//! What a kernel needs of a device, measured on its scalar program before any driver sees it.
//!
//! A value takes a register from where it is made to its last use, or to the end of a loop that uses it
//! and did not make it. In `a = load; b = load; c = a * b; store(c + a)` at most two are alive at once.

use rspirv::spirv::{CooperativeMatrixUse, Op as Core};

use super::Builder;
use super::code::{BlockId, Code, Id, Input, Node, Op, ROOT, Type};
use super::emit::with_late_conditions;
use super::liveness::Liveness;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The most 32-bit values that a thread holds at once, if the driver keeps the instructions in order.
    pub registers: usize,
    /// The most of them that are booleans, which some GPUs keep in a few registers of their own.
    pub conditions: usize,
    pub instructions: usize,
    /// The most trips that one thread makes, in all its loops.
    pub loop_trips: u64,
    pub shared_bytes: usize,
}

impl Builder {
    pub fn usage(&self) -> Usage {
        let code = self.code.borrow();
        let mut walk = Walk {
            code: &code,
            liveness: Liveness::of(&code),
            subgroup_size: self.dialect().subgroup_size.unwrap_or(1) as usize,
            by_intervals: self.target().costs.allocates_by_intervals(),
            usage: Usage { loop_trips: self.iterations(), ..Usage::default() },
            lives: vec![None; code.nodes.len()],
            changes: vec![[0; 2]; code.nodes.len() + 2],
            loops: Vec::new(),
        };
        walk.block(ROOT);
        code.iter().for_each(|(id, _)| walk.close(id));
        let [registers, conditions] = [0, 1].map(|kind| {
            let alive = walk.changes.iter().scan(0, |alive, changes| {
                *alive += changes[kind];
                Some(*alive)
            });
            alive.max().unwrap_or(0) as usize
        });
        Usage { registers, conditions, ..walk.usage }
    }
}

/// Time is the count of instructions so far.
struct Walk<'a> {
    code: &'a Code,
    liveness: Liveness,
    subgroup_size: usize,
    /// Whether a variable keeps its register throughout, or its life starts anew with each write.
    by_intervals: bool,
    usage: Usage,
    /// When each value was made and last used.
    lives: Vec<Option<(usize, usize)>>,
    /// How many registers, and how many conditions, are taken or freed at each time.
    changes: Vec<[isize; 2]>,
    /// The open loops, outermost first, each with the older values that it uses.
    loops: Vec<(Id, usize, Vec<Id>)>,
}

impl Walk<'_> {
    fn block(&mut self, block: BlockId) {
        for id in with_late_conditions(self.code, &self.liveness, block) {
            self.node(id, &self.code[id]);
        }
    }

    fn node(&mut self, id: Id, node: &Node) {
        let is_free = matches!(node.op, Op::Constant(_) | Op::Component(_) | Op::Core(Core::Bitcast));
        self.usage.instructions += usize::from(!is_free);
        let now = self.usage.instructions;
        if node.op == Op::Write && self.code[node.operands[0]].op == Op::Variable {
            if !self.by_intervals {
                self.close(node.operands[0]);
            }
            self.lives[node.operands[0].0 as usize].get_or_insert((now, now));
        }
        node.operands.iter().for_each(|&operand| self.touch(operand));
        match node.op {
            Op::Shared { length, of_quads } => {
                let values = length as usize * usize::from(node.lanes) * if of_quads { 4 } else { 1 };
                self.usage.shared_bytes += 4 * values * self.words(node.kind)
            }
            Op::If(then, otherwise) => [then, otherwise].into_iter().for_each(|block| self.block(block)),
            Op::Loop(first, second) => {
                self.loops.push((id, now, Vec::new()));
                [first, second].into_iter().for_each(|block| self.block(block));
                let carried = self.loops.pop().map(|(.., carried)| carried).unwrap_or_default();
                carried.into_iter().for_each(|value| self.extend(value));
            }
            Op::MatrixMap(callback) | Op::MatrixReduce(callback, _) => {
                self.block(callback);
                self.lives[id.0 as usize] = Some((now, self.usage.instructions));
            }
            // A push constant is an operand, as a literal is.
            Op::Constant(_) | Op::Variable | Op::Input(Input::Size { .. }) => {}
            _ if self.holder(id) != id => {}
            // A loaded vector is counted by its parts, which arrive together.
            Op::Component(_) => self.lives[id.0 as usize] = self.lives[node.operands[0].0 as usize],
            _ => self.lives[id.0 as usize] = Some((now, now)),
        }
    }

    /// The value whose register this one is in.
    fn holder(&self, value: Id) -> Id {
        match (self.code[value].op, &self.code[value].operands[..]) {
            (Op::Read, &[variable]) if self.by_intervals => variable,
            _ => value,
        }
    }

    fn touch(&mut self, value: Id) {
        let value = self.holder(value);
        let Some((made, _)) = self.lives[value.0 as usize] else { return };
        self.extend(value);
        if self.code[value].op == Op::Variable {
            // A loop's node is made after its blocks, so only the block of a variable tells its age.
            let home = self.code.homes[value.0 as usize];
            let code = self.code;
            let inside = self.loops.iter_mut().rev().take_while(|(id, ..)| !encloses(code, *id, home));
            inside.for_each(|(.., carried)| carried.push(value));
        } else if let Some((.., carried)) = self.loops.iter_mut().find(|(_, start, _)| *start > made) {
            carried.push(value);
        }
    }

    fn extend(&mut self, value: Id) {
        self.lives[value.0 as usize].iter_mut().for_each(|(_, used)| *used = self.usage.instructions);
    }

    fn close(&mut self, value: Id) {
        let Some((made, used)) = self.lives[value.0 as usize].take() else { return };
        let node = &self.code[value];
        let words = match node.op {
            Op::Address(_) => 2,
            Op::Load(_) if node.lanes > 1 => 0,
            _ => (usize::from(node.lanes) * self.words(node.kind)) as isize,
        };
        for (kind, count) in [words, isize::from(node.kind == Type::Bool)].into_iter().enumerate() {
            self.changes[made][kind] += count;
            self.changes[used][kind] -= count;
        }
    }

    fn words(&self, kind: Type) -> usize {
        match kind {
            Type::Bool | Type::U32 | Type::F32 => 1,
            Type::F64 => 2,
            Type::Matrix(matrix) => {
                let bytes = match matrix.role {
                    CooperativeMatrixUse::MatrixAccumulatorKHR => 4,
                    _ => matrix.input.bytes(),
                };
                let words = (usize::from(matrix.rows) * usize::from(matrix.columns) * bytes)
                    .div_ceil(4 * self.subgroup_size);
                // Such a compiler gives a matrix consecutive registers, which leaves gaps.
                if self.by_intervals { words + words / 4 } else { words }
            }
        }
    }
}

fn encloses(code: &Code, control: Id, block: BlockId) -> bool {
    std::iter::successors(code[block].owner, |owner| code[code.homes[owner.0 as usize]].owner)
        .any(|owner| owner == control)
}

#[cfg(test)]
mod tests {
    use crate::ir::{Binary, Element};
    use crate::spirv::{Access, Builder};
    use crate::target::{Family, Target};

    fn registers_to_sum(columns: u32) -> usize {
        let code = Builder::new(&Target::baseline(Family::Gpu));
        let [input, output] =
            [Access::Read, Access::Write].map(|access| code.buffer(Element::F32, 1 << 20, access));
        let sums: Vec<_> = (0..columns).map(|_| code.variable(code.constant(Element::F32, 0))).collect();
        code.repeat(100, |row| {
            for (column, sum) in (0..).zip(&sums) {
                sum.set(sum.get().binary(Binary::Add, input.load(row * columns, column, false)));
            }
        });
        (0..).zip(sums).for_each(|(column, sum)| output.store(code.local_index(), column, sum.get()));
        code.usage().registers
    }

    #[test]
    fn each_accumulator_of_a_loop_takes_one_register() {
        assert_eq!(registers_to_sum(50) - registers_to_sum(10), 40);
        assert!(registers_to_sum(10) < 20);
    }
}
