//! Finds attention, however it was written, and makes it one operation.
//!
//! ```text
//! e = exp(x - max(x)); (e / sum(e)) @ v    becomes    attention(x, v)
//! ```
//!
//! It is matched on symbolic positions, so any reshapes, transposes and broadcasts may stand in between.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::rewrite::{NewGraph, Rule, rewrite};
use crate::error::Result;
use crate::index::access::{Entry, access};
use crate::index::{Index, Indices};
use crate::ir::{
    Binary, Element, Graph, MatmulShape, Node, NodeId, Op, ScalarOp, Tensor, TensorType, Unary, Value,
};
use crate::kernels::gemm::Oriented;

pub fn raise(graph: &Graph) -> Result<Cow<'_, Graph>> {
    rewrite(Cow::Borrowed(graph), &FindAttention)
}

struct FindAttention;

struct Attention {
    /// Of `[queries, keys] x [keys, columns]`.
    shape: MatmulShape,
    /// Whether the program computes the transpose of that.
    transposed: bool,
    logits: Value,
    values: Value,
    weights: Element,
}

impl Rule for FindAttention {
    type Match = Attention;

    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Attention> {
        if !matches!(graph.node(id).op, Op::Matmul(_)) || graph.ty(id.result(0)).element != Element::F32 {
            return None;
        }
        [false, true].into_iter().find_map(|transposed| {
            let (product, indices) = (Oriented { node: id, transposed }, Indices::default());
            let (shape, [operand, values]) = (product.shape(graph), product.operands(graph));
            let [batch, query, key] =
                [shape.batch, shape.rows, shape.depth].map(|size| indices.variable(size));
            let row = batch * shape.rows + query;
            let cell = row * shape.depth + key;
            let at = if transposed { (batch * shape.depth + key) * shape.rows + query } else { cell };
            let (logits, weights) =
                Matcher { graph, row, cell, shape }.softmax(Entry { value: operand, at })?;
            is_read_only_here(graph, readers, operand, logits).then_some(Attention {
                shape,
                transposed,
                logits,
                values,
                weights,
            })
        })
    }

    fn apply<'b>(&self, found: Attention, _: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let Attention { shape, transposed, logits, values, weights } = found;
        let (MatmulShape { batch, rows, columns, depth }, mut values) = (shape, new.tensor(values));
        if transposed {
            values = values.reshape(&[batch, columns, depth])?.transpose(&[0, 2, 1])?;
        }
        let ty = TensorType::new(Element::F32, &[batch, rows, columns]);
        let result =
            new.builder.node(Op::Attention { shape, weights }, &[new.tensor(logits), values], vec![ty])?[0];
        Ok(vec![if transposed { result.transpose(&[0, 2, 1])? } else { result }])
    }
}

/// Whether only one product reads the softmax, or any step of it. If not, it must be computed anyway.
fn is_read_only_here(graph: &Graph, readers: &[usize], weights: Value, logits: Value) -> bool {
    let behind_views = |mut value: Value| {
        while let Op::View(_) = graph.op(value) {
            value = graph.node(value.node).operands[0];
        }
        value
    };
    let (mut reads, mut waiting) = (FxHashMap::<NodeId, usize>::default(), vec![weights]);
    while let Some(value) = waiting.pop() {
        if behind_views(value) != behind_views(logits) && !matches!(graph.op(value), Op::Splat(_)) {
            let count = reads.entry(value.node).or_default();
            *count += 1;
            waiting.extend(graph.node(value.node).operands.iter().filter(|_| *count == 1));
        }
    }
    reads.into_iter().all(|(id, count)| readers[id.index()] == count)
}

struct Matcher<'a> {
    graph: &'a Graph,
    /// The positions of one query, and of one of its keys.
    row: Index<'a>,
    cell: Index<'a>,
    shape: MatmulShape,
}

impl<'a> Matcher<'a> {
    /// The logits, and the type that the softmax is rounded to.
    fn softmax(&self, weights: Entry<'a>) -> Option<(Value, Element)> {
        let mut weights = self.behind_views(weights);
        let element = self.graph.ty(weights.value).element;
        if element.is_float() && element.bits() == 16 {
            let node = self.graph.node(weights.value.node);
            let Op::Map(ScalarOp::Convert(_)) = node.op else { return None };
            weights.value = node.operands[0];
        }
        let [powers, sum] =
            self.operands(self.source(weights, self.cell)?, ScalarOp::Binary(Binary::Divide))?;
        let powers = self.source(powers, self.cell)?;
        let [shifted] = self.operands(powers, ScalarOp::Unary(Unary::Exp))?;
        let [logits, largest] =
            self.operands(self.source(shifted, self.cell)?, ScalarOp::Binary(Binary::Subtract))?;
        let matches = self.reduced(sum, Binary::Add)? == powers
            && self.reduced(largest, Binary::Max)? == self.source(logits, self.cell)?;
        (matches && self.graph.ty(logits.value).element == Element::F32).then_some((logits.value, element))
    }

    fn behind_views(&self, mut entry: Entry<'a>) -> Entry<'a> {
        while matches!(self.graph.op(entry.value), Op::View(view) if view.shifts.is_empty()) {
            entry = access(self.graph, self.graph.node(entry.value.node), entry.at).operands[0].0;
        }
        entry
    }

    /// What the entry is a view of, if it reads that at `expected`.
    fn source(&self, entry: Entry<'a>, expected: Index<'a>) -> Option<Value> {
        let Entry { value, at } = self.behind_views(entry);
        (at.id == expected.id).then_some(value)
    }

    fn operands<const N: usize>(&self, value: Value, op: ScalarOp) -> Option<[Entry<'a>; N]> {
        let node = self.graph.node(value.node);
        let whole = node.types[0].count() == self.shape.batch * self.shape.rows * self.shape.depth;
        (whole && node.op == Op::Map(op))
            .then(|| std::array::from_fn(|index| Entry { value: node.operands[index], at: self.cell }))
    }

    /// The value whose rows the entry is the reduction of.
    fn reduced(&self, entry: Entry<'a>, op: Binary) -> Option<Value> {
        let node = self.graph.node(self.source(entry, self.row)?.node);
        let Op::Reduce { columns, combiner } = &node.op else { return None };
        let matches = *columns == self.shape.depth && combiner.as_commutative_op() == Some(op);
        self.source(Entry { value: node.operands[0], at: self.cell }, self.cell).filter(|_| matches)
    }
}
