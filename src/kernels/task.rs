//! A task: one kernel's group and configuration, with the buffers that it reads and writes.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use super::{Config, Group, Subrange};
use crate::ir::Value;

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
    /// One for each of the group's outputs.
    pub outputs: Vec<BufferId>,
}

impl<'g> Task<'g> {
    /// A task outside any program. Its inputs, and then its outputs, have buffers numbered from zero.
    pub fn detached(group: &'g Group<'g>, config: Config) -> Self {
        let mut buffers = (0..).map(BufferId);
        let inputs = group.inputs.keys().copied().zip(buffers.by_ref()).collect();
        Self::new(group, config, &inputs, buffers.take(group.outputs.len()).collect())
    }

    pub fn new(
        group: &'g Group<'g>,
        config: Config,
        inputs: &FxHashMap<Value, BufferId>,
        outputs: Vec<BufferId>,
    ) -> Self {
        let subranges = group.inputs.iter().map(|(&input, reads)| {
            (input, Subrange::around(inputs[&input], group.graph.ty(input), reads.positions.clone()))
        });
        Self { group, config, inputs: subranges.collect(), outputs }
    }

    pub fn flops(&self) -> u64 {
        self.group.flops
    }

    pub fn read(&self) -> impl Iterator<Item = BufferId> {
        self.inputs.values().map(|subrange| subrange.buffer)
    }

    pub fn written(&self) -> impl Iterator<Item = BufferId> {
        self.outputs.iter().copied()
    }
}
