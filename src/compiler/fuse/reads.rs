//! Records at which positions a group reads the operands of the nodes that it computes.

use super::inlining::arithmetic;
use super::{Fusion, Reader};
use crate::index::Index;
use crate::index::access::access;
use crate::ir::linear_algebra::{LinearAlgebra, Routine};
use crate::ir::{Element, FftPass, MatmulShape, Node, NodeId, Op, PassForm, Value};
use crate::kernels::{Anchor, Reads};

impl Fusion<'_, '_> {
    /// Makes the node a part of the reader's group.
    pub(super) fn compute(&mut self, id: NodeId, node: &Node, reader: Reader) {
        let draft = &mut self.drafts[reader.group];
        draft.members += usize::from(self.ancestry[id.index()].inlined.is_none());
        for ty in node.operands.iter().map(|&operand| self.graph.ty(operand)).chain(&node.types) {
            if ty.element.bits() == 64 && draft.group.slowest_element != Element::F64 {
                draft.group.slowest_element = ty.element;
            }
        }
        match node.op {
            Op::Matmul(shape) => {
                draft.group.flops += 2 * shape.multiplications() as u64;
                self.read_freely(node.operands[0], reader, shape.columns);
                self.read_freely(node.operands[1], reader, shape.rows);
            }
            Op::Attention { shape, .. } => self.compute_attention(node, shape, reader),
            Op::FftPass(pass) => self.compute_fft(node, pass, reader),
            Op::Reduce { columns, .. } => self.compute_reduction(id, node, columns, reader),
            _ => self.compute_elementwise(id, node, reader),
        }
    }

    pub(super) fn compute_linear_algebra(&mut self, node: &Node, problem: LinearAlgebra, reader: Reader) {
        let group = &mut self.drafts[reader.group].group;
        group.flops += 2 * problem.jobs() as u64 * problem.multiplications() as u64;
        group.slowest_element = node.types[0].element;
        for (number, &operand) in node.operands.iter().enumerate() {
            // The jobs of one matrix each read all of it, but only their own right-hand sides.
            let is_shared = number < problem.parts() || problem.routine == Routine::Secular;
            self.read_freely(operand, reader, if is_shared { problem.jobs() / problem.batch } else { 1 });
        }
    }

    fn compute_attention(&mut self, node: &Node, shape: MatmulShape, reader: Reader) {
        let (draft, logits) = (&mut self.drafts[reader.group], self.graph.ty(node.operands[0]));
        // With a variable for each axis, transposes on the way to the scores cancel exactly.
        let cell = self.indices.position(&logits.dims);
        draft.cell = Some(cell.id);
        draft.group.flops += 2 * shape.multiplications() as u64;
        for operand in [0, 2, 3] {
            self.read(node.operands[operand], cell, Reader { evaluations: logits.count() as u64, ..reader });
        }
        self.read_freely(node.operands[1], reader, shape.rows);
    }

    fn compute_fft(&mut self, node: &Node, pass: FftPass, reader: Reader) {
        let transforms = if pass.form == PassForm::Convolution { 2 } else { 1 };
        let points = transforms * pass.lines(node.types[0].count()) * pass.length;
        self.drafts[reader.group].group.flops += 5 * points as u64 * u64::from(pass.length.ilog2());
        let (parts, table) = node.operands.split_at(node.operands.len() - 1);
        // Both parts are read at one position, so what they have in common is computed once.
        let count = self.graph.ty(parts[0]).count();
        let point = self.indices.variable(count);
        parts.iter().for_each(|&part| self.read(part, point, Reader { evaluations: count as u64, ..reader }));
        self.read_freely(table[0], reader, 1);
    }

    fn compute_reduction(&mut self, id: NodeId, node: &Node, columns: usize, reader: Reader) {
        let (draft, rows) = (&mut self.drafts[reader.group], node.types[0].count());
        if let Anchor::Rows { reductions, .. } = &mut draft.group.anchor {
            reductions.push(id);
        }
        let fresh =
            || if rows == draft.count { self.indices.variable(rows * columns).id } else { draft.position };
        let cell = draft.cell.unwrap_or_else(fresh);
        let sweep = Reader { evaluations: (rows * columns) as u64, ..reader };
        draft.cell = Some(cell);
        draft.group.flops += sweep.evaluations;
        let (inputs, identities) = node.operands.split_at(node.types.len());
        inputs.iter().for_each(|&input| self.read(input, self.indices.get(cell), sweep));
        identities.iter().for_each(|&identity| self.read(identity, self.indices.constant(0), reader));
    }

    fn compute_elementwise(&mut self, id: NodeId, node: &Node, reader: Reader) {
        let (draft, count) = (&mut self.drafts[reader.group], node.types[0].count());
        let is_once_per_row = matches!(draft.group.anchor, Anchor::Rows { rows, .. } if rows == count)
            && self.ancestry[id.index()].row_length.is_some();
        let evaluations = match node.op {
            // Interleaved parts are computed once by the thread that takes their neighbours.
            Op::Concatenate { axis } if node.operands.len() == 2 && node.types[0].dims[axis..] == [2] => {
                reader.evaluations / 2
            }
            _ if is_once_per_row && reader.evaluations == draft.count as u64 => count as u64,
            _ => reader.evaluations,
        };
        let flops = evaluations.min(draft.count.max(count) as u64) * arithmetic(node) as u64;
        draft.group.flops = draft.group.flops.saturating_add(flops);
        let access = access(self.graph, node, self.indices.get(reader.at));
        if let [(source, _)] = access.operands[..] {
            draft.follow(node, reader.at, source.at.id);
        }
        for entry in access.operands.into_iter().map(|(entry, _)| entry).chain(access.indices) {
            self.read(entry.value, entry.at, Reader { evaluations, ..reader });
        }
    }

    pub(super) fn read(&mut self, value: Value, at: Index<'_>, reader: Reader) {
        self.readers[value.node.index()].push(Reader { at: at.id, result: value.result, ..reader });
    }

    /// Records that a template reads every element, in an order of its own, this many times.
    pub(super) fn read_freely(&mut self, value: Value, reader: Reader, times: usize) {
        let count = self.graph.ty(value).count();
        self.read(
            value,
            self.indices.variable(count),
            Reader { evaluations: (count as u64).saturating_mul(times as u64), ..reader },
        );
    }

    pub(super) fn load(&mut self, id: NodeId, readers: &[Reader]) {
        for reader in readers {
            let (draft, value) = (&mut self.drafts[reader.group], id.result(reader.result as usize));
            let in_step = reader.at == draft.position && self.graph.ty(value).count() == draft.count;
            let (low, high) = self.indices.get(reader.at).range();
            let (start, end) = (low.max(0) as usize, high.max(0) as usize + 1);
            let reads = draft.group.inputs.entry(value).or_insert(Reads { in_step, positions: start..end });
            reads.in_step &= in_step;
            reads.positions = reads.positions.start.min(start)..reads.positions.end.max(end);
        }
    }
}
