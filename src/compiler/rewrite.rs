//! Builds a graph anew with some of its nodes replaced, inside its loops and branches too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Builder, Graph, Node, NodeId, Op, Tensor, TensorType, Value};

/// A rewrite that looks at one node at a time.
pub trait Rule {
    type Match;

    /// `readers` has, for each node, how many operands and results are one of its values.
    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Self::Match>;

    /// The node's new results, in any shapes of the right sizes.
    fn apply<'b>(&self, found: Self::Match, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>>;
}

/// A rewrite that looks at a whole graph.
pub trait Rewrite {
    type Match;

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, Self::Match>;

    /// As [`Rule::apply`].
    fn replace<'b>(&self, found: Self::Match, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>>;
}

impl<R: Rule> Rewrite for R {
    type Match = R::Match;

    fn find_all(&self, graph: &Graph) -> BTreeMap<NodeId, Self::Match> {
        let readers = graph.reader_counts();
        graph.nodes().filter_map(|(id, _)| Some((id, self.find(graph, &readers, id)?))).collect()
    }

    fn replace<'b>(&self, found: Self::Match, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        self.apply(found, node, new)
    }
}

/// The graph under construction, which has every node before the present one.
pub struct NewGraph<'b> {
    pub builder: &'b Builder,
    pub old: &'b Graph,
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

    /// As [`Self::tensor`], but a later node is copied ahead of its turn. Equal nodes are shared, so once.
    pub fn tensor_ahead(&self, old: Value) -> Result<Tensor<'b>> {
        if old.node.index() < self.results.len() {
            return Ok(self.tensor(old));
        }
        let node = self.old.node(old.node);
        let operands = node.operands.iter().map(|&operand| self.tensor_ahead(operand));
        Ok(self.builder.copy_of(node, &operands.collect::<Result<Vec<_>>>()?)?[old.result as usize])
    }
}

/// Gives the same graph back where the rule finds nothing.
pub fn rewrite<'g>(graph: Cow<'g, Graph>, rule: &impl Rewrite) -> Result<Cow<'g, Graph>> {
    Ok(rewritten(&graph, rule)?.map_or(graph, Cow::Owned))
}

/// `None` where the rule finds nothing.
pub fn rewritten(graph: &Graph, rule: &impl Rewrite) -> Result<Option<Graph>> {
    let (mut matches, mut controls) = (rule.find_all(graph), BTreeMap::new());
    for (id, node) in graph.nodes().filter(|(id, _)| !matches.contains_key(id)) {
        controls.extend(rewritten_inside(&node.op, rule)?.map(|op| (id, op)));
    }
    if matches.is_empty() && controls.is_empty() {
        return Ok(None);
    }

    let builder = Builder::default();
    let mut new =
        NewGraph { builder: &builder, old: graph, results: Vec::with_capacity(graph.nodes().len()) };
    for (id, node) in graph.nodes() {
        builder.locate(node.location.clone());
        let results = match matches.remove(&id) {
            Some(found) => rule
                .replace(found, node, &new)
                .and_then(|results| results.into_iter().zip(&node.types).map(with_dims_of).collect()),
            None => {
                let op = controls.remove(&id).unwrap_or_else(|| node.op.clone());
                let operands = new.tensors(&node.operands);
                builder.with_precision(node.precision, || builder.node(op, &operands, node.types.clone()))
            }
        };
        new.results.push(results.map_err(|error| error.at(&node.location))?);
    }
    builder.finish(&new.tensors(graph.results())).map(Some)
}

/// The control operation with its graphs rewritten, if that changes any.
fn rewritten_inside(op: &Op, rule: &impl Rewrite) -> Result<Option<Op>> {
    let mut is_changed = false;
    let mut inner = |graph: &Arc<Graph>| {
        let new = rewritten(graph, rule)?.inspect(|_| is_changed = true);
        Ok(new.map_or_else(|| graph.clone(), Arc::new))
    };
    let op = match op {
        Op::While { condition, body } => Op::While { condition: inner(condition)?, body: inner(body)? },
        &Op::Parallel { trips, ref body } => Op::Parallel { trips, body: inner(body)? },
        Op::Case { branches } => Op::Case { branches: branches.iter().map(inner).collect::<Result<_>>()? },
        _ => return Ok(None),
    };
    Ok(is_changed.then_some(op))
}

fn with_dims_of<'b>((tensor, ty): (Tensor<'b>, &TensorType)) -> Result<Tensor<'b>> {
    if tensor.dims() == ty.dims { Ok(tensor) } else { tensor.reshape(&ty.dims) }
}

pub type Copies<'b> = FxHashMap<NodeId, Vec<Tensor<'b>>>;

/// Adds the wanted nodes that are not yet among the copies to the graph that is being built.
pub fn copy<'b>(
    builder: &'b Builder,
    graph: &Graph,
    parameters: &[Tensor<'b>],
    mut copies: Copies<'b>,
    is_wanted: impl Fn(NodeId) -> bool,
) -> Result<Copies<'b>> {
    for (id, node) in graph.nodes().filter(|&(id, _)| is_wanted(id)) {
        if copies.contains_key(&id) {
            continue;
        }
        let operands: Vec<_> = node.operands.iter().map(|it| copies[&it.node][it.result as usize]).collect();
        let results = match node.op {
            Op::Parameter(index) => vec![parameters[index]],
            _ => builder.with_location(&node.location, || builder.copy_of(node, &operands))?,
        };
        copies.insert(id, results);
    }
    Ok(copies)
}
