//! Candidates for flash attention: a tiling, and a split of the keys.
//!
//! Twelve heads of 128 queries are 12 to 48 workgroups, too few for 132 units, so their keys are split.

mod cooperative;
mod shared_tile;
mod subgroup_tile;

use super::estimate::TiledWork;
use super::{Candidate, Feedback, Problem};
use crate::ir::{Element, MatmulShape, NodeId, Op};
use crate::kernels::Template;
use crate::kernels::attention::{Config, Tiling};
use crate::kernels::gemm::{Arrangement, Oriented, RIGHT, Split};
use crate::target::{Family, Target};

/// The instructions that turn a logit into a weight.
const SOFTMAX: usize = 30;
/// Each tile of the values' columns computes the scores again.
const WIDEST_VALUES: usize = 512;
/// A shorter softmax is little to store. But it takes three kernels, so where sizes vary it is fused too.
const FEWEST_KEYS: usize = 16;
/// With more queries than this, threads gain by sharing keys through shared memory.
const FEW_QUERIES: usize = 8;

/// Whether a template suits `[queries, keys] x [keys, columns]` better than two products and a softmax.
pub fn suits_flash_attention(shape: MatmulShape, target: &Target, feedback: &Feedback) -> bool {
    // As for GEMM, SwiftShader takes gigabytes to compile the CPU family's tile.
    let compiles = target.family == Family::Gpu || target.capabilities.max_texels > 0;
    compiles
        && widest_subgroup(target).is_some()
        && shape.columns <= WIDEST_VALUES
        && shape.depth >= if feedback.sizes_vary { 2 } else { FEWEST_KEYS }
        // Its candidates are alike, so for a driver that refuses one the next simpler thing is not to fuse.
        && !feedback.refused.iter().any(|label| label.contains(" by flash-attention "))
}

/// The most threads that can share a query, for they must lie in one subgroup.
fn widest_subgroup(target: &Target) -> Option<usize> {
    let sizes = target.capabilities.subgroup_sizes.iter().map(|&size| size as usize);
    let fills_a_workgroup = |&size: &usize| {
        let threads = if target.family == Family::Gpu { size.max(64) } else { size };
        threads <= super::one_workgroup_size(target)
            && threads / size <= target.capabilities.max_workgroup_subgroups as usize
    };
    sizes.filter(|&size| size >= 4).filter(fills_a_workgroup).max()
}

/// One attention on a target, with the instructions that its fused parts take.
#[derive(Clone, Copy)]
struct Attention<'a> {
    problem: Problem<'a>,
    output: Arrangement,
    scores: Option<Arrangement>,
    shape: MatmulShape,
    /// The length of a query, or zero where the kernel does not compute the scores.
    width: usize,
    /// For one element of the queries, of the keys and of the values.
    load_instructions: [f64; 3],
    logit_instructions: usize,
    epilogue_instructions: usize,
    is_masked: bool,
}

/// A tiling, and one thread's work for one tile of keys.
struct Turn {
    tiling: Tiling,
    workgroup_size: usize,
    /// Set where the tiling works at just one subgroup size.
    subgroup_size: Option<u32>,
    /// The threads that have one tile, and the totals that each stores at a time.
    threads: usize,
    stored: usize,
    instructions: f64,
    code_size: usize,
    waits: usize,
}

impl Problem<'_> {
    pub fn attention_candidates(self, node: NodeId, scores: Option<Oriented>) -> Vec<Candidate> {
        let (graph, output) = (self.group.graph, self.arrangement(Oriented::as_written(node)));
        let (operands, scores) = (&graph.node(node).operands, scores.map(|scores| self.arrangement(scores)));
        let [queries, keys] = scores.map_or([0.0; 2], |scores| self.panel_instructions(scores));
        let attention = Attention {
            problem: self,
            output,
            scores,
            shape: self.planned_shape(output.product),
            width: scores.map_or(0, |scores| scores.split.depth),
            load_instructions: [queries, keys, self.panel_instructions(output)[RIGHT]],
            logit_instructions: self.element_instructions(&[operands[0], operands[2], operands[3]]),
            epilogue_instructions: self.epilogue_instructions(),
            is_masked: !matches!(graph.op(operands[2]), Op::Splat(_)),
        };
        let mut candidates = attention.candidates();
        // Skipping ends in a loop over all the keys, which may be over a driver's limit.
        if attention.is_masked && self.target.quirks.iteration_limit.is_some() {
            candidates.extend(Attention { is_masked: false, ..attention }.candidates());
        }
        candidates
    }
}

impl Attention<'_> {
    fn candidates(self) -> Vec<Candidate> {
        let problem = self.problem;
        if problem.on_cpu() {
            let turn = self.cpu_subgroup_tile();
            let jobs = self.shape.tile_count(turn.tiling.output_tile());
            let parts =
                (problem.target.costs.compute_units as usize).div_ceil(jobs).min(self.shape.depth / 1024);
            return vec![
                self.candidate(&turn, problem.split(self.output.product, parts.max(1), turn.tiling.keys())),
            ];
        }
        let ranked = |turns: Vec<Turn>| {
            let with_splits = turns.iter().flat_map(|turn| {
                problem.with_best_split(self.output.product, turn.tiling.keys(), |split| {
                    self.candidate(turn, split)
                })
            });
            problem.cheapest_first(with_splits.collect())
        };
        let mut scalar = self.subgroup_tiles();
        if self.shape.rows > FEW_QUERIES {
            scalar.extend(self.shared_tiles());
            return self.cooperative_tiles().into_iter().chain([scalar]).flat_map(ranked).collect();
        }
        // The estimates count on the cache. Queries that go together are sure to read each key once.
        let (together, apart) =
            scalar.into_iter().partition(|turn| turn.tiling.output_tile()[0] >= self.shape.rows);
        [together, apart].into_iter().flat_map(ranked).collect()
    }

    fn candidate(self, turn: &Turn, split: Split) -> Candidate {
        let (problem, output) = (self.problem, Arrangement { split, ..self.output });
        let epilogue_quads = problem.epilogue_quads(split, turn.stored / 4);
        let attention = Config {
            output,
            scores: self.scores,
            tiling: turn.tiling,
            skips: self.is_masked,
            epilogue_quads,
        };
        let mut config = problem.config(Template::Attention(attention), turn.workgroup_size);
        config.dialect.subgroup_size = turn.subgroup_size.or(config.dialect.subgroup_size);
        let cost = problem.tiled_cost(&self.work(turn, &attention));
        problem.with_parts_combined(vec![(config, cost)], output, Template::MergeAttention(attention))
    }

    fn work(self, turn: &Turn, config: &Config) -> TiledWork {
        let (graph, shape) = (
            self.problem.group.graph,
            self.problem.planned_parts(config.output.product, config.output.split),
        );
        let (tile @ [queries, columns], keys) = (turn.tiling.output_tile(), turn.tiling.keys());
        let (turns, tiles_each) = (shape.depth.div_ceil(keys), turn.workgroup_size / turn.threads);
        let element_bytes = graph.ty(config.output.product.operands(graph)[RIGHT]).element.bytes();
        let store = queries * columns * self.epilogue_instructions / turn.threads;
        TiledWork {
            workgroups: shape.tile_count(tile).div_ceil(tiles_each),
            threads: turn.workgroup_size,
            instructions: turns as f64 * turn.instructions + store as f64,
            code_size: turn.code_size + 4 * config.epilogue_quads * self.epilogue_instructions,
            waits: turns * turn.waits,
            bytes: tiles_each * turns * keys * (self.width + columns) * element_bytes,
            element: Element::F32,
        }
    }

    /// The instructions for this many logits of one query, and to rescale this many of its totals.
    fn softmax_instructions(self, keys: usize, totals: usize) -> usize {
        keys * (self.logit_instructions + SOFTMAX) + 2 * SOFTMAX + totals
    }

    fn has_subgroups(self, threads: usize, least: usize) -> bool {
        threads <= self.problem.widest_workgroup()
            && !self.problem.subgroup_sizes_dividing(threads, least).is_empty()
    }

    fn fits_shared_memory(self, bytes: usize) -> bool {
        bytes <= self.problem.target.capabilities.shared_memory_bytes as usize
    }
}
