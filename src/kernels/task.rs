//! A task: one kernel's group and configuration, with the buffers that it reads and writes.

use std::convert::Infallible;
use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use super::decision::{Decision, GATES};
use super::{Config, Group, Scratch, Subrange, Template};
use crate::ir::{TensorType, Value};

/// The compiler's name for a piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

impl Display for BufferId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "b{}", self.0)
    }
}

#[derive(Clone)]
pub struct Task<'g> {
    pub group: &'g Group<'g>,
    pub config: Config,
    pub inputs: FxHashMap<Value, Subrange>,
    /// One for each of the group's outputs. Only its last kernel writes them.
    pub outputs: Vec<BufferId>,
    /// What the group's earlier kernels wrote, and then what this one writes.
    pub scratch: Vec<(Scratch, TensorType, BufferId)>,
    scratch_read: usize,
    /// What it decides when it stores this output, which is a single element.
    pub decision: Option<(usize, Box<Decision>)>,
}

impl<'g> Task<'g> {
    /// The tasks of a group's kernels, in order. `allocate` gives a buffer for each scratch.
    pub fn sequence<E>(
        group: &'g Group<'g>,
        configs: impl Iterator<Item = Config>,
        inputs: &FxHashMap<Value, BufferId>,
        outputs: &[BufferId],
        mut allocate: impl FnMut(&TensorType) -> Result<BufferId, E>,
    ) -> Result<Vec<Self>, E> {
        let mut scratch = Vec::new();
        let task = |config: Config| {
            let scratch_read = scratch.len();
            for (name, ty) in config.template.scratch_written(group.graph) {
                let buffer = allocate(&ty)?;
                scratch.push((name, ty, buffer));
            }
            let subranges = group.inputs.iter().map(|(&input, reads)| {
                (input, Subrange::around(inputs[&input], group.graph.ty(input), reads.positions.clone()))
            });
            let (inputs, outputs) = (subranges.collect(), outputs.to_vec());
            Ok(Self {
                group,
                config,
                inputs,
                outputs,
                scratch: scratch.clone(),
                scratch_read,
                decision: None,
            })
        };
        configs.map(task).collect()
    }

    /// As [`Self::sequence`], with made-up buffers, for a dry run.
    pub fn detached(group: &'g Group<'g>, configs: impl Iterator<Item = Config>) -> Vec<Self> {
        let mut count = 0;
        let mut fresh = || {
            count += 1;
            BufferId(count)
        };
        let inputs = group.inputs.keys().map(|&input| (input, fresh())).collect();
        let outputs: Vec<_> = group.outputs.iter().map(|_| fresh()).collect();
        let Ok(tasks) = Self::sequence(group, configs, &inputs, &outputs, |_| Ok::<_, Infallible>(fresh()));
        tasks
    }

    /// The group's arithmetic is all counted in its main kernel.
    pub fn flops(&self) -> u64 {
        match self.config.template {
            Template::Repack(..) | Template::SumParts(_) | Template::MergeAttention(_) => 0,
            _ => self.group.flops,
        }
    }

    /// Every buffer that it may read.
    pub fn read(&self) -> impl Iterator<Item = BufferId> {
        let scratch = self.scratch[..self.scratch_read].iter().map(|scratch| scratch.2);
        self.inputs.values().map(|subrange| subrange.buffer).chain(scratch)
    }

    pub fn written(&self) -> impl Iterator<Item = BufferId> {
        let scratch = &self.scratch[self.scratch_read..];
        let outputs = self.outputs.iter().copied().filter(|_| scratch.is_empty());
        scratch.iter().map(|scratch| scratch.2).chain(outputs).chain(self.decision.as_ref().map(|_| GATES))
    }
}
