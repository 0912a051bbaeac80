//! One of a device's queues. Each submission is a point on the queue's own timeline semaphore.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::vk;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::result::Translate;
use super::{Commands, Device, DeviceKind, QueueKind, QueueLock, TimelinePoint};
use crate::error::{Code, Error, Result, ensure, error};
use crate::os;

/// How long a discrete GPU is polled before the thread sleeps. Waking costs more than a short run takes,
/// and a loop that reads its predicate back would pay that on every trip.
const POLLING: Duration = Duration::from_micros(100);

/// How long an exiting process waits for a caller's device, whose work may wait for a signal that will never come.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

pub struct Queue {
    pub kind: QueueKind,
    raw: vk::Queue,
    /// The latest point. Its lock is also the queue's.
    submitted: Mutex<u64>,
    reached: AtomicU64,
    timeline: vk::Semaphore,
    device: Arc<Device>,
}

impl Queue {
    /// Make one of each kind at most, and a transfer queue only if the adapter has one.
    pub fn new(device: &Arc<Device>, kind: QueueKind) -> Result<Self> {
        let (family, index) = device.adapter.families.place(kind);
        // SAFETY: the device was made with this queue.
        let raw = unsafe { device.raw.get_device_queue(family, index) };
        let timeline = if device.adapter.compiles_only {
            _ = device.lost.set(error!(Unimplemented, "{} can compile, but not run", device.adapter.name));
            vk::Semaphore::null()
        } else {
            let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
            // SAFETY: timeline semaphores are enabled.
            unsafe { device.raw.create_semaphore(&info, None) }.of("vkCreateSemaphore")?
        };
        let (submitted, reached) = Default::default();
        Ok(Self { kind, raw, submitted, reached, timeline, device: device.clone() })
    }

    pub fn check(&self) -> Result<()> {
        self.device.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// The point of the latest submission.
    pub fn latest(&self) -> u64 {
        *self.submitted.lock()
    }

    /// The latest point that a wait has seen. The device may be further on.
    pub fn reached(&self) -> u64 {
        self.reached.load(Relaxed)
    }

    /// For another queue to wait for.
    pub fn point(&self, value: u64) -> TimelinePoint {
        TimelinePoint { semaphore: self.timeline, value }
    }

    /// Returns the point that is reached when the commands have finished, as are `signals`. The commands, and
    /// all later ones, start only when `waits` have been reached.
    pub fn submit<'a>(
        &self,
        commands: impl IntoIterator<Item = &'a Commands>,
        waits: impl IntoIterator<Item = TimelinePoint>,
        signals: &[TimelinePoint],
    ) -> Result<u64> {
        let buffers: SmallVec<[_; 4]> = commands.into_iter().map(|commands| commands.raw).collect();
        let turn = self.callers_lock();
        let mut submitted = self.submitted.lock();
        // The caller's device may still work after we have given up on it, and then waits for its signals.
        if signals.is_empty() || !buffers.is_empty() {
            self.check()?;
        }
        ensure!(
            self.device.exiting.get().is_none_or(|&id| id == os::thread_id()),
            Cancelled,
            "the process is exiting"
        );
        let (awaited, awaited_values) = unzip(waits);
        let (semaphores, points) = unzip(signals.iter().copied().chain([self.point(*submitted + 1)]));
        let stages: SmallVec<[_; 4]> = awaited.iter().map(|_| vk::PipelineStageFlags::ALL_COMMANDS).collect();
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&awaited_values)
            .signal_semaphore_values(&points);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&awaited)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&buffers)
            .signal_semaphores(&semaphores)
            .push_next(&mut values);
        // SAFETY: we hold the queue's lock, and the caller holds what the commands use until the point.
        match unsafe { self.device.raw.queue_submit(self.raw, &[info], vk::Fence::null()) }
            .of("vkQueueSubmit")
        {
            Ok(()) => *submitted += 1,
            // Vulkan promises that a submission that fails for want of memory has changed nothing.
            Err(cause) if cause.code == Code::ResourceExhausted => return Err(cause),
            Err(cause) => {
                drop((submitted, turn));
                return Err(self.lose(cause));
            }
        }
        Ok(*submitted)
    }

    /// Whatever this returns, the device has stopped using what was submitted up to the point.
    pub fn wait(&self, point: u64) -> Result<()> {
        let (start, polls) = (Instant::now(), self.device.adapter.kind == DeviceKind::DiscreteGpu);
        let waited = loop {
            match self.wait_for(point, if polls && start.elapsed() < POLLING { 0 } else { u64::MAX }) {
                Err(vk::Result::TIMEOUT) => std::hint::spin_loop(),
                outcome => break outcome.of("vkWaitSemaphores"),
            }
        };
        waited.map_err(|cause| self.lose(cause))?;
        self.reached.fetch_max(point, Relaxed);
        self.check()
    }

    /// Refuses other threads' work from now on, and waits for what is in flight.
    pub fn stop_for_exit(&self) {
        _ = self.device.exiting.set(os::thread_id());
        let patience =
            if self.device.adapter.is_adopted() { PATIENCE_AT_EXIT.as_nanos() as u64 } else { u64::MAX };
        let latest = self.latest();
        if latest > 0 {
            _ = self.wait_for(latest, patience);
        }
    }

    fn wait_for(&self, point: u64, nanoseconds: u64) -> VkResult<()> {
        let (semaphores, points) = ([self.timeline], [point]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&points);
        // SAFETY: the semaphore is alive, and the point was submitted.
        unsafe { self.device.raw.wait_semaphores(&info, nanoseconds) }
    }

    /// Taken before our own, so that a thread that holds it cannot keep us from exiting.
    fn callers_lock(&self) -> Option<Locked<'_>> {
        let lock = self.device.adapter.caller.as_ref()?.queue_lock.as_deref()?;
        lock.lock();
        Some(Locked(lock))
    }

    fn lose(&self, cause: Error) -> Error {
        let _queue = (self.callers_lock(), self.submitted.lock());
        // SAFETY: we hold the queue's lock. This returns once the queue is idle, also on a lost device.
        _ = unsafe { self.device.raw.queue_wait_idle(self.raw) };
        self.device
            .lost
            .get_or_init(|| cause.context(format!("{} has stopped", self.device.adapter.name)))
            .clone()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let latest = *self.submitted.get_mut();
        // SAFETY: `&mut self` excludes other users of a queue that is not shared. After our last point, the
        // semaphore is unused.
        unsafe {
            match latest {
                0 => {}
                // The caller's work there may never end.
                _ if self.device.adapter.shares_queue() => _ = self.wait_for(latest, u64::MAX),
                _ => _ = self.device.raw.queue_wait_idle(self.raw),
            }
            self.device.raw.destroy_semaphore(self.timeline, None);
        }
    }
}

struct Locked<'a>(&'a dyn QueueLock);

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.0.unlock();
    }
}

fn unzip(
    points: impl IntoIterator<Item = TimelinePoint>,
) -> (SmallVec<[vk::Semaphore; 4]>, SmallVec<[u64; 4]>) {
    points.into_iter().map(|point| (point.semaphore, point.value)).unzip()
}
