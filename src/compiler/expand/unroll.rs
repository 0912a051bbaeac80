//! Writes out a short loop whose trips are elementwise, so that they fuse and its state is never stored.
//!
//! A binary search of 256 edges for a million values makes nine trips over two arrays. It becomes one kernel.

use std::sync::Arc;

use crate::compiler::loops::trip_count;
use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::ir::{Graph, Node, NodeId, Op, Tensor};

/// The most operations in all the trips together. Fusion puts about this many in one kernel.
const MOST_OPERATIONS: u64 = 512;
const LARGEST_SMALL_STATE: usize = 1 << 13;

pub struct Unroll;

impl Rule for Unroll {
    type Match = (Arc<Graph>, u64);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        let Op::While { condition, body } = &node.op else { return None };
        let trips = trip_count(graph, node, condition, body)?;
        // Whether each node depends on a tensor that changes, which must then be read element for element.
        let (mut changes, mut operations) = (Vec::new(), 0);
        for (id, inner) in body.nodes() {
            let follows = |operand: usize| changes[inner.operands[operand].node.index()];
            changes.push(match inner.op {
                Op::Parameter(index) => !body.passes_through(index) && inner.types[0].count() > 1,
                Op::View(_) if follows(0) && body.reshaped(id.result(0)).is_none() => return None,
                Op::Splat(_) | Op::Constant(_) | Op::Iota | Op::Map(_) | Op::View(_) => {
                    (0..inner.operands.len()).any(follows)
                }
                _ => return None,
            });
            operations += u64::from(matches!(inner.op, Op::Map(_)));
        }
        // A small loop becomes a persistent kernel, which is quicker to compile.
        let state = (0..node.types.len()).filter(|&part| !body.passes_through(part));
        let is_large = state.map(|part| node.types[part].count()).max()? > LARGEST_SMALL_STATE;
        (is_large && trips.saturating_mul(operations.max(1)) <= MOST_OPERATIONS)
            .then(|| (body.clone(), trips))
    }

    fn apply<'b>(
        &self,
        (body, trips): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let mut arguments = new.tensors(&node.operands);
        for _ in 0..trips {
            let mut values: Vec<Tensor<'b>> = Vec::new();
            for (_, inner) in body.nodes() {
                let operands: Vec<_> =
                    inner.operands.iter().map(|operand| values[operand.node.index()]).collect();
                values.push(match &inner.op {
                    &Op::Parameter(index) => arguments[index],
                    &Op::Map(op) => new.builder.map(op, &operands)?,
                    Op::View(view) => operands[0].view(view, &inner.types[0].dims, operands[1..].to_vec())?,
                    _ => new.builder.copy_of(inner, &operands)?[0],
                });
            }
            arguments
                .iter_mut()
                .zip(body.results())
                .for_each(|(part, next)| *part = values[next.node.index()]);
        }
        Ok(arguments[..node.types.len()].to_vec())
    }
}
