//! Writes the instructions of `SPV_NV_cooperative_matrix2`, and the functions that they call back.
//!
//! A function sees nothing of its caller, so what its block uses from outside becomes further parameters:
//! `map(x, |_, x| x * scale)` is `PerElementOp(x, f, scale)`, with `f(row, column, x, scale)`.

use std::collections::BTreeSet;

use rspirv::spirv::{Capability, CooperativeMatrixReduce, Op as Core, Word};

use super::Emitter;
use super::writer::IdRef;
use crate::spirv::Line;
use crate::spirv::code::{BlockId, Id, Node, Op, Type};

/// What a callback uses of its caller.
#[derive(Default)]
struct Captures {
    values: BTreeSet<Id>,
    /// Those whose addresses it needs.
    bindings: BTreeSet<u32>,
}

impl Emitter<'_> {
    pub(super) fn map_matrices(&mut self, node: &Node, block: BlockId) -> Word {
        self.require_operation(Capability::CooperativeMatrixPerElementOperationsNV);
        let (function, captured) = self.callback(node, block);
        let mut operands: Vec<_> = node.operands.iter().map(|&operand| self.result(operand)).collect();
        operands.pop();
        operands.insert(1, function);
        let result_type = self.writer.value_type(node.kind, 1);
        self.writer.compute(
            Core::CooperativeMatrixPerElementOpNV,
            result_type,
            &[operands, captured].concat(),
        )
    }

    pub(super) fn reduce_matrix(&mut self, node: &Node, block: BlockId, line: Line) -> Word {
        self.require_operation(Capability::CooperativeMatrixReductionsNV);
        let (function, captured) = self.callback(node, block);
        assert!(captured.is_empty(), "a reduction's function takes only the two elements");
        let mode = match line {
            Line::Row => CooperativeMatrixReduce::ROW,
            Line::Column => CooperativeMatrixReduce::COLUMN,
        };
        let operands = [IdRef(self.result(node.operands[0])), mode.into(), IdRef(function)];
        let result_type = self.writer.value_type(node.kind, 1);
        self.writer.instruction(Core::CooperativeMatrixReduceNV, result_type, operands)
    }

    pub(super) fn convert_matrix(&mut self, kind: Type, sums: Word) -> Word {
        self.require_operation(Capability::CooperativeMatrixConversionsNV);
        let result_type = self.writer.value_type(kind, 1);
        self.writer.compute(Core::FConvert, result_type, &[sums])
    }

    fn require_operation(&mut self, capability: Capability) {
        debug_assert!(self.target.capabilities.matrix_operations);
        self.writer.require(capability);
        self.writer.extension("SPV_NV_cooperative_matrix2");
        self.writer.require_version(6);
    }

    /// Writes the function of a node's block. Gives it, and the arguments that follow the elements.
    fn callback(&mut self, node: &Node, block: BlockId) -> (Word, Vec<Word>) {
        let (code, result) = (self.code, node.operands[node.operands.len() - 1]);
        let Captures { values, bindings } = self.captures(block, result);
        let own = code[block].nodes.iter().copied().take_while(|&id| code[id].op == Op::Parameter);
        let named: Vec<_> = own.chain(values.iter().copied()).collect();
        let mut types: Vec<_> = named.iter().map(|&id| self.type_of(id)).collect();
        types.extend(bindings.iter().map(|_| self.address_type()));
        let mut arguments: Vec<_> = values.iter().map(|&id| self.result(id)).collect();
        arguments.extend(bindings.iter().map(|&binding| self.base(binding)));

        let result_type = self.type_of(result);
        let (function, parameters) = self.writer.begin_function(result_type, &types);
        let bases = bindings.into_iter().zip(parameters[named.len()..].iter().copied()).collect();
        let outer_bases = std::mem::replace(&mut self.buffers.bases, bases);
        named.iter().zip(&parameters).for_each(|(id, &parameter)| self.results[id.0 as usize] = parameter);
        self.block(block);
        let function = self.writer.end_function(function, self.result(result));
        values.iter().zip(&arguments).for_each(|(id, &outer)| self.results[id.0 as usize] = outer);
        self.buffers.bases = outer_bases;
        (function, arguments)
    }

    fn captures(&self, block: BlockId, result: Id) -> Captures {
        let (code, mut captures) = (self.code, Captures::default());
        let (mut pending, mut inside) = (vec![block], BTreeSet::new());
        while let Some(block) = pending.pop() {
            for &id in code[block].nodes.iter().filter(|&&id| self.liveness.is_live(id)) {
                inside.insert(id);
                captures.values.extend(&code[id].operands);
                match code[id].op {
                    Op::If(first, second) | Op::Loop(first, second) => pending.extend([first, second]),
                    Op::Address(binding) => _ = captures.bindings.insert(binding),
                    _ => {}
                }
            }
        }
        captures.values.insert(result);
        let needs_passing =
            |id: Id| !matches!(code[id].op, Op::Constant(_) | Op::Shared { .. } | Op::Removed);
        captures.values.retain(|&id| !inside.contains(&id) && needs_passing(id));
        debug_assert!(captures.values.iter().all(|&id| code[id].op != Op::Variable));
        captures
    }

    fn type_of(&mut self, id: Id) -> Word {
        match &self.code[id] {
            Node { op: Op::Address(_), .. } => self.address_type(),
            node if self.narrowed_lane(id).is_some() => self.writer.value_type(node.kind, 1),
            node => self.writer.value_type(node.kind, node.lanes),
        }
    }
}
