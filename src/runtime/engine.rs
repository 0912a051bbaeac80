//! One device's machinery, and the choice of the thread on which a job runs.
//!
//! A job that only submits, and whose inputs are submitted already, runs on the caller's thread. One
//! that waits for the device, or for its inputs, goes to the worker once they are submitted. Jobs with
//! host callbacks have a thread of their own and keep their order, so a callback can use the device.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, Once};

use super::event::Follower;
use super::job::{Account, Job};
use super::threads::{Role, Threads};
use super::timeline::{Load, Timeline};
use super::trace::Trace;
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
    worker: Sender<Option<Task>>,
    callbacks: Sender<Option<Task>>,
    /// The jobs that are on their way to those two threads.
    backlog: Mutex<Load>,
    backlog_shrank: Condvar,
    exit: Once,
}

type Task = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
        let mut lane = |name, role| {
            let (sender, tasks) = mpsc::channel::<Option<Task>>();
            let serve = move || tasks.into_iter().map_while(|task| task).for_each(|task| task());
            threads.spawn(name, role, serve).map(|()| sender)
        };
        let engine = Self {
            heap: Heap::new(&device, &options)?,
            timeline: Arc::new(Timeline::new(Queue::new(&device)?)),
            device,
            trace,
            spare_commands: Arc::default(),
            worker: lane("worker", Role::Internal)?,
            callbacks: lane("callback", Role::Callbacks)?,
            backlog: Mutex::default(),
            backlog_shrank: Condvar::new(),
            exit: Once::new(),
        };
        let timeline = engine.timeline.clone();
        threads.spawn("complete", Role::Internal, move || timeline.serve())?;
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
        let is_direct = lane == Lane::Direct && inputs.iter().all(|input| input.precedes(&self.timeline));
        // In the queue, it would wait for the very program whose callback is asking for it.
        let is_reentrant = lane == Lane::Callbacks && Role::current() == Role::Callbacks;
        let awaited = if is_direct || lane == Lane::Callbacks { Vec::new() } else { inputs.clone() };
        let work = move |job: &mut Job| {
            let outcome =
                |input: &Event| if lane == Lane::Callbacks { Some(input.wait()) } else { input.poll() };
            inputs.iter().filter_map(outcome).collect::<Result<()>>()?;
            work(job)?;
            // Work with no commands must still end after its inputs, whose memory it may pass on.
            if job.is_idle() && inputs.iter().any(|input| input.poll().is_none()) {
                job.submit([])?;
            }
            Ok(())
        };
        if is_direct || is_reentrant {
            return self.perform(account, work);
        }

        let (done, bytes) = (Event::pending(), account.bytes);
        self.join_backlog(bytes);
        let (engine, event) = (self.clone(), done.clone());
        let task: Task = Box::new(move || {
            engine.perform_for(&event, account, work);
            engine.leave_backlog(bytes);
        });
        let thread = if lane == Lane::Callbacks { &self.callbacks } else { &self.worker };
        let follower: Follower =
            Arc::new(SendOnDrop { task: Mutex::new(Some(task)), thread: thread.clone() });
        awaited.iter().for_each(|input| input.delay(&self.timeline, &follower));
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
        _ = (self.worker.send(None), self.callbacks.send(None));
        self.timeline.close();
    }

    fn join_backlog(&self, bytes: u64) {
        let mut backlog = self.backlog.lock();
        if Role::current() == Role::Host {
            self.backlog_shrank
                .wait_while(&mut backlog, |backlog| backlog.is_full(self.queued_bytes_limit()));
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

struct SendOnDrop {
    task: Mutex<Option<Task>>,
    thread: Sender<Option<Task>>,
}

impl Drop for SendOnDrop {
    fn drop(&mut self) {
        // The thread outlives the backlog, which counts this task.
        _ = self.thread.send(self.task.get_mut().take());
    }
}
