//! Finds matrix products whose one operand is a softmax along the depth.
//!
//! The pattern is `e / sum(e)` with `e = exp(x - max(x))`. It is matched on symbolic positions, so any
//! reshapes, transposes and broadcasts may stand between its operations.

use super::ancestry::Ancestry;
use crate::compiler::select::suits_attention;
use crate::index::access::{Entry, access};
use crate::index::{Index, Indices};
use crate::ir::{Binary, Element, Graph, MatmulShape, NodeId, Op, ScalarOp, Unary, Value};
use crate::kernels::{Attention, gemm::Oriented};
use crate::target::Target;

pub fn find(graph: &Graph, ancestry: &[Ancestry], id: NodeId, target: &Target) -> Option<Attention> {
    [false, true].into_iter().find_map(|transposed| {
        let output = Oriented { node: id, transposed };
        let shape = output.shape(graph);
        if !suits_attention(shape, target) || graph.ty(id.result(0)).element != Element::F32 {
            return None;
        }
        let indices = Indices::default();
        let [batch, query, key] = [shape.batch, shape.rows, shape.depth].map(|size| indices.variable(size));
        let at = if transposed {
            (batch * shape.depth + key) * shape.rows + query
        } else {
            (batch * shape.rows + query) * shape.depth + key
        };
        let weights = Entry { value: graph.node(id).operands[usize::from(transposed)], at };
        let row = batch * shape.rows + query;
        let logits =
            Matcher { graph, ancestry, row, cell: row * shape.depth + key, shape }.softmax(weights)?;
        Some(Attention { output, logits, scores: None })
    })
}

struct Matcher<'a> {
    graph: &'a Graph,
    ancestry: &'a [Ancestry],
    row: Index<'a>,
    cell: Index<'a>,
    shape: MatmulShape,
}

impl<'a> Matcher<'a> {
    fn softmax(&self, weights: Entry<'a>) -> Option<Value> {
        let weights = self.source(weights, self.cell, true)?;
        let [powers, sum] = self.operands(weights, ScalarOp::Binary(Binary::Divide))?;
        let powers = self.source(powers, self.cell, false)?;
        let [shifted] = self.operands(powers, ScalarOp::Unary(Unary::Exp))?;
        let [logits, largest] =
            self.operands(self.source(shifted, self.cell, false)?, ScalarOp::Binary(Binary::Subtract))?;
        let matches = self.reduced(sum, Binary::Add)? == powers
            && self.reduced(largest, Binary::Max)? == self.source(logits, self.cell, false)?;
        (matches && self.graph.ty(logits.value).element == Element::F32).then_some(logits.value)
    }

    /// What the entry is a view of, if it reads that at `expected`. The weights may also be converted
    /// between floats, and nothing else may read them, or they would have to be computed anyway.
    fn source(&self, mut entry: Entry<'a>, expected: Index<'a>, weights: bool) -> Option<Value> {
        loop {
            let node = self.graph.node(entry.value.node);
            if weights && self.ancestry[entry.value.node.index()].readers > 1 {
                return None;
            }
            match &node.op {
                Op::View(view) if view.shifts.is_empty() => {}
                Op::Map(ScalarOp::Convert(to)) if weights && to.is_float() && to.bits() >= 16 => {}
                _ => return (entry.at.id == expected.id).then_some(entry.value),
            }
            entry = access(self.graph, node, entry.at).operands[0].0;
        }
    }

    fn operands<const N: usize>(&self, value: Value, op: ScalarOp) -> Option<[Entry<'a>; N]> {
        let node = self.graph.node(value.node);
        let whole = node.types[0].count() == self.shape.batch * self.shape.rows * self.shape.depth;
        (whole && node.op == Op::Map(op))
            .then(|| std::array::from_fn(|index| Entry { value: node.operands[index], at: self.cell }))
    }

    /// The value whose rows the entry is the reduction of.
    fn reduced(&self, entry: Entry<'a>, op: Binary) -> Option<Value> {
        let node = self.graph.node(self.source(entry, self.row, false)?.node);
        let Op::Reduce { columns, combiner } = &node.op else { return None };
        let matches = *columns == self.shape.depth && combiner.as_commutative_op() == Some(op);
        self.source(Entry { value: node.operands[0], at: self.cell }, self.cell, false).filter(|_| matches)
    }
}
