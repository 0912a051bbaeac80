//! Turns a plan into segments, each one command buffer, and the host's actions between them.
//!
//! A segment's cost is bounded, so that no submission runs long enough for a desktop's watchdog. The
//! host reads and writes the device's values through a mailbox, which commands copy to and from.

use super::engine::Lane;
use crate::error::{Result, ensure};
use crate::plan::{ALIGNMENT, Constant, Dispatch, Plan, Range, Space, Step};
use crate::vulkan::DeviceKind;

/// Every command costs at least this share of a submission.
const MAX_COMMANDS: u64 = 1024;
/// Beyond this many submissions the driver may block, so the caller's thread does not make them.
const MAX_DIRECT_SUBMISSIONS: u64 = 16;
const COST_OF_COPYING_A_BYTE: u64 = 16;

#[derive(Default)]
pub struct Script {
    pub actions: Vec<Action>,
    pub segments: Vec<Segment>,
    /// Each dispatch of the plan, once, and where its addresses are in the table.
    pub dispatches: Vec<(Dispatch, u64)>,
    pub table_bytes: u64,
    pub mailbox_bytes: Option<u64>,
    /// Whether a segment can be submitted again before it has finished.
    pub repeats: bool,
    /// In arithmetic operations.
    pub submission_limit: u64,
    has_callbacks: bool,
    cost: u64,
}

pub enum Action {
    Run(usize),
    Repeat {
        count: u64,
        body: Vec<Action>,
    },
    /// The condition leaves its predicate in the mailbox.
    While {
        condition: Vec<Action>,
        body: Vec<Action>,
    },
    /// The index is in the mailbox.
    Case(Vec<Vec<Action>>),
    Send {
        channel: i64,
        size: usize,
    },
    Receive {
        channel: i64,
        size: usize,
    },
}

#[derive(Default)]
pub struct Segment {
    pub commands: Vec<Command>,
    pub cost: u64,
    /// The memory that its commands name directly, and not through the table.
    pub baked: Vec<Space>,
}

#[derive(Clone, Copy)]
pub enum Command {
    Dispatch(usize),
    Copy { from: Range, to: Range },
    ToMailbox(Range),
    FromMailbox(Range),
    Barrier,
}

enum Item {
    Command(Command),
    Action(Action),
}

impl Script {
    pub fn new(plan: &Plan, kind: DeviceKind) -> Result<Self> {
        let submission_limit = if kind == DeviceKind::DiscreteGpu { 100 << 30 } else { 20 << 30 };
        let mut builder = Builder { plan, script: Self { submission_limit, ..Self::default() } };
        let actions = builder.block(&plan.steps, None)?;
        Ok(Self { cost: builder.script.cost_of(&actions), actions, ..builder.script })
    }

    pub fn lane(&self) -> Lane {
        if self.has_callbacks {
            Lane::Callbacks
        } else if self.mailbox_bytes.is_some() || self.cost > MAX_DIRECT_SUBMISSIONS * self.submission_limit {
            Lane::Worker
        } else {
            Lane::Direct
        }
    }

    fn cost_of(&self, actions: &[Action]) -> u64 {
        let cost = |action: &Action| match action {
            Action::Run(segment) => self.segments[*segment].cost,
            Action::Repeat { count, body } => self.cost_of(body).saturating_mul(*count),
            _ => 0,
        };
        actions.iter().map(cost).fold(0, u64::saturating_add)
    }
}

struct Builder<'a> {
    plan: &'a Plan,
    script: Script,
}

impl Builder<'_> {
    /// The steps, and then a copy of `posted` into the mailbox.
    fn block(&mut self, steps: &[Step], posted: Option<Range>) -> Result<Vec<Action>> {
        let mut items = self.items(steps)?;
        if let Some(range) = posted {
            self.post(range, &mut items)?;
        }
        Ok(self.pack(items))
    }

    fn items(&mut self, steps: &[Step]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        steps.iter().try_for_each(|step| self.step(step, &mut items))?;
        Ok(items)
    }

    fn step(&mut self, step: &Step, items: &mut Vec<Item>) -> Result<()> {
        match step {
            Step::Dispatch(dispatch) => items.push(Item::Command(self.dispatch(dispatch)?)),
            &Step::Copy { from, to } => {
                self.check(from, false)?;
                self.check(Range { size: from.size, ..to }, true)?;
                items.push(Item::Command(Command::Copy { from, to }));
            }
            Step::Barrier => items.push(Item::Command(Command::Barrier)),
            Step::Repeat { count, body } => self.repeat(*count, body, items)?,
            Step::While { condition, predicate, body } => {
                let condition = self.block(condition, Some(Range { size: 1, ..*predicate }))?;
                items.push(Item::Action(Action::While { condition, body: self.block(body, None)? }));
            }
            Step::Case { index, branches } => {
                ensure!(!branches.is_empty(), Internal, "the plan has a case with no branch");
                self.post(Range { size: 4, ..*index }, items)?;
                let branches = branches.iter().map(|branch| self.block(branch, None));
                items.push(Item::Action(Action::Case(branches.collect::<Result<_>>()?)));
            }
            &Step::Send { channel, data } => {
                self.script.has_callbacks = true;
                self.post(data, items)?;
                items.push(Item::Action(Action::Send { channel, size: data.size as usize }));
            }
            &Step::Receive { channel, data } => {
                self.script.has_callbacks = true;
                items.push(Item::Action(Action::Receive { channel, size: data.size as usize }));
                if self.reserve_mailbox(data, true)? {
                    items.extend([Command::FromMailbox(data), Command::Barrier].map(Item::Command));
                }
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<Command> {
        let kernel = self.plan.kernels.get(dispatch.kernel as usize);
        let is_bound = |&binding: &u32| (binding as usize) < dispatch.bindings.len();
        let is_whole = kernel.is_some_and(|kernel| kernel.texel_bindings.iter().all(is_bound));
        ensure!(is_whole, Internal, "the plan lacks a kernel or a binding for {}", dispatch.label);
        dispatch.bindings.iter().try_for_each(|binding| self.check(binding.range, binding.written))?;
        let script = &mut self.script;
        script.dispatches.push((dispatch.clone(), script.table_bytes));
        script.table_bytes += (8 * dispatch.bindings.len() as u64).next_multiple_of(ALIGNMENT);
        Ok(Command::Dispatch(script.dispatches.len() - 1))
    }

    /// Unrolls as many trips as one segment holds, and runs that segment as often as it takes.
    fn repeat(&mut self, count: u64, body: &[Step], items: &mut Vec<Item>) -> Result<()> {
        let mut body = self.items(body)?;
        body.push(Item::Command(Command::Barrier));
        items.push(Item::Command(Command::Barrier));
        let commands =
            body.iter().map(|item| if let Item::Command(command) = item { Some(*command) } else { None });
        let Some(commands) = commands.collect::<Option<Vec<_>>>() else {
            self.script.repeats = true;
            items.push(Item::Action(Action::Repeat { count, body: self.pack(body) }));
            return Ok(());
        };
        let cost = commands.iter().map(|&command| self.cost(command)).fold(0, u64::saturating_add);
        let Some(fitting) = self.script.submission_limit.checked_div(cost) else { return Ok(()) };
        let unroll = |trips| (0..trips).flat_map(|_| commands.iter().copied().map(Item::Command));
        let trips = fitting.max(1);
        if count >= trips {
            self.script.repeats = true;
            items.push(Item::Action(Action::Repeat { count: count / trips, body: self.pack(unroll(trips)) }));
        }
        items.extend(unroll(count % trips));
        Ok(())
    }

    fn post(&mut self, range: Range, items: &mut Vec<Item>) -> Result<()> {
        if self.reserve_mailbox(range, false)? {
            items.extend([Command::Barrier, Command::ToMailbox(range)].map(Item::Command));
        }
        Ok(())
    }

    /// Returns whether there is anything to copy.
    fn reserve_mailbox(&mut self, range: Range, written: bool) -> Result<bool> {
        self.script.mailbox_bytes = self.script.mailbox_bytes.max(Some(range.size));
        if range.size == 0 { Ok(false) } else { self.check(range, written).map(|()| true) }
    }

    fn pack(&mut self, items: impl IntoIterator<Item = Item>) -> Vec<Action> {
        let (mut actions, mut segment) = (Vec::new(), Segment::default());
        for item in items {
            match item {
                Item::Command(Command::Barrier)
                    if matches!(segment.commands.last(), None | Some(Command::Barrier)) => {}
                Item::Command(command) => {
                    let cost = self.cost(command);
                    if segment.cost.saturating_add(cost) > self.script.submission_limit {
                        actions.extend(self.seal(&mut segment));
                    }
                    segment.cost += cost;
                    segment.commands.push(command);
                }
                Item::Action(action) => actions.extend(self.seal(&mut segment).into_iter().chain([action])),
            }
        }
        actions.extend(self.seal(&mut segment));
        actions
    }

    fn seal(&mut self, segment: &mut Segment) -> Option<Action> {
        let mut segment = std::mem::take(segment);
        // Every command buffer ends in a barrier anyway.
        segment.commands.pop_if(|last| matches!(last, Command::Barrier));
        segment.commands.first()?;
        for command in &segment.commands {
            match *command {
                Command::Dispatch(index) => {
                    let dispatch = &self.script.dispatches[index].0;
                    let texels = self.plan.kernels[dispatch.kernel as usize].texel_bindings.iter();
                    segment
                        .baked
                        .extend(texels.map(|&binding| dispatch.bindings[binding as usize].range.space));
                }
                Command::Copy { from, to } => segment.baked.extend([from.space, to.space]),
                Command::ToMailbox(range) | Command::FromMailbox(range) => segment.baked.push(range.space),
                Command::Barrier => {}
            }
        }
        segment.baked.sort();
        segment.baked.dedup();
        self.script.segments.push(segment);
        Some(Action::Run(self.script.segments.len() - 1))
    }

    fn cost(&self, command: Command) -> u64 {
        let work = match command {
            Command::Barrier => return 0,
            Command::Dispatch(index) => self.script.dispatches[index].0.effort,
            Command::Copy { from: range, .. } | Command::ToMailbox(range) | Command::FromMailbox(range) => {
                range.size.saturating_mul(COST_OF_COPYING_A_BYTE)
            }
        };
        work.clamp(self.script.submission_limit / MAX_COMMANDS, self.script.submission_limit)
    }

    /// Kernels use raw addresses, so nothing later would notice a range that is out of bounds.
    fn check(&self, range: Range, written: bool) -> Result<()> {
        let Plan { signature, arenas, constants, .. } = self.plan;
        let size = match range.space {
            Space::Argument(_) | Space::Constant(_) if written => None,
            Space::Argument(index) => signature.parameters.get(index as usize).map(|port| port.ty.bytes()),
            Space::Result(index) => signature.results.get(index as usize).map(|port| port.ty.bytes()),
            Space::Arena(index) => arenas.get(index as usize).copied(),
            Space::Constant(index) => constants.get(index as usize).map(|constant| match constant {
                Constant::Packed(bytes) => bytes.len() as u64,
                Constant::External { size, .. } => *size,
            }),
        };
        let fits = size.is_some_and(|size| range.offset.saturating_add(range.size) <= size);
        ensure!(fits, Internal, "the plan may not {} {range:?}", if written { "write" } else { "read" });
        Ok(())
    }
}
