//! Attention's tiles for few queries, and the one tile of the CPU family.

use super::{Attention, Turn, widest_subgroup};
use crate::kernels::attention::Tiling;
use crate::kernels::attention::subgroup_tile::Tile;
use crate::kernels::gemm::RIGHT;

/// How many elements of a head each lane usually takes.
const USUAL_SHARE: usize = 8;
const MOST_COLUMNS_EACH: usize = 32;
/// The most multiplications that one turn has written out.
const MOST_PRODUCTS: usize = 1024;
/// What a shuffle with its selects and its sum takes.
const EXCHANGE: usize = 4;

impl Attention<'_> {
    pub(super) fn subgroup_tiles(self) -> Vec<Turn> {
        let widest = widest_subgroup(self.problem.target).map_or(1, |size| size.min(32));
        let sharers =
            self.width.max(self.shape.columns).div_ceil(USUAL_SHARE).next_power_of_two().clamp(4, widest);
        let teams = [256, 64, 16].map(|team| team.max(sharers));
        let mut tiles = Vec::new();
        for team in teams.into_iter().filter(|&team| self.has_subgroups(team.max(64), sharers)) {
            let sizes = [[8, 8], [4, 8], [8, 4], [4, 4], [4, 2], [2, 4], [1, 4], [1, 1]];
            for tile in sizes.map(|size| self.subgroup_tile(size, sharers, team)) {
                if !tiles.contains(&tile) {
                    tiles.push(tile);
                }
            }
        }
        tiles.into_iter().map(|tile| self.subgroup_turn(tile, tile.team.max(64))).collect()
    }

    pub(super) fn cpu_subgroup_tile(self) -> Turn {
        let lanes = self.problem.cpu_lanes();
        self.subgroup_turn(self.subgroup_tile([8, 8], lanes, lanes), lanes)
    }

    /// With at most these queries and keys.
    fn subgroup_tile(self, [queries, keys]: [usize; 2], sharers: usize, team: usize) -> Tile {
        let head = self.width.max(self.shape.columns);
        let is_narrow = self.output.operands[RIGHT].vector >= 8;
        let vector = if is_narrow && head > 4 * sharers { 8 } else { 4 };
        let tile = Tile { queries, sharers, keys: keys.min(sharers), vector, columns_each: 0, team };
        let columns_each = tile.share_of(self.shape.columns).min(MOST_COLUMNS_EACH);
        let most =
            (MOST_PRODUCTS / (tile.keys * (tile.share_of(self.width) + columns_each))).clamp(1, queries);
        Tile { queries: self.shape.rows.div_ceil(self.shape.rows.div_ceil(most)), columns_each, ..tile }
    }

    fn subgroup_turn(self, tile: Tile, workgroup_size: usize) -> Turn {
        let (width_each, rounds) = (tile.share_of(self.width), tile.sharers.ilog2() as usize);
        let loads = width_each as f64 * self.load_instructions[1]
            + tile.columns_each as f64 * self.load_instructions[2];
        let for_each_query = tile.keys * (width_each + tile.columns_each + 2 * EXCHANGE)
            + 3 * rounds * EXCHANGE
            + self.softmax_instructions(1, tile.columns_each);
        let instructions = tile.keys as f64 * loads + (tile.queries * for_each_query) as f64;
        let pooling =
            (tile.team / tile.sharers).ilog2() as usize * tile.queries * tile.columns_each * EXCHANGE;
        Turn {
            tiling: Tiling::Subgroup(tile),
            workgroup_size,
            subgroup_size: None,
            threads: tile.team,
            stored: tile.queries * tile.columns_each,
            instructions,
            code_size: instructions as usize + pooling,
            waits: 2,
        }
    }
}
