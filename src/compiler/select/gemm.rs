//! Candidates for a matrix product: which way round, what to repack, a tiling and a split.

use super::gemv::simplest_tile;
use super::product::MOST_PARTS;
use super::{Candidate, Problem};
use crate::index::Indices;
use crate::index::access::{Entry, stored_entries};
use crate::ir::{MatmulShape, NodeId};
use crate::kernels::gemm::{
    Arrangement, Config, LEFT, OperandLayout, Oriented, RIGHT, Split, Tiling, repack, subgroup_tile,
};
use crate::kernels::{self, Template};
use crate::target::Cost;

/// How many times an element must be used before copying it to a better layout pays.
const REUSE_TO_REPACK: usize = 48;
/// A part of a split is a multiple of every tiling's step.
pub const SPLIT_STEP: usize = 32;

/// Whether each operand element is used often enough for threads to share tiles of them.
pub fn is_tiled(shape: MatmulShape) -> bool {
    shape.rows > 8 && shape.columns > 8 && shape.multiplications() >= 1 << 18
}

impl Problem<'_> {
    pub fn gemm_candidates(self, node: NodeId) -> Vec<Candidate> {
        // A GPU's neighbouring threads should store neighbours. A CPU driver stores each lane by itself anyway.
        let product = Oriented { node, transposed: !self.on_cpu() && self.is_stored_by_columns(node) };
        let (shape, plain) = (self.planned_shape(product), self.arrangement(product));
        let mut candidates = match (is_tiled(shape), self.on_cpu()) {
            (true, false) => self.gpu_tile_candidates(self.repacked(plain)),
            (true, true) => self.cpu_tile_candidates(self.repacked(plain)),
            (false, _) => self.gemv_candidates(Arrangement { split: self.gemv_split(product), ..plain }),
        };
        // What is left for a driver that refuses all the others.
        let last =
            Arrangement { split: self.split(product, shape.depth.div_ceil(1 << 15), SPLIT_STEP), ..plain };
        candidates.push(self.gemv_candidate(last, simplest_tile(shape)));
        candidates
    }

    /// The repacking that the arrangement asks for, the GEMM, and the sum of its parts.
    pub fn gemm_candidate(self, config: kernels::Config, arrangement: Arrangement, cost: Cost) -> Candidate {
        let repacks =
            [LEFT, RIGHT].into_iter().filter(|&side| arrangement.operands[side].packed).map(|side| {
                let ty = repack::packed_type(self.group.graph, arrangement, side);
                let config =
                    self.config(Template::Repack(arrangement, side), self.workgroup_size(ty.count() / 4));
                (config, self.target.costs.bytes(4 * ty.bytes()))
            });
        self.with_parts_combined(
            repacks.chain([(config, cost)]).collect(),
            arrangement,
            Template::SumParts(arrangement),
        )
    }

    pub fn gemm_config(self, arrangement: Arrangement, tiling: Tiling) -> Config {
        let quads = match tiling {
            Tiling::Gemv(tile) => tile.lines[LEFT] * tile.lines[RIGHT].div_ceil(4),
            Tiling::Shared(tile) => 4 * tile.quads[LEFT] * tile.quads[RIGHT],
            Tiling::Cooperative(_) => 1,
            // A CPU driver is slow to compile, but each turn of the loop moves all totals. So only a
            // shallow product gets many copies.
            Tiling::Subgroup(tile) => {
                let depth = self.planned_parts(arrangement.product, arrangement.split).depth;
                tile.quads * tile.rows.div_ceil((depth / 64).max(2))
            }
        };
        let epilogue_quads = match tiling {
            Tiling::Subgroup(_) => quads.min(2 * self.epilogue_quads(arrangement.split, quads)),
            _ => self.epilogue_quads(arrangement.split, quads),
        };
        Config { arrangement, tiling, epilogue_quads }
    }

    fn cpu_tile_candidates(self, arrangement: Arrangement) -> Vec<Candidate> {
        let (whole, capabilities) = (self.planned_shape(arrangement.product), &self.target.capabilities);
        let split = self.split_to_fill(arrangement.product, whole.tile_count([1, 1]) / 128, 1024);
        let arrangement = Arrangement { split, ..arrangement };
        // The tile is shaped for lavapipe's texel loads. SwiftShader has none, and was seen to take gigabytes
        // to compile it.
        let Some(lanes) = capabilities.subgroup_size().filter(|_| capabilities.max_texels > 0) else {
            return self.gemv_candidates(arrangement);
        };
        let candidate = |[most_rows, most_quads]: [usize; 2]| {
            let all_rows = arrangement.product.shape(self.group.graph).rows;
            let even_rows = all_rows.div_ceil(all_rows.div_ceil(most_rows));
            // Where sizes vary, half as many tiles serve them all.
            let step =
                if arrangement.operands[LEFT].along_depth { 1 + usize::from(self.sizes_vary) } else { 4 };
            let rows = even_rows.next_multiple_of(step);
            let tile = subgroup_tile::Tile {
                rows,
                quads: most_quads.min(whole.columns.div_ceil(4 * lanes as usize)),
            };
            let template = Template::Gemm(self.gemm_config(arrangement, Tiling::Subgroup(tile)));
            self.gemm_candidate(self.config(template, lanes as usize), arrangement, self.streaming_cost())
        };
        // The largest tile is a little faster, and takes the driver twice as long to compile.
        let is_large = whole.multiplications() >= 1 << 29 && whole.rows >= 256;
        (if is_large { [[32, 2], [16, 2], [32, 1]] } else { [[16, 2], [32, 1], [32, 2]] })
            .map(candidate)
            .into()
    }

    fn gemv_split(self, product: Oriented) -> Split {
        let totals = self.planned_shape(product).tile_count([1, 1]);
        match self.on_cpu() {
            true => self.split_to_fill(product, totals / 4, 4096),
            // A team already shares out the depth.
            false => self.split_to_fill(product, totals * 8, 2048),
        }
    }

    /// Enough parts, of at least this depth, for a product of this many threads to half fill the device.
    fn split_to_fill(self, product: Oriented, threads: usize, least_depth: usize) -> Split {
        let parts = self.target.costs.threads_to_fill() / (2 * threads.max(1));
        self.split(
            product,
            parts.min(self.planned_shape(product).depth / least_depth).clamp(1, MOST_PARTS),
            SPLIT_STEP,
        )
    }

    /// Packs each operand that is used often, and has no four neighbours that load together.
    fn repacked(self, mut arrangement: Arrangement) -> Arrangement {
        let (graph, product, indices) = (self.group.graph, arrangement.product, Indices::default());
        let lines = product.shape(graph).lines();
        for (side, operand) in product.operands(graph).into_iter().enumerate() {
            let first = Entry { value: operand, at: indices.variable(graph.ty(operand).count()) };
            let sources = stored_entries(graph, [first], &|value| self.group.inputs.contains_key(&value));
            let is_scattered =
                self.operand_costs(product, side).iter().all(|&cost| cost > 2 * sources.len().max(1));
            // A convolution's windows overlap, so a copy of them would be many times the input.
            let is_no_larger =
                sources.iter().any(|it| graph.ty(operand).count() <= graph.ty(it.value).count());
            if lines[1 - side] >= REUSE_TO_REPACK && is_scattered && is_no_larger {
                let along_depth = side == LEFT || !lines[side].is_multiple_of(4);
                arrangement.operands[side] =
                    OperandLayout { along_depth, aligned: true, vector: 4, packed: true };
            }
        }
        arrangement
    }

    /// Whether neighbours in a column lie nearer each other in the outputs than neighbours in a row.
    fn is_stored_by_columns(self, node: NodeId) -> bool {
        let (shape, indices) = (Oriented::as_written(node).shape(self.group.graph), Indices::default());
        let distance = |at: usize| self.group.store_map.of(indices.constant(at)).0.range().0;
        shape.rows > 1 && shape.columns > 1 && distance(shape.columns) < distance(1)
    }
}
