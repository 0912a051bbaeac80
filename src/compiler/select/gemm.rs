//! Candidates for matrix products.

use super::gemv::solo_tile;
use super::{Candidate, Problem};
use crate::index::Indices;
use crate::ir::{Element, MatmulShape, NodeId, Op, ScalarOp, Value};
use crate::kernels::gemm::{
    Arrangement, Config, LEFT, Oriented, RIGHT, Tiling, cooperative, shared_tile, subgroup_tile,
};
use crate::kernels::{Anchor, Template};

/// Whether each operand element is used often enough for threads to share tiles of them.
pub fn is_tiled(shape: MatmulShape) -> bool {
    shape.rows > 8 && shape.columns > 8 && shape.multiplications() >= 1 << 18
}

impl Problem<'_> {
    pub fn gemm_candidates(self, node: NodeId) -> Vec<Candidate> {
        let (graph, capabilities) = (self.group.graph, &self.target.capabilities);
        let oriented = Oriented { node, transposed: !self.on_cpu() && self.is_stored_by_columns(node) };
        let (shape, arrangement) = (oriented.shape(graph), self.arrangement(oriented));
        let element = graph.node(node).types[0].element;
        let (tiling, size) = match capabilities.subgroup_size() {
            _ if is_tiled(shape) && !self.on_cpu() => match self.cooperative(oriented, element) {
                Some(found) => found,
                None => {
                    let tile = self.shared_tile(shape, element.bytes());
                    (Tiling::Shared(tile), tile.threads())
                }
            },
            Some(lanes) if is_tiled(shape) && capabilities.max_texels > 0 => {
                let MatmulShape { rows, columns, .. } = shape;
                let most_rows = if shape.multiplications() >= 1 << 29 && rows >= 256 { 32 } else { 16 };
                let even_rows = rows.div_ceil(rows.div_ceil(most_rows));
                let rows =
                    if arrangement.along_depth[LEFT] { even_rows } else { even_rows.next_multiple_of(4) };
                let quads = columns.div_ceil(4 * lanes as usize).min(2);
                (Tiling::Subgroup(subgroup_tile::Tile { rows, quads }), lanes as usize)
            }
            _ => {
                let tile = self.gemv_tile(shape, oriented.operands(graph), arrangement.along_depth);
                (Tiling::Gemv(tile), self.workgroup_size_for_teams(shape.tile_count(tile.lines), tile.team))
            }
        };
        vec![self.streaming(Template::Gemm(Config { arrangement, tiling }), size)]
    }

    pub fn gemm_without_teams(self, config: Config) -> Config {
        let Anchor::Matmul(node) = self.group.anchor else { unreachable!("the group has no product") };
        let shape = Oriented { node, transposed: config.arrangement.transposed }.shape(self.group.graph);
        Config { tiling: Tiling::Gemv(solo_tile(shape)), ..config }
    }

    pub fn arrangement(self, oriented: Oriented) -> Arrangement {
        let (shape, operands) = (oriented.shape(self.group.graph), oriented.operands(self.group.graph));
        let costs = [(LEFT, shape.rows), (RIGHT, shape.columns)].map(|(side, lines)| {
            let is_first = (side == LEFT) != oriented.transposed;
            let dims = if is_first { [lines, shape.depth] } else { [shape.depth, lines] };
            let [down, along] = self.group.load_costs(operands[side], dims);
            ((along <= down) == is_first, down.min(along))
        });
        Arrangement {
            transposed: oriented.transposed,
            along_depth: costs.map(|(along_depth, _)| along_depth),
            aligned: costs.map(|(_, cost)| cost == 1),
        }
    }

    fn is_stored_by_columns(self, node: NodeId) -> bool {
        let (shape, indices) =
            (Oriented { node, transposed: false }.shape(self.group.graph), Indices::default());
        let distance = |at: usize| self.group.store_map.of(indices.constant(at)).0.range().0;
        shape.rows > 1 && shape.columns > 1 && distance(shape.columns) < distance(1)
    }

    fn shared_tile(self, shape: MatmulShape, bytes: usize) -> shared_tile::Tile {
        use shared_tile::Tile;
        const TILES: [Tile; 5] = [
            Tile { lines: [128, 128], depth: 8, quads: [2, 2] },
            Tile { lines: [128, 64], depth: 8, quads: [2, 2] },
            Tile { lines: [64, 64], depth: 16, quads: [1, 2] },
            Tile { lines: [64, 64], depth: 16, quads: [1, 1] },
            Tile { lines: [32, 32], depth: 8, quads: [1, 1] },
        ];
        let fits = |tile: &Tile| {
            tile.threads() <= self.widest_workgroup()
                && 4 * tile.shared_quads() * bytes <= self.target.capabilities.shared_memory_bytes as usize
                && (bytes == 4 || tile.quads == [1, 1])
        };
        let suits = |tile: &Tile| {
            let count = shape.tile_count(tile.lines);
            count * tile.threads() >= self.target.costs.compute_units as usize * 128
                && 3 * count * tile.lines[LEFT] * tile.lines[RIGHT]
                    <= 4 * shape.batch * shape.rows * shape.columns
        };
        TILES.into_iter().filter(suits).find(fits).unwrap_or(TILES[TILES.len() - 1])
    }

    fn cooperative(self, oriented: Oriented, sum: Element) -> Option<(Tiling, usize)> {
        let (graph, capabilities) = (self.group.graph, &self.target.capabilities);
        let [left, right] = oriented.operands(graph).map(|operand| self.widened_from(operand));
        let unit =
            capabilities.matrix_unit(left.filter(|_| left == right)?).filter(|unit| unit.sum == sum)?;
        let threads = 4 * capabilities.subgroup_size()? as usize;
        let fits = |tile: &cooperative::Tile| {
            threads <= self.widest_workgroup()
                && 32 % unit.depth == 0
                && tile.shared_bytes() <= capabilities.shared_memory_bytes as usize
                && (tile.units == 2
                    || oriented.shape(graph).tile_count(tile.lines())
                        >= self.target.costs.compute_units as usize)
        };
        let tile = [4, 2].map(|units| cooperative::Tile { unit, units }).into_iter().find(fits)?;
        Some((Tiling::Cooperative(tile), threads))
    }

    fn widened_from(self, mut value: Value) -> Option<Element> {
        while !self.group.inputs.contains_key(&value) {
            let node = self.group.graph.node(value.node);
            match node.op {
                Op::View(_) => value = node.operands[0],
                Op::Map(ScalarOp::Convert(_)) => return Some(self.group.graph.ty(node.operands[0]).element),
                _ => break,
            }
        }
        None
    }
}
