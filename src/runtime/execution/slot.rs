//! What one run needs to itself: an address table, a mailbox, gates and a recording of each segment.

use std::sync::Arc;

use super::recording::{Addresses, Recording};
use super::run_memory::RunMemory;
use super::script::{Action, Script};
use super::segments::Segments;
use crate::error::{Result, error};
use crate::runtime::collective::Copier;
use crate::runtime::load::Compiled;
use crate::runtime::queue::{Scheduler, Timing};
use crate::vulkan::{Block, Class};

pub struct Slot {
    pub segments: Arc<Segments>,
    /// Whether its recordings time every command.
    pub is_traced: bool,
    pub copier: Copier,
    table: Arc<Block>,
    mailbox: Option<Arc<Block>>,
    /// Indirect dispatches name them, so they stay with the recordings.
    gates: Option<Arc<Block>>,
    recordings: Vec<Option<Recording>>,
    /// Which segments the latest run has reached. Their recordings are right for its memory.
    reached: Vec<bool>,
    /// The longest that a full submission of a loop's trips took or would take, in the latest run.
    longest_batch: Option<Timing>,
}

impl Slot {
    pub fn new(
        scheduler: &Scheduler,
        script: &Script,
        segments: Arc<Segments>,
        is_traced: bool,
    ) -> Result<Self> {
        Ok(Self {
            table: scheduler.allocate(Class::Table, script.table_bytes)?,
            mailbox: script.mailbox_bytes.map(|size| scheduler.allocate(Class::Host, size)).transpose()?,
            gates: (script.gate_bytes > 0)
                .then(|| scheduler.allocate(Class::Table, script.gate_bytes))
                .transpose()?,
            recordings: segments.all.iter().map(|_| None).collect(),
            reached: vec![false; segments.all.len()],
            longest_batch: None,
            copier: Copier::default(),
            segments,
            is_traced,
        })
    }

    /// Gives the slot to a run with this memory.
    pub fn start(&mut self, script: &Script, memory: &mut RunMemory) -> Result<()> {
        memory.gates = self.gates.clone();
        self.reached.fill(false);
        self.longest_batch = None;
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
        let mut recording =
            known.map_or_else(|| Recording::new(scheduler, compiled, segment, self.is_traced), Ok)?;
        let addresses = Addresses { memory, table: &self.table, mailbox: self.mailbox.as_deref() };
        recording.update(compiled, segment, self.segments.repeats, &addresses)?;
        (self.recordings[index], self.reached[index]) = (Some(recording), true);
        Ok(())
    }

    /// The recordings of segments that have been prepared.
    pub fn recordings<'a>(&'a self, segments: &'a [usize]) -> impl Iterator<Item = &'a Recording> {
        segments.iter().flat_map(|&index| &self.recordings[index])
    }

    /// Notes the time of a unit of trips that has just finished, of which a submission holds so many.
    pub fn time_full_batch(&mut self, unit: &[Action<usize>], units: u64) {
        for action in unit {
            let &Action::Device(index) = action else { continue };
            let Some(Timing { estimated, measured, is_partial }) = self.timing(index) else { continue };
            let batch = Timing { estimated: estimated * units, measured: measured * units, is_partial };
            self.longest_batch = self.longest_batch.into_iter().chain([batch]).max_by_key(|it| it.measured);
        }
    }

    /// Of the timed segments of the latest run, once it has finished.
    pub fn timings(&self) -> Vec<Timing> {
        let reached = (0..self.reached.len()).filter(|&index| self.reached[index]);
        reached.filter_map(|index| self.timing(index)).chain(self.longest_batch).collect()
    }

    fn timing(&self, index: usize) -> Option<Timing> {
        let measured = self.recordings[index].as_ref()?.timestamps.as_ref()?.span()?;
        let segment = &self.segments.all[index];
        Some(Timing { estimated: segment.nanoseconds, measured, is_partial: segment.has_gates() })
    }
}
