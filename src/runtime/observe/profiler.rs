//! Keeps the device's time for each dispatch in memory, while a host's profiler is running.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Span;

/// Bounds the memory of a profiler that is never stopped.
const MAX_SPANS: usize = 1 << 20;

/// A host's profiler belongs to the process, not to a client.
static RUNNING: Mutex<Weak<Profiler>> = Mutex::new(Weak::new());

/// Each span comes with the id of its device.
#[derive(Default)]
pub struct Profiler(Mutex<Vec<(usize, Span)>>);

impl Profiler {
    /// Records the runs that are launched from now on, in place of any other profiler.
    pub fn start(self: &Arc<Self>) {
        *RUNNING.lock() = Arc::downgrade(self);
    }

    pub fn stop(self: &Arc<Self>) {
        let mut running = RUNNING.lock();
        if running.as_ptr() == Arc::as_ptr(self) {
            *running = Weak::new();
        }
    }

    pub fn take(&self) -> Vec<(usize, Span)> {
        std::mem::take(&mut self.0.lock())
    }

    pub(in crate::runtime) fn running() -> Option<Arc<Self>> {
        RUNNING.lock().upgrade()
    }

    pub(in crate::runtime) fn add(&self, device: usize, spans: Vec<Span>) {
        let mut all = self.0.lock();
        let room = MAX_SPANS - all.len();
        all.extend(spans.into_iter().take(room).map(|span| (device, span)));
    }
}
