//! One segment as command buffers, which later runs reuse.
//!
//! Kernels find their memory through the table, but copies and texel views name theirs directly, and must
//! be recorded again when it changes. So long stretches between copies get command buffers of their own.

use std::ops;
use std::sync::Arc;

use super::run_memory::RunMemory;
use super::script::Command;
use super::segments::Segment;
use crate::error::{Result, error};
use crate::plan::{Range, Space};
use crate::runtime::load::Compiled;
use crate::runtime::queue::Scheduler;
use crate::vulkan::{Block, Class, Commands, QueueKind, Recorder, Timestamps, Workgroups};

/// A command buffer ends in a barrier, which costs more than recording fewer commands than this.
const MIN_COMMANDS_APART: usize = 16;

pub struct Recording {
    parts: Vec<Part>,
    /// One before the first command, and one after the last, or in a trace after each that is not a barrier.
    pub timestamps: Option<Timestamps>,
    is_traced: bool,
    /// In a trace, a word for each command. That of a gated dispatch gets its first workgroup count.
    gate_log: Option<Arc<Block>>,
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
    pub fn new(
        scheduler: &Scheduler,
        compiled: &Compiled,
        segment: &Segment,
        is_traced: bool,
    ) -> Result<Self> {
        let part = |range: ops::Range<usize>| {
            let named = named_spaces(compiled, &segment.commands[range.clone()]);
            Ok(Part {
                range,
                commands: Commands::new(&scheduler.device, QueueKind::Compute)?,
                named,
                buffers: None,
            })
        };
        let intervals = match is_traced {
            true => Some(count_work(&segment.commands) as u32),
            false => scheduler.pace.should_time(segment.nanoseconds).then_some(1),
        };
        Ok(Self {
            parts: part_ranges(&segment.commands).into_iter().map(part).collect::<Result<_>>()?,
            timestamps: intervals.map(|count| Timestamps::new(&scheduler.device, count + 1)).transpose()?,
            is_traced,
            gate_log: (is_traced && segment.has_gates())
                .then(|| scheduler.allocate(Class::Host, 4 * segment.commands.len() as u64))
                .transpose()?,
        })
    }

    /// In a trace, the commands that did work when the segment last ran, each with its microseconds.
    pub fn traced(&self, segment: &Segment) -> Result<Vec<(Command, f64)>> {
        let intervals = self.timestamps.as_ref().map_or(Ok(Vec::new()), Timestamps::intervals)?;
        let log = self.gate_log.as_ref().map_or(Ok(Vec::new()), |log| log.read(<[u8]>::to_vec))?;
        let work = segment.commands.iter().enumerate().filter(|(_, command)| !command.is_barrier());
        let has_run =
            |index: usize, command| !matches!(command, Command::Gated(..)) || log[4 * index..][..4] != [0; 4];
        let done = work.zip(intervals).filter(|&((index, &command), _)| has_run(index, command));
        Ok(done.map(|((_, &command), microseconds)| (command, microseconds)).collect())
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
                    if let (Command::Gated(_, gate), Some(log)) = (command, &self.gate_log) {
                        recorder.copy(addresses.memory.region(gate), log.writable().at(4 * index as u64), 4);
                        recorder.barrier();
                    }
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
                let workgroups = Workgroups::Direct { first: slice.first, counts: slice.workgroups };
                self.dispatch(recorder, compiled, index, workgroups)?;
            }
            Command::Gated(index, gate) => {
                self.dispatch(recorder, compiled, index, Workgroups::Indirect(memory.region(gate)))?;
            }
            Command::Copy { from, to } => recorder.copy(memory.region(from), memory.writable(to)?, from.size),
            Command::ToMailbox(from) => recorder.copy(memory.region(from), mailbox()?.writable(), from.size),
            Command::FromMailbox(to) => recorder.copy(mailbox()?.region(), memory.writable(to)?, to.size),
            Command::Barrier => recorder.barrier(),
        }
        Ok(())
    }

    fn dispatch(
        &self,
        recorder: &mut Recorder,
        compiled: &Compiled,
        index: usize,
        workgroups: Workgroups,
    ) -> Result<()> {
        let (dispatch, offset) = &compiled.script.dispatches[index];
        let texels = || texel_ranges(compiled, index).map(|range| self.memory.region(range));
        let pipeline = compiled.pipeline(dispatch.kernel, texels())?;
        recorder.dispatch(
            &pipeline,
            self.table.region().at(*offset),
            &dispatch.sizes,
            texels(),
            workgroups,
        )?;
        if compiled.script.decides(index) {
            recorder.expect_indirect_reads();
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
        Command::Dispatch(..) | Command::Gated(..) | Command::Barrier => false,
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
            Command::Dispatch(index, _) | Command::Gated(index, _) => {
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
