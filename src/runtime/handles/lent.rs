//! Buffers that lie in a caller's `VkBuffer`, and the semaphore values that tell when a buffer is ready.

use std::sync::Arc;

use super::memory::Contents;
use crate::error::{Result, ensure};
use crate::ir::{MemoryKind, TensorType};
use crate::runtime::{Backing, Buffer, Device, Event};
use crate::vulkan::{Block, CallerBuffer, Semaphores, TimelinePoint};

impl Buffer {
    /// The tensor in a caller's buffer, which is written only on request.
    pub fn within(device: &Device, ty: TensorType, buffer: CallerBuffer) -> Result<Self> {
        ensure!(
            device.is_adopted(),
            FailedPrecondition,
            "a VkBuffer needs a client that was created on your VkDevice"
        );
        Self::lent(device, ty, buffer, Backing::Vulkan, None)
    }

    /// The same as an ordinary buffer, which a donation may write. Its content is there once `filled` is reached.
    pub fn view(
        device: &Device,
        ty: TensorType,
        buffer: CallerBuffer,
        filled: Option<TimelinePoint>,
    ) -> Result<Self> {
        Self::lent(device, ty, buffer, Backing::Owned, filled)
    }

    fn lent(
        device: &Device,
        ty: TensorType,
        buffer: CallerBuffer,
        backing: Backing,
        filled: Option<TimelinePoint>,
    ) -> Result<Self> {
        let scheduler = device.scheduler()?;
        scheduler.timeline.queue.check()?;
        let block = Block::within(buffer, &scheduler.device, ty.device_bytes());
        let block = block.map_err(|cause| cause.context(format!("cannot place {ty}")))?;
        let ready = match filled {
            Some(point) => {
                scheduler.synchronize(Vec::new(), Semaphores { waits: vec![point], signals: Vec::new() })?
            }
            None => Event::ready(Ok(())),
        };
        Ok(Self::new(device, ty, MemoryKind::Device, backing, Contents::new(Arc::new(block), ready)))
    }

    /// Signals the point once the content is there, or has failed.
    pub fn signal_when_ready(&self, point: TimelinePoint) -> Result<()> {
        let semaphores = Semaphores { waits: Vec::new(), signals: vec![point] };
        self.device()
            .scheduler()?
            .synchronize(vec![self.contents()?.ready], semaphores)?
            .poll()
            .unwrap_or(Ok(()))
    }
}
