//! The work that one queue has been given and has not finished, in order.
//!
//! The completion thread finishes each piece as the device gets there, and so may any thread that has
//! to wait for it anyway.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::error::Result;
use crate::vulkan::{Commands, Queue};

/// A count of unfinished jobs and of the memory that they brought.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    pub jobs: usize,
    pub bytes: u64,
}

impl Workload {
    /// Two jobs are always allowed, so that one is ready when the other ends.
    pub fn is_full(self, byte_limit: u64) -> bool {
        self.jobs >= 64 || (self.jobs >= 2 && self.bytes > byte_limit)
    }
}

pub struct Timeline {
    pub queue: Queue,
    /// The timeline whose points this one's submissions can wait for on the device.
    pub upstream: Option<Arc<Timeline>>,
    pub spare_commands: Arc<Mutex<Vec<Commands>>>,
    state: Mutex<State>,
    changed: Condvar,
    /// Shared by the threads that have taken work from `state` and not yet freed its memory.
    releasing: RwLock<()>,
}

struct State {
    unfinished: BTreeMap<u64, Unfinished>,
    bytes: u64,
    last_finish: Instant,
    /// Whether the completion thread is anywhere but waiting for work.
    is_serving: bool,
    closed: bool,
}

pub struct Unfinished {
    pub bytes: u64,
    pub submitted: Instant,
    pub release: Release,
}

/// Gets how long the device spent on the work, or why the device stopped. It frees the work's memory,
/// and returns what tells the host.
type Release = Box<dyn FnOnce(Result<Duration>) -> Box<dyn FnOnce()> + Send>;

impl Timeline {
    pub fn new(queue: Queue, upstream: Option<Arc<Self>>) -> Arc<Self> {
        let state = State {
            unfinished: BTreeMap::new(),
            bytes: 0,
            last_finish: Instant::now(),
            is_serving: false,
            closed: false,
        };
        let (spare_commands, changed, releasing) = Default::default();
        Arc::new(Self { queue, upstream, spare_commands, state: Mutex::new(state), changed, releasing })
    }

    /// Whether work that is submitted here can be ordered after the other's, with no help from the host.
    pub fn can_follow(&self, other: *const Self) -> bool {
        std::ptr::eq(self, other)
            || self.upstream.as_ref().is_some_and(|upstream| Arc::as_ptr(upstream) == other)
    }

    pub fn add(&self, point: u64, work: Unfinished) {
        let mut state = self.state.lock();
        state.bytes += work.bytes;
        state.unfinished.insert(point, work);
        drop(state);
        self.changed.notify_one();
    }

    /// Waits for the device to reach the point, and completes the work up to there.
    pub fn finish(&self, point: u64) {
        let outcome = self.queue.wait(point);
        let now = Instant::now();
        loop {
            let mut state = self.state.lock();
            let Some(first) = state.unfinished.first_entry().filter(|first| *first.key() <= point) else {
                return;
            };
            let work = first.remove();
            let busy = now.saturating_duration_since(work.submitted.max(state.last_finish));
            state.bytes -= work.bytes;
            state.last_finish = state.last_finish.max(now);
            let releasing = self.releasing.read_recursive();
            drop(state);
            let announce = (work.release)(outcome.clone().map(|()| busy));
            drop(releasing);
            announce();
        }
    }

    /// Finishes the oldest work if `wanted` says so of the present load. Returns whether it did.
    pub fn finish_oldest(&self, wanted: impl FnOnce(Workload) -> bool) -> bool {
        let state = self.state.lock();
        let load = Workload { jobs: state.unfinished.len(), bytes: state.bytes };
        let oldest = state.unfinished.keys().next().copied().filter(|_| wanted(load));
        drop(state);
        oldest.inspect(|&point| self.finish(point)).is_some()
    }

    /// Waits until finished work has freed its memory. The wait is bounded, because freeing borrowed
    /// memory calls the host, which may be the one that is waiting.
    pub fn await_releases(&self) {
        drop(self.releasing.try_write_for(Duration::from_secs(1)));
    }

    /// The completion thread. It returns when the timeline is closed and empty.
    pub fn serve(&self) {
        loop {
            let mut state = self.state.lock();
            state.is_serving = false;
            self.changed.wait_while(&mut state, |state| state.unfinished.is_empty() && !state.closed);
            let Some(&oldest) = state.unfinished.keys().next() else { return };
            state.is_serving = true;
            drop(state);
            self.finish(oldest);
        }
    }

    pub fn is_quiet(&self) -> bool {
        let state = self.state.lock();
        state.unfinished.is_empty() && !state.is_serving
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_one();
    }
}
