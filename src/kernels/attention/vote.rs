//! A loop over tiles of keys, in which a workgroup skips each tile that none of its threads can see.

use super::Attention;
use super::logits::Cell;
use crate::index::Index;
use crate::ir::Element;

/// The shared memory that the vote takes, as a driver may align it.
pub const VOTE_BYTES: usize = 16;

impl<'t> Attention<'_, 't, '_> {
    /// Both closures take a tile's first key. `own_cells` gives a thread's part of the tile.
    pub(super) fn for_each_visible_tile(
        &self,
        own_cells: impl Fn(Index<'t>) -> Vec<Cell<'t>>,
        visit: impl FnOnce(Index<'t>),
    ) {
        let (emitter, code, keys) = (self.emitter, self.emitter.code, self.config.tiling.keys());
        if !self.config.skips {
            return emitter.repeat(self.turns(), |turn| visit(turn * keys));
        }
        // Turns alternate between two ballots, so nobody votes on one that a slower thread has yet to read.
        let ballots = code.shared_atomic(Element::U32, 2);
        code.when(code.local_index().lt(2), || {
            ballots.store(code.local_index(), code.constant(Element::U32, 0))
        });
        code.barrier();
        emitter.repeat(self.turns(), |turn| {
            let (ballot, yes) = (emitter.number(turn) & 1, emitter.number(turn) + 1);
            // In a scope of its own the mask is computed again later, and holds no registers meanwhile.
            code.when(emitter.scoped(|| self.any_counts(own_cells(turn * keys))), || {
                ballots.atomic_store(ballot, yes)
            });
            code.barrier();
            emitter.when(ballots.load(ballot).value().equal(yes), || visit(turn * keys));
        });
    }
}
