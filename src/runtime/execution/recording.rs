//! One segment as command buffers, which later runs reuse.
//!
//! Kernels find their memory through the table, but copies and texel views name theirs directly, and must
//! be recorded again when it changes. So long stretches between copies get command buffers of their own.

use std::ops;

use super::run_memory::RunMemory;
use super::script::Command;
use super::segments::Segment;
use crate::error::{Result, error};
use crate::plan::{Range, Space};
use crate::runtime::load::Compiled;
use crate::runtime::queue::Scheduler;
use crate::vulkan::{Block, Commands, QueueKind, Recorder, Timestamps};

/// A command buffer ends in a barrier, which costs more than recording fewer commands than this.
const MIN_COMMANDS_APART: usize = 16;

pub struct Recording {
    parts: Vec<Part>,
    /// One before the first command, and one after the last, or in a trace after each that is not a barrier.
    pub timestamps: Option<Timestamps>,
    is_traced: bool,
}

struct Part {
    /// Which of the segment's commands it holds.
    range: ops::Range<usize>,
    commands: Commands,
    /// The memory that they name directly, and which buffers that was when they were recorded.
    named: Vec<Space>,
    buffers: Option<Vec<u64>>,
}

/// Where one run's commands find things.
pub struct Addresses<'a> {
    pub memory: &'a RunMemory,
    pub table: &'a Block,
    pub mailbox: Option<&'a Block>,
}

impl Recording {
    pub fn new(scheduler: &Scheduler, compiled: &Compiled, segment: &Segment) -> Result<Self> {
        let part = |range: ops::Range<usize>| {
            let named = named_spaces(compiled, &segment.commands[range.clone()]);
            Ok(Part {
                range,
                commands: Commands::new(&scheduler.device, QueueKind::Compute)?,
                named,
                buffers: None,
            })
        };
        let is_traced = scheduler.trace.is_some();
        let intervals = match is_traced {
            true => Some(count_work(&segment.commands) as u32),
            false => scheduler.pace.times(segment.nanoseconds).then_some(1),
        };
        Ok(Self {
            parts: part_ranges(&segment.commands).into_iter().map(part).collect::<Result<_>>()?,
            timestamps: intervals.map(|count| Timestamps::new(&scheduler.device, count + 1)).transpose()?,
            is_traced,
        })
    }

    pub fn command_buffers(&self) -> impl Iterator<Item = &Commands> {
        self.parts.iter().map(|part| &part.commands)
    }

    /// Records each part that is new, or whose memory has changed.
    pub fn update(
        &mut self,
        compiled: &Compiled,
        segment: &Segment,
        repeats: bool,
        addresses: &Addresses,
    ) -> Result<()> {
        for Part { range, commands, named, buffers } in &mut self.parts {
            let present = named.iter().map(|&space| addresses.memory.start(space).id());
            if buffers.as_ref().is_some_and(|known| present.clone().eq(known.iter().copied())) {
                continue;
            }
            let mut stamps =
                if self.is_traced { count_work(&segment.commands[..range.start]) as u32 } else { 0 };
            commands.record(repeats, |recorder| {
                if let Some(timestamps) = self.timestamps.as_ref().filter(|_| range.start == 0) {
                    recorder.timestamp(timestamps, 0);
                }
                for index in range.clone() {
                    let command = segment.commands[index];
                    addresses.record(recorder, compiled, command)?;
                    let is_stamped =
                        index + 1 == segment.commands.len() || (self.is_traced && !command.is_barrier());
                    if let Some(timestamps) = self.timestamps.as_ref().filter(|_| is_stamped) {
                        stamps += 1;
                        recorder.timestamp(timestamps, stamps);
                    }
                }
                Ok(())
            })?;
            *buffers = Some(present.collect());
        }
        Ok(())
    }
}

impl Addresses<'_> {
    fn record(&self, recorder: &mut Recorder, compiled: &Compiled, command: Command) -> Result<()> {
        let memory = self.memory;
        let mailbox = || self.mailbox.ok_or_else(|| error!(Internal, "the script has no mailbox"));
        match command {
            Command::Dispatch(index, slice) => {
                let (dispatch, offset) = &compiled.script.dispatches[index];
                let texels = || texel_ranges(compiled, index).map(|range| memory.region(range));
                let (pipeline, table) =
                    (compiled.pipeline(dispatch.kernel, texels())?, self.table.region().at(*offset));
                recorder.dispatch(&pipeline, table, texels(), slice.first, slice.workgroups)?;
            }
            Command::Copy { from, to } => recorder.copy(memory.region(from), memory.writable(to)?, from.size),
            Command::ToMailbox(from) => recorder.copy(memory.region(from), mailbox()?.writable(), from.size),
            Command::FromMailbox(to) => recorder.copy(mailbox()?.region(), memory.writable(to)?, to.size),
            Command::Barrier => recorder.barrier(),
        }
        Ok(())
    }
}

/// Covers the commands, and parts each long stretch from the copies of arguments and results beside it.
fn part_ranges(commands: &[Command]) -> Vec<ops::Range<usize>> {
    let changes = |range: Range| matches!(range.space, Space::Argument(_) | Space::Result(_));
    let copies = (0..commands.len()).filter(|&index| match commands[index] {
        Command::Copy { from, to } => changes(from) || changes(to),
        Command::ToMailbox(range) | Command::FromMailbox(range) => changes(range),
        Command::Dispatch(..) | Command::Barrier => false,
    });
    let (mut edges, mut start) = (vec![0], 0);
    for end in copies.chain([commands.len()]) {
        if count_work(&commands[start..end]) >= MIN_COMMANDS_APART {
            edges.extend([start, end]);
        }
        start = end + 1;
    }
    edges.push(commands.len());
    edges.dedup();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn count_work(commands: &[Command]) -> usize {
    commands.iter().filter(|command| !command.is_barrier()).count()
}

fn named_spaces(compiled: &Compiled, commands: &[Command]) -> Vec<Space> {
    let mut spaces = Vec::new();
    for command in commands {
        match *command {
            Command::Dispatch(index, _) => {
                spaces.extend(texel_ranges(compiled, index).map(|range| range.space))
            }
            Command::Copy { from, to } => spaces.extend([from.space, to.space]),
            Command::ToMailbox(range) | Command::FromMailbox(range) => spaces.push(range.space),
            Command::Barrier => {}
        }
    }
    spaces.sort();
    spaces.dedup();
    spaces
}

/// What the script's dispatch with this index reads through texel views.
fn texel_ranges(compiled: &Compiled, index: usize) -> impl Iterator<Item = Range> {
    let dispatch = &compiled.script.dispatches[index].0;
    let bindings = compiled.plan.kernels[dispatch.kernel as usize].texel_bindings.iter();
    bindings.map(|&binding| dispatch.bindings[binding as usize].range)
}
