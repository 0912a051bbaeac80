//! Where the devices of one run leave parcels for each other, and learn that one of them has failed.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bridge::Bridge;
use super::parcel::{PagePool, Parcel};
use crate::error::{Error, Result, bail};
use crate::runtime::Event;
use crate::runtime::queue::RECHECK;

/// How many parcels a device may be ahead of one that reads them. With one, a cycle of senders could block.
const LEAD: usize = 2;

/// One device's part in a run.
#[derive(Clone)]
pub struct Participant {
    /// In the program's grid.
    pub number: usize,
    pub(super) rendezvous: Arc<Rendezvous>,
}

pub struct Rendezvous {
    /// The numbers of this process's devices, in order.
    pub local: Vec<usize>,
    pub bridge: Option<Bridge>,
    pub pages: Arc<PagePool>,
    failure: OnceLock<Error>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reader {
    Device(usize),
    Bridge,
}

#[derive(Default)]
struct State {
    /// By sender and reader.
    inboxes: FxHashMap<(usize, Reader), VecDeque<Arc<Parcel>>>,
    finished: usize,
    /// The devices that have looked since the last change, and found nothing that they can do.
    stuck: FxHashSet<usize>,
}

/// Fails if the caller's own run should stop.
pub type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

impl Rendezvous {
    pub fn new(local: Vec<usize>, bridge: Option<Bridge>, pages: Arc<PagePool>) -> Self {
        let (failure, state, changed) = Default::default();
        Self { local, bridge, pages, failure, state, changed }
    }

    /// The first failure stands, and stops every device of the run.
    pub fn fail(&self, number: usize, cause: &Error) {
        let failure = self
            .failure
            .get_or_init(|| cause.clone().context(format_args!("the program's device {number} failed")));
        self.bridge.iter().for_each(|bridge| bridge.fail(failure));
        // With the lock, so that nobody is between looking and waiting.
        let _state = self.state.lock();
        self.changed.notify_all();
    }
}

impl Participant {
    /// Fails once any device of the run has.
    pub fn check(&self) -> Result<()> {
        self.rendezvous.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Tells the other devices how this one's run ends.
    pub fn follow(self, run: &Event) {
        run.on_ready(move |outcome| {
            let rendezvous = &self.rendezvous;
            if let Err(cause) = &outcome {
                rendezvous.fail(self.number, cause);
            }
            let mut state = rendezvous.state.lock();
            state.finished += 1;
            state.stuck.clear();
            rendezvous.changed.notify_all();
            let is_last = state.finished == rendezvous.local.len();
            drop(state);
            rendezvous.bridge.iter().filter(|_| is_last).for_each(Bridge::finish);
        });
    }

    pub(super) fn post(
        &self,
        sender: usize,
        reader: Reader,
        parcel: &Arc<Parcel>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.wait(interrupt, |state| {
            let inbox = state.inboxes.entry((sender, reader)).or_default();
            (inbox.len() < LEAD).then(|| inbox.push_back(parcel.clone()))
        })
    }

    pub(super) fn take(
        &self,
        sender: usize,
        reader: Reader,
        interrupt: Interrupt<'_>,
    ) -> Result<Arc<Parcel>> {
        self.wait(interrupt, |state| state.inboxes.get_mut(&(sender, reader))?.pop_front())
    }

    fn wait<T>(
        &self,
        interrupt: Interrupt<'_>,
        mut attempt: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        let Rendezvous { local, state, changed, .. } = &*self.rendezvous;
        let mut state = state.lock();
        loop {
            interrupt()?;
            if let Some(done) = attempt(&mut state) {
                state.stuck.clear();
                changed.notify_all();
                return Ok(done);
            }
            state.stuck.insert(self.number);
            if state.stuck.len() + state.finished == local.len() {
                bail!(
                    Aborted,
                    "it waits in a collective that the other devices never reach, as they took other branches or trips"
                );
            }
            changed.wait_for(&mut state, RECHECK);
        }
    }
}
