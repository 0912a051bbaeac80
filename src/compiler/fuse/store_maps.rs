//! Finds the positions from which the written one can be worked out, so that a product can be stored there.

use super::Draft;
use crate::index::{IndexId, StoreMap};
use crate::ir::Node;

/// Bounds the time of a search, in a kernel that has very many views.
const MOST_STORE_MAPS: usize = 16;

#[derive(Default)]
pub struct StoreMaps(Vec<(IndexId, StoreMap)>);

impl Draft<'_> {
    pub(super) fn store_map_at(&self, at: IndexId) -> Option<StoreMap> {
        match at == self.position {
            true => Some(StoreMap::default()),
            false => self.store_maps.0.iter().find(|known| known.0 == at).map(|known| known.1.clone()),
        }
    }

    /// Records that the node, at one position, reads its only operand at another.
    pub(super) fn follow(&mut self, node: &Node, at: IndexId, source_at: IndexId) {
        let is_partly_read = at == self.position && node.types[0].count() != self.count;
        if at != source_at && !is_partly_read && self.store_maps.0.len() < MOST_STORE_MAPS {
            let inner = self.store_map_at(at).and_then(|outer| outer.through(node));
            self.store_maps.0.extend(inner.map(|inner| (source_at, inner)));
        }
    }
}
