//! Attention's tiles for many queries on scalar arithmetic.

use super::{Attention, Turn, widest_subgroup};
use crate::compiler::select::gpu_tiles::Step;
use crate::kernels::attention::Tiling;
use crate::kernels::attention::shared_tile::{KEYS_PER_PASS, Tile};
use crate::kernels::gemm::{LEFT, RIGHT, shared_tile};

const MOST_SHARERS: usize = 8;
const MOST_COLUMNS_EACH: usize = 16;
const SCORES_DEPTH: usize = 8;

impl Attention<'_> {
    pub(super) fn shared_tiles(self) -> Vec<Turn> {
        let sharers = widest_subgroup(self.problem.target).map_or(1, |size| size.min(MOST_SHARERS));
        let mut widths = vec![self.shape.columns.div_ceil(4 * sharers) * 4; 3];
        widths.iter_mut().zip([MOST_COLUMNS_EACH, 8, 4]).for_each(|(width, most)| *width = most.min(*width));
        widths.dedup();
        let mut tiles = Vec::new();
        for threads in [256, 128, 64].into_iter().filter(|&threads| self.has_subgroups(threads, sharers)) {
            for (key_quads, unroll) in [(2, SCORES_DEPTH), (1, SCORES_DEPTH), (1, 1)] {
                let lines = [4 * threads / sharers, 4 * key_quads * sharers];
                let scores = shared_tile::Tile { lines, depth: SCORES_DEPTH, quads: [1, key_quads], unroll };
                tiles.extend(widths.iter().map(|&columns_each| Tile { scores, columns_each }));
            }
        }
        tiles.retain(|tile| self.fits_shared_memory(tile.shared_bytes()));
        tiles.into_iter().map(|tile| self.shared_turn(tile)).collect()
    }

    fn shared_turn(self, tile: Tile) -> Turn {
        let shared_tile::Tile { lines, depth, unroll, .. } = tile.scores;
        let (threads, steps, passes) =
            (tile.scores.threads(), self.width.div_ceil(depth), tile.keys_each() / KEYS_PER_PASS);
        let fetch = |operand: usize, elements: usize| {
            elements.div_ceil(threads) as f64 * self.load_instructions[operand]
        };
        let scores = Step::of_outer_products([4, tile.keys_each()], depth, unroll);
        let softmax = 4 * self.softmax_instructions(tile.keys_each(), tile.columns_each);
        let values = Step::of_outer_products([4, tile.columns_each], lines[RIGHT] / passes, unroll);
        let step = scores.instructions + fetch(0, lines[LEFT] * depth) + fetch(1, lines[RIGHT] * depth);
        Turn {
            tiling: Tiling::Shared(tile),
            workgroup_size: threads,
            subgroup_size: None,
            threads,
            stored: 4 * tile.columns_each,
            instructions: steps as f64 * step
                + softmax as f64
                + passes as f64 * values.instructions
                + fetch(2, lines[RIGHT] * tile.output_tile()[RIGHT]),
            code_size: scores.code_size + softmax + values.code_size,
            waits: steps + 1 + passes,
        }
    }
}
