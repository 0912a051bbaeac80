//! Cancels all of a device's runs, on request or when its client closes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::runtime::Event;

#[derive(Default)]
pub struct Cancellation {
    /// How often every run has been cancelled. A run ends when this is no longer what it was at its launch.
    count: AtomicU64,
    spared: Mutex<Vec<Event>>,
}

impl Cancellation {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn cancel_all(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    /// Makes a closing client wait for work that has an effect outside it, before it cancels the rest.
    pub fn spare(&self, work: &Event) {
        let mut spared = self.spared.lock();
        spared.retain(|earlier| earlier.poll().is_none());
        spared.push(work.clone());
    }

    pub(super) fn take_spared(&self) -> Vec<Event> {
        std::mem::take(&mut self.spared.lock())
    }
}
