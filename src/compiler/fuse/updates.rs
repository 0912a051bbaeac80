//! Keeps fusion from moving a read of a value past an update that changes it in place.

use rustc_hash::FxHashSet;

use super::Fusion;
use crate::compiler::storage::storage;
use crate::ir::{Node, NodeId, Op};

const MOST_EXAMINED: usize = 64;

impl Fusion<'_, '_> {
    /// Whether computing the node in that kernel would read a value that is updated in place by then.
    pub(super) fn reads_destination(&self, node: &Node, group: usize) -> bool {
        let root = self.drafts[group].group.root;
        self.reads_updated(node, root) || self.mixes_parts_of_destination(node, root)
    }

    /// Whether it combines several parts of the root's destination, as a stencil does. Each would be stored.
    fn mixes_parts_of_destination(&self, node: &Node, root: NodeId) -> bool {
        if self.graph.node(root).destinations().is_empty() {
            return false;
        }
        let (mut seen, mut waiting, mut parts) = (FxHashSet::default(), vec![node], 0);
        while let Some(next) = waiting.pop().filter(|_| seen.len() < MOST_EXAMINED) {
            if next.types[0].count() != node.types[0].count() {
                continue;
            }
            if self.reads_updated(next, root) {
                parts += 1;
            } else if matches!(next.op, Op::Map(_) | Op::View(_)) {
                let new = next.operands.iter().filter(|operand| seen.insert(operand.node));
                waiting.extend(new.map(|operand| self.graph.node(operand.node)));
            }
        }
        parts > 1
    }

    /// Earlier updates count only for a small node, which is cheaper to store than the value is to copy.
    fn reads_updated(&self, node: &Node, root: NodeId) -> bool {
        node.operands.iter().map(|&operand| storage(self.graph, operand)).any(|source| {
            let small = 2 * node.types[0].count() <= self.graph.ty(source).count();
            let updates =
                self.updates.get(&source).filter(|_| self.ancestry[source.node.index()].inlined.is_none());
            updates.is_some_and(|updates| {
                updates.iter().any(|&update| update == root || (small && update < root))
            })
        })
    }
}
