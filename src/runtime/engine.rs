//! One device's machinery, and the choice of the thread on which a job runs.
//!
//! A job that only submits, and whose inputs are submitted already, runs on the caller's thread. One
//! that waits for the device, or for its inputs, goes to the worker once they are submitted. Jobs with
//! host callbacks have workers of their own and keep their order, so a callback can use the device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, Once};

use super::completions::Completions;
use super::event::Follower;
use super::job::{Account, Job};
use super::threads::{Role, Threads};
use super::timeline::{Load, Timeline};
use super::trace::Trace;
use super::workers::{RECHECK, Task, Workers, wait_for_host};
use super::{Event, Settings};
use crate::error::{Code, Result};
use crate::os;
use crate::vulkan::{self, Block, Class, Commands, Heap, HeapOptions, Queue};

pub struct Engine {
    pub device: Arc<vulkan::Device>,
    pub heap: Arc<Heap>,
    pub timeline: Arc<Timeline>,
    pub trace: Option<Arc<Trace>>,
    pub spare_commands: Arc<Mutex<Vec<Commands>>>,
    pub completions: Completions,
    workers: Arc<Workers>,
    callback_workers: Arc<Workers>,
    /// The jobs that those have yet to finish.
    backlog: Mutex<Load>,
    backlog_shrank: Condvar,
    exit: Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Direct,
    Worker,
    Callbacks,
}

impl Engine {
    pub fn new(
        device: Arc<vulkan::Device>,
        settings: &Settings,
        trace: Option<Arc<Trace>>,
        threads: &mut Threads,
    ) -> Result<Arc<Self>> {
        let options =
            HeapOptions { limit: settings.memory_limit, staging: settings.staging, guards: settings.guards };
        let engine = Self {
            heap: Heap::new(&device, &options)?,
            timeline: Arc::new(Timeline::new(Queue::new(&device)?)),
            device,
            trace,
            spare_commands: Arc::default(),
            completions: Completions::default(),
            workers: Workers::new("worker", Role::Internal),
            callback_workers: Workers::new("callback", Role::Callbacks),
            backlog: Mutex::default(),
            backlog_shrank: Condvar::new(),
            exit: Once::new(),
        };
        let timeline = engine.timeline.clone();
        threads
            .spawn("complete", Role::Internal, move || timeline.serve())
            .and_then(|()| engine.workers.start())
            .and_then(|()| engine.callback_workers.start())
            .inspect_err(|_| engine.close())?;
        let engine = Arc::new(engine);
        os::at_exit(Arc::<Self>::downgrade(&engine));
        Ok(engine)
    }

    /// Runs the work after its inputs, unless one of them fails. Blocks while too much is queued.
    pub fn schedule(
        self: &Arc<Self>,
        lane: Lane,
        inputs: Vec<Event>,
        account: Account,
        work: impl FnOnce(&mut Job) -> Result<()> + Send + 'static,
    ) -> Event {
        os::watch_thread();
        // In the queue, it would wait for the very program whose callback is asking for it.
        let is_reentrant = lane == Lane::Callbacks && Role::current() == Role::Callbacks;
        if (lane == Lane::Direct || is_reentrant) && inputs.iter().all(|input| input.precedes(&self.timeline))
        {
            return self.perform(account, |job| after(&inputs, lane, job, work));
        }
        let workers = if lane == Lane::Callbacks { &self.callback_workers } else { &self.workers };
        let inputs: Arc<[Event]> = inputs.into();
        let is_ready = {
            let (inputs, timeline) = (inputs.clone(), self.timeline.clone());
            Box::new(move || inputs.iter().all(|input| input.precedes(&timeline)))
        };
        let (done, bytes) = (Event::pending(), account.bytes);
        self.join_backlog(bytes, || is_ready() && workers.are_starved());
        let work = {
            let (engine, done, inputs) = (self.clone(), done.clone(), inputs.clone());
            Box::new(move || {
                engine.perform_for(&done, account, |job| after(&inputs, lane, job, work));
                engine.leave_backlog(bytes);
            })
        };
        let task = Task { is_ready, is_nested: is_reentrant, work };
        if lane == Lane::Callbacks {
            // It takes its place in the queue now, so that callbacks keep their order.
            workers.push(task);
        } else {
            let follower: Follower =
                Arc::new(PushOnDrop { task: Mutex::new(Some(task)), workers: workers.clone() });
            inputs.iter().for_each(|input| input.delay(&self.timeline, &follower));
        }
        done
    }

    /// Runs work that has no inputs on this thread.
    pub fn perform(&self, account: Account, work: impl FnOnce(&mut Job) -> Result<()>) -> Event {
        let done = Event::pending();
        self.perform_for(&done, account, work);
        done
    }

    fn perform_for(&self, done: &Event, account: Account, work: impl FnOnce(&mut Job) -> Result<()>) {
        while self.timeline.finish_oldest(|load| load.is_full(self.queued_bytes_limit())) {}
        Job::run(self, done, account, work);
    }

    /// When memory is short, this waits for what work in flight is about to release.
    pub fn allocate(&self, class: Class, size: u64) -> Result<Arc<Block>> {
        self.timeline.queue.check()?;
        let mut may_free_more = true;
        loop {
            match self.heap.allocate(class, size) {
                Err(cause) if cause.code == Code::ResourceExhausted && may_free_more => {
                    may_free_more = self.timeline.finish_oldest(|_| true);
                    self.timeline.await_releases();
                }
                outcome => return outcome.map(Arc::new),
            }
        }
    }

    pub fn await_backlog(&self) {
        self.backlog_shrank.wait_while(&mut self.backlog.lock(), |backlog| backlog.jobs > 0);
    }

    /// Lets the threads end once their work is done. Call it after [`Engine::await_backlog`].
    pub fn close(&self) {
        self.workers.close();
        self.callback_workers.close();
        self.timeline.close();
    }

    /// A job that would start at once is let into a full backlog, all of which may be waiting for it.
    fn join_backlog(&self, bytes: u64, would_start: impl Fn() -> bool) {
        let mut backlog = self.backlog.lock();
        while Role::current() == Role::Host && backlog.is_full(self.queued_bytes_limit()) && !would_start() {
            self.backlog_shrank.wait_for(&mut backlog, RECHECK);
        }
        backlog.jobs += 1;
        backlog.bytes += bytes;
    }

    fn leave_backlog(&self, bytes: u64) {
        let mut backlog = self.backlog.lock();
        backlog.jobs -= 1;
        backlog.bytes -= bytes;
        self.backlog_shrank.notify_all();
    }

    fn queued_bytes_limit(&self) -> u64 {
        (self.heap.limit / 8).min(256 << 20)
    }
}

/// Does the work unless an input has failed. The host's callbacks see only inputs that have finished.
fn after(
    inputs: &[Event],
    lane: Lane,
    job: &mut Job,
    work: impl FnOnce(&mut Job) -> Result<()>,
) -> Result<()> {
    let outcome = |input: &Event| match lane {
        Lane::Direct | Lane::Worker => input.poll(),
        Lane::Callbacks if input.precedes(&job.engine.timeline) => Some(input.wait()),
        // Another device's callback may be what holds it up.
        Lane::Callbacks => Some(wait_for_host(|| input.wait())),
    };
    inputs.iter().filter_map(outcome).collect::<Result<()>>()?;
    work(job)?;
    // Work with no commands must still end after its inputs, whose memory it may pass on.
    if job.is_idle() && inputs.iter().any(|input| input.poll().is_none()) {
        job.submit([])?;
    }
    Ok(())
}

impl os::BeforeExit for Engine {
    /// Gets our threads out of the driver. One that is stuck in the host's callback is not waited for long.
    fn before_exit(&self) {
        self.exit.call_once(|| {
            self.timeline.queue.stop_for_exit();
            let deadline = Instant::now() + Duration::from_secs(1);
            while (self.backlog.lock().jobs > 0 || !self.timeline.is_quiet()) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
    }
}

struct PushOnDrop {
    task: Mutex<Option<Task>>,
    workers: Arc<Workers>,
}

impl Drop for PushOnDrop {
    fn drop(&mut self) {
        // The threads outlive the backlog, which counts this task.
        self.task.get_mut().take().into_iter().for_each(|task| self.workers.push(task));
    }
}
