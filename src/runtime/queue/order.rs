//! What a job comes after, and the sequence of the jobs that touch what the caller has lent.
//!
//! Jobs may overtake each other. But a timeline semaphore's values must rise, and two of our buffers may lie in
//! the same part of a caller's. So jobs that use either keep the order in which they were asked for.

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::runtime::Event;
use crate::vulkan::Semaphores;

pub struct Order {
    /// What it reads. If one of them fails, so does the job.
    pub inputs: Vec<Event>,
    /// What it only has to follow.
    pub earlier: Vec<Event>,
    pub semaphores: Semaphores,
    /// The job's own event, which others may follow before the job is queued.
    pub done: Event,
}

impl Order {
    pub fn after(inputs: Vec<Event>) -> Self {
        Self { inputs, earlier: Vec::new(), semaphores: Semaphores::default(), done: Event::pending() }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        self.inputs.iter().chain(&self.earlier)
    }
}

/// Holds the event of the latest job in the sequence.
///
/// Its lock also keeps two jobs from each waiting for the other, as they could if one took its leases while
/// the other was still replacing the contents of its outputs.
#[derive(Default)]
pub struct Sequence(RwLock<Option<Event>>);

/// While it is held, no other job takes leases or replaces contents.
pub struct Turn<'a>(RwLockWriteGuard<'a, Option<Event>>);

impl Sequence {
    /// For a job that only takes leases.
    pub fn hold_writers(&self) -> RwLockReadGuard<'_, Option<Event>> {
        self.0.read()
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn(self.0.write())
    }

    pub(super) fn latest(&self) -> Option<Event> {
        self.0.read().clone()
    }
}

impl Turn<'_> {
    /// The job must then be queued, or the sequence stops.
    pub fn join(&mut self, order: &mut Order) {
        order.earlier.extend(self.0.replace(order.done.clone()));
    }
}
