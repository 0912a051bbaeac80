//! Gives small transfers one submission between them, since a submission costs more than their copies.
//!
//! A transfer that finds no other under way is submitted at once. Those that come while it is under way
//! gather in a batch, which follows when it ends, or sooner if something needs it. Reads of one
//! unfinished run's results gather in a batch that waits for that run.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::job::{BufferCopy, Job, JobUsage};
use super::order::Order;
use super::scheduler::{JobThread, Scheduler};
use crate::error::Result;
use crate::runtime::Event;
use crate::runtime::handles::{Lease, Memory};
use crate::vulkan::{Block, QueueKind};

/// A larger copy takes far longer than its submission.
pub const MAX_BATCHED_BYTES: u64 = 1 << 20;
const FULL_BYTES: u64 = 8 << 20;
const FULL_COUNT: usize = 256;

/// Copies that do not depend on each other.
#[derive(Default)]
pub struct Batch {
    copies: Vec<BufferCopy>,
    leases: Vec<Arc<Lease>>,
    bytes: u64,
}

/// The batches of one device that can still take copies, each with the event of its job.
#[derive(Default)]
pub struct OpenBatches {
    /// The event of the batch that was submitted last.
    latest: Option<Event>,
    behind_transfer: Option<(Batch, Event)>,
    behind_run: Option<BehindRun>,
}

struct BehindRun {
    run: Event,
    /// Its job takes it on starting.
    batch: Weak<Mutex<Option<Batch>>>,
    done: Event,
}

impl Batch {
    pub fn of(copy: BufferCopy) -> Self {
        Self { bytes: copy.size, copies: vec![copy], leases: Vec::new() }
    }

    /// Fills the block with the source's bytes from the offset on.
    pub fn reading(source: Arc<Lease>, offset: u64, to: Arc<Block>) -> Self {
        let copy = BufferCopy { from: (Memory::clone(&source), offset), size: to.size(), to: (to, 0) };
        Self { leases: vec![source], ..Self::of(copy) }
    }

    pub fn usage(&self) -> JobUsage {
        JobUsage::of(self.bytes)
    }

    pub fn submit(self, job: &mut Job) -> Result<()> {
        job.copy(self.copies)?;
        if job.timeline.queue.kind == QueueKind::Transfer {
            // Nothing orders a later run after this queue, so the leases must keep it from writing here.
            job.afterwards(move || {
                drop(self.leases);
                Ok(())
            });
        }
        Ok(())
    }

    fn append(&mut self, other: Self) {
        self.copies.extend(other.copies);
        self.leases.extend(other.leases);
        self.bytes += other.bytes;
    }

    fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES || self.copies.len() >= FULL_COUNT
    }
}

impl Scheduler {
    /// Makes small copies whose sources are ready.
    pub(super) fn batch(self: &Arc<Self>, copies: Batch) -> Event {
        let mut open = self.batches.lock();
        let under_way = open.latest.clone().filter(|latest| latest.poll().is_none());
        let is_new = open.behind_transfer.is_none();
        let (batch, done) = open.behind_transfer.get_or_insert_with(|| {
            // So that the client does not close with it unsubmitted.
            self.join_backlog(0, || true);
            let scheduler = self.clone();
            (Batch::default(), Event::deferred(move || scheduler.submit_batch()))
        });
        batch.append(copies);
        let (is_full, done) = (batch.is_full(), done.clone());
        drop(open);
        match under_way.filter(|_| !is_full) {
            None => self.submit_batch(),
            Some(latest) if is_new => {
                let scheduler = self.clone();
                latest.on_ready(move |_| scheduler.submit_batch());
            }
            Some(_) => {}
        }
        done
    }

    /// Submits what has gathered behind a transfer, if anything.
    pub(super) fn submit_batch(&self) {
        let mut open = self.batches.lock();
        let Some((batch, done)) = open.behind_transfer.take() else { return };
        open.latest = Some(done.clone());
        drop(open);
        self.perform_for(QueueKind::Transfer, &done, batch.usage(), |job| batch.submit(job));
        self.leave_backlog(0);
    }

    /// Makes small copies once the run that makes their sources has finished.
    pub(super) fn batch_behind(self: &Arc<Self>, run: Event, copies: Batch) -> Event {
        if let Some(open) = self.batches.lock().behind_run.as_ref().filter(|open| open.run.is(&run))
            && let Some(shared) = open.batch.upgrade()
            && let Some(batch) = shared.lock().as_mut().filter(|batch| !batch.is_full())
        {
            batch.append(copies);
            return open.done.clone();
        }
        let (usage, shared) = (copies.usage(), Arc::new(Mutex::new(Some(copies))));
        let batch = Arc::downgrade(&shared);
        let done = self.enqueue(
            QueueKind::Transfer,
            JobThread::Caller,
            Order::after(vec![run.clone()]),
            usage,
            move |job| {
                let batch = shared.lock().take();
                batch.map_or(Ok(()), |batch| batch.submit(job))
            },
        );
        self.batches.lock().behind_run = Some(BehindRun { run, batch, done: done.clone() });
        done
    }
}
