//! Moves bytes to a device, within it and back.
//!
//! What the host cannot reach goes through staging memory in pieces, so that the host copies one while
//! the device copies another, and a large array needs no second allocation of its size.
//!
//! A read starts when its source is ready, on the transfer queue, so that it waits for no other run.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::batch::{Batch, MAX_BATCHED_BYTES};
use super::job::{BufferCopy, Job, JobUsage};
use super::order::Order;
use super::scheduler::{JobThread, Scheduler};
use super::threads::contain;
use crate::error::Result;
use crate::runtime::handles::{Contents, Lease, Memory};
use crate::runtime::{Event, LogLevel, Settings};
use crate::vulkan::{Block, Class, Import, QueueKind};

const PIECE_BYTES: u64 = 8 << 20;
/// On one queue, each piece that is asked for later waits behind all the work that was queued in the meantime.
const MAX_PIECES_AHEAD: usize = 32;
/// Up to this size, the host fills mapped memory sooner than it could submit a command.
const MAX_HOST_FILL: u64 = 4096;

/// The offset and size of each piece.
pub(super) fn pieces(size: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..size).step_by(PIECE_BYTES as usize).map(move |offset| (offset, PIECE_BYTES.min(size - offset)))
}

impl Scheduler {
    /// The bytes are free again when this returns.
    pub fn upload(self: &Arc<Self>, class: Class, bytes: &[u8]) -> Result<Contents> {
        self.upload_with(class, bytes.len() as u64, |offset, to| {
            to.copy_from_slice(&bytes[offset..][..to.len()]);
        })
    }

    /// `fill` gets each piece with its offset, before this returns.
    pub fn upload_with(
        self: &Arc<Self>,
        class: Class,
        size: u64,
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let mut ready = Event::ready(Ok(()));
        if block.host_can_write() {
            block.write(|bytes| fill(0, bytes))?;
        } else if size <= MAX_BATCHED_BYTES {
            ready = self.batch(self.stage(&block, (0, size), fill)?);
            ready.poll().transpose()?;
        } else {
            // A job for each, so that the limit on queued work bounds the staging memory.
            for piece in pieces(size) {
                ready = self.perform(QueueKind::Transfer, JobUsage::of(piece.1), |job| {
                    self.stage(&block, piece, &fill)?.submit(job)
                });
                ready.poll().transpose()?;
            }
        }
        Ok(Contents::new(block, ready))
    }

    pub fn zeroed(&self, class: Class, size: u64) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let ready = if block.host_can_write() && (class == Class::Host || size <= MAX_HOST_FILL) {
            Event::ready(Ok(block.write(|bytes| bytes.fill(0))?))
        } else {
            self.perform(QueueKind::Transfer, JobUsage::of(size), |job| job.zero(block.clone()))
        };
        ready.poll().transpose()?;
        Ok(Contents::new(block, ready))
    }

    /// Uses bytes that never change where they lie, or failing that makes one copy.
    pub fn adopt(self: &Arc<Self>, bytes: &Bytes, settings: &Settings) -> Result<Contents> {
        self.timeline.queue.check()?;
        if self.heap.unified {
            match Import::new(&self.device, bytes.clone()) {
                Ok(import) => {
                    let lease = Lease::new(Memory::Imported(Arc::new(import)));
                    return Ok(Contents { lease, ready: Event::ready(Ok(())) });
                }
                Err(cause) => {
                    settings.log(LogLevel::Debug, format_args!("copying {} bytes: {cause}", bytes.len()))
                }
            }
        }
        self.upload(Class::Device, bytes)
    }

    /// A copy within this device.
    pub fn duplicate(self: &Arc<Self>, source: Contents, class: Class, size: u64) -> Result<Contents> {
        let is_read = class == Class::Host && source.ready.poll().is_some();
        self.copy_on(if is_read { QueueKind::Transfer } else { QueueKind::Compute }, source, class, (0, size))
    }

    /// The same bytes where the host can read them once they are ready.
    pub fn expose(self: &Arc<Self>, source: Contents, size: u64) -> Result<Contents> {
        if source.lease.host_can_read() {
            return Ok(source);
        }
        let queue =
            if self.is_next_in_line(&source.ready) { QueueKind::Compute } else { QueueKind::Transfer };
        self.copy_on(queue, source, Class::Host, (0, size))
    }

    /// Whether a copy is soonest done in the compute queue, behind the work that makes its source.
    fn is_next_in_line(&self, ready: &Event) -> bool {
        let timeline = &self.timeline;
        ready
            .point_on(timeline)
            .is_some_and(|point| timeline.upstream.is_none() || point == timeline.queue.latest())
    }

    fn copy_on(
        self: &Arc<Self>,
        queue: QueueKind,
        source: Contents,
        class: Class,
        (offset, size): (u64, u64),
    ) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let (copy, ready) = (Batch::reading(source.lease, offset, block.clone()), source.ready);
        let is_batched = queue == QueueKind::Transfer && size <= MAX_BATCHED_BYTES;
        let copied = match ready.poll() {
            Some(Ok(())) if is_batched => self.batch(copy),
            None if is_batched => self.batch_behind(ready, copy),
            _ => self.enqueue(queue, JobThread::Caller, Order::after(vec![ready]), copy.usage(), |job| {
                copy.submit(job)
            }),
        };
        Ok(Contents::new(block, copied))
    }

    /// A copy of what another device has exposed.
    pub fn receive(self: &Arc<Self>, source: Contents, class: Class, size: u64) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let (Contents { lease, ready }, to) = (source, block.clone());
        let ready = self.enqueue(
            QueueKind::Transfer,
            JobThread::Caller,
            Order::after(vec![ready]),
            JobUsage::of(size),
            move |job| {
                lease.read(|bytes| {
                    let fill =
                        |offset: usize, to: &mut [u8]| to.copy_from_slice(&bytes[offset..][..to.len()]);
                    match to.host_can_write() {
                        true => to.write(|whole| fill(0, whole)),
                        false => pieces(size)
                            .try_for_each(|piece| job.scheduler.stage(&to, piece, fill)?.submit(job)),
                    }
                })?
            },
        );
        Ok(Contents::new(block, ready))
    }

    /// Gives `sink` each piece with its offset, in order, before this returns.
    pub fn download(
        self: &Arc<Self>,
        source: Contents,
        size: u64,
        mut sink: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        if needs_pieces(&source, size) {
            source.ready.wait()?;
            return self.unstage(&source.lease, size, sink);
        }
        if !self.is_next_in_line(&source.ready) {
            // Left to the worker, it would need the completion thread, which may be this one.
            source.ready.wait()?;
        }
        let Contents { lease, ready } = self.expose(source, size)?;
        ready.wait()?;
        lease.read(|bytes| sink(0, bytes))
    }

    /// The same on any thread, before the event resolves.
    pub fn start_download(
        self: &Arc<Self>,
        source: Contents,
        size: u64,
        mut sink: impl FnMut(usize, &[u8]) + Send + 'static,
    ) -> Result<Event> {
        if needs_pieces(&source, size) {
            let (inputs, scheduler) = (Order::after(vec![source.ready.clone()]), self.clone());
            let read =
                move |_: &mut Job| scheduler.unstage(&source.lease, size, sink).and(source.ready.wait());
            return Ok(self.enqueue(
                QueueKind::Transfer,
                JobThread::Worker,
                inputs,
                JobUsage::default(),
                read,
            ));
        }
        let Contents { lease, ready } = self.expose(source, size)?;
        let done = Event::pending();
        let event = done.clone();
        ready.on_ready(move |outcome| {
            event.resolve(contain(move || outcome.and_then(|()| lease.read(|bytes| sink(0, bytes)))));
        });
        Ok(done)
    }

    /// The same for a range, from whose start the offsets count.
    pub fn start_partial_download(
        self: &Arc<Self>,
        source: Contents,
        (offset, size): (u64, u64),
        mut sink: impl FnMut(usize, &[u8]) + Send + 'static,
    ) -> Result<Event> {
        let (source, skipped) = match source.lease.host_can_read() {
            true => (source, offset as usize),
            false => (self.copy_on(QueueKind::Transfer, source, Class::Host, (offset, size))?, 0),
        };
        self.start_download(source, size, move |_, whole| sink(0, &whole[skipped..][..size as usize]))
    }

    /// Reads memory whose writers precede the new work of the transfer queue.
    fn unstage(&self, source: &Arc<Lease>, size: u64, mut sink: impl FnMut(usize, &[u8])) -> Result<()> {
        let (mut pieces, mut ahead) = (pieces(size), VecDeque::new());
        loop {
            for (offset, size) in pieces.by_ref().take(MAX_PIECES_AHEAD - ahead.len()) {
                let staging = self.allocate(Class::Host, size)?;
                let to = staging.clone();
                ahead.push_back((
                    offset,
                    staging,
                    self.perform(QueueKind::Transfer, JobUsage::default(), |job| {
                        Batch::reading(source.clone(), offset, to).submit(job)
                    }),
                ));
            }
            let Some((offset, staging, copied)) = ahead.pop_front() else { return Ok(()) };
            copied.wait()?;
            staging.read(|bytes| sink(offset as usize, bytes))?;
        }
    }

    /// The copy that fills a piece of a block.
    pub(super) fn stage(
        &self,
        block: &Arc<Block>,
        (offset, size): (u64, u64),
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<Batch> {
        let staging = self.allocate(Class::Host, size)?;
        staging.write(|bytes| fill(offset as usize, bytes))?;
        Ok(Batch::of(BufferCopy { from: (Memory::Owned(staging), 0), to: (block.clone(), offset), size }))
    }
}

fn needs_pieces(source: &Contents, size: u64) -> bool {
    size > PIECE_BYTES && !source.lease.host_can_read()
}
