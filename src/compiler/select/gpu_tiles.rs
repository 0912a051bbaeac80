//! The tiles that a GPU can multiply in, each with its best split, ranked by their estimated time.

use super::estimate::TiledWork;
use super::fit::most_registers;
use super::gemm::SPLIT_STEP;
use super::{Candidate, Problem};
use crate::ir::{Element, MatmulShape};
use crate::kernels::Template;
use crate::kernels::gemm::{Arrangement, LEFT, RIGHT, Tiling, cooperative, shared_tile};
use crate::target::MatrixUnit;

/// Rows, columns and depth, and the quads down and across of a thread.
const SHARED_TILES: [([usize; 2], usize, [usize; 2]); 10] = [
    ([128, 128], 8, [2, 2]),
    ([128, 64], 8, [2, 2]),
    ([128, 64], 8, [2, 1]),
    ([64, 64], 16, [1, 2]),
    ([64, 64], 16, [1, 1]),
    ([64, 32], 8, [1, 1]),
    ([32, 64], 8, [1, 1]),
    ([32, 32], 8, [1, 1]),
    ([16, 64], 16, [1, 1]),
    ([64, 16], 16, [1, 1]),
];
/// A tile of 16 lines loads much for what it multiplies, and is only for a product with this few.
const FEW_LINES: usize = 48;
/// A workgroup's subgroups, down and across. The last two suit 16 rows or columns, as a small batch of tokens
/// has.
const SUBGROUPS: [[usize; 2]; 5] = [[4, 4], [2, 4], [2, 2], [1, 4], [4, 1]];
const ACCUMULATORS: [[usize; 2]; 5] = [[4, 4], [4, 2], [2, 2], [2, 1], [1, 1]];
/// How many times faster than scalar FMAs matrix units are, on consumer cards.
pub const MATRIX_SPEEDUP: f64 = 4.0;
/// The instructions that a trip of a loop takes besides its body, and that a barrier takes.
const LOOP: usize = 6;
pub const BARRIER: usize = 16;

/// One step through a tile's depth, for one thread, without the loads of its panels.
pub struct Step {
    pub instructions: f64,
    pub code_size: usize,
}

impl Step {
    /// `count` outer products of `rows` by `columns` from shared memory, of which `unroll` are written out.
    pub fn of_outer_products([rows, columns]: [usize; 2], count: usize, unroll: usize) -> Self {
        let each = rows * columns + rows + columns;
        Self {
            instructions: (count * each + count / unroll * LOOP + BARRIER) as f64,
            code_size: unroll * each,
        }
    }
}

impl Problem<'_> {
    pub fn gpu_tile_candidates(self, arrangement: Arrangement) -> Vec<Candidate> {
        let (graph, product) = (self.group.graph, arrangement.product);
        let element = graph.ty(product.node.result(0)).element;
        let sizes = (self.panel_instructions(arrangement), self.epilogue_instructions());
        let ranked = |mut tilings: Vec<(Tiling, usize)>| {
            drop_half_empty(&mut tilings, self.planned_shape(product));
            let with_splits = tilings.into_iter().flat_map(|(tiling, threads)| {
                self.with_best_split(product, SPLIT_STEP, |split| {
                    self.tile_candidate(Arrangement { split, ..arrangement }, tiling, threads, sizes)
                })
            });
            self.cheapest_first(with_splits.collect())
        };
        // The estimates are too rough to say that scalar arithmetic beats the matrix units.
        [
            self.cooperative_tiles(arrangement, element),
            self.shared_tiles(self.planned_shape(product), element),
        ]
        .into_iter()
        .flat_map(ranked)
        .collect()
    }

    /// The instructions to bring one element of each operand to shared memory.
    pub fn panel_instructions(self, arrangement: Arrangement) -> [f64; 2] {
        let operands = arrangement.product.operands(self.group.graph);
        [LEFT, RIGHT].map(|side| match arrangement.operands[side] {
            layout if layout.packed => 2.0,
            layout => {
                1.0 + self.element_instructions(&[operands[side]]) as f64
                    / if layout.aligned { 4.0 } else { 1.0 }
            }
        })
    }

    fn shared_tiles(self, shape: MatmulShape, element: Element) -> Vec<(Tiling, usize)> {
        let tiles = SHARED_TILES.into_iter().flat_map(|(lines, depth, quads)| {
            [depth, 2, 1].map(|unroll| shared_tile::Tile { lines, depth, quads, unroll })
        });
        let may_fit = |tile: &shared_tile::Tile| {
            let totals = 16 * tile.quads[LEFT] * tile.quads[RIGHT] * element.bytes() / 4;
            let is_tall_enough = |side: usize| tile.lines[side] > 16 || shape.lines()[side] <= FEW_LINES;
            [LEFT, RIGHT].into_iter().all(is_tall_enough)
                && tile.threads() <= self.widest_workgroup()
                && 4 * tile.shared_quads() * element.bytes()
                    <= self.target.capabilities.shared_memory_bytes as usize
                && 2 * totals <= most_registers(self.target).min(128)
        };
        tiles.filter(may_fit).map(|tile| (Tiling::Shared(tile), tile.threads())).collect()
    }

    /// The unit that takes both operands as they are, and the size of the subgroups that drive it.
    pub fn matrix_unit(self, [left, right]: [Element; 2], sum: Element) -> Option<(MatrixUnit, u32)> {
        let unit = self.target.capabilities.matrix_unit(left).filter(|unit| left == right && unit.sum == sum);
        unit.zip(self.matrix_subgroup_size()).filter(|_| !self.target.quirks.slow_matrix_units)
    }

    fn cooperative_tiles(self, arrangement: Arrangement, sum: Element) -> Vec<(Tiling, usize)> {
        let (graph, capabilities) = (self.group.graph, &self.target.capabilities);
        let operands = arrangement.product.operands(graph).map(|operand| graph.ty(operand).element);
        let Some((unit, lanes)) = self.matrix_unit(operands, sum) else { return Vec::new() };
        let mut tiles = Vec::new();
        for (subgroups, accumulators) in
            SUBGROUPS.into_iter().flat_map(|it| ACCUMULATORS.map(|each| (it, each)))
        {
            let threads = subgroups[LEFT] * subgroups[RIGHT] * lanes as usize;
            let totals =
                accumulators[LEFT] * accumulators[RIGHT] * (unit.rows * unit.columns / lanes) as usize;
            for depth in [32, 16] {
                let tile = cooperative::Tile { unit, subgroups, accumulators, depth };
                if threads <= self.widest_workgroup()
                    && self.subgroup_sizes_dividing(threads, 1).contains(&lanes)
                    && depth.is_multiple_of(unit.depth as usize)
                    && tile.shared_bytes() <= capabilities.shared_memory_bytes as usize
                    && 3 * totals <= 2 * self.target.costs.registers(lanes)
                    && accumulators[LEFT] * accumulators[RIGHT] * depth / unit.depth as usize
                        <= most_written_out(unit)
                {
                    tiles.push((Tiling::Cooperative(tile), threads));
                }
            }
        }
        tiles
    }

    /// The narrowest subgroups that fill a matrix's rows leave each thread the most registers.
    fn matrix_subgroup_size(self) -> Option<u32> {
        let sizes = &self.target.capabilities.subgroup_sizes;
        sizes.iter().copied().filter(|&size| size >= 16).min().or(sizes.first().copied())
    }

    fn tile_candidate(
        self,
        arrangement: Arrangement,
        tiling: Tiling,
        threads: usize,
        (panel_instructions, epilogue_instructions): ([f64; 2], usize),
    ) -> Candidate {
        let graph = self.group.graph;
        let gemm = self.gemm_config(arrangement, tiling);
        let mut config = self.config(Template::Gemm(gemm), threads);
        let (lines, depth, step) = match tiling {
            Tiling::Shared(tile) => (
                tile.lines,
                tile.depth,
                Step::of_outer_products(tile.quads.map(|it| 4 * it), tile.depth, tile.unroll),
            ),
            Tiling::Cooperative(tile) => {
                config.dialect.subgroup_size = self.matrix_subgroup_size();
                (tile.lines(), tile.depth, cooperative_step(tile, threads))
            }
            _ => unreachable!("{tiling} is not a GPU's tile"),
        };
        let (shape, operands) =
            (self.planned_parts(arrangement.product, arrangement.split), arrangement.product.operands(graph));
        let fetch: f64 = [LEFT, RIGHT]
            .map(|side| (lines[side] * depth).div_ceil(threads) as f64 * panel_instructions[side])
            .iter()
            .sum();
        let store_instructions = if arrangement.split.parts > 1 { 2 } else { epilogue_instructions };
        let (steps, totals) = (shape.depth.div_ceil(depth), lines[LEFT] * lines[RIGHT] / threads);
        let work = TiledWork {
            workgroups: shape.tile_count(lines),
            threads,
            instructions: steps as f64 * (step.instructions + fetch) + (totals * store_instructions) as f64,
            code_size: step.code_size + 2 * fetch as usize + 4 * gemm.epilogue_quads * store_instructions,
            waits: steps + 1,
            bytes: [LEFT, RIGHT]
                .map(|side| lines[side] * shape.depth * graph.ty(operands[side]).element.bytes())
                .iter()
                .sum(),
            element: graph.ty(arrangement.product.node.result(0)).element,
        };
        self.gemm_candidate(config, arrangement, self.tiled_cost(&work))
    }
}

/// The most matrix instructions in one trip of a loop. Only CPU drivers have units of 8x8x8. They write each
/// instruction out as scalar code, and take seconds to compile many.
pub fn most_written_out(unit: MatrixUnit) -> usize {
    if unit.rows * unit.columns * unit.depth <= 512 { 8 } else { usize::MAX }
}

/// Twelve rows get a tile of 16 rather than of 32. Both wait for memory, so their estimates tie.
fn drop_half_empty(tilings: &mut Vec<(Tiling, usize)>, shape: MatmulShape) {
    for (side, lines) in shape.lines().into_iter().enumerate() {
        let is_half_full = |(tiling, _): &(Tiling, usize)| match tiling {
            Tiling::Cooperative(tile) => tile.lines()[side] < 2 * lines,
            Tiling::Shared(tile) => tile.lines[side] < 2 * lines,
            _ => true,
        };
        if tilings.iter().any(is_half_full) {
            tilings.retain(is_half_full);
        }
    }
}

fn cooperative_step(tile: cooperative::Tile, threads: usize) -> Step {
    let ([rows, columns], [down, across]) = (tile.lines(), tile.subgroups);
    let multiplications = (rows * columns * tile.depth / threads) as f64 / MATRIX_SPEEDUP;
    // Each subgroup loads its own rows and its own columns of the panels, a word at a time.
    let loads = (rows * across + columns * down) * tile.depth * tile.unit.input.bytes() / 4 / threads;
    let instructions = multiplications + (loads + 2 * BARRIER) as f64;
    Step { instructions, code_size: instructions as usize }
}
