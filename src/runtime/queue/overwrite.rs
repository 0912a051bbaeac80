//! Writes the host's bytes into memory that earlier jobs may still be using, and orders work by semaphores alone.

use std::sync::Arc;

use super::job::JobUsage;
use super::order::Order;
use super::scheduler::{JobThread, Scheduler};
use super::transfer::pieces;
use crate::error::Result;
use crate::runtime::Event;
use crate::runtime::handles::Destination;
use crate::vulkan::{QueueKind, Semaphores};

impl Scheduler {
    /// `fill` gets each piece with its offset from `start`, before this returns.
    pub fn overwrite(
        self: &Arc<Self>,
        destination: impl Fn() -> Result<Destination>,
        (start, size): (u64, u64),
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<()> {
        let block = destination()?.block;
        for (offset, length) in pieces(size) {
            let fill = |_, piece: &mut [u8]| fill(offset as usize, piece);
            let copy = self.stage(&block, (start + offset, length), fill)?;
            let (mut order, mut turn) = (Order::after(Vec::new()), self.sequence.turn());
            let destination = destination()?;
            if destination.is_callers() {
                turn.join(&mut order);
            }
            // A failure is forgotten only if nothing is left of the content that it spoilt.
            destination.replace(&mut order, offset > 0 || size < block.size());
            drop(turn);
            let done = self
                .enqueue(QueueKind::Compute, JobThread::Caller, order, copy.usage(), |job| copy.submit(job));
            done.poll().transpose()?;
        }
        Ok(())
    }

    /// A job with no commands, which signals once the inputs are ready and its waits are over.
    pub fn synchronize(self: &Arc<Self>, inputs: Vec<Event>, semaphores: Semaphores) -> Result<Event> {
        self.check_semaphores(&semaphores)?;
        let mut order = Order { semaphores, ..Order::after(inputs) };
        self.sequence.turn().join(&mut order);
        Ok(self.enqueue(QueueKind::Compute, JobThread::Caller, order, JobUsage::default(), |_| Ok(())))
    }
}
