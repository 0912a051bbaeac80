//! Rewrites operations into ones that a single kernel can do, within the target's limits and at speed.
//!
//! Each rule takes a node's new operands and gives its new results.

mod concatenate;
mod matmul;
mod reduce;
mod scatter;
mod sort;
mod transposes;

use std::sync::Arc;

use crate::error::Result;
use crate::ir::{Builder, Graph, Node, Op, Tensor, TensorType, Value};
use crate::target::{Family, Target};

pub fn expand(graph: &Graph, target: &Target) -> Result<Graph> {
    let folded = transposes::fold_transposes(graph)?;
    let (graph, builder) = (folded.as_ref().unwrap_or(graph), Builder::default());
    let rules = Rules { builder: &builder, target };
    rebuild(&builder, graph, |node, renamed| rules.rewrite(graph, node, &renamed(&node.operands)))
}

/// Makes a graph of what `rewrite` gives for each node. It is lent a way to look up earlier values.
fn rebuild<'b>(
    builder: &'b Builder,
    graph: &Graph,
    rewrite: impl Fn(&Node, &dyn Fn(&[Value]) -> Vec<Tensor<'b>>) -> Result<Vec<Tensor<'b>>>,
) -> Result<Graph> {
    let mut rewritten: Vec<Vec<Tensor<'b>>> = Vec::with_capacity(graph.nodes().len());
    let renamed = |rewritten: &[Vec<_>], values: &[Value]| -> Vec<_> {
        values.iter().map(|value| rewritten[value.node.index()][value.result as usize]).collect()
    };
    for (_, node) in graph.nodes() {
        builder.locate(node.location.clone());
        let results = rewrite(node, &|values| renamed(&rewritten, values))?;
        rewritten.push(
            results
                .into_iter()
                .zip(&node.types)
                .map(|(result, ty)| with_dims_of(result, ty))
                .collect::<Result<_>>()?,
        );
    }
    builder.finish(&renamed(&rewritten, graph.results()))
}

fn with_dims_of<'b>(tensor: Tensor<'b>, ty: &TensorType) -> Result<Tensor<'b>> {
    if tensor.dims() == ty.dims { Ok(tensor) } else { tensor.reshape(&ty.dims) }
}

struct Rules<'b> {
    builder: &'b Builder,
    target: &'b Target,
}

impl<'b> Rules<'b> {
    fn rewrite(&self, graph: &Graph, node: &Node, operands: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        let inner = |graph: &Arc<Graph>| expand(graph, self.target).map(Arc::new);
        let op = match &node.op {
            &Op::Concatenate { axis } => return Ok(vec![self.concatenate(operands, axis)?]),
            &Op::Matmul(shape) => return Ok(vec![self.matmul(graph, node, operands, shape)?]),
            Op::Reduce { columns, combiner } => {
                return self.reduce(operands, *columns, combiner, &node.types[0].dims);
            }
            Op::Scan { length, inner, combiner } => return self.scan(operands, *length, *inner, combiner),
            Op::Scatter { collisions, combiner } => return self.scatter(operands, *collisions, combiner),
            Op::Sort { length, comparator } => return self.sort(operands, *length, comparator),
            Op::While { condition, body } => Op::While { condition: inner(condition)?, body: inner(body)? },
            Op::Case { branches } => {
                Op::Case { branches: branches.iter().map(inner).collect::<Result<_>>()? }
            }
            op => op.clone(),
        };
        self.builder.node(op, operands, node.types.clone())
    }

    /// How many threads it takes to keep the device busy.
    fn threads_to_fill(&self) -> usize {
        self.target.costs.compute_units as usize * if self.target.family == Family::Gpu { 512 } else { 16 }
    }
}

/// Cuts `length` into about `parts` pieces, exactly if it can. Gives their number and their length.
fn cut_into_parts(length: usize, parts: usize) -> (usize, usize) {
    let piece = length.div_ceil(parts).next_multiple_of(4);
    let exact =
        (piece / 2..=piece).rev().find(|&piece| piece.is_multiple_of(4) && length.is_multiple_of(piece));
    let piece = exact.unwrap_or(piece);
    (length.div_ceil(piece), piece)
}

fn map_all<'b>(
    tensors: &[Tensor<'b>],
    change: impl Fn(Tensor<'b>) -> Result<Tensor<'b>>,
) -> Result<Vec<Tensor<'b>>> {
    tensors.iter().copied().map(change).collect()
}
