//! Plays a script back for one run: submits its segments in batches, and does the host's part between them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::script::Action;
use super::slot::{RunMemory, Slot};
use crate::error::{Result, error};
use crate::runtime::HostCallbacks;
use crate::runtime::handles::Memory;
use crate::runtime::load::Compiled;
use crate::runtime::queue::{Job, JobThread, Scheduler, contain, wait_for_host};
use crate::vulkan::{Block, Class};

/// How far a long run gets ahead of the device, and so how long other work waits behind it.
const MAX_SUBMISSIONS_AHEAD: usize = 4;

/// The part of an executable that its runs share.
pub struct Runnable {
    pub compiled: Arc<Compiled>,
    pub constants: Arc<[Arc<Memory>]>,
    idle_slots: Mutex<Vec<Slot>>,
    /// Runs that callers submit, and that are in flight together, use the same arenas, one after another.
    shared_arenas: Mutex<Vec<Weak<Block>>>,
    /// Keeps the submissions of one such run together.
    turn: Mutex<()>,
}

impl Runnable {
    pub fn new(compiled: Arc<Compiled>, constants: Arc<[Arc<Memory>]>) -> Self {
        let (idle_slots, shared_arenas, turn) = Default::default();
        Self { compiled, constants, idle_slots, shared_arenas, turn }
    }

    /// The arenas of a run that its caller submits. Other runs get their own when they start.
    pub fn reserve_arenas(&self, scheduler: &Scheduler) -> Result<Vec<Arc<Block>>> {
        if self.compiled.script.thread() != JobThread::Caller {
            return Ok(Vec::new());
        }
        let shared: Option<Vec<_>> = self.shared_arenas.lock().iter().map(Weak::upgrade).collect();
        if let Some(arenas) = shared.filter(|arenas| arenas.len() == self.compiled.plan.arenas.len()) {
            return Ok(arenas);
        }
        let arenas = self.allocate_arenas(scheduler)?;
        *self.shared_arenas.lock() = arenas.iter().map(Arc::downgrade).collect();
        Ok(arenas)
    }

    fn allocate_arenas(&self, scheduler: &Scheduler) -> Result<Vec<Arc<Block>>> {
        self.compiled.plan.arenas.iter().map(|&size| scheduler.allocate(Class::Device, size)).collect()
    }

    pub fn run(
        self: Arc<Self>,
        job: &mut Job,
        mut spaces: RunMemory,
        callbacks: Option<&dyn HostCallbacks>,
    ) -> Result<()> {
        let (compiled, script) = (&*self.compiled, &self.compiled.script);
        let is_on_caller = script.thread() == JobThread::Caller;
        if !is_on_caller {
            spaces.arenas = self.allocate_arenas(job.scheduler)?;
        }
        let idle = self.idle_slots.lock().pop();
        let mut slot = idle.map_or_else(|| Slot::new(job.scheduler, script), Ok)?;
        slot.fill_table(script, &spaces)?;

        let turn = is_on_caller.then(|| self.turn.lock());
        let (batch, batch_cost, ahead) = Default::default();
        let mut playback =
            Playback { job, compiled, slot: &mut slot, spaces: &spaces, callbacks, batch, batch_cost, ahead };
        // Even after a panic, the memory must be held until the device has finished with it.
        let outcome = contain(|| playback.perform(&script.actions).and_then(|()| playback.submit()));
        drop(turn);
        job.afterwards(move || {
            self.idle_slots.lock().push(slot);
            spaces.check_guards()
        });
        outcome
    }
}

struct Playback<'a, 'scheduler> {
    job: &'a mut Job<'scheduler>,
    compiled: &'a Compiled,
    slot: &'a mut Slot,
    spaces: &'a RunMemory,
    callbacks: Option<&'a dyn HostCallbacks>,
    /// The segments of the next submission.
    batch: Vec<usize>,
    batch_cost: u64,
    /// The points of the latest submissions.
    ahead: VecDeque<u64>,
}

impl Playback<'_, '_> {
    fn perform(&mut self, actions: &[Action]) -> Result<()> {
        for action in actions {
            match action {
                Action::Submit(segment) => self.enqueue(*segment)?,
                Action::Repeat { count, body } => (0..*count).try_for_each(|_| self.perform(body))?,
                Action::While { condition, body } => loop {
                    self.perform(condition)?;
                    if self.mailbox()?.read(|bytes| bytes[0] == 0)? {
                        break;
                    }
                    self.perform(body)?;
                },
                Action::Case(branches) => {
                    // A negative index reads as a large one, and so takes the last branch too.
                    let index = self.mailbox()?.read(|bytes| u32::from_le_bytes(bytes.as_chunks().0[0]))?;
                    self.perform(&branches[(index as usize).min(branches.len() - 1)])?;
                }
                &Action::Send { channel, size } => {
                    let host = self.callbacks.ok_or_else(|| no_callback(channel))?;
                    self.mailbox()?.read(|bytes| wait_for_host(|| host.send(channel, &bytes[..size])))??;
                }
                &Action::Receive { channel, size } => {
                    let host = self.callbacks.ok_or_else(|| no_callback(channel))?;
                    self.mailbox()?
                        .write(|bytes| wait_for_host(|| host.receive(channel, &mut bytes[..size])))??;
                }
            }
        }
        Ok(())
    }

    /// The mailbox, once all the commands so far have finished.
    fn mailbox(&mut self) -> Result<&Block> {
        self.submit()?;
        self.job.wait()?;
        self.ahead.clear();
        self.slot.mailbox()
    }

    fn enqueue(&mut self, index: usize) -> Result<()> {
        let (script, scheduler) = (&self.compiled.script, self.job.scheduler);
        let segment = &script.segments[index];
        self.slot.prepare(scheduler, self.compiled, index, self.spaces)?;
        if self.batch_cost + segment.cost > script.submission_limit {
            self.submit()?;
        }
        self.batch.push(index);
        self.batch_cost += segment.cost;

        if let Some(trace) = &scheduler.trace {
            // Timestamps are read at once, before the segment can run again.
            let start = Instant::now();
            self.submit()?;
            self.job.wait()?;
            for timestamps in self.slot.recorded(&[index]).flat_map(|recorded| &recorded.timestamps) {
                trace.add(
                    &scheduler.device.adapter.name,
                    start,
                    script,
                    segment,
                    &timestamps.intervals()?,
                )?;
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let point = self.job.submit(self.slot.recorded(&self.batch).map(|recorded| &recorded.commands))?;
        self.batch.clear();
        self.batch_cost = 0;
        if self.compiled.script.thread() != JobThread::Caller {
            self.ahead.push_back(point);
            if self.ahead.len() > MAX_SUBMISSIONS_AHEAD {
                self.ahead
                    .pop_front()
                    .map_or(Ok(()), |oldest| self.job.scheduler.timeline.queue.wait(oldest))?;
            }
        }
        Ok(())
    }
}

fn no_callback(channel: i64) -> crate::error::Error {
    error!(InvalidArgument, "the program calls the host on channel {channel}, but was run with no callbacks")
}
