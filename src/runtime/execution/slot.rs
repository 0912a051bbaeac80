//! What one run needs to itself: an address table, a mailbox and recorded command buffers.
//!
//! Kernels find their memory through the table, so a later run reuses the commands unless they name
//! memory directly, as copies and texel views do, and that memory has changed.

use std::sync::Arc;

use super::script::{Command, Script, Segment};
use crate::error::{Result, error};
use crate::plan::{Range, Space};
use crate::runtime::handles::Memory;
use crate::runtime::load::Compiled;
use crate::runtime::queue::Scheduler;
use crate::vulkan::{Block, Class, Commands, Recorder, Region, Timestamps, Writable};

/// The memory of one run.
pub struct RunMemory {
    pub arguments: Vec<Memory>,
    pub results: Vec<Arc<Block>>,
    pub arenas: Vec<Arc<Block>>,
    pub constants: Arc<[Arc<Memory>]>,
}

pub struct Slot {
    table: Arc<Block>,
    mailbox: Option<Arc<Block>>,
    segments: Vec<Option<Recorded>>,
}

pub struct Recorded {
    pub commands: Commands,
    /// Before the first command, and after each one that is not a barrier.
    pub timestamps: Option<Timestamps>,
    /// The buffers that the commands name.
    baked: Vec<u64>,
}

impl Slot {
    pub fn new(scheduler: &Scheduler, script: &Script) -> Result<Self> {
        Ok(Self {
            table: scheduler.allocate(Class::Table, script.table_bytes)?,
            mailbox: script.mailbox_bytes.map(|size| scheduler.allocate(Class::Host, size)).transpose()?,
            segments: script.segments.iter().map(|_| None).collect(),
        })
    }

    pub fn fill_table(&self, script: &Script, spaces: &RunMemory) -> Result<()> {
        self.table.write(|table| {
            for (dispatch, offset) in &script.dispatches {
                for (entry, binding) in
                    table[*offset as usize..].as_chunks_mut().0.iter_mut().zip(&dispatch.bindings)
                {
                    *entry = spaces.region(binding.range).address().to_ne_bytes();
                }
            }
        })
    }

    pub fn mailbox(&self) -> Result<&Block> {
        self.mailbox.as_deref().ok_or_else(|| error!(Internal, "the script has no mailbox"))
    }

    /// The segments that have been prepared, of those asked for.
    pub fn recorded<'a>(&'a self, segments: &'a [usize]) -> impl Iterator<Item = &'a Recorded> {
        segments.iter().flat_map(|&index| &self.segments[index])
    }

    /// Records the segment unless its commands are still right.
    pub fn prepare(
        &mut self,
        scheduler: &Scheduler,
        compiled: &Compiled,
        index: usize,
        spaces: &RunMemory,
    ) -> Result<()> {
        let segment = &compiled.script.segments[index];
        let baked = segment.baked.iter().map(|&space| spaces.start(space).id());
        let known = self.segments[index].as_ref().map(|recorded| &recorded.baked);
        if known.is_some_and(|known| baked.clone().eq(known.iter().copied())) {
            return Ok(());
        }
        let mut recorded =
            self.segments[index].take().map_or_else(|| Recorded::new(scheduler, segment), Ok)?;
        let mut timestamps =
            recorded.timestamps.iter().flat_map(|pool| (0..).map(move |index| (pool, index)));
        recorded.commands.record(compiled.script.repeats, |recorder| {
            let mut stamp = |recorder: &mut Recorder| {
                timestamps.next().inspect(|&(pool, index)| recorder.timestamp(pool, index));
            };
            stamp(recorder);
            for &command in &segment.commands {
                self.record(recorder, compiled, command, spaces)?;
                if !matches!(command, Command::Barrier) {
                    stamp(recorder);
                }
            }
            Ok(())
        })?;
        recorded.baked = baked.collect();
        self.segments[index] = Some(recorded);
        Ok(())
    }

    fn record(
        &self,
        recorder: &mut Recorder,
        compiled: &Compiled,
        command: Command,
        spaces: &RunMemory,
    ) -> Result<()> {
        match command {
            Command::Dispatch(index, part) => {
                let (dispatch, offset) = &compiled.script.dispatches[index];
                let kernel = dispatch.kernel as usize;
                let texels = compiled.plan.kernels[kernel].texel_bindings.iter();
                let texels = texels.map(|&binding| spaces.region(dispatch.bindings[binding as usize].range));
                let table = self.table.region().at(*offset);
                recorder.dispatch(&compiled.pipelines[kernel], table, texels, part.first, part.workgroups)?;
            }
            Command::Copy { from, to } => recorder.copy(spaces.region(from), spaces.writable(to)?, from.size),
            Command::ToMailbox(from) => {
                recorder.copy(spaces.region(from), self.mailbox()?.writable(), from.size)
            }
            Command::FromMailbox(to) => {
                recorder.copy(self.mailbox()?.region(), spaces.writable(to)?, to.size)
            }
            Command::Barrier => recorder.barrier(),
        }
        Ok(())
    }
}

impl Recorded {
    fn new(scheduler: &Scheduler, segment: &Segment) -> Result<Self> {
        let timed = segment.commands.iter().filter(|command| !matches!(command, Command::Barrier)).count();
        let timestamps =
            scheduler.trace.as_ref().map(|_| Timestamps::new(&scheduler.device, timed as u32 + 1));
        Ok(Self {
            commands: Commands::new(&scheduler.device)?,
            timestamps: timestamps.transpose()?,
            baked: Vec::new(),
        })
    }
}

impl RunMemory {
    pub fn check_guards(&self) -> Result<()> {
        self.results.iter().chain(&self.arenas).try_for_each(|block| block.check_guards())?;
        self.arguments
            .iter()
            .chain(self.constants.iter().map(|memory| &**memory))
            .try_for_each(Memory::check_guards)
    }

    fn start(&self, space: Space) -> Region<'_> {
        match space {
            Space::Argument(index) => self.arguments[index as usize].region(),
            Space::Result(index) => self.results[index as usize].region(),
            Space::Arena(index) => self.arenas[index as usize].region(),
            Space::Constant(index) => self.constants[index as usize].region(),
        }
    }

    fn region(&self, range: Range) -> Region<'_> {
        self.start(range.space).at(range.offset)
    }

    fn writable(&self, range: Range) -> Result<Writable<'_>> {
        match range.space {
            Space::Result(index) => Ok(self.results[index as usize].writable().at(range.offset)),
            Space::Arena(index) => Ok(self.arenas[index as usize].writable().at(range.offset)),
            space => Err(error!(Internal, "the plan writes to {space:?}")),
        }
    }
}
