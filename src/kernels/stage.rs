//! The parts of a kernel that does the work of several: a bundle, or a persistent kernel.

use super::{BufferId, Task};

pub enum Stage<'a> {
    Task(&'a Task<'a>),
    Copy {
        from: BufferId,
        to: BufferId,
        bytes: u64,
    },
    Loop(Loop<'a>),
    /// An index that is out of range takes the last branch.
    Case {
        index: BufferId,
        branches: Vec<Vec<Stage<'a>>>,
    },
}

pub struct Loop<'a> {
    pub condition: Vec<Stage<'a>>,
    pub predicate: BufferId,
    pub body: Vec<Stage<'a>>,
    /// The fuel that one trip takes, without its inner loops.
    pub trip_fuel: u32,
}

impl<'a> Stage<'a> {
    /// Itself, and all that is inside it.
    pub fn walk(&self) -> Vec<&Self> {
        let inner: Vec<_> = match self {
            Self::Loop(it) => it.condition.iter().chain(&it.body).collect(),
            Self::Case { branches, .. } => branches.iter().flatten().collect(),
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::walk)).collect()
    }

    pub fn written(&self) -> Vec<BufferId> {
        let own = |stage: &Self| match *stage {
            Self::Task(task) => task.written().collect(),
            Self::Copy { to, .. } => vec![to],
            _ => Vec::new(),
        };
        self.walk().into_iter().flat_map(own).collect()
    }

    /// Counts one trip of each loop.
    pub fn flops(&self) -> u64 {
        self.walk().into_iter().map(|stage| if let Self::Task(task) = stage { task.flops() } else { 0 }).sum()
    }

    pub fn loop_count(&self) -> u32 {
        self.walk().into_iter().filter(|stage| matches!(stage, Self::Loop(_))).count() as u32
    }
}
