//! Limits how far the host gets ahead of a device whose reads must share the kernels' queue.
//!
//! A queue keeps its order, so a read waits for all that was submitted before it. Runs therefore wait on
//! the host, where a read can overtake them, and the queue holds just enough to keep the device busy.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};

use super::pace::FULL_CREDITS;
use crate::error::Result;
use crate::vulkan::Queue;

/// The device works on one submission while the next waits.
const MAX_CREDITS: u64 = 2 * FULL_CREDITS;

/// The point and the credits of each submission that may not have finished.
#[derive(Default)]
pub struct Lead(Mutex<VecDeque<(u64, u64)>>);

impl Lead {
    pub fn has_room(&self, queue: &Queue, credits: u64) -> bool {
        self.unfinished(queue).iter().map(|&(_, credits)| credits).fold(credits, u64::saturating_add)
            <= MAX_CREDITS
    }

    /// Calls `submit`, which gives its point, once there is room for one submission of this many credits.
    pub fn submit(&self, queue: &Queue, credits: u64, submit: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let mut total = credits;
        let in_the_way = self.unfinished(queue).iter().copied().rfind(|&(_, earlier)| {
            total += earlier;
            total > MAX_CREDITS
        });
        in_the_way.map_or(Ok(()), |(point, _)| queue.wait(point))?;
        submit().inspect(|&point| self.0.lock().push_back((point, credits)))
    }

    fn unfinished(&self, queue: &Queue) -> MutexGuard<'_, VecDeque<(u64, u64)>> {
        let (mut submissions, reached) = (self.0.lock(), queue.reached());
        submissions.retain(|&(point, _)| point > reached);
        submissions
    }
}
