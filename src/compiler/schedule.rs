//! A schedule: the whole program as kernels, copies and control flow over buffers that have no address yet.

use std::sync::Arc;

use crate::ir::{Literal, Location, Packing, Routes};
use crate::kernels::stage::{self, Stage};
use crate::kernels::{BufferId, Task, bundle, persistent};
use crate::target::Cost;

pub struct Schedule<'g> {
    pub buffers: Vec<Buffer>,
    pub items: Vec<Item<'g>>,
}

pub struct Buffer {
    pub bytes: u64,
    pub role: Role,
}

pub enum Role {
    Argument(usize),
    /// A spare result is device memory that holds nothing until the program writes it.
    Result {
        index: usize,
        is_spare: bool,
    },
    Temporary,
    Constant(Literal, Packing),
}

pub enum Item<'g> {
    /// With the cost model's estimate of its time.
    Kernel(Task<'g>, Cost),
    Copy {
        from: BufferId,
        to: BufferId,
    },
    /// Kernels and copies that do not depend on each other, in one dispatch.
    Bundle(Vec<Item<'g>>, bundle::Config),
    Loop(Loop<'g>),
    Case {
        index: BufferId,
        branches: Vec<Vec<Item<'g>>>,
    },
    Send {
        channel: i64,
        data: BufferId,
    },
    Receive {
        channel: i64,
        data: BufferId,
    },
    Exchange {
        routes: Arc<Routes>,
        from: BufferId,
        to: BufferId,
    },
}

pub struct Loop<'g> {
    /// The number of trips, where it is known before the loop starts.
    pub trips: Option<u64>,
    /// Whether its trips may run at once. It then has no condition, and its first state counts them.
    pub is_parallel: bool,
    pub condition: Vec<Item<'g>>,
    pub predicate: BufferId,
    pub body: Vec<Item<'g>>,
    pub location: Location,
    /// The buffers that a trip changes for the next. The others that it writes are its own.
    pub state: Vec<BufferId>,
    /// Inside a persistent kernel, the time and the fuel that one trip takes, without its inner loops.
    pub trip_cost: Cost,
    pub trip_fuel: u32,
    /// Set when the loop is one kernel.
    pub persistent: Option<Persistent>,
}

pub struct Persistent {
    pub config: persistent::Config,
    /// The time of one dispatch.
    pub cost: Cost,
    /// How many dispatches are enough, if that is known. Otherwise the host asks after each.
    pub dispatches: Option<u64>,
}

impl Persistent {
    /// What the kernel needs from its first dispatch to its last.
    pub fn own_buffers(&self) -> Vec<BufferId> {
        let copies =
            self.config.parallel.iter().flat_map(|it| it.copies.values().map(|copies| copies.buffer));
        [self.config.stopped_at].into_iter().chain(self.config.saved_frame).chain(copies).collect()
    }
}

impl<'g> Item<'g> {
    pub fn task(&self) -> Option<&Task<'g>> {
        if let Self::Kernel(task, _) = self { Some(task) } else { None }
    }

    /// What it reads and what it writes, unless it is control flow or a transfer.
    pub fn accesses(&self) -> Option<[Vec<BufferId>; 2]> {
        match self {
            Self::Kernel(task, _) => {
                let updated = task.written().take(task.group.root_node().destinations().len());
                Some([task.read().chain(updated).collect(), task.written().collect()])
            }
            &Self::Copy { from, to } => Some([vec![from], vec![to]]),
            Self::Bundle(members, _) => {
                let all: Vec<_> = members.iter().filter_map(Self::accesses).collect();
                Some([0, 1].map(|kind| all.iter().flat_map(|accesses| accesses[kind].clone()).collect()))
            }
            _ => None,
        }
    }
}

impl Loop<'_> {
    pub fn as_stage(&self, buffers: &[Buffer]) -> Option<Stage<'_>> {
        let (condition, body) = (as_stages(&self.condition, buffers)?, as_stages(&self.body, buffers)?);
        Some(Stage::Loop(stage::Loop {
            condition,
            predicate: self.predicate,
            body,
            trip_fuel: self.trip_fuel,
        }))
    }
}

/// The items as parts of one kernel, unless they talk to the host.
pub fn as_stages<'a>(items: &'a [Item<'_>], buffers: &[Buffer]) -> Option<Vec<Stage<'a>>> {
    let stages = items.iter().map(|item| match item {
        Item::Kernel(task, _) => Some(Stage::Task(task)),
        &Item::Copy { from, to } => Some(Stage::Copy { from, to, bytes: buffers[to.0].bytes }),
        Item::Loop(it) => it.as_stage(buffers),
        Item::Case { index, branches } => {
            let branches = branches.iter().map(|branch| as_stages(branch, buffers));
            Some(Stage::Case { index: *index, branches: branches.collect::<Option<_>>()? })
        }
        _ => None,
    });
    stages.collect()
}
