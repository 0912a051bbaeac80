//! Performs jobs one at a time and in order, except while the host keeps one waiting.
//!
//! A host's callback may wait for a job that is queued behind its own, in ways that we cannot see. So
//! once every started job has been with the host for a while, the first job whose inputs are ready
//! starts on another thread. Jobs that depend on each other never change places.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::threads::{Role, Threads};
use crate::error::Result;

/// Callbacks that are quicker than this keep their order.
const PATIENCE: Duration = Duration::from_secs(1);
/// Nothing announces that inputs are ready or that patience has run out, so both are looked for this often.
pub const RECHECK: Duration = Duration::from_millis(50);
/// Bounds the memory of a host that queues without end behind a callback that never returns.
const MAX_THREADS: usize = 16;

pub struct Workers {
    name: &'static str,
    role: Role,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct WaitingJob {
    pub is_ready: Box<dyn Fn() -> bool + Send>,
    /// A callback asked for it, and so probably waits for it.
    pub is_reentrant: bool,
    pub work: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<WaitingJob>,
    /// How many jobs have started and not ended.
    busy: usize,
    /// Since when each of those that is waiting for the host has done so.
    with_host: Vec<Instant>,
    threads: Threads,
    closed: bool,
}

thread_local! {
    /// Set on a thread of ours, except while it waits for the host.
    static SERVED: Cell<Option<Arc<Workers>>> = const { Cell::new(None) };
}

/// Calls what only the host can bring to an end, such as its callback.
pub fn wait_for_host<T>(wait: impl FnOnce() -> T) -> T {
    struct Waiting(Arc<Workers>, Instant);
    impl Drop for Waiting {
        fn drop(&mut self) {
            let with_host = &mut self.0.state.lock().with_host;
            with_host.iter().position(|&since| since == self.1).map(|index| with_host.swap_remove(index));
            SERVED.set(Some(self.0.clone()));
        }
    }
    let _waiting = SERVED.try_with(Cell::take).ok().flatten().map(|workers| {
        let (mut state, now) = (workers.state.lock(), Instant::now());
        state.with_host.push(now);
        if state.threads.count() == state.busy && state.busy < MAX_THREADS {
            // If no thread can start now, the next callback tries again.
            _ = workers.add_thread(&mut state);
        }
        drop(state);
        Waiting(workers, now)
    });
    wait()
}

impl Workers {
    pub fn new(name: &'static str, role: Role) -> Arc<Self> {
        Arc::new(Self { name, role, state: Mutex::default(), changed: Condvar::new() })
    }

    pub fn start(self: &Arc<Self>) -> Result<()> {
        self.add_thread(&mut self.state.lock())
    }

    pub fn push(&self, job: WaitingJob) {
        self.state.lock().queue.push_back(job);
        self.changed.notify_all();
    }

    /// Whether a job whose inputs are ready would start at once.
    pub fn would_start_at_once(&self) -> bool {
        let state = self.state.lock();
        state.next().is_none() && (state.busy == 0 || state.is_stalled(PATIENCE))
    }

    /// Ends the threads. Call it when no job is left, and not from one.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        self.changed.notify_all();
        threads.join();
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) -> Result<()> {
        let workers = self.clone();
        state.threads.spawn(self.name, self.role, move || {
            SERVED.set(Some(workers.clone()));
            workers.serve();
        })
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            match state.next().and_then(|index| state.queue.remove(index)) {
                Some(job) => {
                    state.busy += 1;
                    MutexGuard::unlocked(&mut state, job.work);
                    state.busy -= 1;
                }
                None if state.queue.is_empty() => self.changed.wait(&mut state),
                None => _ = self.changed.wait_for(&mut state, RECHECK),
            }
        }
    }
}

impl State {
    /// The job that may start now.
    fn next(&self) -> Option<usize> {
        let patience = |job: &WaitingJob| if job.is_reentrant { Duration::ZERO } else { PATIENCE };
        let may_start =
            |job: &WaitingJob| self.busy == 0 || (self.is_stalled(patience(job)) && (job.is_ready)());
        self.queue.iter().position(may_start)
    }

    fn is_stalled(&self, patience: Duration) -> bool {
        let stalled = self.with_host.iter().filter(|since| since.elapsed() >= patience).count();
        stalled == self.busy && self.busy < MAX_THREADS
    }
}
