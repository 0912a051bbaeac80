//! A device's one queue. Each submission is a point on a timeline semaphore.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ash::vk;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::result::Translate;
use super::{Commands, Device, DeviceKind};
use crate::error::{Code, Error, Result, ensure, error};
use crate::os;

/// How long a discrete GPU is polled before the thread sleeps. Waking costs more than a short run takes,
/// and a loop that reads its predicate back would pay that on every trip.
const POLLING: Duration = Duration::from_micros(100);

pub struct Queue {
    raw: vk::Queue,
    /// The latest point. Its lock is also the queue's.
    submitted: Mutex<u64>,
    timeline: vk::Semaphore,
    /// Why nothing that the device did or will do can be trusted.
    lost: OnceLock<Error>,
    /// The thread that is ending the process. No other may start work under the driver's destructors.
    exiting: OnceLock<usize>,
    device: Arc<Device>,
}

impl Queue {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        // SAFETY: the device was made with this queue.
        let raw = unsafe { device.raw.get_device_queue(device.adapter.queue_family, 0) };
        let (timeline, lost) = if device.adapter.compiles_only {
            let refusal = error!(Unimplemented, "{} can compile, but not run", device.adapter.name);
            (vk::Semaphore::null(), refusal.into())
        } else {
            let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
            // SAFETY: timeline semaphores are enabled.
            (unsafe { device.raw.create_semaphore(&info, None) }.of("vkCreateSemaphore")?, OnceLock::new())
        };
        Ok(Self {
            raw,
            submitted: Mutex::new(0),
            timeline,
            lost,
            exiting: OnceLock::new(),
            device: device.clone(),
        })
    }

    pub fn check(&self) -> Result<()> {
        self.lost.get().cloned().map_or(Ok(()), Err)
    }

    /// Returns the point that is reached when the commands have finished.
    pub fn submit<'a>(&self, commands: impl IntoIterator<Item = &'a Commands>) -> Result<u64> {
        let buffers: SmallVec<[_; 4]> = commands.into_iter().map(|commands| commands.raw).collect();
        let mut submitted = self.submitted.lock();
        self.check()?;
        ensure!(
            self.exiting.get().is_none_or(|&id| id == os::thread_id()),
            Cancelled,
            "the process is exiting"
        );
        let (semaphores, points) = ([self.timeline], [*submitted + 1]);
        let mut signal = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&points);
        let info = vk::SubmitInfo::default()
            .command_buffers(&buffers)
            .signal_semaphores(&semaphores)
            .push_next(&mut signal);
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
        waited.map_err(|cause| self.lose(cause)).and_then(|()| self.check())
    }

    /// Refuses other threads' work from now on, and waits for what is in flight.
    pub fn stop_for_exit(&self) {
        _ = self.exiting.set(os::thread_id());
        let latest = *self.submitted.lock();
        if latest > 0 {
            _ = self.wait(latest);
        }
    }

    fn lose(&self, cause: Error) -> Error {
        let _queue = self.submitted.lock();
        // SAFETY: we hold the queue's lock. This returns once nothing runs, also on a lost device.
        _ = unsafe { self.device.raw.queue_wait_idle(self.raw) };
        self.lost.get_or_init(|| cause.context(format!("{} has stopped", self.device.adapter.name))).clone()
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
