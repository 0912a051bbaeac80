//! What a job comes after, and the sequence of the jobs that touch what the caller has lent.
//!
//! Jobs may overtake each other. But a timeline semaphore's values must rise, and two of our buffers may lie in
//! the same part of a caller's. So jobs that use either keep the order in which they were asked for.

use std::sync::{Arc, mpsc};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::job::Job;
use super::scheduler::JobThread;
use super::timeline::Timeline;
use super::workers::wait_for_host;
use crate::error::Result;
use crate::runtime::Event;
use crate::runtime::handles::Follower;
use crate::vulkan::Semaphores;

/// What one job must come after.
pub struct Order {
    /// What it reads. If one of them fails, so does the job.
    pub inputs: Vec<Event>,
    /// What it only has to follow.
    pub earlier: Vec<Event>,
    pub semaphores: Semaphores,
    /// The job's own event, which others may follow before the job is queued.
    pub done: Event,
}

impl Order {
    pub fn after(inputs: Vec<Event>) -> Self {
        Self { inputs, earlier: Vec::new(), semaphores: Semaphores::default(), done: Event::pending() }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        self.inputs.iter().chain(&self.earlier)
    }

    /// Blocks until work that is submitted to the timeline can be made to follow all the events.
    pub(super) fn wait_until_submitted(&self, timeline: &Arc<Timeline>) {
        // Nothing is sent: the channel closes when the last event drops the sender.
        let (sender, closed) = mpsc::channel::<()>();
        let follower: Follower = Arc::new(sender);
        self.events().for_each(|event| event.delay(timeline, &follower));
        drop(follower);
        _ = closed.recv();
    }

    /// Does the work unless an input has failed. The host's callbacks see only inputs that have finished.
    pub(super) fn perform(
        &self,
        thread: JobThread,
        job: &mut Job,
        work: impl FnOnce(&mut Job) -> Result<()>,
    ) -> Result<()> {
        let outcome = |input: &Event| match thread {
            JobThread::Caller | JobThread::Worker => input.poll(),
            JobThread::CollectiveWorker => Some(input.wait()),
            JobThread::CallbackWorker if input.precedes(job.timeline) => Some(input.wait()),
            // Another device's callback may be what holds it up.
            JobThread::CallbackWorker => Some(wait_for_host(|| input.wait())),
        };
        if thread == JobThread::CollectiveWorker {
            self.earlier.iter().for_each(|earlier| _ = earlier.wait());
        }
        job.semaphores = self.semaphores.clone();
        job.fails_later = !(self.semaphores.is_empty() && self.earlier.is_empty());
        let outcome = self.inputs.iter().filter_map(outcome).collect::<Result<()>>();
        if let Some(upstream) = &job.timeline.upstream {
            job.follows = self.events().filter_map(|input| input.point_on(upstream)).max();
        }
        let outcome = outcome.and_then(|()| work(job));
        // Work with no commands must still end after its inputs, whose memory it may pass on.
        let passes_on = outcome.is_ok() || !self.earlier.is_empty();
        if passes_on && job.is_idle() && self.events().any(|input| input.poll().is_none()) {
            return outcome.and(job.submit_last([]).map(drop));
        }
        outcome
    }
}

/// Holds the event of the latest job in the sequence.
///
/// Its lock also keeps two jobs from each waiting for the other, as they could if one took its leases while
/// the other was still replacing the contents of its outputs.
#[derive(Default)]
pub struct Sequence(RwLock<Option<Event>>);

/// While it is held, no other job takes leases or replaces contents.
pub struct Turn<'a>(RwLockWriteGuard<'a, Option<Event>>);

impl Sequence {
    /// For a job that only takes leases.
    pub fn hold_writers(&self) -> RwLockReadGuard<'_, Option<Event>> {
        self.0.read()
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn(self.0.write())
    }

    pub(super) fn latest(&self) -> Option<Event> {
        self.0.read().clone()
    }
}

impl Turn<'_> {
    /// The job must then be queued, or the sequence stops.
    pub fn join(&mut self, order: &mut Order) {
        order.earlier.extend(self.0.replace(order.done.clone()));
    }
}
