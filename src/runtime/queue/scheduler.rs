//! Takes one device's jobs, and chooses the thread that performs each.
//!
//! A job that only submits, and whose inputs are submitted already, stays on the caller's thread. One
//! that waits for the device, or for its inputs, goes to the worker once they are submitted. Jobs with
//! host callbacks have workers of their own and keep their order, so a callback can use the device.
//! Transfers have a worker too, so that a long run does not hold them up. So do runs with collectives, which never
//! overtake each other.
//!
//! The compute queue waits for the transfer queue on the device. The reverse wait is the host's, since
//! on the device it would stop every later transfer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, Once};

use super::batch::OpenBatches;
use super::cancellation::Cancellation;
use super::completions::Completions;
use super::job::{Job, JobUsage};
use super::lead::Lead;
use super::order::{Order, Sequence};
use super::pace::Pace;
use super::threads::{Role, Threads};
use super::timeline::{Timeline, Workload};
use super::workers::{RECHECK, WaitingJob, Workers};
use crate::error::{Code, Result, ensure};
use crate::os;
use crate::runtime::handles::Follower;
use crate::runtime::observe::Trace;
use crate::runtime::{Event, Settings};
use crate::vulkan::{self, Block, Class, Heap, HeapOptions, Queue, QueueKind, Semaphores};

pub struct Scheduler {
    pub device: Arc<vulkan::Device>,
    pub heap: Arc<Heap>,
    /// The compute queue's. The transfer queue's, if one is used, is its upstream.
    pub timeline: Arc<Timeline>,
    /// Only where reads have to use the compute queue.
    pub lead: Option<Lead>,
    pub pace: Arc<Pace>,
    pub trace: Option<Arc<Trace>>,
    pub completions: Completions,
    pub sequence: Sequence,
    pub cancellation: Cancellation,
    pub(super) batches: Mutex<OpenBatches>,
    workers: Arc<Workers>,
    callback_workers: Arc<Workers>,
    collective_workers: Arc<Workers>,
    transfer_workers: Arc<Workers>,
    /// The jobs that those have yet to finish.
    backlog: Mutex<Workload>,
    backlog_shrank: Condvar,
    exit: Once,
}

/// Which thread performs a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobThread {
    /// The one that asks for it, if its inputs are submitted; otherwise the worker.
    Caller,
    Worker,
    CallbackWorker,
    CollectiveWorker,
}

impl Scheduler {
    pub fn new(
        device: Arc<vulkan::Device>,
        settings: &Settings,
        trace: Option<Arc<Trace>>,
        threads: &mut Threads,
    ) -> Result<Arc<Self>> {
        let options =
            HeapOptions { limit: settings.memory_limit, staging: settings.staging, guards: settings.guards };
        let heap = Heap::new(&device, &options)?;
        let has_two = !heap.reads_in_place && device.adapter.has_transfer_queue();
        let transfers = has_two.then(|| Queue::new(&device, QueueKind::Transfer)).transpose()?;
        let upstream = transfers.map(|queue| Timeline::new(queue, None));
        let scheduler = Self {
            timeline: Timeline::new(Queue::new(&device, QueueKind::Compute)?, upstream),
            lead: (!heap.reads_in_place && !has_two).then(Lead::default),
            heap,
            pace: Arc::new(Pace::new(&device.adapter)),
            device,
            trace,
            completions: Completions::default(),
            sequence: Sequence::default(),
            cancellation: Cancellation::default(),
            batches: Mutex::default(),
            workers: Workers::new("worker", Role::Internal),
            callback_workers: Workers::new("callback", Role::Callbacks),
            collective_workers: Workers::new("collective", Role::Callbacks),
            transfer_workers: Workers::new("transfer", Role::Internal),
            backlog: Mutex::default(),
            backlog_shrank: Condvar::new(),
            exit: Once::new(),
        };
        scheduler
            .timelines()
            .cloned()
            .try_for_each(|timeline| threads.spawn("complete", Role::Internal, move || timeline.serve()))
            .and_then(|()| scheduler.all_workers().into_iter().try_for_each(Workers::start))
            .inspect_err(|_| scheduler.close())?;
        let scheduler = Arc::new(scheduler);
        os::at_exit(Arc::<Self>::downgrade(&scheduler));
        Ok(scheduler)
    }

    /// Performs the work after its inputs, unless one of them fails. Blocks while too much is queued.
    pub fn enqueue(
        self: &Arc<Self>,
        queue: QueueKind,
        thread: JobThread,
        order: Order,
        usage: JobUsage,
        work: impl FnOnce(&mut Job) -> Result<()> + Send + 'static,
    ) -> Event {
        os::watch_thread();
        let timeline = self.timeline_of(queue);
        // In the queue, it would wait for the very program whose callback is asking for it.
        let is_reentrant = thread == JobThread::CallbackWorker && Role::current() == Role::Callbacks;
        let follows_inputs = || order.events().all(|input| input.precedes(timeline));
        let is_ready = follows_inputs() || {
            self.submit_batch();
            follows_inputs()
        };
        let done = order.done.clone();
        // The caller's next submission may wait for the signal, and in one queue nothing can pass that.
        let must_submit = !order.semaphores.signals.is_empty() && self.device.adapter.shares_queue();
        if must_submit && !is_ready {
            order.wait_until_submitted(timeline);
        }
        if must_submit || (is_ready && (thread == JobThread::Caller || is_reentrant)) {
            self.perform_for(queue, &done, usage, |job| order.perform(thread, job, work));
        } else {
            self.hand_to_worker(queue, thread, order, usage, is_reentrant, work);
        }
        done
    }

    fn hand_to_worker(
        self: &Arc<Self>,
        queue: QueueKind,
        thread: JobThread,
        order: Order,
        usage: JobUsage,
        is_reentrant: bool,
        work: impl FnOnce(&mut Job) -> Result<()> + Send + 'static,
    ) {
        let timeline = self.timeline_of(queue);
        let workers = match (queue, thread) {
            (QueueKind::Transfer, _) => &self.transfer_workers,
            (QueueKind::Compute, JobThread::CallbackWorker) => &self.callback_workers,
            (QueueKind::Compute, JobThread::CollectiveWorker) => &self.collective_workers,
            (QueueKind::Compute, JobThread::Caller | JobThread::Worker) => &self.workers,
        };
        let order = Arc::new(order);
        let is_ready = {
            let (order, timeline) = (order.clone(), timeline.clone());
            let may_overtake = thread != JobThread::CollectiveWorker;
            Box::new(move || may_overtake && order.events().all(|input| input.precedes(&timeline)))
        };
        let bytes = usage.bytes;
        self.join_backlog(bytes, || is_ready() && workers.would_start_at_once());
        let work = {
            let (scheduler, order) = (self.clone(), order.clone());
            Box::new(move || {
                scheduler.perform_for(queue, &order.done, usage, |job| order.perform(thread, job, work));
                scheduler.leave_backlog(bytes);
            })
        };
        let job = WaitingJob { is_ready, is_reentrant, work };
        if matches!(thread, JobThread::CallbackWorker | JobThread::CollectiveWorker) {
            // It takes its place in the queue now, so that callbacks and collectives keep their order.
            workers.push(job);
        } else {
            let follower: Follower =
                Arc::new(PushOnDrop { job: Mutex::new(Some(job)), workers: workers.clone() });
            order.events().for_each(|input| input.delay(timeline, &follower));
        }
    }

    /// Performs work that has no inputs on this thread.
    pub fn perform(
        &self,
        queue: QueueKind,
        usage: JobUsage,
        work: impl FnOnce(&mut Job) -> Result<()>,
    ) -> Event {
        let done = Event::pending();
        self.perform_for(queue, &done, usage, work);
        done
    }

    pub(super) fn perform_for(
        &self,
        queue: QueueKind,
        done: &Event,
        usage: JobUsage,
        work: impl FnOnce(&mut Job) -> Result<()>,
    ) {
        let timeline = self.timeline_of(queue);
        while timeline.finish_oldest(|load| load.is_full(self.queued_bytes_limit())) {}
        Job::perform(self, timeline, done, usage, work);
    }

    /// The thread for a run of this many credits that would like `thread`. A caller does not wait for room.
    pub fn thread_for(&self, thread: JobThread, credits: u64) -> JobThread {
        let would_wait =
            || self.lead.as_ref().is_some_and(|lead| !lead.has_room(&self.timeline.queue, credits));
        if thread == JobThread::Caller && would_wait() { JobThread::Worker } else { thread }
    }

    /// With no transfer queue, transfers use the compute queue.
    fn timeline_of(&self, queue: QueueKind) -> &Arc<Timeline> {
        self.timeline.upstream.as_ref().filter(|_| queue == QueueKind::Transfer).unwrap_or(&self.timeline)
    }

    fn timelines(&self) -> impl Iterator<Item = &Arc<Timeline>> {
        self.timeline.upstream.iter().chain([&self.timeline])
    }

    fn all_workers(&self) -> [&Arc<Workers>; 4] {
        [&self.workers, &self.callback_workers, &self.collective_workers, &self.transfer_workers]
    }

    /// When memory is short, this waits for what work in flight is about to release.
    pub fn allocate(&self, class: Class, size: u64) -> Result<Arc<Block>> {
        self.timeline.queue.check()?;
        let mut may_free_more = true;
        loop {
            match self.heap.allocate(class, size) {
                Err(cause) if cause.code == Code::ResourceExhausted && may_free_more => {
                    self.submit_batch();
                    may_free_more = self.timelines().any(|timeline| timeline.finish_oldest(|_| true));
                    self.timelines().for_each(|timeline| timeline.await_releases());
                }
                outcome => return outcome.map(Arc::new),
            }
        }
    }

    pub fn check_semaphores(&self, semaphores: &Semaphores) -> Result<()> {
        ensure!(
            semaphores.is_empty() || self.device.adapter.is_adopted(),
            FailedPrecondition,
            "semaphores need a client that was created on your VkDevice"
        );
        semaphores.check()
    }

    /// Waits for the work that can be seen from outside a client that has no handles left.
    pub fn await_effects(&self) {
        self.cancellation
            .take_spared()
            .into_iter()
            .chain(self.sequence.latest())
            .for_each(|work| _ = work.wait());
    }

    pub fn await_backlog(&self) {
        self.backlog_shrank.wait_while(&mut self.backlog.lock(), |backlog| backlog.jobs > 0);
    }

    /// Lets the threads end once their work is done. Call it after [`Scheduler::await_backlog`].
    pub fn close(&self) {
        self.all_workers().into_iter().for_each(|workers| workers.close());
        self.timelines().for_each(|timeline| timeline.close());
    }

    /// A job that would start at once is let into a full backlog, all of which may be waiting for it.
    pub(super) fn join_backlog(&self, bytes: u64, would_start: impl Fn() -> bool) {
        let mut backlog = self.backlog.lock();
        while Role::current() == Role::Host && backlog.is_full(self.queued_bytes_limit()) && !would_start() {
            self.backlog_shrank.wait_for(&mut backlog, RECHECK);
        }
        backlog.jobs += 1;
        backlog.bytes += bytes;
    }

    pub(super) fn leave_backlog(&self, bytes: u64) {
        let mut backlog = self.backlog.lock();
        backlog.jobs -= 1;
        backlog.bytes -= bytes;
        self.backlog_shrank.notify_all();
    }

    fn queued_bytes_limit(&self) -> u64 {
        (self.heap.max_limit / 8).min(256 << 20)
    }
}

impl os::BeforeExit for Scheduler {
    /// Gets our threads out of the driver. One that is stuck in the host's callback is not waited for long.
    fn before_exit(&self) {
        self.exit.call_once(|| {
            self.timelines().for_each(|timeline| timeline.queue.stop_for_exit());
            let is_quiet = || self.timelines().all(|timeline| timeline.is_quiet());
            let deadline = Instant::now() + Duration::from_secs(1);
            while (self.backlog.lock().jobs > 0 || !is_quiet()) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
    }
}

/// Gives a job to its workers when the last of its inputs lets go of it.
struct PushOnDrop {
    job: Mutex<Option<WaitingJob>>,
    workers: Arc<Workers>,
}

impl Drop for PushOnDrop {
    fn drop(&mut self) {
        // The threads outlive the backlog, which counts this job.
        if let Some(job) = self.job.get_mut().take() {
            self.workers.push(job);
        }
    }
}
