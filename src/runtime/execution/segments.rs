//! Cuts a script into segments, each of which fits in one submission.
//!
//! A submission is full when its estimated time reaches the time limit, or when it has 1,024 commands.
//! Both are counted in credits: a command takes its share of the time limit, and one credit at least.

use super::batches::Batching;
use super::script::{Action, Command, Script};
use super::slice::Slice;
use crate::plan::Range;
use crate::runtime::queue::{FULL_CREDITS, JobThread};

/// Beyond this many submissions the driver may block, so the caller's thread does not make them.
const MAX_DIRECT_SUBMISSIONS: u64 = 16;

/// A script as it is cut for one time limit.
pub struct Segments {
    /// In estimated nanoseconds.
    pub time_limit: u64,
    /// With indices into `all`.
    pub actions: Vec<Action<usize>>,
    pub all: Vec<Segment>,
    /// Whether a segment can be submitted again before it has finished.
    pub repeats: bool,
    /// Of a whole run, leaving out what the device's values decide.
    pub credits: u64,
    pub thread: JobThread,
}

#[derive(Default)]
pub struct Segment {
    pub commands: Vec<Command>,
    pub credits: u64,
    /// By the cost model.
    pub nanoseconds: u64,
}

impl Segment {
    pub fn has_gates(&self) -> bool {
        self.commands.iter().any(|command| matches!(command, Command::Gated(..)))
    }
}

impl Segments {
    pub fn new(script: &Script, time_limit: u64) -> Self {
        let mut cutter = Cutter { script, time_limit, segments: Vec::new(), repeats: false };
        let actions = cutter.cut(&script.actions);
        let credits = cutter.total_credits(&actions);
        let thread = if !script.exchanges.is_empty() {
            JobThread::CollectiveWorker
        } else if script.has_callbacks {
            JobThread::CallbackWorker
        } else if needs_host(&actions) || credits > MAX_DIRECT_SUBMISSIONS * FULL_CREDITS {
            JobThread::Worker
        } else {
            JobThread::Caller
        };
        Self { time_limit, actions, all: cutter.segments, repeats: cutter.repeats, credits, thread }
    }

    /// Whether a higher time limit could make fewer segments.
    pub fn could_merge(&self) -> bool {
        self.repeats || self.all.len() > 1
    }
}

fn needs_host(actions: &[Action<usize>]) -> bool {
    actions.iter().any(|action| match action {
        Action::Device(_) => false,
        Action::Repeat { body, .. } => needs_host(body),
        _ => true,
    })
}

struct Cutter<'a> {
    script: &'a Script,
    time_limit: u64,
    segments: Vec<Segment>,
    repeats: bool,
}

enum Item {
    /// One that is in no segment yet.
    Command(Command),
    Action(Action<usize>),
}

/// `None` if any of them is an action.
fn as_commands(items: &[Item]) -> Option<Vec<Command>> {
    items.iter().map(|item| if let Item::Command(command) = item { Some(*command) } else { None }).collect()
}

fn unroll(commands: &[Command], trips: u64) -> impl Iterator<Item = Item> {
    (0..trips).flat_map(|_| commands.iter().copied().map(Item::Command))
}

impl Cutter<'_> {
    fn cut(&mut self, actions: &[Action<Command>]) -> Vec<Action<usize>> {
        let items = self.items(actions);
        self.pack(items)
    }

    fn items(&mut self, actions: &[Action<Command>]) -> Vec<Item> {
        let mut items = Vec::new();
        actions.iter().for_each(|action| self.add(action, &mut items));
        items
    }

    fn add(&mut self, action: &Action<Command>, items: &mut Vec<Item>) {
        let action = match *action {
            Action::Device(Command::Dispatch(index, _)) => return items.extend(self.slices(index)),
            Action::Device(Command::Gated(index, gate)) if self.slices(index).len() > 1 => {
                // An indirect dispatch cannot start in the middle, and beside one so long a read-back is cheap.
                Action::Sliced { gate, slices: self.pack(self.slices(index)) }
            }
            Action::Device(command) => return items.push(Item::Command(command)),
            Action::Repeat { count, ref body } => return self.repeat(count, body, items),
            Action::While { ref condition, ref body } => {
                Action::While { condition: self.cut(condition), body: self.cut(body) }
            }
            Action::Batches { running, ref body, .. } => self.batches(running, body),
            Action::Sliced { gate, ref slices } => Action::Sliced { gate, slices: self.cut(slices) },
            Action::Case(ref branches) => {
                Action::Case(branches.iter().map(|branch| self.cut(branch)).collect())
            }
            Action::Exchange(ref exchange) => Action::Exchange(exchange.clone()),
            Action::Send { channel, size } => Action::Send { channel, size },
            Action::Receive { channel, size } => Action::Receive { channel, size },
        };
        items.push(Item::Action(action));
    }

    fn slices(&self, index: usize) -> Vec<Item> {
        let slices =
            Slice::all(&self.script.dispatches[index].0, self.time_limit, self.script.costs.compute_units);
        slices.into_iter().map(|slice| Item::Command(Command::Dispatch(index, slice))).collect()
    }

    fn batches(&mut self, running: Range, body: &[Action<Command>]) -> Action<usize> {
        let body = self.items(body);
        self.repeats = true;
        let (batching, body) = match as_commands(&body) {
            Some(commands) => {
                let dispatches = commands.iter().filter(|command| !command.is_barrier()).count() as u64;
                let credits = commands.iter().map(|&command| self.credits(command)).sum();
                let batching = Batching::new(dispatches, credits, self.script.skips_per_read_back);
                (batching, self.pack(unroll(&commands, batching.unit_trips)))
            }
            None => (Batching::SINGLE_TRIPS, self.pack(body)),
        };
        Action::Batches { running, body, batching }
    }

    /// Unrolls as many trips as one segment holds, and submits that segment as often as it takes.
    fn repeat(&mut self, count: u64, body: &[Action<Command>], items: &mut Vec<Item>) {
        let body = self.items(body);
        let Some(commands) = as_commands(&body) else {
            self.repeats = true;
            items.push(Item::Action(Action::Repeat { count, body: self.pack(body) }));
            return;
        };
        let credits = commands.iter().map(|&command| self.credits(command)).sum();
        let Some(fitting) = FULL_CREDITS.checked_div(credits) else { return };
        let trips = fitting.max(1);
        if count >= trips {
            self.repeats = true;
            items.push(Item::Action(Action::Repeat {
                count: count / trips,
                body: self.pack(unroll(&commands, trips)),
            }));
        }
        items.extend(unroll(&commands, count % trips));
    }

    fn pack(&mut self, items: impl IntoIterator<Item = Item>) -> Vec<Action<usize>> {
        let (mut actions, mut segment) = (Vec::new(), Segment::default());
        for item in items {
            match item {
                Item::Command(Command::Barrier)
                    if segment.commands.last().is_none_or(Command::is_barrier) => {}
                Item::Command(command) => {
                    let credits = self.credits(command);
                    if segment.credits + credits > FULL_CREDITS {
                        actions.extend(self.seal(&mut segment));
                    }
                    segment.credits += credits;
                    segment.nanoseconds += self.script.nanoseconds(command);
                    segment.commands.push(command);
                }
                Item::Action(action) => actions.extend(self.seal(&mut segment).into_iter().chain([action])),
            }
        }
        actions.extend(self.seal(&mut segment));
        actions
    }

    fn seal(&mut self, segment: &mut Segment) -> Option<Action<usize>> {
        let mut segment = std::mem::take(segment);
        // Every command buffer ends in a barrier anyway.
        segment.commands.pop_if(|last| last.is_barrier());
        if segment.commands.is_empty() {
            return None;
        }
        self.segments.push(segment);
        Some(Action::Device(self.segments.len() - 1))
    }

    fn credits(&self, command: Command) -> u64 {
        (self.script.nanoseconds(command).min(self.time_limit) * FULL_CREDITS).div_ceil(self.time_limit)
    }

    fn total_credits(&self, actions: &[Action<usize>]) -> u64 {
        let credits = |action: &Action<usize>| match action {
            Action::Device(segment) => self.segments[*segment].credits,
            Action::Repeat { count, body } => self.total_credits(body).saturating_mul(*count),
            _ => 0,
        };
        actions.iter().map(credits).fold(0, u64::saturating_add)
    }
}
