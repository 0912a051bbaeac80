//! Attention's tiles for matrix units.

use super::{Attention, Turn};
use crate::compiler::select::gpu_tiles::{BARRIER, MATRIX_SPEEDUP, most_written_out};
use crate::ir::{Element, Op};
use crate::kernels::attention::Tiling;
use crate::kernels::attention::cooperative::{Scores, Tile};
use crate::kernels::gemm::RIGHT;
use crate::target::MatrixUnit;

/// A thread's part of the softmax is written out, for at most this many keys.
const MOST_KEYS_EACH: usize = 16;
/// With scores in registers, its part of the mask must fit the bits of one word.
const MOST_VOTES_EACH: usize = 32;
/// Wider queries leave too few registers for the totals.
const WIDEST_HELD_QUERY: usize = 128;
/// With more, a compute unit holds one workgroup, and is idle at each of its barriers.
const MOST_SHARED_BYTES: usize = 48 << 10;

impl Attention<'_> {
    /// One list of tiles for each place that the scores can be in, registers before memory.
    pub(super) fn cooperative_tiles(self) -> Vec<Vec<Turn>> {
        let Some((unit, lanes)) = self.matrix_unit() else { return Vec::new() };
        let (target, is_cube) = (self.problem.target, [unit.rows, unit.columns] == [unit.depth; 2]);
        let in_registers =
            (target.capabilities.matrix_operations && is_cube && self.width <= WIDEST_HELD_QUERY)
                .then_some(Scores::InRegisters { transposed: target.costs.holds_sums_by_columns() });
        let places = in_registers.into_iter().chain([Scores::InMemory]);
        places.map(|scores| self.tiles_of_unit(unit, lanes, scores)).collect()
    }

    fn tiles_of_unit(self, unit: MatrixUnit, lanes: u32, scores: Scores) -> Vec<Turn> {
        let [rows, columns, depth] = [unit.rows, unit.columns, unit.depth].map(|size| size as usize);
        let (sharers, least_keys) = (lanes as usize / rows, columns.max(depth));
        let is_emulated = most_written_out(unit) < usize::MAX;
        let mut tiles = Vec::new();
        for subgroups in
            [8, 4, 2, 1].into_iter().filter(|&count| count == 1 || count * rows < 2 * self.shape.rows)
        {
            for keys in [4 * least_keys, 2 * least_keys, least_keys] {
                for widest in [256, 128, 64, 32].into_iter().filter(|widest| widest % keys == 0) {
                    tiles.push(Tile {
                        unit,
                        subgroups,
                        keys,
                        depth: self.width.next_multiple_of(depth),
                        columns: self.shape.columns.next_multiple_of(columns).min(widest),
                        unroll: if is_emulated { 1 } else { 4 },
                        scores,
                    });
                }
            }
        }
        tiles.dedup();
        if scores != Scores::InMemory {
            // Neither computing the scores twice pays, nor a long tile of keys that few subgroups share.
            tiles.retain(|tile| {
                let [queries, columns] = tile.output_tile();
                columns >= self.shape.columns && tile.keys <= queries.max(2 * least_keys)
            });
        }
        tiles.retain(|tile| {
            let (threads, problem) = (tile.subgroups * lanes as usize, self.problem);
            let sums = rows * (tile.columns + tile.keys) / lanes as usize;
            // Matrices in registers cannot be indexed, so there both products are all written out.
            let (written_out, keys_each) = match scores {
                Scores::InMemory => (tile.columns / columns, MOST_KEYS_EACH),
                _ => (tile.keys / depth * tile.columns.max(tile.depth) / columns, MOST_VOTES_EACH),
            };
            (4 * sharers..=keys_each * sharers).contains(&tile.keys)
                && threads <= problem.widest_workgroup()
                && problem.subgroup_sizes_dividing(threads, 1).contains(&lanes)
                && self.fits_shared_memory(tile.shared_bytes())
                && tile.shared_bytes() <= MOST_SHARED_BYTES
                && 3 * sums <= 2 * problem.target.costs.registers(lanes)
                && written_out <= most_written_out(unit)
        });
        tiles.into_iter().map(|tile| self.cooperative_turn(tile, lanes)).collect()
    }

    /// None unless the program rounds the weights to the type of the queries, keys and values.
    fn matrix_unit(self) -> Option<(MatrixUnit, u32)> {
        let graph = self.problem.group.graph;
        let Op::Attention { softmax, .. } = graph.node(self.output.product.node).op else { return None };
        let of_scores = self.scores?.product.operands(graph).map(|operand| graph.ty(operand).element);
        let of_output = [softmax.weights, graph.ty(self.output.product.operands(graph)[RIGHT]).element];
        self.problem.matrix_unit(of_scores, Element::F32).filter(|_| of_scores == of_output)
    }

    fn cooperative_turn(self, tile: Tile, lanes: u32) -> Turn {
        let (threads, rows) = (tile.subgroups * lanes as usize, tile.unit.rows as usize);
        let for_each_lane = |count: usize| count as f64 / f64::from(lanes);
        let (keys_each, both) = (rows * tile.keys / lanes as usize, tile.depth + tile.columns);
        let copies = tile.keys as f64
            * (tile.depth as f64 * self.load_instructions[1]
                + tile.columns as f64 * self.load_instructions[2]);
        // Each subgroup loads all of both panels, a word at a time.
        let reloaded = if tile.scores == Scores::InMemory { rows * tile.depth } else { 0 };
        let products = for_each_lane(rows * tile.keys * both) / MATRIX_SPEEDUP
            + for_each_lane((tile.keys * both + reloaded) / 2);
        let softmax = self.softmax_instructions(keys_each, rows * tile.columns / lanes as usize);
        let (barriers, waits) = if tile.scores == Scores::InMemory { (4, 2) } else { (2, 1) };
        Turn {
            tiling: Tiling::Cooperative(tile),
            workgroup_size: threads,
            subgroup_size: Some(lanes),
            threads,
            stored: keys_each,
            instructions: copies / threads as f64 + products + (softmax + barriers * BARRIER) as f64,
            code_size: softmax + products as usize,
            waits,
        }
    }
}
