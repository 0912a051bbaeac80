//! What fusion needs to know about a node's ancestors, found in one pass from the parameters.

use smallvec::{SmallVec, smallvec};

use super::inlining::{Expression, inlined};
use crate::ir::{Binary, Graph, Node, NodeId, Op, ScalarOp};

#[derive(Clone, Default)]
pub struct Ancestry {
    /// Set when readers compute it themselves, however many they are.
    pub inlined: Option<Expression>,
    /// The row length of a reduction whose result this is an elementwise function of.
    pub row_length: Option<usize>,
    /// The latest reduction or product that this is computed from, by elementwise operations and views.
    pub last_anchor: Option<NodeId>,
    /// The products, or stored sums of them, that this is an elementwise function of.
    products: SmallVec<[NodeId; 2]>,
    /// Set where computing it in its reader would keep three products alive at once, so it is stored. In `a @
    /// b + c @ d + e @ f + ..`, each product then adds to the sum so far.
    pub is_partial_sum: bool,
}

pub fn of_each_node(graph: &Graph) -> Vec<Ancestry> {
    let mut ancestry: Vec<Ancestry> = Vec::with_capacity(graph.nodes().len());
    for (id, node) in graph.nodes() {
        let same_order = matches!(node.op, Op::Map(_))
            || (matches!(node.op, Op::View(_)) && graph.reshaped(id.result(0)).is_some());
        let row_length = match node.op {
            Op::Reduce { columns, .. } => Some(columns),
            _ if same_order => {
                node.operands.iter().find_map(|operand| ancestry[operand.node.index()].row_length)
            }
            _ => None,
        };
        let products = match node.op {
            Op::Matmul(_) => smallvec![id],
            _ if same_order => products_of(node, &mut ancestry),
            _ => SmallVec::new(),
        };
        let last_anchor = match node.op {
            Op::Reduce { .. } | Op::Matmul(_) | Op::Attention { .. } => Some(id),
            Op::Map(_) | Op::View(_) => {
                node.operands.iter().filter_map(|it| ancestry[it.node.index()].last_anchor).max()
            }
            _ => None,
        };
        let inlined = inlined(graph, &ancestry, node, same_order);
        ancestry.push(Ancestry { inlined, row_length, last_anchor, products, is_partial_sum: false });
    }
    ancestry
}

fn products_of(node: &Node, ancestry: &mut [Ancestry]) -> SmallVec<[NodeId; 2]> {
    let all = |ancestry: &[Ancestry]| {
        let mut products: SmallVec<[NodeId; 2]> =
            node.operands.iter().flat_map(|it| ancestry[it.node.index()].products.clone()).collect();
        products.sort_unstable();
        products.dedup();
        products
    };
    if node.op == Op::Map(ScalarOp::Binary(Binary::Add)) && all(ancestry).len() > 2 {
        for operand in &node.operands {
            let term = &mut ancestry[operand.node.index()];
            if term.products.len() > 1 && term.inlined.is_none() {
                (term.products, term.is_partial_sum) = (smallvec![operand.node], true);
            }
        }
    }
    all(ancestry).into_iter().take(3).collect()
}
