//! Finds the positions from which the written one can be worked out, so that a product can be stored there.

use super::Group;
use crate::ir::Node;
use crate::kernels::Placement;
use crate::kernels::index::IndexId;

/// Bounds the time of a search, in a kernel that has very many views.
const MOST_PLACEMENTS: usize = 16;

#[derive(Default)]
pub struct Placements(Vec<(IndexId, Placement)>);

impl Group {
    pub(super) fn placement_of(&self, at: IndexId) -> Option<Placement> {
        match at == self.position {
            true => Some(Placement::default()),
            false => self.placements.0.iter().find(|known| known.0 == at).map(|known| known.1.clone()),
        }
    }

    /// Records that the node, at one position, reads its only operand at another.
    pub(super) fn follow(&mut self, node: &Node, at: IndexId, source_at: IndexId) {
        let is_partly_read = at == self.position && node.types[0].count() != self.count;
        if at != source_at && !is_partly_read && self.placements.0.len() < MOST_PLACEMENTS {
            let inner = self.placement_of(at).and_then(|outer| outer.through(node));
            self.placements.0.extend(inner.map(|inner| (source_at, inner)));
        }
    }
}
