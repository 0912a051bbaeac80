//! What fusion needs to know about a node's ancestors, found in one pass from the parameters.

use smallvec::{SmallVec, smallvec};

use crate::ir::{Binary, Element, Graph, Node, NodeId, Op, ScalarOp, Unary, Value};

/// The most nodes that reading one element of an always-inlined value may expand to.
const MOST_INLINED: usize = 64;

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
    /// Set where computing it in its reader would keep three of those alive at once. So in `a @ b + c @ d +
    /// e @ f + ..` each product adds to the sum so far.
    pub is_partial_sum: bool,
}

/// What computing one element takes.
#[derive(Clone, Default)]
pub struct Expression {
    nodes: usize,
    arithmetic: usize,
    /// The values of more than one element that it reads.
    leaves: SmallVec<[Value; 2]>,
    /// Whether it reads an unstored value element for element, and so would rather fuse with that.
    continues: bool,
}

impl Expression {
    fn reads_integers(&self, graph: &Graph) -> bool {
        self.leaves.iter().any(|&leaf| graph.ty(leaf).element.is_integer())
    }
}

pub fn gather(graph: &Graph) -> Vec<Ancestry> {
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
        let inlined = inlined(graph, &ancestry, id, same_order);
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

fn inlined(graph: &Graph, ancestry: &[Ancestry], id: NodeId, same_order: bool) -> Option<Expression> {
    let node = graph.node(id);
    if !matches!(
        node.op,
        Op::Splat(_) | Op::Iota | Op::Map(_) | Op::View(_) | Op::Pad { .. } | Op::Concatenate { .. }
    ) {
        return None;
    }
    let mut expression = Expression { nodes: 1, arithmetic: arithmetic(node), ..Expression::default() };
    for &operand in &node.operands {
        let leaves = match &ancestry[operand.node.index()].inlined {
            Some(inner) => {
                expression.nodes += inner.nodes;
                expression.arithmetic += inner.arithmetic;
                expression.continues |= same_order && inner.continues;
                &inner.leaves[..]
            }
            None => {
                expression.continues |= same_order
                    && matches!(
                        graph.op(operand),
                        Op::Map(_) | Op::Matmul(_) | Op::Attention { .. } | Op::Reduce { .. }
                    );
                &[operand]
            }
        };
        for &leaf in leaves {
            if graph.ty(leaf).count() > 1 && !expression.leaves.contains(&leaf) {
                expression.leaves.push(leaf);
            }
        }
    }
    let ty = &node.types[0];
    let read: u64 = expression.leaves.iter().map(|&leaf| graph.ty(leaf).device_bytes()).sum();
    let cheap = match &node.op {
        // A reshape has no memory of its own, and a broadcast may be far too large to store.
        Op::View(view)
            if same_order || (view.shifts.is_empty() && ty.count() > graph.ty(node.operands[0]).count()) =>
        {
            return Some(expression);
        }
        // Storing the narrower value is always better.
        Op::Map(ScalarOp::Convert(to))
            if to.device_bits() > graph.ty(node.operands[0]).element.device_bits() =>
        {
            true
        }
        // A mask of positions, such as a causal window's, is far larger than what it is made from.
        Op::Map(_) if ty.element == Element::Bool && 16 * read <= ty.bytes() => expression.arithmetic <= 24,
        Op::Map(_) => {
            // Unpacking and scaling quantised weights takes a dozen steps, and storing them defeats the purpose.
            let is_unpacking = 3 * read <= 2 * ty.device_bytes() && expression.reads_integers(graph);
            let most = if ty.count() == 1 || is_unpacking { 24 } else { 6 };
            !expression.continues
                && expression.arithmetic <= most
                && (expression.leaves.len() <= 1 || 3 * read <= 2 * ty.device_bytes())
        }
        _ => true,
    };
    (cheap && expression.nodes <= MOST_INLINED).then_some(expression)
}

/// Roughly how many instructions one element takes.
pub fn arithmetic(node: &Node) -> usize {
    use Unary::*;
    match node.op {
        Op::Map(ScalarOp::Unary(Abs | Negate | Sign | Not | IsFinite | Ceil | Floor | RoundEven)) => 1,
        Op::Map(ScalarOp::Unary(_) | ScalarOp::Binary(Binary::Power | Binary::Atan2)) => 25,
        Op::Map(ScalarOp::Binary(Binary::Divide | Binary::Remainder)) => 4,
        Op::Map(_) => 1,
        _ => 0,
    }
}
