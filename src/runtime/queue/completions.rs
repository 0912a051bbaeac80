//! Reports a run as complete only once the callbacks that its thread queued earlier are over.
//!
//! Runs overtake each other, but JAX's `effects_barrier` and its exit wait only for the thread's last
//! run on each device. Results are not held back, since an earlier callback may be waiting for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::threads::Role;
use crate::runtime::Event;
use crate::runtime::weak_map::WeakMap;

/// Bounds the memory of a host that goes on running programs behind a callback that never returns.
const MAX_HELD: usize = 1 << 14;

#[derive(Default)]
pub struct Completions(WeakMap<ThreadId, ThreadRuns>);

/// One thread's runs, from its oldest unfinished one with callbacks. Such runs keep it alive.
#[derive(Default)]
struct ThreadRuns(Mutex<VecDeque<Held>>);

struct Held {
    run: Event,
    has_callbacks: bool,
    completion: Event,
}

impl Completions {
    /// The event to give to the host for a run that this thread has just queued. It has the run's outcome.
    pub fn of(&self, run: Event, has_callbacks: bool) -> Event {
        let thread = thread::current().id();
        let runs = match self.0.get(&thread) {
            Some(runs) => runs,
            None if has_callbacks => self.0.insert(thread, Arc::default()),
            None => return run,
        };
        runs.await_room();
        let completion = Event::pending();
        runs.0.lock().push_back(Held { run: run.clone(), has_callbacks, completion: completion.clone() });
        if has_callbacks {
            run.on_ready(move |_| runs.advance());
        } else {
            runs.advance();
        }
        completion
    }
}

impl ThreadRuns {
    fn await_room(&self) {
        let held = self.0.lock();
        if held.len() >= MAX_HELD && Role::current() == Role::Host {
            let oldest = held[0].completion.clone();
            drop(held);
            _ = oldest.wait();
        }
    }

    fn advance(&self) {
        let mut held = self.0.lock();
        let count = held.iter().take_while(|it| !it.has_callbacks || it.run.poll().is_some()).count();
        let released: Vec<_> = held.drain(..count).collect();
        drop(held);
        for Held { run, completion, .. } in released {
            run.on_ready(move |outcome| completion.resolve(outcome));
        }
    }
}
