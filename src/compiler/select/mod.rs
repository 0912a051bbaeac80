//! Chooses how each group is computed, as a value that dumps show and tests check.
//!
//! Each kind of group lists its candidates, best first by the cost model, and the first that fits the
//! device is taken. For a large f32 product the list starts with a tile of 128x128 and 8x8 totals a thread.
//! An RTX card takes that. A Mali thread has too few registers, and gets the first tile with 4x4.

mod attention;
mod estimate;
mod fft;
mod fit;
mod gemm;
mod gemv;
mod gpu_tiles;
mod linear_algebra;
mod one_workgroup;
mod product;
mod reduce;
mod scatter;
mod simple;
mod sort;
mod varying;
mod workgroups;

use rustc_hash::{FxHashMap, FxHashSet};

pub use attention::suits_flash_attention;
pub use estimate::CACHE_SPEEDUP;
pub use fft::{FftLimits, even_factors};
pub use fit::{fits, pooling_subgroup_sizes, roomiest_subgroup_size};
pub use sort::longest_block;
pub use workgroups::one_workgroup_size;

pub use self::gemm::is_tiled;
use super::labels::{kernel_label, may_label};
use super::nest::Nest;
use super::schedule::Item;
use crate::kernels::gemm::Tiling;
use crate::kernels::{self, Anchor, Config, Group, Task, Template};
use crate::spirv::Dialect;
use crate::target::{Cost, Target};
use fit::{Fit, best_fit, may_not_fit};

/// Tuning builds and times this many candidates for each key.
const MOST_CONTENDERS: usize = 8;

/// What the runtime has seen, which overrules the cost model.
#[derive(Clone, Debug, Default)]
pub struct Feedback {
    /// For each tuning key, the names of the candidates that were timed, fastest first.
    pub rankings: FxHashMap<String, Vec<String>>,
    /// The labels of the dispatches whose kernels the driver would not build.
    pub refused: FxHashSet<String>,
    /// Whether the program is run at other sizes too, which should share its kernels.
    pub sizes_vary: bool,
}

pub struct Selection<'g> {
    pub group: Group<'g>,
    pub candidate: Candidate,
}

/// One way to compute a group.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Each is one dispatch, with its estimated time.
    pub kernels: Vec<(Config, Cost)>,
}

/// A group on a target. Each file of this module adds the methods that list one kind of candidate.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub group: &'a Group<'a>,
    pub target: &'a Target,
    pub sizes_vary: bool,
}

pub fn select<'g>(
    groups: Nest<'g, Group<'g>>,
    target: &Target,
    feedback: &Feedback,
) -> Nest<'g, Selection<'g>> {
    let sizes_vary = feedback.sizes_vary;
    groups.map(&|group| Selection {
        candidate: Problem { group: &group, target, sizes_vary }.choose(feedback),
        group,
    })
}

impl Problem<'_> {
    /// Best first, whether they fit or not.
    fn candidates(self) -> Vec<Candidate> {
        match self.group.anchor {
            Anchor::Elementwise => self.map_candidates(),
            Anchor::Single(_) => self.single_candidates(),
            Anchor::Rows { rows, columns, ref reductions } => {
                self.reduce_candidates(rows, columns, reductions)
            }
            Anchor::Fft(node) => self.fft_candidates(node),
            Anchor::Matmul(node) => self.gemm_candidates(node),
            Anchor::Attention { node, scores } => self.attention_candidates(node, scores),
        }
    }

    fn choose(self, feedback: &Feedback) -> Candidate {
        let mut candidates = self.candidates();
        if let Some(ranking) = self.tuning_key().and_then(|key| feedback.rankings.get(&key)) {
            candidates.sort_by_cached_key(|candidate| {
                let name = candidate.name();
                ranking.iter().position(|ranked| *ranked == name).unwrap_or(ranking.len())
            });
        }
        if feedback.refused.iter().any(|label| may_label(self.group, label)) {
            return self.simpler_than_refused(&candidates, feedback);
        }
        if !may_not_fit(self.target) {
            return candidates.swap_remove(0);
        }
        best_fit(candidates.iter().map(|candidate| self.fit(candidate))).candidate
    }

    /// A driver that has refused a kernel is offered only a much smaller one.
    fn simpler_than_refused(self, candidates: &[Candidate], feedback: &Feedback) -> Candidate {
        let is_refused = |fit: &Fit| {
            fit.candidate
                .configs()
                .any(|config| feedback.refused.contains(&kernel_label(self.group, &config)))
        };
        let (refused, mut others): (Vec<_>, Vec<_>) =
            candidates.iter().map(|candidate| self.fit(candidate)).partition(is_refused);
        let smallest = refused.into_iter().min_by_key(|fit| fit.instructions);
        others.retain(|fit| smallest.as_ref().is_none_or(|it| 4 * fit.instructions <= 3 * it.instructions));
        match smallest {
            // The caller then sees the same refusal twice, and gives up.
            Some(fit) if others.is_empty() => fit.candidate,
            _ => best_fit(others.into_iter()).candidate,
        }
    }

    /// The candidates that tuning times: the best by the cost model of those that fit.
    pub fn contenders(self) -> Vec<Candidate> {
        let (candidates, mut names) = (self.candidates(), FxHashSet::default());
        let distinct = candidates.iter().filter(|candidate| names.insert(candidate.name()));
        let fitting = distinct.map(|candidate| self.fit(candidate)).filter(|fit| fit.excess == 0);
        fitting.map(|fit| fit.candidate).take(MOST_CONTENDERS).collect()
    }

    /// With the driver's usual subgroups, which [`Self::fit`] may change.
    fn config(self, template: Template, workgroup_size: usize) -> Config {
        let sizes_vary = self.sizes_vary && template.can_vary_sizes();
        Config { template, workgroup_size, dialect: Dialect::usual(self.target), sizes_vary }
    }

    /// One kernel that goes at the pace of its arithmetic or of its memory.
    fn streaming(self, template: Template, workgroup_size: usize) -> Candidate {
        Candidate { kernels: vec![(self.config(template, workgroup_size), self.streaming_cost())] }
    }
}

impl Candidate {
    pub fn configs(&self) -> impl Iterator<Item = Config> {
        self.kernels.iter().map(|&(config, _)| config)
    }

    /// Its kernels' tasks, each with its cost.
    pub fn items<'g>(&self, tasks: Vec<Task<'g>>) -> impl Iterator<Item = Item<'g>> {
        tasks.into_iter().zip(&self.kernels).map(|(task, &(_, cost))| Item::Kernel(task, cost))
    }

    /// What tells it from the group's other candidates, and is the same for groups of nearly its shape.
    pub fn name(&self) -> String {
        let names = self.configs().filter_map(|config| match config.template {
            Template::Gemm(kernels::gemm::Config { tiling: Tiling::Subgroup(mut tile), .. }) => {
                tile.rows = tile.rows.next_power_of_two();
                Some(Tiling::Subgroup(tile).to_string())
            }
            Template::Gemm(it) => Some(it.tiling.to_string()),
            Template::Attention(it) => Some(it.tiling.to_string()),
            Template::SumParts(_) | Template::MergeAttention(_) => Some("split".to_owned()),
            _ => None,
        });
        names.collect::<Vec<_>>().join(", ")
    }
}
