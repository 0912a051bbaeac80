//! Chooses how each group is computed, as a value that dumps show and tests check.
//!
//! Each kind of group lists its candidates, best first by the cost model. The first that fits the device
//! is taken: a dry run of its template counts registers and loop trips.

mod attention;
mod gemm;
mod gemv;
mod reduce;
mod simple;
mod workgroups;

use rustc_hash::{FxHashMap, FxHashSet};

pub use attention::suits_attention;
pub use gemm::is_tiled;
pub use workgroups::one_workgroup_size;

use super::nest::Nest;
use crate::kernels::teams::Team;
use crate::kernels::{self, Anchor, Config, Group, Task, Template};
use crate::spirv::Dialect;
use crate::target::{Cost, Target};

/// What the device itself has shown, which overrules the cost model.
#[derive(Clone, Debug, Default)]
pub struct Feedback {
    /// For each tuning key, the names of the candidates that were timed, fastest first.
    pub rankings: FxHashMap<String, Vec<String>>,
    /// The labels of the dispatches whose kernels the driver would not build.
    pub refused: FxHashSet<String>,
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

/// A group on a target.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub group: &'a Group<'a>,
    pub target: &'a Target,
}

pub fn select<'g>(groups: Nest<'g, Group<'g>>, target: &Target, _: &Feedback) -> Nest<'g, Selection<'g>> {
    groups.map(&|group| {
        let problem = Problem { group: &group, target };
        let mut candidates = problem.candidates();
        let fits = |candidate: &Candidate| {
            target.quirks.iteration_limit.is_none_or(|limit| {
                kernels::measure(&Task::detached(&group, candidate.kernels[0].0), target).loop_trips
                    <= limit.into()
            })
        };
        let candidate = candidates.swap_remove(candidates.iter().position(fits).unwrap_or(0));
        Selection { group, candidate }
    })
}

/// The nearest configuration that a persistent kernel can take as a stage: its threads never cooperate.
pub fn for_one_workgroup(group: &Group<'_>, config: Config, target: &Target) -> Config {
    let template = match config.template {
        Template::Reduce(reduce) => Template::Reduce(kernels::reduce::Config { team: Team::SOLO, ..reduce }),
        Template::Gemm(gemm) => Template::Gemm(Problem { group, target }.gemm_without_teams(gemm)),
        template => template,
    };
    Config { template, workgroup_size: one_workgroup_size(target), ..config }
}

impl Problem<'_> {
    /// Best first.
    pub fn candidates(self) -> Vec<Candidate> {
        match &self.group.anchor {
            Anchor::Elementwise => self.map_candidates(),
            Anchor::Single(_) => self.single_candidates(),
            Anchor::Rows { rows, columns, reductions } => self.reduce_candidates(*rows, *columns, reductions),
            Anchor::Matmul(node) => self.gemm_candidates(*node),
            Anchor::Attention(attention) => self.attention_candidates(attention),
        }
    }

    /// One kernel that goes at the pace of its arithmetic or of its memory.
    fn streaming(self, template: Template, workgroup_size: usize) -> Candidate {
        let (group, costs) = (self.group, &self.target.costs);
        let cost = costs.operations(group.flops, group.slowest_element).max(costs.bytes(group.bytes()));
        Candidate {
            kernels: vec![(Config { template, workgroup_size, dialect: Dialect::usual(self.target) }, cost)],
        }
    }
}

impl Problem<'_> {
    pub fn tuning_key(self) -> Option<String> {
        let Anchor::Matmul(node) = self.group.anchor else { return None };
        let shape = kernels::gemm::Oriented { node, transposed: false }.shape(self.group.graph);
        (shape.multiplications() >= 1 << 24).then(|| shape.to_string())
    }

    pub fn contenders(self) -> Vec<Candidate> {
        self.candidates()
    }
}

impl Candidate {
    pub fn name(&self) -> String {
        self.kernels.iter().map(|(config, _)| config.to_string()).collect::<Vec<_>>().join("; ")
    }
}
