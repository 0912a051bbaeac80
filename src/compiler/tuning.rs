//! Trials: a real group of the program as plans of its own, one for each candidate, for a caller to time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::bufferize::Buffers;
use super::schedule::{Role, Schedule};
use super::select::{Candidate, Feedback, Problem};
use super::{emit, fuse, memory, prepare};
use crate::error::Result;
use crate::ir::{MemoryKind, Port, Program, Signature, Value};
use crate::kernels::Task;
use crate::plan::Plan;
use crate::target::Target;

/// A trial needs memory of its own for all that the group reads and writes.
const MOST_BYTES: u64 = 1 << 29;

pub struct Trial<'a> {
    /// Groups with one key are alike enough to share a ranking.
    pub key: String,
    problem: Problem<'a>,
}

/// Visits one trial for each key among the groups that are worth timing.
pub fn for_each_trial(program: &Program, target: &Target, visit: &mut dyn FnMut(&Trial<'_>)) -> Result<()> {
    let graph = prepare(program, target, &Feedback::default(), &mut |_, _| Ok(()))?;
    let (groups, mut seen) = (fuse::fuse(&graph), FxHashSet::default());
    for group in groups.all_groups() {
        let (problem, stored) =
            (Problem { group, target, sizes_vary: false }, group.inputs.keys().chain(&group.outputs));
        let bytes: u64 = stored.map(|&value| group.graph.ty(value).bytes()).sum();
        if let Some(key) = problem.tuning_key().filter(|key| bytes <= MOST_BYTES && seen.insert(key.clone()))
        {
            visit(&Trial { key, problem });
        }
    }
    Ok(())
}

impl Trial<'_> {
    /// With each candidate's name. All have one signature, and any arguments will do.
    pub fn plans(&self) -> Result<Vec<(String, Plan)>> {
        let plan = |candidate: Candidate| Ok((candidate.name(), self.plan(&candidate)?));
        self.problem.contenders().into_iter().map(plan).collect()
    }

    fn plan(&self, candidate: &Candidate) -> Result<Plan> {
        let Problem { group, target, .. } = self.problem;
        let port = |&value: &Value| Port { ty: group.graph.ty(value).clone(), memory: MemoryKind::Device };
        let signature = Signature {
            parameters: group.inputs.keys().map(port).collect(),
            results: group.outputs.iter().map(port).collect(),
            ..Signature::default()
        };
        let (mut buffers, mut inputs, mut outputs) = (Buffers::new(target), FxHashMap::default(), Vec::new());
        for (index, &input) in group.inputs.keys().enumerate() {
            inputs.insert(input, buffers.add(group.graph.ty(input), Role::Argument(index))?);
        }
        for (index, port) in signature.results.iter().enumerate() {
            outputs.push(buffers.add(&port.ty, Role::Result { index, is_spare: false })?);
        }
        let tasks = Task::sequence(group, candidate.configs(), &inputs, &outputs, |ty| {
            buffers.add(ty, Role::Temporary)
        })?;
        let schedule = Schedule { buffers: buffers.all, items: candidate.items(tasks).collect() };
        emit::emit(memory::allocate(&schedule, target), &signature, target)
    }
}
