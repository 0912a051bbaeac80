//! Candidates for a product with few rows, few columns or little work.
//!
//! For `x[1, 4096] @ w[4096, 4096]` on a GPU, a thread takes four columns, and a team shares the depth.

use super::{Candidate, Problem};
use crate::index::Indices;
use crate::index::access::{Entry, behind_static_views, stored_entries};
use crate::ir::{Element, MatmulShape, Value};
use crate::kernels::Template;
use crate::kernels::gemm::gemv::Tile;
use crate::kernels::gemm::scales::as_scaled;
use crate::kernels::gemm::{Arrangement, LEFT, RIGHT, Tiling};
use crate::kernels::teams::Team;

/// Fewer multiplications than this are dearer to compile than to do.
const LEAST_FOR_TILES: usize = 1 << 12;

/// One thread for each total.
pub fn simplest_tile(shape: MatmulShape) -> Tile {
    let larger = if shape.rows > shape.columns { LEFT } else { RIGHT };
    Tile { larger, lines: [1, 1], depth: 1, scales_sums: false, team: Team::SOLO }
}

/// Up to four by four totals for each thread.
pub fn solo_tile(shape: MatmulShape) -> Tile {
    let MatmulShape { rows, columns, depth, .. } = shape;
    if shape.multiplications() < LEAST_FOR_TILES {
        return simplest_tile(shape);
    }
    let lines = [rows.div_ceil(rows.div_ceil(4)), columns.min(4)];
    Tile { lines, depth: if depth >= 4 { 4 } else { 1 }, ..simplest_tile(shape) }
}

impl Problem<'_> {
    /// The best tile, and then ones that take fewer registers.
    pub fn gemv_candidates(self, arrangement: Arrangement) -> Vec<Candidate> {
        let shape = self.planned_parts(arrangement.product, arrangement.split);
        let (best, small) = (self.best_gemv_tile(shape, arrangement), solo_tile(shape));
        let mut narrow = small.lines;
        narrow[1 - best.larger] = 1;
        let mut tiles = vec![
            best,
            Tile { depth: small.depth, ..best },
            Tile { team: best.team, ..small },
            Tile { team: best.team, lines: narrow, ..small },
            Tile { team: best.team, ..simplest_tile(shape) },
        ];
        tiles.iter_mut().for_each(|tile| tile.scales_sums = self.has_one_scale(arrangement, *tile));
        tiles.dedup();
        tiles.into_iter().map(|tile| self.gemv_candidate(arrangement, tile)).collect()
    }

    pub fn gemv_candidate(self, arrangement: Arrangement, tile: Tile) -> Candidate {
        let jobs = self.planned_parts(arrangement.product, arrangement.split).tile_count(tile.lines);
        let template = Template::Gemm(self.gemm_config(arrangement, Tiling::Gemv(tile)));
        let config = self.config(template, self.workgroup_size_for_teams(jobs, tile.team));
        // Each thread loads its own operands, a few instructions for each multiplication of a small tile.
        let slowdown = 1.0
            + 2.0 * (tile.lines[LEFT] + tile.lines[RIGHT]) as f64
                / (tile.lines[LEFT] * tile.lines[RIGHT]) as f64;
        let arithmetic =
            self.target.costs.operations(self.group.flops, self.group.slowest_element) * slowdown;
        self.gemm_candidate(config, arrangement, self.streaming_cost().max(arithmetic))
    }

    fn best_gemv_tile(self, shape: MatmulShape, arrangement: Arrangement) -> Tile {
        let mut tile = solo_tile(shape);
        if shape.multiplications() < LEAST_FOR_TILES {
            return tile;
        }
        let (larger, adjacent) = (tile.larger, arrangement.operands[tile.larger].along_depth);
        // Narrow elements come many to a load, and a CPU fetches memory ahead only along long stretches.
        let (widest, lines) = (arrangement.operands[larger].vector, shape.lines()[larger]);
        let longest = match (adjacent, self.on_cpu()) {
            (true, true) => 16 / tile.lines[1 - larger].max(2),
            (true, false) => 4,
            (false, true) => 16,
            (false, false) => widest.min(32 / tile.lines[1 - larger]),
        };
        let jobs_to_fill =
            self.target.costs.compute_units as usize * if self.on_cpu() { self.cpu_lanes() } else { 8 };
        let fills = |&size: &usize| {
            size <= longest && lines >= 8 * size && shape.batch * lines / size >= jobs_to_fill
        };
        tile.lines[larger] = [16, 8].into_iter().find(fills).unwrap_or(tile.lines[larger]);
        // A team should have a few trips, or else many of its members are idle in the last.
        let steps_to_fill = if self.on_cpu() { 2 * self.cpu_lanes() } else { 32 };
        let fills_trips = |&vector: &usize| shape.depth >= steps_to_fill * vector;
        if let Some(vector) = [widest, widest.min(16)].into_iter().find(fills_trips).filter(|_| adjacent) {
            tile.depth = if self.on_cpu() && shape.depth >= 128 { vector.max(8) } else { vector };
        }
        let steps = shape.depth.div_ceil(tile.depth);
        tile.team = match self.on_cpu() {
            true => self.cpu_team(steps, adjacent),
            false => self.filling_team(shape.tile_count(tile.lines), steps / 2, adjacent),
        };
        tile
    }

    /// Whether each step of the larger operand is something times one scale.
    fn has_one_scale(self, arrangement: Arrangement, tile: Tile) -> bool {
        let (graph, product, indices) = (self.group.graph, arrangement.product, Indices::default());
        let MatmulShape { batch, rows, columns, depth } = product.shape(graph);
        let lines = [rows, columns][tile.larger];
        let [batch, line, step] =
            [batch, lines, depth.div_ceil(tile.depth)].map(|size| indices.variable(size));
        let scale = |place: usize| {
            let at = match product.has_depth_last(tile.larger) {
                true => (batch * lines + line) * depth + step * tile.depth + place,
                false => (batch * depth + step * tile.depth + place) * lines + line,
            };
            let [_, scale] =
                as_scaled(self.group, Entry { value: product.operands(graph)[tile.larger], at })?;
            Some(behind_static_views(graph, scale).at.id)
        };
        let is_f32 = graph.ty(product.node.result(0)).element == Element::F32;
        let has_whole_steps = tile.depth > 1 && depth.is_multiple_of(tile.depth);
        is_f32
            && has_whole_steps
            && scale(0).is_some_and(|first| (1..tile.depth).all(|it| scale(it) == Some(first)))
    }

    /// How many neighbours fill a 16-byte load of the largest tensor that the operand is computed from.
    pub fn widest_vector(self, operand: Value) -> usize {
        let (group, indices) = (self.group, Indices::default());
        let first = Entry { value: operand, at: indices.constant(0) };
        let sources = stored_entries(group.graph, [first], &|value| group.inputs.contains_key(&value));
        let largest =
            sources.iter().map(|source| group.graph.ty(source.value)).max_by_key(|ty| ty.device_bytes());
        largest.map_or(4, |ty| ty.element.count_in(16).clamp(4, 32))
    }
}
