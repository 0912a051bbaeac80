//! What one run needs to itself: an address table, a mailbox and a recording of each segment.

use std::sync::Arc;

use super::recording::{Addresses, Recording};
use super::run_memory::RunMemory;
use super::script::Script;
use super::segments::Segments;
use crate::error::{Result, error};
use crate::runtime::load::Compiled;
use crate::runtime::queue::{Scheduler, Timing};
use crate::vulkan::{Block, Class};

pub struct Slot {
    pub segments: Arc<Segments>,
    table: Arc<Block>,
    mailbox: Option<Arc<Block>>,
    recordings: Vec<Option<Recording>>,
    /// Which segments the latest run has reached. Their recordings are right for its memory.
    reached: Vec<bool>,
}

impl Slot {
    pub fn new(scheduler: &Scheduler, script: &Script, segments: Arc<Segments>) -> Result<Self> {
        Ok(Self {
            table: scheduler.allocate(Class::Table, script.table_bytes)?,
            mailbox: script.mailbox_bytes.map(|size| scheduler.allocate(Class::Host, size)).transpose()?,
            recordings: segments.all.iter().map(|_| None).collect(),
            reached: vec![false; segments.all.len()],
            segments,
        })
    }

    /// Gives the slot to a run with this memory.
    pub fn start(&mut self, script: &Script, memory: &RunMemory) -> Result<()> {
        self.reached.fill(false);
        self.table.write(|table| {
            for (dispatch, offset) in &script.dispatches {
                let entries = table[*offset as usize..].as_chunks_mut().0;
                for (entry, binding) in entries.iter_mut().zip(&dispatch.bindings) {
                    *entry = memory.region(binding.range).address().to_ne_bytes();
                }
            }
        })
    }

    pub fn mailbox(&self) -> Result<&Block> {
        self.mailbox.as_deref().ok_or_else(|| error!(Internal, "the script has no mailbox"))
    }

    /// Makes the segment's recording right for this run.
    pub fn prepare(
        &mut self,
        scheduler: &Scheduler,
        compiled: &Compiled,
        index: usize,
        memory: &RunMemory,
    ) -> Result<()> {
        if self.reached[index] {
            return Ok(());
        }
        let segment = &self.segments.all[index];
        let known = self.recordings[index].take();
        let mut recording = known.map_or_else(|| Recording::new(scheduler, compiled, segment), Ok)?;
        let addresses = Addresses { memory, table: &self.table, mailbox: self.mailbox.as_deref() };
        recording.update(compiled, segment, self.segments.repeats, &addresses)?;
        (self.recordings[index], self.reached[index]) = (Some(recording), true);
        Ok(())
    }

    /// The recordings of segments that have been prepared.
    pub fn recordings<'a>(&'a self, segments: &'a [usize]) -> impl Iterator<Item = &'a Recording> {
        segments.iter().flat_map(|&index| &self.recordings[index])
    }

    /// Of the timed segments of the latest run, once it has finished.
    pub fn timings(&self) -> Vec<Timing> {
        let timing = |index: usize| {
            let measured = self.recordings[index].as_ref()?.timestamps.as_ref()?.span()?;
            Some(Timing { estimated: self.segments.all[index].nanoseconds, measured })
        };
        (0..self.reached.len()).filter(|&index| self.reached[index]).filter_map(timing).collect()
    }
}
