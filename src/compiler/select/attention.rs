//! Candidates for attention.

use super::{Candidate, Problem};
use crate::ir::MatmulShape;
use crate::kernels::attention::{Config, KEYS_EACH, QUERIES_EACH, padded_columns, shared_quads};
use crate::kernels::gemm::{RIGHT, shared_tile::Tile};
use crate::kernels::{Attention, Template};
use crate::target::{Family, Target};

impl Problem<'_> {
    pub fn attention_candidates(self, attention: &Attention) -> Vec<Candidate> {
        let (output, scores) =
            (self.arrangement(attention.output), attention.scores.map(|it| self.arrangement(it)));
        let candidate =
            |tile: Tile| self.streaming(Template::Attention(Config { tile, output, scores }), tile.threads());
        tile(attention.output.shape(self.group.graph), self.target).map(candidate).into_iter().collect()
    }
}

/// Whether the kernel suits `[queries, keys] x [keys, columns]` on the target.
pub fn suits_attention(shape: MatmulShape, target: &Target) -> bool {
    let Some(tile) = tile(shape, target) else { return false };

    target.family == Family::Gpu
        && shape.rows >= 32
        && (16..=1 << 15).contains(&shape.depth)
        && padded_columns(shape, tile) <= 2 * tile.lines[RIGHT]
        && 16 * shared_quads(shape, tile) <= target.capabilities.shared_memory_bytes as usize
}

/// The widest workgroup that has enough queries, and leaves some work for each part of the device.
fn tile(shape: MatmulShape, target: &Target) -> Option<Tile> {
    let sharers = target.capabilities.subgroup_size().filter(|&lanes| lanes >= 4)?.min(8) as usize;
    let queries_of = |threads: usize| threads / sharers * QUERIES_EACH;
    let (mut threads, fewest) =
        (super::one_workgroup_size(target), target.capabilities.subgroup_size()?.max(64) as usize);
    while threads > fewest
        && (queries_of(threads) >= 2 * shape.rows
            || shape.batch * shape.rows.div_ceil(queries_of(threads)) < target.costs.compute_units as usize)
    {
        threads /= 2;
    }
    let lines = [queries_of(threads), sharers * KEYS_EACH];
    Some(Tile { lines, depth: 8, quads: [QUERIES_EACH / 4, KEYS_EACH / 4] })
}
