//! One of a device's queues. Each submission is a point on the queue's own timeline semaphore.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ash::vk;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::result::Translate;
use super::{Commands, Device, DeviceKind, QueueKind};
use crate::error::{Code, Error, Result, ensure, error};
use crate::os;

/// How long a discrete GPU is polled before the thread sleeps. Waking costs more than a short run takes,
/// and a loop that reads its predicate back would pay that on every trip.
const POLLING: Duration = Duration::from_micros(100);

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

    /// Returns the point that is reached when the commands have finished. They, and all later ones, start
    /// only when the other queue has reached the point `after`.
    pub fn submit<'a>(
        &self,
        commands: impl IntoIterator<Item = &'a Commands>,
        after: Option<(&Self, u64)>,
    ) -> Result<u64> {
        let buffers: SmallVec<[_; 4]> = commands.into_iter().map(|commands| commands.raw).collect();
        let mut submitted = self.submitted.lock();
        self.check()?;
        ensure!(
            self.device.exiting.get().is_none_or(|&id| id == os::thread_id()),
            Cancelled,
            "the process is exiting"
        );
        let (semaphores, points) = ([self.timeline], [*submitted + 1]);
        let (awaited, awaited_point) = after.map(|(queue, point)| (queue.timeline, point)).unzip();
        let stages = after.map(|_| vk::PipelineStageFlags::ALL_COMMANDS);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(awaited_point.as_slice())
            .signal_semaphore_values(&points);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(awaited.as_slice())
            .wait_dst_stage_mask(stages.as_slice())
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
                drop(submitted);
                return Err(self.lose(cause));
            }
        }
        Ok(*submitted)
    }

    /// Whatever this returns, the device has stopped using what was submitted up to the point.
    pub fn wait(&self, point: u64) -> Result<()> {
        let (semaphores, points) = ([self.timeline], [point]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&points);
        // SAFETY: the semaphore is alive, and the point was submitted.
        let wait = |nanoseconds| unsafe { self.device.raw.wait_semaphores(&info, nanoseconds) };
        let (start, polls) = (Instant::now(), self.device.adapter.kind == DeviceKind::DiscreteGpu);
        let waited = loop {
            match wait(if polls && start.elapsed() < POLLING { 0 } else { u64::MAX }) {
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
        let latest = self.latest();
        if latest > 0 {
            _ = self.wait(latest);
        }
    }

    fn lose(&self, cause: Error) -> Error {
        let _queue = self.submitted.lock();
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
        // SAFETY: `&mut self` excludes other users of the queue, and once it is idle the semaphore is unused.
        unsafe {
            if *self.submitted.get_mut() > 0 {
                _ = self.device.raw.queue_wait_idle(self.raw);
            }
            self.device.raw.destroy_semaphore(self.timeline, None);
        }
    }
}
