//! The outcome of work that may not have finished.
//!
//! An event passes through up to three states: pending, submitted to a device, and resolved. Work for
//! the same queue can follow a submitted event without waiting, and so can a run that needs an upload.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::Result;
use crate::os::Process;
use crate::runtime::queue::{Timeline, contain, wait_for_host};

#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    outcome: OnceLock<Result<()>>,
    waiting: Mutex<Waiting>,
    changed: Condvar,
    is_cancelled: AtomicBool,
    process: Process,
}

#[derive(Default)]
struct Waiting {
    submitted: Option<(Weak<Timeline>, u64)>,
    /// Submits work that is being put off.
    hurry: Option<Box<dyn FnOnce() + Send>>,
    followers: Vec<(Weak<Timeline>, Follower)>,
    callbacks: Vec<Box<dyn FnOnce(Result<()>) + Send>>,
}

/// Work that starts when the last event that holds it lets it go.
pub(in crate::runtime) type Follower = Arc<dyn Send + Sync>;

impl Event {
    pub fn pending() -> Self {
        Self::new(OnceLock::new())
    }

    pub fn ready(outcome: Result<()>) -> Self {
        Self::new(outcome.into())
    }

    /// For work that is put off, but only while nobody waits for it. The first to wait calls `hurry`, to submit it.
    pub(in crate::runtime) fn deferred(hurry: impl FnOnce() + Send + 'static) -> Self {
        let event = Self::pending();
        event.0.waiting.lock().hurry = Some(Box::new(hurry));
        event
    }

    fn new(outcome: OnceLock<Result<()>>) -> Self {
        let (waiting, changed, is_cancelled) = Default::default();
        Self(Arc::new(Shared { outcome, waiting, changed, is_cancelled, process: Process::current() }))
    }

    /// The first outcome stands.
    pub fn resolve(&self, outcome: Result<()>) {
        if !self.0.process.is_current() || self.0.outcome.set(outcome.clone()).is_err() {
            return;
        }
        let Waiting { followers, callbacks, .. } = std::mem::take(&mut *self.0.waiting.lock());
        self.0.changed.notify_all();
        // Followers go first, since a callback may wait for them.
        drop(followers);
        for callback in callbacks {
            // A callback's panic has nobody to go to, and must not stop the others.
            _ = contain(|| {
                wait_for_host(|| callback(outcome.clone()));
                Ok(())
            });
        }
    }

    /// Asks a run to fail before its next submission. Other work takes no notice.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    pub(in crate::runtime) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed)
    }

    pub fn poll(&self) -> Option<Result<()>> {
        self.0.outcome.get().cloned().or_else(|| self.0.process.check().err().map(Err))
    }

    pub fn wait(&self) -> Result<()> {
        if let Some(outcome) = self.poll() {
            return outcome;
        }
        let mut waiting = self.0.waiting.lock();
        if let Some(hurry) = waiting.hurry.take().filter(|_| waiting.submitted.is_none()) {
            MutexGuard::unlocked(&mut waiting, hurry);
        }
        let mut has_helped = false;
        loop {
            if let Some(outcome) = self.poll() {
                return outcome;
            }
            let submitted = waiting.submitted.as_ref().filter(|_| !has_helped);
            match submitted.and_then(|(timeline, point)| Some((timeline.upgrade()?, *point))) {
                // Waiting for the device here, and not for the completion thread, saves a wake-up.
                Some((timeline, point)) => {
                    MutexGuard::unlocked(&mut waiting, move || timeline.finish(point));
                    has_helped = true;
                }
                None => self.0.changed.wait(&mut waiting),
            }
        }
    }

    /// The callback is called on whichever thread resolves the event, or at once if that has happened.
    pub fn on_ready(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        if let Some(outcome) = self.poll() {
            return callback(outcome);
        }
        let mut waiting = self.0.waiting.lock();
        match self.poll() {
            None => waiting.callbacks.push(Box::new(callback)),
            Some(outcome) => {
                drop(waiting);
                callback(outcome);
            }
        }
    }

    pub(in crate::runtime) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(in crate::runtime) fn mark_submitted(&self, timeline: &Arc<Timeline>, point: u64) {
        let can_follow =
            |theirs: &Weak<Timeline>| theirs.upgrade().is_some_and(|it| it.can_follow(Arc::as_ptr(timeline)));
        let mut waiting = self.0.waiting.lock();
        let released: Vec<_> = waiting.followers.extract_if(.., |(theirs, _)| can_follow(theirs)).collect();
        waiting.submitted = Some((Arc::downgrade(timeline), point));
        drop(waiting);
        self.0.changed.notify_all();
        drop(released);
    }

    /// Its point, while it is submitted to that timeline and not resolved.
    pub(in crate::runtime) fn point_on(&self, timeline: &Arc<Timeline>) -> Option<u64> {
        let waiting = self.0.waiting.lock();
        waiting
            .submitted
            .as_ref()
            .filter(|(ours, _)| ours.as_ptr() == Arc::as_ptr(timeline))
            .map(|&(_, point)| point)
    }

    /// Whether work that is submitted to the timeline now can be made to come after this.
    pub(in crate::runtime) fn precedes(&self, timeline: &Arc<Timeline>) -> bool {
        self.0.outcome.get().is_some() || self.0.waiting.lock().is_before(timeline)
    }

    /// Holds the follower until this event precedes the timeline's new work.
    pub(in crate::runtime) fn delay(&self, timeline: &Arc<Timeline>, follower: &Follower) {
        let mut waiting = self.0.waiting.lock();
        if self.0.outcome.get().is_none() && !waiting.is_before(timeline) {
            waiting.followers.push((Arc::downgrade(timeline), follower.clone()));
        }
    }
}

impl Waiting {
    fn is_before(&self, timeline: &Arc<Timeline>) -> bool {
        self.submitted.as_ref().is_some_and(|(ours, _)| timeline.can_follow(ours.as_ptr()))
    }
}
