//! Candidates for flash attention: a tile of queries and keys, the columns of a thread, and a split of the keys.
//!
//! Twelve heads of 128 queries are 12 to 48 workgroups, too few for 132 units, so their keys are split.

use super::estimate::TiledWork;
use super::gpu_tiles::Step;
use super::{Candidate, Feedback, Problem};
use crate::ir::{Element, MatmulShape, NodeId};
use crate::kernels::Template;
use crate::kernels::attention::{Config, KEYS_PER_PASS};
use crate::kernels::gemm::shared_tile::Tile;
use crate::kernels::gemm::{Arrangement, LEFT, Oriented, RIGHT};
use crate::target::{Family, Target};

const MOST_SHARERS: usize = 8;
const SCORES_DEPTH: usize = 8;
/// The instructions that turn a logit into a weight.
const SOFTMAX: usize = 30;

/// Whether the template suits `[queries, keys] x [keys, columns]` better than two products and a softmax.
pub fn suits_flash_attention(shape: MatmulShape, target: &Target, feedback: &Feedback) -> bool {
    target.family == Family::Gpu
        && sharers(target).is_some_and(|sharers| shape.columns <= 16 * sharers)
        && shape.rows >= 32
        && (16..=1 << 15).contains(&shape.depth)
        // Its candidates are alike, so for a driver that refuses one the next simpler thing is not to fuse.
        && !feedback.refused.iter().any(|label| label.contains(" by flash-attention "))
}

/// The threads that share a query, which must lie in one subgroup.
fn sharers(target: &Target) -> Option<usize> {
    let sizes = target.capabilities.subgroup_sizes.iter().map(|&size| size as usize);
    let fills_a_workgroup = |&size: &usize| {
        let threads = size.max(64);
        threads <= super::one_workgroup_size(target)
            && threads / size <= target.capabilities.max_workgroup_subgroups as usize
    };
    sizes.filter(|&size| size >= 4).filter(fills_a_workgroup).max().map(|size| size.min(MOST_SHARERS))
}

impl Problem<'_> {
    pub fn attention_candidates(self, node: NodeId, scores: Option<Oriented>) -> Vec<Candidate> {
        let output = self.arrangement(Oriented { node, transposed: false });
        let scores = scores.map(|scores| self.arrangement(scores));
        let shape = output.product.shape(self.group.graph);
        let sizes =
            (self.panel_sizes(output), scores.map(|scores| self.panel_sizes(scores)), self.epilogue_size());
        let logit_size = self.element_size(&output.product.operands(self.group.graph)[..1]);

        let mut candidates = Vec::new();
        for tile in self.attention_tiles() {
            let sharers = tile.threads_along(RIGHT);
            let widest = shape.columns.div_ceil(4 * sharers) * 4;
            for columns_each in
                [widest, 8, 4].into_iter().enumerate().filter(|&(at, it)| at == 0 || it < widest)
            {
                candidates.extend(self.with_best_split(shape.depth, tile.lines[RIGHT], |split| {
                    let (output, columns_each) = (Arrangement { split, ..output }, columns_each.1);
                    let epilogue_quads = self.epilogue_quads(split, columns_each);
                    let config = Config { output, scores, tile, columns_each, epilogue_quads };
                    let cost = self.tiled_cost(&self.attention_work(&config, sizes, logit_size));
                    let kernel = (self.config(Template::Attention(config), tile.threads()), cost);
                    self.with_parts_combined(vec![kernel], output, Template::MergeAttention)
                }));
            }
        }
        candidates.retain(|candidate| match candidate.kernels[0].0.template {
            Template::Attention(it) => {
                16 * it.shared_quads() <= self.target.capabilities.shared_memory_bytes as usize
            }
            _ => false,
        });
        self.cheapest_first(candidates)
    }

    fn attention_tiles(self) -> Vec<Tile> {
        let Some(sharers) = sharers(self.target) else { unreachable!("attention needs subgroups") };
        let has_subgroups = |&threads: &usize| {
            threads <= self.widest_workgroup() && !self.sizes_dividing(threads, sharers).is_empty()
        };
        let tiles_of = |threads: usize| {
            [(2, SCORES_DEPTH), (1, SCORES_DEPTH), (1, 1)].map(|(key_quads, unroll)| Tile {
                lines: [4 * threads / sharers, 4 * key_quads * sharers],
                depth: SCORES_DEPTH,
                quads: [1, key_quads],
                unroll,
            })
        };
        [256, 128, 64].into_iter().filter(has_subgroups).flat_map(tiles_of).collect()
    }

    fn attention_work(
        self,
        config: &Config,
        (output_sizes, scores_sizes, epilogue_size): ([f64; 2], Option<[f64; 2]>, usize),
        logit_size: usize,
    ) -> TiledWork {
        let (graph, tile, threads) = (self.group.graph, config.tile, config.tile.threads());
        let shape = config.output.split.of(config.output.product.shape(graph));
        let (keys, [_, width]) = (tile.lines[RIGHT], config.output_tile());
        let depth = config.scores.map_or(0, |scores| scores.split.depth);
        let (steps, passes) = (depth.div_ceil(tile.depth), config.keys_each() / KEYS_PER_PASS);

        // For one tile of keys.
        let scores = Step::of_outer_products([4, config.keys_each()], tile.depth, tile.unroll);
        let fetch = |side: usize| {
            scores_sizes
                .map_or(0.0, |sizes| (tile.lines[side] * tile.depth).div_ceil(threads) as f64 * sizes[side])
        };
        let softmax = 4 * (config.keys_each() * (logit_size + SOFTMAX) + SOFTMAX + config.columns_each);
        let values = Step::of_outer_products([4, config.columns_each], keys / passes, tile.unroll);
        let fetch_values = (keys * width).div_ceil(threads) as f64 * output_sizes[RIGHT];
        let instructions = steps as f64 * (scores.instructions + fetch(LEFT) + fetch(RIGHT))
            + softmax as f64
            + passes as f64 * values.instructions
            + fetch_values;

        let turns = shape.depth.div_ceil(keys);
        TiledWork {
            workgroups: shape.tile_count(config.output_tile()),
            threads,
            instructions: turns as f64 * instructions + (4 * config.columns_each * epilogue_size) as f64,
            code_size: scores.code_size
                + softmax
                + values.code_size
                + 4 * config.epilogue_quads * epilogue_size,
            waits: turns * (steps + 1 + passes),
            bytes: turns * 4 * ((tile.lines[LEFT] + keys) * depth + keys * width),
            element: Element::F32,
        }
    }
}
