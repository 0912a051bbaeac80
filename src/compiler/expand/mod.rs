//! Writes operations in simpler ones, where the target has no template for them as they are.
//!
//! A convolution becomes a product over a view of windows, a sort becomes merges, and a sum of a million
//! elements becomes many sums of a few thousand, and a sum of those.

mod attention;
mod concatenate;
mod convolution;
mod fft;
mod phases;
mod reduce;
mod scatter;
mod sort;
mod sparse_sums;
mod transposes;
mod unroll;
mod winograd;

use std::borrow::Cow;

use super::pieces::in_pieces;
use super::rewrite::{NewGraph, Rule, rewrite};
use super::select::Feedback;
use crate::error::Result;
use crate::ir::{Builder, Graph, Node, NodeId, Op, Tensor};
use crate::target::Target;

pub fn expand<'g>(graph: Cow<'g, Graph>, target: &Target, feedback: &Feedback) -> Result<Cow<'g, Graph>> {
    // Each rule makes operations that the later ones look at.
    let graph = rewrite(graph, &attention::Unfuse { target, feedback })?;
    let graph = rewrite(graph, &sparse_sums::SparseSums)?;
    let graph = rewrite(graph, &unroll::Unroll)?;
    let graph = in_pieces(graph, target)?;
    let graph = rewrite(graph, &winograd::Winograd(target))?;
    let graph = rewrite(graph, &convolution::Im2col)?;
    let graph = rewrite(graph, &transposes::FoldTransposes)?;
    rewrite(graph, &IntoKernels(target))
}

/// For operations that may take several kernels, to stay within the target's limits or to fill it.
struct IntoKernels<'t>(&'t Target);

impl Rule for IntoKernels<'_> {
    type Match = ();

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<()> {
        use Op::{Concatenate, Fft, Reduce, Scan, Scatter, Sort};
        matches!(
            graph.node(id).op,
            Concatenate { .. } | Fft { .. } | Reduce { .. } | Scan { .. } | Scatter { .. } | Sort { .. }
        )
        .then_some(())
    }

    fn apply<'b>(&self, (): (), node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let expander = Expander { builder: new.builder, target: self.0 };
        let operands = &new.tensors(&node.operands);
        match &node.op {
            &Op::Concatenate { axis } => Ok(vec![expander.concatenate(operands, axis)?]),
            &Op::Fft { kind, length, inner } => expander.fft(operands, kind, length, inner),
            Op::Reduce { columns, combiner } => {
                expander.reduce(operands, *columns, combiner, &node.types[0].dims)
            }
            Op::Scan { length, inner, combiner } => expander.scan(operands, *length, *inner, combiner),
            Op::Scatter { collisions, combiner } => expander.scatter(operands, *collisions, combiner),
            Op::Sort { length, comparator } => expander.sort(operands, *length, comparator),
            _ => unreachable!("{node} was not matched"),
        }
    }
}

struct Expander<'b, 't> {
    builder: &'b Builder,
    target: &'t Target,
}
