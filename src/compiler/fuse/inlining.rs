//! Which values are so cheap that every reader computes them again, rather than load them.
//!
//! For a stored `x`, `x.T` and `2 * x + 1` are. `exp(x)` is too slow, and `x + y` would load twice as much.

use smallvec::SmallVec;

use super::ancestry::Ancestry;
use crate::ir::{Binary, Element, Graph, Node, Op, ScalarOp, Unary, Value};

/// The most nodes that reading one element of an always-inlined value may expand to.
const MOST_INLINED: usize = 64;
/// The most instructions that each reader repeats: usually, and where storing the value would be far worse.
const USUAL_ARITHMETIC: usize = 6;
const MOST_ARITHMETIC: usize = 24;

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

/// The node's expression, if its readers compute it themselves. `same_order` says that it reads its operands
/// element for element.
pub fn inlined(graph: &Graph, ancestry: &[Ancestry], node: &Node, same_order: bool) -> Option<Expression> {
    if !node.op.can_be_inlined() {
        return None;
    }
    let expression = Expression::of(graph, ancestry, node, same_order);
    // A reshape has no memory of its own, and a broadcast may be far too large to store.
    let is_never_stored = matches!(&node.op, Op::View(view)
        if same_order || (view.shifts.is_empty() && node.types[0].count() > graph.ty(node.operands[0]).count()));
    (is_never_stored || (expression.is_cheap(graph, node) && expression.nodes <= MOST_INLINED))
        .then_some(expression)
}

impl Expression {
    fn of(graph: &Graph, ancestry: &[Ancestry], node: &Node, same_order: bool) -> Self {
        let mut expression = Self { nodes: 1, arithmetic: arithmetic(node), ..Self::default() };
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
        expression
    }

    fn is_cheap(&self, graph: &Graph, node: &Node) -> bool {
        let ty = &node.types[0];
        let bytes_read: u64 = self.leaves.iter().map(|&leaf| graph.ty(leaf).device_bytes()).sum();
        match node.op {
            // Storing the narrower value is always better.
            Op::Map(ScalarOp::Convert(to))
                if to.device_bits() > graph.ty(node.operands[0]).element.device_bits() =>
            {
                true
            }
            // A mask of positions, such as a causal window's, is far larger than what it is made from.
            Op::Map(_) if ty.element == Element::Bool && 16 * bytes_read <= ty.bytes() => {
                self.arithmetic <= MOST_ARITHMETIC
            }
            Op::Map(_) => {
                let saves_loads = 3 * bytes_read <= 2 * ty.device_bytes();
                // Unpacking and scaling quantised weights takes a dozen steps, and storing them defeats the purpose.
                let is_unpacking =
                    saves_loads && self.leaves.iter().any(|&leaf| graph.ty(leaf).element.is_integer());
                let most = if ty.count() == 1 || is_unpacking { MOST_ARITHMETIC } else { USUAL_ARITHMETIC };
                !self.continues && self.arithmetic <= most && (self.leaves.len() <= 1 || saves_loads)
            }
            _ => true,
        }
    }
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
