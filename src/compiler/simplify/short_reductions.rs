//! Writes out a short reduction that only feeds another, which then fuses with it and stores nothing.
//!
//! ```text
//! square(p[:, None] - q).sum(-1).min(1)    becomes    (d0 * d0 + d1 * d1 + d2 * d2).min(1)
//! ```

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::compiler::fuse::{MOST_POSITIONS, arithmetic};
use crate::compiler::rewrite::{NewGraph, Rewrite};
use crate::error::Result;
use crate::ir::{Graph, Node, NodeId, Op, Tensor};

/// The most instructions that the copies of its input may take together.
const MOST_INSTRUCTIONS: usize = 256;

pub struct Unroll;

/// Where all of a node's elements go, each once.
#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Reduction(NodeId),
    Elsewhere,
}

impl Rewrite for Unroll {
    type Match = ();

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, ()> {
        let mut sizes: Vec<usize> = Vec::new();
        for (_, node) in graph.nodes() {
            let inputs = node.operands.iter().filter(|_| matches!(node.op, Op::Map(_)));
            sizes.push(arithmetic(node) + inputs.map(|input| sizes[input.node.index()]).max().unwrap_or(0));
        }
        let mut destinations: FxHashMap<_, _> =
            graph.results().iter().map(|it| (it.node, Destination::Elsewhere)).collect();
        let mut matches = BTreeMap::new();
        for (id, node) in graph.nodes().rev() {
            let own = destinations.get(&id).copied().unwrap_or(Destination::Elsewhere);
            let of_operands = match node.op {
                Op::Reduce { columns, .. } => {
                    let size = columns * (2 + sizes[node.operands[0].node.index()]);
                    let is_short = own != Destination::Elsewhere
                        && columns <= MOST_POSITIONS
                        && size <= MOST_INSTRUCTIONS;
                    matches.extend(is_short.then_some((id, ())));
                    if is_short { Destination::Elsewhere } else { Destination::Reduction(id) }
                }
                Op::Map(_) => own,
                Op::View(_) if node.types[0].count() == graph.ty(node.operands[0]).count() => own,
                _ => Destination::Elsewhere,
            };
            for operand in &node.operands {
                let known = destinations.entry(operand.node).or_insert(of_operands);
                *known = if *known == of_operands { of_operands } else { Destination::Elsewhere };
            }
        }
        matches
    }

    fn replace<'b>(&self, (): (), node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let Op::Reduce { columns, combiner } = &node.op else { unreachable!("{node} is not a reduction") };
        let (operands, dims) = (new.tensors(&node.operands), &node.types[0].dims);
        let (inputs, identities) = operands.split_at(node.types.len());
        (0..*columns).try_fold(identities.to_vec(), |totals, column| {
            let terms = inputs
                .iter()
                .map(|input| input.reshape(&[&dims[..], &[*columns]].concat())?.take(dims.len(), column));
            new.builder.map_graph(combiner, &[totals, terms.collect::<Result<_>>()?].concat())
        })
    }
}
