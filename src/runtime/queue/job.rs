//! A run or a transfer, as its queue sees it: it submits commands, holds what they use, and resolves one event.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scheduler::Scheduler;
use super::threads::contain;
use super::timeline::{Timeline, Unfinished};
use crate::error::Result;
use crate::runtime::Event;
use crate::runtime::handles::Memory;
use crate::runtime::observe::Counters;
use crate::vulkan::{Block, Commands, Recorder, Semaphores, TimelinePoint};

/// What a job counts towards.
#[derive(Default)]
pub struct JobUsage {
    /// The memory that was allocated for it, for back-pressure.
    pub bytes: u64,
    pub counters: Option<Arc<Counters>>,
}

impl JobUsage {
    pub fn of(bytes: u64) -> Self {
        Self { bytes, counters: None }
    }
}

/// A copy by the device. Each end is memory and an offset in it.
pub struct BufferCopy {
    pub from: (Memory, u64),
    pub to: (Arc<Block>, u64),
    pub size: u64,
}

impl BufferCopy {
    /// Between two of one size.
    pub fn whole(from: Memory, to: Arc<Block>) -> Self {
        Self { size: to.size(), from: (from, 0), to: (to, 0) }
    }
}

pub struct Job<'a> {
    pub scheduler: &'a Scheduler,
    pub timeline: &'a Arc<Timeline>,
    /// The point of the upstream timeline that its next submission must wait for.
    pub follows: Option<u64>,
    /// The caller's, as far as they have yet to be submitted.
    pub semaphores: Semaphores,
    /// Whether its thread must not wait for it to fail: the device may be waiting for that thread's own signal.
    pub fails_later: bool,
    pub done: &'a Event,
    /// Since when it has had commands in flight, and the point of the latest.
    in_flight: Option<(Instant, u64)>,
    device_time: Duration,
    releases: Vec<Box<dyn FnOnce() -> Result<()> + Send>>,
}

impl Job<'_> {
    pub fn perform(
        scheduler: &Scheduler,
        timeline: &Arc<Timeline>,
        done: &Event,
        usage: JobUsage,
        work: impl FnOnce(&mut Job) -> Result<()>,
    ) {
        let mut job = Job {
            scheduler,
            timeline,
            follows: None,
            semaphores: Semaphores::default(),
            fails_later: false,
            done,
            in_flight: None,
            device_time: Duration::ZERO,
            releases: Vec::new(),
        };
        let outcome = contain(|| work(&mut job));
        // Even a failed job signals, and tries twice, or the caller's queue would wait for ever.
        let mut signal = || if job.semaphores.is_empty() { Ok(()) } else { job.submit_last([]).map(drop) };
        let outcome = outcome.and(signal().or_else(|_| signal()));
        // What follows a job that counts as submitted would use results that a failed one never made.
        let may_be_followed = outcome.is_ok();
        if !may_be_followed && !job.fails_later {
            _ = job.wait();
        }
        let Job { in_flight, device_time, releases, .. } = job;
        let event = done.clone();
        let complete = move |device: Result<Duration>| {
            let device_time = device_time + *device.as_ref().unwrap_or(&Duration::ZERO);
            // Memory goes back first, so that whoever sees the event can reuse it.
            let released = releases.into_iter().map(contain).fold(Ok(()), Result::and);
            if let Some(counters) = usage.counters {
                counters.finish(device_time);
            }
            move || event.resolve(outcome.and(device).and(released))
        };
        match in_flight {
            None => complete(Ok(Duration::ZERO))(),
            Some((submitted, point)) => {
                let release = Box::new(|device| Box::new(complete(device)) as Box<dyn FnOnce()>);
                timeline.add(point, Unfinished { bytes: usage.bytes, submitted, release });
                if may_be_followed {
                    done.mark_submitted(timeline, point);
                }
            }
        }
    }

    /// What the commands use must be given to [`Job::afterwards`] before the work returns.
    pub fn submit<'a>(&mut self, commands: impl IntoIterator<Item = &'a Commands>) -> Result<u64> {
        self.submit_signalling(commands, &[])
    }

    /// Like [`Job::submit`], and saves a submission for the signals.
    pub fn submit_last<'a>(&mut self, commands: impl IntoIterator<Item = &'a Commands>) -> Result<u64> {
        let signals = std::mem::take(&mut self.semaphores.signals);
        self.submit_signalling(commands, &signals).inspect_err(|_| self.semaphores.signals = signals)
    }

    fn submit_signalling<'a>(
        &mut self,
        commands: impl IntoIterator<Item = &'a Commands>,
        signals: &[TimelinePoint],
    ) -> Result<u64> {
        let since = self.in_flight.map_or_else(Instant::now, |(since, _)| since);
        let upstream =
            self.timeline.upstream.as_ref().zip(self.follows).map(|(it, point)| it.queue.point(point));
        let point = self.timeline.queue.submit(
            commands,
            self.semaphores.waits.iter().copied().chain(upstream),
            signals,
        )?;
        self.follows = None;
        self.semaphores.waits.clear();
        self.in_flight = Some((since, point));
        Ok(point)
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_none()
    }

    /// Waits for all that this job has submitted.
    pub fn wait(&mut self) -> Result<()> {
        let Some((since, point)) = self.in_flight.take() else { return Ok(()) };
        let outcome = self.timeline.queue.wait(point);
        self.device_time += since.elapsed();
        outcome
    }

    /// Called once the device has finished with this job, whatever the outcome.
    pub fn afterwards(&mut self, release: impl FnOnce() -> Result<()> + Send + 'static) {
        self.releases.push(Box::new(release));
    }

    pub fn copy(&mut self, copies: Vec<BufferCopy>) -> Result<()> {
        if copies.iter().all(|copy| copy.size == 0) {
            return Ok(());
        }
        self.record(copies, |copies, recorder| {
            for BufferCopy { from, to, size } in copies {
                recorder.copy(from.0.region().at(from.1), to.0.writable().at(to.1), *size);
            }
        })
    }

    pub fn zero(&mut self, block: Arc<Block>) -> Result<()> {
        self.record(block, |block, recorder| recorder.zero(block.writable(), block.size()))
    }

    /// Submits commands that are used once, and holds their memory until they have finished.
    fn record<T: Send + 'static>(&mut self, memory: T, record: impl FnOnce(&T, &mut Recorder)) -> Result<()> {
        let spare = self.timeline.spare_commands.clone();
        let commands = spare.lock().pop();
        let mut commands =
            commands.map_or_else(|| Commands::new(&self.scheduler.device, self.timeline.queue.kind), Ok)?;
        commands.record(false, |recorder| {
            record(&memory, recorder);
            Ok(())
        })?;
        self.submit([&commands])?;
        self.afterwards(move || {
            spare.lock().push(commands);
            drop(memory);
            Ok(())
        });
        Ok(())
    }
}
