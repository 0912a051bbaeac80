//! A group: the operations that fusion has put together, with no word yet on how they are computed.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use super::gemm::Oriented;
use crate::index::StoreMap;
use crate::index::access::load_costs;
use crate::ir::{Commas, Element, Graph, Node, NodeId, Op, Value};

/// Whatever lies between the inputs and the outputs is computed, and never stored.
pub struct Group<'g> {
    pub graph: &'g Graph,
    /// The last of its nodes in the graph.
    pub root: NodeId,
    pub anchor: Anchor,
    /// Where the outputs have each element of the anchor's product.
    pub store_map: StoreMap,
    pub inputs: BTreeMap<Value, Reads>,
    pub outputs: Vec<Value>,
    /// Arithmetic operations, roughly, and the type that they are slowest in.
    pub flops: u64,
    pub slowest_element: Element,
}

/// The operation that the rest is fused around. It decides which templates can compute the group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// None: each element of the outputs is computed by itself.
    Elementwise,
    /// The outputs are an elementwise function of this matrix product.
    Matmul(NodeId),
    /// The outputs are an elementwise function of this attention. With `scores`, so are its logits of that product.
    Attention { node: NodeId, scores: Option<Oriented> },
    /// Reductions over the rows of `[rows, columns]`, in order. Each output has an element for each row,
    /// or one for each row and column.
    Rows { rows: usize, columns: usize, reductions: Vec<NodeId> },
    /// The outputs are an elementwise function of this pass's results, or of those interleaved.
    Fft(NodeId),
    /// An operation whose results are the outputs, with nothing fused after it: an update, a scatter, a scan,
    /// a part of a sort, a map of columns or a routine of linear algebra.
    Single(NodeId),
}

/// How a group reads one of its inputs.
pub struct Reads {
    /// Whether it is read only at the position that is being written.
    pub in_step: bool,
    pub positions: Range<usize>,
}

impl<'g> Group<'g> {
    pub fn root_node(&self) -> &'g Node {
        self.graph.node(self.root)
    }

    /// The number of elements in its largest output.
    pub fn output_count(&self) -> usize {
        self.output_counts().max().unwrap_or(0)
    }

    pub fn has_outputs_of_one_size(&self) -> bool {
        self.output_counts().min() == self.output_counts().max()
    }

    fn output_counts(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().map(|&output| self.graph.ty(output).count())
    }

    /// Whether each thread reads just the element of the input that it writes, and so can write over it.
    pub fn reads_in_step(&self, input: Value) -> bool {
        matches!(self.anchor, Anchor::Elementwise | Anchor::Matmul(_) | Anchor::Rows { .. })
            && self.inputs[&input].in_step
            && self.has_outputs_of_one_size()
    }

    /// See [`load_costs`].
    pub fn load_costs(&self, value: Value, dims: [usize; 2]) -> [usize; 2] {
        load_costs(self.graph, value, dims, &|value| self.inputs.contains_key(&value))
    }

    /// How many elements its threads go through.
    pub fn elements(&self) -> usize {
        let root = self.root_node();
        match (&self.anchor, &root.op) {
            (Anchor::Rows { rows, columns, .. }, _) => rows * columns,
            (_, Op::Update(_) | Op::Scatter { .. }) => self.graph.ty(root.operands[root.types.len()]).count(),
            _ => self.output_count(),
        }
    }

    /// The bytes that it reads and writes, each counted once.
    pub fn bytes(&self) -> u64 {
        let size = |value: Value, count: usize| self.graph.ty(value).element.device_bytes(count);
        // A gather or a dynamic slice may reach all of its source, and reads little of it.
        let most = match (&self.anchor, &self.root_node().op) {
            (Anchor::Elementwise | Anchor::Rows { .. }, _) | (_, Op::Update(_)) => 4 * self.elements(),
            (Anchor::Matmul(_), _) => self.flops as usize,
            _ => usize::MAX,
        };
        let read = self.inputs.iter().map(|(&input, reads)| size(input, reads.positions.len().min(most)));
        let written = self
            .outputs
            .iter()
            .map(|&output| size(output, self.graph.ty(output).count().min(self.elements())));
        read.chain(written).sum()
    }
}

/// As in `%7 : tensor<64x10xf32> = matmul 1x64x10x784 of (%0, %1, %2)`.
impl Display for Group<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} : {} = ", Commas(&self.outputs), self.graph.ty(self.outputs[0]))?;
        match &self.anchor {
            Anchor::Elementwise => write!(f, "elementwise"),
            &Anchor::Matmul(node) => {
                write!(f, "matmul {}", Oriented::as_written(node).shape(self.graph))
            }
            &Anchor::Attention { node, scores } => {
                let shape = Oriented::as_written(node).shape(self.graph);
                write!(
                    f,
                    "attention {shape} {} its scores",
                    if scores.is_some() { "with" } else { "without" }
                )
            }
            Anchor::Rows { rows, columns, reductions } => {
                write!(f, "{} over rows {rows}x{columns}", vec!["reduce"; reductions.len()].join(" + "))
            }
            Anchor::Fft(node) | Anchor::Single(node) => write!(f, "{}", self.graph.node(*node).op.name()),
        }?;
        write!(f, " of ({})", Commas(&self.inputs.keys().collect::<Vec<_>>()))
    }
}
