//! Puts a graph's groups and control nodes into one sequence.
//!
//! Each goes where its last node stands in the graph, which keeps every dependency. For
//! `a = f(x); b = while(..a..); c = g(a, b)` the steps are the group of `a`, the loop, and the group of `c`.

use super::nest::Nest;
use super::select::Selection;
use crate::ir::{Graph, Node, NodeId, Value};

pub struct Block<'g> {
    pub graph: &'g Graph,
    pub steps: Vec<Step<'g>>,
}

pub enum Step<'g> {
    Compute(&'g Selection<'g>),
    /// A loop, a branch or a transfer, with a block for each of its graphs.
    Control(NodeId, Vec<Block<'g>>),
}

pub fn order<'g>(nest: &'g Nest<'g, Selection<'g>>) -> Block<'g> {
    let control =
        nest.control.iter().map(|(&id, inner)| Step::Control(id, inner.iter().map(order).collect()));
    let mut steps: Vec<_> = nest.groups.iter().map(Step::Compute).chain(control).collect();
    steps.sort_by_key(Step::root);
    Block { graph: nest.graph, steps }
}

impl Step<'_> {
    pub fn root(&self) -> NodeId {
        match self {
            Self::Compute(selection) => selection.group.root,
            Self::Control(id, _) => *id,
        }
    }

    /// The values that must be in memory before it starts.
    pub fn needs(&self, graph: &Graph) -> Vec<Value> {
        let node: &Node = graph.node(self.root());
        match self {
            Self::Compute(selection) => {
                selection.group.inputs.keys().chain(node.destinations()).copied().collect()
            }
            Self::Control(..) => node.operands.clone(),
        }
    }
}
