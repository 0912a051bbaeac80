//! Builds a graph anew with some of its nodes replaced, inside its loops and branches too.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::Result;
use crate::ir::{Builder, Graph, Node, NodeId, Op, Tensor, TensorType, Value};

pub trait Rule {
    type Match;

    /// `readers` has, for each node, how many operands and results are one of its values.
    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Self::Match>;

    /// The node's new results, in any shapes of the right sizes.
    fn apply<'b>(&self, found: Self::Match, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>>;
}

/// The graph under construction, which has every node before the present one.
pub struct NewGraph<'b> {
    pub builder: &'b Builder,
    results: Vec<Vec<Tensor<'b>>>,
}

impl<'b> NewGraph<'b> {
    /// What a value of the old graph has become.
    pub fn tensor(&self, old: Value) -> Tensor<'b> {
        self.results[old.node.index()][old.result as usize]
    }

    pub fn tensors(&self, old: &[Value]) -> Vec<Tensor<'b>> {
        old.iter().map(|&value| self.tensor(value)).collect()
    }
}

/// Gives the same graph back where the rule finds nothing.
pub fn rewrite<'g>(graph: Cow<'g, Graph>, rule: &impl Rule) -> Result<Cow<'g, Graph>> {
    Ok(rewritten(&graph, rule)?.map_or(graph, Cow::Owned))
}

enum Change<M> {
    Matched(M),
    /// The control operation, with its graphs rewritten.
    Inside(Op),
}

fn rewritten<R: Rule>(graph: &Graph, rule: &R) -> Result<Option<Graph>> {
    let (readers, mut changes) = (graph.reader_counts(), Vec::new());
    for (id, node) in graph.nodes() {
        let change = match rule.find(graph, &readers, id) {
            Some(found) => Some(Change::Matched(found)),
            None => rewritten_inside(&node.op, rule)?.map(Change::Inside),
        };
        changes.extend(change.map(|change| (id, change)));
    }
    if changes.is_empty() {
        return Ok(None);
    }

    let (builder, mut changes) = (Builder::default(), changes.into_iter().peekable());
    let mut new = NewGraph { builder: &builder, results: Vec::with_capacity(readers.len()) };
    for (id, node) in graph.nodes() {
        builder.locate(node.location.clone());
        let with_op = |op| builder.node(op, &new.tensors(&node.operands), node.types.clone());
        let results = match changes.next_if(|(changed, _)| *changed == id) {
            Some((_, Change::Matched(found))) => rule
                .apply(found, node, &new)
                .and_then(|results| results.into_iter().zip(&node.types).map(with_dims_of).collect()),
            Some((_, Change::Inside(op))) => with_op(op),
            None => with_op(node.op.clone()),
        };
        new.results.push(results.map_err(|error| error.at(&node.location))?);
    }
    builder.finish(&new.tensors(graph.results())).map(Some)
}

fn rewritten_inside(op: &Op, rule: &impl Rule) -> Result<Option<Op>> {
    let mut is_changed = false;
    let mut inner = |graph: &Arc<Graph>| {
        let new = rewritten(graph, rule)?.inspect(|_| is_changed = true);
        Ok(new.map_or_else(|| graph.clone(), Arc::new))
    };
    let op = match op {
        Op::While { condition, body } => Op::While { condition: inner(condition)?, body: inner(body)? },
        Op::Case { branches } => Op::Case { branches: branches.iter().map(inner).collect::<Result<_>>()? },
        _ => return Ok(None),
    };
    Ok(is_changed.then_some(op))
}

fn with_dims_of<'b>((tensor, ty): (Tensor<'b>, &TensorType)) -> Result<Tensor<'b>> {
    if tensor.dims() == ty.dims { Ok(tensor) } else { tensor.reshape(&ty.dims) }
}
