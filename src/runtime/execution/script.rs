//! Turns a plan's steps into a script: the device's commands, and the host's actions between them.
//!
//! Kernels find their memory in a table of addresses, which the script lays out. The host reads and
//! writes the device's values through a mailbox, which commands copy to and from.

use std::sync::Arc;

use super::batches::Batching;
use super::slice::Slice;
use crate::error::Result;
use crate::ir::{DEVICE_CHANNEL, SEED_CHANNEL};
use crate::plan::{ALIGNMENT, Dispatch, Plan, Range, Space, Step};
use crate::runtime::collective::Exchange;
use crate::target::Costs;
use crate::vulkan::Adapter;

pub struct Script {
    pub actions: Vec<Action<Command>>,
    /// Each dispatch of the plan, once, and where its addresses are in the table.
    pub dispatches: Vec<(Dispatch, u64)>,
    pub table_bytes: u64,
    pub mailbox_bytes: Option<u64>,
    pub has_callbacks: bool,
    /// The tag of each exchange, in order.
    pub exchanges: Vec<u64>,
    pub gate_bytes: u64,
    pub costs: Costs,
    pub skips_per_read_back: u64,
}

/// The device's `Work` is a command in a script, and a segment once that has been cut.
pub enum Action<Work> {
    Device(Work),
    Repeat {
        count: u64,
        body: Vec<Self>,
    },
    /// The condition leaves its predicate in the mailbox.
    While {
        condition: Vec<Self>,
        body: Vec<Self>,
    },
    /// Goes on until the gate `running` is closed.
    Batches {
        running: Range,
        body: Vec<Self>,
        /// `body` is one of its units.
        batching: Batching,
    },
    /// The slices of a gated dispatch, which run if the host finds the gate open.
    Sliced {
        gate: Range,
        slices: Vec<Self>,
    },
    /// The index is in the mailbox.
    Case(Vec<Vec<Self>>),
    Send {
        channel: i64,
        size: usize,
    },
    Receive {
        channel: i64,
        size: usize,
    },
    Exchange(Arc<Exchange>),
}

#[derive(Clone, Copy)]
pub enum Command {
    /// With an index into [`Script::dispatches`].
    Dispatch(usize, Slice),
    /// The whole of such a dispatch, if this gate is open.
    Gated(usize, Range),
    Copy {
        from: Range,
        to: Range,
    },
    ToMailbox(Range),
    FromMailbox(Range),
    Barrier,
}

impl Command {
    pub fn is_barrier(&self) -> bool {
        matches!(self, Self::Barrier)
    }
}

type Actions = Vec<Action<Command>>;

impl Script {
    pub fn new(plan: &Plan, adapter: &Adapter) -> Result<Self> {
        plan.verify()?;
        let mut script = Self {
            actions: Vec::new(),
            dispatches: Vec::new(),
            table_bytes: 0,
            mailbox_bytes: None,
            has_callbacks: false,
            exchanges: Vec::new(),
            gate_bytes: plan.gate_bytes,
            costs: adapter.target.costs.clone(),
            skips_per_read_back: adapter.target.skips_per_read_back(),
        };
        script.actions = script.write(&plan.steps);
        Ok(script)
    }

    /// Whether the dispatch with this index opens or closes gates.
    pub fn decides(&self, index: usize) -> bool {
        let bindings = &self.dispatches[index].0.bindings;
        bindings.iter().any(|binding| binding.written && binding.range.space == Space::Gates)
    }

    /// By the cost model, with every gate open.
    pub fn nanoseconds(&self, command: Command) -> u64 {
        let work = match command {
            Command::Barrier => return 0,
            Command::Dispatch(index, slice) => {
                let dispatch = &self.dispatches[index].0;
                slice.share(dispatch, dispatch.nanoseconds)
            }
            Command::Gated(index, _) => self.dispatches[index].0.nanoseconds,
            Command::Copy { from: range, .. } | Command::ToMailbox(range) | Command::FromMailbox(range) => {
                self.costs.bytes(range.size.saturating_mul(2)).nanoseconds()
            }
        };
        work.max(self.costs.dispatch().nanoseconds())
    }

    fn write(&mut self, steps: &[Step]) -> Actions {
        let mut actions = Vec::new();
        steps.iter().for_each(|step| self.step(step, &mut actions));
        actions
    }

    fn step(&mut self, step: &Step, actions: &mut Actions) {
        match step {
            Step::Dispatch(dispatch) => {
                let index = self.dispatches.len();
                let direct = Command::Dispatch(index, Slice::whole(dispatch));
                actions
                    .push(Action::Device(dispatch.gate.map_or(direct, |gate| Command::Gated(index, gate))));
                self.dispatches.push((dispatch.clone(), self.table_bytes));
                self.table_bytes += (8 * dispatch.bindings.len() as u64).next_multiple_of(ALIGNMENT);
            }
            &Step::Copy { from, to } => actions.push(Action::Device(Command::Copy { from, to })),
            Step::Barrier => actions.push(Action::Device(Command::Barrier)),
            Step::Repeat { count, body } => {
                let mut body = self.write(body);
                body.push(Action::Device(Command::Barrier));
                actions.extend([Action::Device(Command::Barrier), Action::Repeat { count: *count, body }]);
            }
            Step::While { condition, predicate, body } => {
                let mut condition = self.write(condition);
                self.copy_to_mailbox(Range { size: 1, ..*predicate }, &mut condition);
                actions.push(Action::While { condition, body: self.write(body) });
            }
            Step::Batches { running, body } => {
                let mut body = self.write(body);
                body.push(Action::Device(Command::Barrier));
                actions.push(Action::Batches { running: *running, body, batching: Batching::SINGLE_TRIPS });
            }
            Step::Case { index, branches } => {
                self.copy_to_mailbox(Range { size: 4, ..*index }, actions);
                actions.push(Action::Case(branches.iter().map(|branch| self.write(branch)).collect()));
            }
            Step::Exchange { routes, from, to } => {
                let exchange = Exchange::new(routes, *from, *to);
                self.exchanges.push(exchange.tag);
                actions.push(Action::Exchange(exchange.into()));
            }
            &Step::Send { channel, data } => {
                self.has_callbacks = true;
                self.copy_to_mailbox(data, actions);
                actions.push(Action::Send { channel, size: data.size as usize });
            }
            &Step::Receive { channel, data } => {
                self.has_callbacks |= !matches!(channel, DEVICE_CHANNEL | SEED_CHANNEL);
                actions.push(Action::Receive { channel, size: data.size as usize });
                if self.reserve_mailbox(data) {
                    actions.extend([Command::FromMailbox(data), Command::Barrier].map(Action::Device));
                }
            }
        }
    }

    fn copy_to_mailbox(&mut self, range: Range, actions: &mut Actions) {
        if self.reserve_mailbox(range) {
            actions.extend([Command::Barrier, Command::ToMailbox(range)].map(Action::Device));
        }
    }

    /// Returns whether there is anything to copy.
    fn reserve_mailbox(&mut self, range: Range) -> bool {
        self.mailbox_bytes = self.mailbox_bytes.max(Some(range.size));
        range.size > 0
    }
}
