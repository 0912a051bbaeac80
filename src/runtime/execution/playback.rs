//! Plays a script back for one run: submits its segments, and does the host's part between them.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use super::batches::Batching;
use super::recording::Recording;
use super::runnable::Run;
use super::script::Action;
use super::slot::Slot;
use crate::error::{Result, error};
use crate::ir::{DEVICE_CHANNEL, SEED_CHANNEL};
use crate::plan::Range;
use crate::runtime::Span;
use crate::runtime::load::Compiled;
use crate::runtime::queue::{FULL_CREDITS, Job, JobThread, wait_for_host};
use crate::vulkan::Block;

pub fn play(job: &mut Job, compiled: &Compiled, run: &Run, slot: &mut Slot) -> Result<()> {
    let (pending, pending_credits, ahead) = Default::default();
    let mut playback = Playback { job, compiled, run, slot, pending, pending_credits, ahead };
    playback.perform(&run.segments.actions)?;
    playback.submit_as(true)
}

struct Playback<'a, 'scheduler> {
    job: &'a mut Job<'scheduler>,
    compiled: &'a Compiled,
    run: &'a Run,
    slot: &'a mut Slot,
    /// The segments of the next submission.
    pending: Vec<usize>,
    pending_credits: u64,
    /// The points of the latest submissions.
    ahead: VecDeque<u64>,
}

impl Playback<'_, '_> {
    fn perform(&mut self, actions: &[Action<usize>]) -> Result<()> {
        for action in actions {
            match action {
                Action::Device(segment) => self.enqueue(*segment)?,
                Action::Repeat { count, body } => (0..*count).try_for_each(|_| self.perform(body))?,
                Action::While { condition, body } => loop {
                    self.perform(condition)?;
                    if self.mailbox()?.read(|bytes| bytes[0] == 0)? {
                        break;
                    }
                    self.perform(body)?;
                },
                Action::Batches { running, body, batching } => self.batches(*running, body, *batching)?,
                Action::Sliced { gate, slices } => {
                    if self.is_open(*gate)? {
                        self.perform(slices)?;
                    }
                }
                Action::Case(branches) => {
                    // A negative index reads as a large one, and so takes the last branch too.
                    let index = self.mailbox()?.read(|bytes| u32::from_le_bytes(bytes.as_chunks().0[0]))?;
                    self.perform(&branches[(index as usize).min(branches.len() - 1)])?;
                }
                &Action::Send { channel, size } => {
                    let host = self.run.callbacks.as_deref().ok_or_else(|| no_callback(channel))?;
                    self.mailbox()?.read(|bytes| wait_for_host(|| host.send(channel, &bytes[..size])))??;
                }
                &Action::Receive { channel: SEED_CHANNEL, size } => {
                    self.write_number(RandomState::new().hash_one(()), size)?
                }
                &Action::Receive { channel: DEVICE_CHANNEL, size } => {
                    self.write_number(self.run.participant()?.number as u64, size)?
                }
                &Action::Receive { channel, size } => {
                    let host = self.run.callbacks.as_deref().ok_or_else(|| no_callback(channel))?;
                    self.mailbox()?
                        .write(|bytes| wait_for_host(|| host.receive(channel, &mut bytes[..size])))??;
                }
                Action::Exchange(exchange) => {
                    self.submit()?;
                    self.ahead.clear();
                    exchange.perform(self.job, self.run, &mut self.slot.copier)?;
                }
            }
        }
        Ok(())
    }

    fn batches(&mut self, running: Range, unit: &[Action<usize>], batching: Batching) -> Result<()> {
        let (mut done, mut is_running) = (0, !batching.reads_back_first() || self.is_open(running)?);
        while is_running {
            let units = batching.units_after(done);
            (0..units).try_for_each(|_| self.perform(unit))?;
            done += units;
            is_running = self.is_open(running)?;
            // The last batch skips trips, so its times say too little.
            if is_running {
                self.slot.time_full_batch(unit, batching.most_units);
            }
        }
        Ok(())
    }

    /// Once all the commands so far have finished.
    fn is_open(&mut self, gate: Range) -> Result<bool> {
        self.finish()?;
        self.run.memory.gates().read(|bytes| bytes[gate.offset as usize..][..4] != [0; 4])
    }

    fn write_number(&mut self, number: u64, size: usize) -> Result<()> {
        self.mailbox()?.write(|bytes| {
            bytes[..size].iter_mut().zip(number.to_le_bytes()).for_each(|(to, from)| *to = from)
        })
    }

    /// The mailbox, once all the commands so far have finished.
    fn mailbox(&mut self) -> Result<&Block> {
        self.finish()?;
        self.slot.mailbox()
    }

    fn finish(&mut self) -> Result<()> {
        self.submit()?;
        self.ahead.clear();
        self.job.wait()
    }

    fn enqueue(&mut self, index: usize) -> Result<()> {
        let segment = &self.run.segments.all[index];
        self.slot.prepare(self.job.scheduler, self.compiled, index, &self.run.memory)?;
        if self.pending_credits + segment.credits > FULL_CREDITS {
            self.submit()?;
        }
        self.pending.push(index);
        self.pending_credits += segment.credits;
        if self.slot.is_traced { self.trace(index) } else { Ok(()) }
    }

    /// Submits the segment and reads its timestamps at once, before it can be submitted again.
    fn trace(&mut self, index: usize) -> Result<()> {
        let (scheduler, segment) = (self.job.scheduler, &self.run.segments.all[index]);
        let start = Instant::now();
        self.submit()?;
        self.job.wait()?;
        for recording in self.slot.recordings(&[index]) {
            let spans = Span::all(start, &self.compiled.script, &recording.traced(segment)?);
            if let Some(trace) = &scheduler.trace {
                trace.add(&scheduler.device.adapter.name, &spans)?;
            }
            if let Some((profiler, device)) = &self.run.profiler {
                profiler.add(*device, spans);
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.submit_as(false)
    }

    fn submit_as(&mut self, is_last: bool) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.run.check_cancellation(self.job)?;
        let (scheduler, commands) =
            (self.job.scheduler, self.slot.recordings(&self.pending).flat_map(Recording::command_buffers));
        let submit = || if is_last { self.job.submit_last(commands) } else { self.job.submit(commands) };
        let point = match scheduler.lead.as_ref().filter(|_| !self.run.has_semaphores) {
            Some(lead) => lead.submit(&scheduler.timeline.queue, self.pending_credits, submit)?,
            None => submit()?,
        };
        self.pending.clear();
        self.pending_credits = 0;
        if self.run.thread != JobThread::Caller {
            self.ahead.push_back(point);
            if self.ahead.len() > scheduler.pace.submissions_ahead()
                && let Some(oldest) = self.ahead.pop_front()
            {
                scheduler.timeline.queue.wait(oldest)?;
            }
        }
        Ok(())
    }
}

fn no_callback(channel: i64) -> crate::error::Error {
    error!(InvalidArgument, "the program calls the host on channel {channel}, but was run with no callbacks")
}
