//! Graphs of nodes in dependency order. A graph is closed: it sees nothing but its parameters.

use std::sync::{Arc, OnceLock};

use super::{Binary, Digest, Element, Literal, Op, ScalarOp, Signature, TensorType};

/// The graph's parameters and results are the signature's, with a complex tensor as a real one that has
/// a last axis of two, and a token as an empty tensor.
#[derive(Debug)]
pub struct Program {
    pub name: String,
    pub signature: Signature,
    pub graph: Graph,
    /// Whether its source has unknown sizes, and so is likely to be run at others too. Its digest leaves this out.
    pub is_specialization: bool,
    /// What its author should hear, such as which operations could not be partitioned. Not in its digest either.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    pub node: NodeId,
    pub result: u32,
}

/// Where in the user's source a node came from.
pub type Location = Option<Arc<str>>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub operands: Vec<Value>,
    pub types: Vec<TensorType>,
    pub location: Location,
    pub precision: Precision,
}

/// Whether a product that has an f32 operand may round its operands to a narrower type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Any other node, and the products in our own formulas. It may not.
    #[default]
    Full,
    /// The program left it open, so the setting `f32_products` decides.
    Default,
    /// The program gave a precision or an algorithm. It may not.
    Stated,
}

/// Every node leads to a result or has effects.
#[derive(Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    results: Vec<Value>,
    has_effects: bool,
    pub(super) digest: OnceLock<Digest>,
}

/// How two updates of one position make one: `x - a - b` is `x - (a + b)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    KeepLater,
    With(Binary),
}

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn result(self, result: usize) -> Value {
        Value { node: self, result: result as u32 }
    }
}

impl Node {
    /// The operands whose memory it takes over and changes, one for each of its first results.
    pub fn destinations(&self) -> &[Value] {
        match self.op {
            Op::Update(_) | Op::Scatter { .. } => &self.operands[..self.types.len()],
            _ => &[],
        }
    }
}

impl Graph {
    /// Keeps the nodes that matter.
    pub(super) fn new(mut nodes: Vec<Node>, mut results: Vec<Value>) -> Self {
        let mut live: Vec<bool> = nodes.iter().map(|node| node.op.has_effects()).collect();
        let has_effects = live.contains(&true);
        results.iter().for_each(|value| live[value.node.index()] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if live[index] {
                node.operands.iter().for_each(|value| live[value.node.index()] = true);
            }
        }
        let mut renumbered = Vec::with_capacity(nodes.len());
        let mut kept = 0;
        nodes.retain_mut(|node| {
            node.operands.iter_mut().for_each(|value| value.node = renumbered[value.node.index()]);
            let keep = live[renumbered.len()];
            renumbered.push(NodeId(kept));
            kept += u32::from(keep);
            keep
        });
        results.iter_mut().for_each(|value| value.node = renumbered[value.node.index()]);
        Self { nodes, results, has_effects, digest: OnceLock::new() }
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn op(&self, value: Value) -> &Op {
        &self.node(value.node).op
    }

    pub fn ty(&self, value: Value) -> &TensorType {
        &self.node(value.node).types[value.result as usize]
    }

    pub fn results(&self) -> &[Value] {
        &self.results
    }

    pub fn has_effects(&self) -> bool {
        self.has_effects
    }

    /// For each node, how many operands and results of the graph are one of its values.
    pub fn reader_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        for value in self.nodes.iter().flat_map(|node| &node.operands).chain(&self.results) {
            counts[value.node.index()] += 1;
        }
        counts
    }

    /// The operation, when the graph does nothing but apply a commutative one to its two parameters.
    pub fn as_commutative_op(&self) -> Option<Binary> {
        use Binary::{Add, And, Max, Min, Multiply, Or, Xor};
        let [result] = self.results[..] else { return None };
        let node = self.node(result.node);
        let Op::Map(ScalarOp::Binary(op @ (Add | Multiply | Max | Min | And | Or | Xor))) = node.op else {
            return None;
        };
        let takes = |index| node.operands.iter().any(|&operand| *self.op(operand) == Op::Parameter(index));
        (takes(0) && takes(1)).then_some(op)
    }

    /// For each part of a scatter's combiner, how two updates make one with the effect of both, if that is known.
    pub fn as_merges(&self) -> Option<Vec<Merge>> {
        use Binary::{Add, And, Max, Min, Multiply, Or, Subtract, Xor};
        let count = self.results.len();
        let merge = |(part, result): (usize, &Value)| {
            let node = self.node(result.node);
            let operands = node.operands.iter().map(|&operand| self.op(operand));
            match node.op {
                Op::Parameter(index) if index == count + part => Some(Merge::KeepLater),
                _ if !operands.eq(&[Op::Parameter(part), Op::Parameter(count + part)]) => None,
                Op::Map(ScalarOp::Binary(op @ (Add | Multiply | Max | Min | And | Or | Xor))) => {
                    Some(Merge::With(op))
                }
                Op::Map(ScalarOp::Binary(Subtract)) => Some(Merge::With(Add)),
                _ => None,
            }
        };
        self.results.iter().enumerate().map(merge).collect()
    }

    /// Evaluates a combiner or a comparator, given the meaning of its constants and operations.
    pub fn evaluate<T: Copy, E>(
        &self,
        arguments: &[T],
        constant: impl Fn(Element, u64) -> T,
        apply: impl Fn(ScalarOp, &[T]) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut values: Vec<T> = Vec::new();
        for node in &self.nodes {
            let operands: Vec<_> = node.operands.iter().map(|operand| values[operand.node.index()]).collect();
            values.push(match node.op {
                Op::Parameter(index) => arguments[index],
                Op::Splat(bits) => constant(node.types[0].element, bits),
                Op::Map(op) => apply(op, &operands)?,
                // The verifier allows nothing else but views, and these have one element.
                _ => operands[0],
            });
        }
        Ok(self.results.iter().map(|result| values[result.node.index()]).collect())
    }

    /// Whether a loop body hands this part of its state on unchanged.
    pub fn passes_through(&self, index: usize) -> bool {
        self.results.get(index).is_none_or(|&result| *self.op(result) == Op::Parameter(index))
    }

    /// The source of a reshape, whose elements are in the same order.
    pub fn reshaped(&self, value: Value) -> Option<Value> {
        let (node, ty) = (self.node(value.node), self.ty(value));
        let Op::View(view) = &node.op else { return None };
        let whole = view.offset == 0 && self.ty(node.operands[0]).count() == ty.count();
        (whole && view.is_contiguous(&ty.dims)).then_some(node.operands[0])
    }

    fn collect_literals(&self, literals: &mut Vec<Literal>) {
        for node in &self.nodes {
            if let Op::Constant(literal) = &node.op {
                literals.push(literal.clone());
            }
            node.op.graphs().iter().for_each(|graph| graph.collect_literals(literals));
        }
    }
}

impl Program {
    /// The constants that are not splats, each once.
    pub fn literals(&self) -> Vec<Literal> {
        let mut literals = Vec::new();
        self.graph.collect_literals(&mut literals);
        literals.sort_by_key(|literal| *literal.digest());
        literals.dedup();
        literals
    }
}
