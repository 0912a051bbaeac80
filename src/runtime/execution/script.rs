//! Turns a plan into segments, each one command buffer, and the host's actions between them.
//!
//! A segment's cost is bounded, so that no submission runs long enough for a desktop's watchdog. The
//! host reads and writes the device's values through a mailbox, which commands copy to and from.

use super::workgroup_range::WorkgroupRange;
use crate::error::Result;
use crate::plan::{ALIGNMENT, Dispatch, Plan, Range, Space, Step};
use crate::runtime::queue::JobThread;
use crate::target::Costs;
use crate::vulkan::Adapter;

/// Every command costs at least this share of a submission.
const MAX_COMMANDS: u64 = 1024;
/// Beyond this many submissions the driver may block, so the caller's thread does not make them.
const MAX_DIRECT_SUBMISSIONS: u64 = 16;
/// Cutting costs speed, so a dispatch stays whole until it has this many submissions' worth of work.
const MAX_SUBMISSIONS_IN_A_RANGE: u64 = 4;
const SUBMISSION_NANOSECONDS: u64 = 50_000_000;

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
    /// In nanoseconds.
    pub submission_limit: u64,
    has_callbacks: bool,
    cost: u64,
}

pub enum Action {
    /// The segment with this index.
    Submit(usize),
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
    Dispatch(usize, WorkgroupRange),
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
    pub fn new(plan: &Plan, adapter: &Adapter) -> Result<Self> {
        plan.verify()?;
        let script = Self { submission_limit: SUBMISSION_NANOSECONDS, ..Self::default() };
        let mut writer = ScriptWriter { plan, costs: &adapter.target.costs, script };
        let actions = writer.block(&plan.steps, None);
        Ok(Self { cost: writer.script.cost_of(&actions), actions, ..writer.script })
    }

    pub fn thread(&self) -> JobThread {
        if self.has_callbacks {
            JobThread::CallbackWorker
        } else if self.mailbox_bytes.is_some() || self.cost > MAX_DIRECT_SUBMISSIONS * self.submission_limit {
            JobThread::Worker
        } else {
            JobThread::Caller
        }
    }

    fn cost_of(&self, actions: &[Action]) -> u64 {
        let cost = |action: &Action| match action {
            Action::Submit(segment) => self.segments[*segment].cost,
            Action::Repeat { count, body } => self.cost_of(body).saturating_mul(*count),
            _ => 0,
        };
        actions.iter().map(cost).fold(0, u64::saturating_add)
    }
}

struct ScriptWriter<'a> {
    plan: &'a Plan,
    costs: &'a Costs,
    script: Script,
}

impl ScriptWriter<'_> {
    /// The steps, and then a copy of `posted` into the mailbox.
    fn block(&mut self, steps: &[Step], posted: Option<Range>) -> Vec<Action> {
        let mut items = self.items(steps);
        if let Some(range) = posted {
            self.post(range, &mut items);
        }
        self.pack(items)
    }

    fn items(&mut self, steps: &[Step]) -> Vec<Item> {
        let mut items = Vec::new();
        steps.iter().for_each(|step| self.step(step, &mut items));
        items
    }

    fn step(&mut self, step: &Step, items: &mut Vec<Item>) {
        match step {
            Step::Dispatch(dispatch) => self.dispatch(dispatch, items),
            &Step::Copy { from, to } => items.push(Item::Command(Command::Copy { from, to })),
            Step::Barrier => items.push(Item::Command(Command::Barrier)),
            Step::Repeat { count, body } => self.repeat(*count, body, items),
            Step::While { condition, predicate, body } => {
                let condition = self.block(condition, Some(Range { size: 1, ..*predicate }));
                items.push(Item::Action(Action::While { condition, body: self.block(body, None) }));
            }
            Step::Case { index, branches } => {
                self.post(Range { size: 4, ..*index }, items);
                let branches = branches.iter().map(|branch| self.block(branch, None));
                items.push(Item::Action(Action::Case(branches.collect())));
            }
            &Step::Send { channel, data } => {
                self.script.has_callbacks = true;
                self.post(data, items);
                items.push(Item::Action(Action::Send { channel, size: data.size as usize }));
            }
            &Step::Receive { channel, data } => {
                self.script.has_callbacks = true;
                items.push(Item::Action(Action::Receive { channel, size: data.size as usize }));
                if self.reserve_mailbox(data) {
                    items.extend([Command::FromMailbox(data), Command::Barrier].map(Item::Command));
                }
            }
        }
    }

    fn dispatch(&mut self, dispatch: &Dispatch, items: &mut Vec<Item>) {
        let script = &mut self.script;
        let most_nanoseconds = MAX_SUBMISSIONS_IN_A_RANGE * script.submission_limit;
        for part in WorkgroupRange::all(dispatch, most_nanoseconds, self.costs.compute_units) {
            items.push(Item::Command(Command::Dispatch(script.dispatches.len(), part)));
        }
        script.dispatches.push((dispatch.clone(), script.table_bytes));
        script.table_bytes += (8 * dispatch.bindings.len() as u64).next_multiple_of(ALIGNMENT);
    }

    /// Unrolls as many trips as one segment holds, and submits that segment as often as it takes.
    fn repeat(&mut self, count: u64, body: &[Step], items: &mut Vec<Item>) {
        let mut body = self.items(body);
        body.push(Item::Command(Command::Barrier));
        items.push(Item::Command(Command::Barrier));
        let commands =
            body.iter().map(|item| if let Item::Command(command) = item { Some(*command) } else { None });
        let Some(commands) = commands.collect::<Option<Vec<_>>>() else {
            self.script.repeats = true;
            items.push(Item::Action(Action::Repeat { count, body: self.pack(body) }));
            return;
        };
        let cost = commands.iter().map(|&command| self.cost(command)).fold(0, u64::saturating_add);
        let Some(fitting) = self.script.submission_limit.checked_div(cost) else { return };
        let unroll = |trips| (0..trips).flat_map(|_| commands.iter().copied().map(Item::Command));
        let trips = fitting.max(1);
        if count >= trips {
            self.script.repeats = true;
            items.push(Item::Action(Action::Repeat { count: count / trips, body: self.pack(unroll(trips)) }));
        }
        items.extend(unroll(count % trips));
    }

    fn post(&mut self, range: Range, items: &mut Vec<Item>) {
        if self.reserve_mailbox(range) {
            items.extend([Command::Barrier, Command::ToMailbox(range)].map(Item::Command));
        }
    }

    /// Returns whether there is anything to copy.
    fn reserve_mailbox(&mut self, range: Range) -> bool {
        self.script.mailbox_bytes = self.script.mailbox_bytes.max(Some(range.size));
        range.size > 0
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
                Command::Dispatch(index, _) => {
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
        Some(Action::Submit(self.script.segments.len() - 1))
    }

    fn cost(&self, command: Command) -> u64 {
        let work = match command {
            Command::Barrier => return 0,
            Command::Dispatch(index, part) => {
                let dispatch = &self.script.dispatches[index].0;
                part.share(dispatch, dispatch.nanoseconds)
            }
            Command::Copy { from: range, .. } | Command::ToMailbox(range) | Command::FromMailbox(range) => {
                self.costs.bytes(range.size.saturating_mul(2)).nanoseconds()
            }
        };
        work.clamp(self.script.submission_limit / MAX_COMMANDS, self.script.submission_limit)
    }
}
