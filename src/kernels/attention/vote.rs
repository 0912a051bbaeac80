//! A loop over tiles of keys, in which a workgroup skips each tile that none of its threads can see.

use super::Attention;
use super::logits::Cell;
use crate::index::Index;
use crate::ir::Element;
use crate::spirv::Value;

/// The shared memory that the vote takes, as a driver may align it.
pub const VOTE_BYTES: usize = 16;

impl<'t, 'c> Attention<'_, 't, 'c> {
    /// Both closures take a tile's first key. `own_cells` gives a thread's part of the tile, at most 32.
    pub(super) fn for_each_visible_tile(
        &self,
        own_cells: impl Fn(Index<'t>) -> Vec<Cell<'t, 'c>>,
        visit: impl FnOnce(Index<'t>, &[Cell<'t, 'c>]),
    ) {
        let (emitter, code, keys) = (self.emitter, self.emitter.code, self.config.tiling.keys());
        if !self.config.skips {
            return self.for_each_turn(|turn| visit(turn * keys, &own_cells(turn * keys)));
        }
        // Turns alternate between two ballots, so nobody votes on one that a slower thread has yet to read.
        let (ballots, thread) = (code.shared_atomic(Element::U32, 2), code.local_index());
        code.when(thread.lt(2), || ballots.store(thread, code.constant(Element::U32, 0)));
        code.barrier();
        self.for_each_turn(|turn| {
            // As bits of one word, the mask takes one register while the scores are computed.
            let mut cells = own_cells(turn * keys);
            let with_bit =
                |word: Value<'c>, (bit, &cell)| word | self.counts(cell).select(code.u32(1u32 << bit), 0);
            let word = (0u32..).zip(&cells).fold(code.u32(0), with_bit);
            (0..).zip(&mut cells).for_each(|(bit, cell)| cell.counts = Some((word, bit)));

            let (ballot, yes) = (emitter.number(turn) & 1, emitter.number(turn) + 1);
            code.when(word.not_equal(0), || ballots.atomic_store(ballot, yes));
            code.barrier();
            emitter.when(ballots.load(ballot).value().equal(yes), || visit(turn * keys, &cells));
        });
    }
}
