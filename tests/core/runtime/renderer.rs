//! A program's own `VkDevice`, with one queue, one timeline semaphore and one buffer to lend.

#![allow(unsafe_code, reason = "it calls Vulkan")]

use std::sync::Arc;

use ash::vk;
use vkpjrt::error::Result;
use vkpjrt::runtime::*;

use super::common::*;

const USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(0x2_0007);
const SIZE: u64 = 256;

pub struct Renderer {
    entry: ash::Entry,
    instance: ash::Instance,
    gpu: vk::PhysicalDevice,
    device: ash::Device,
    timeline: vk::Semaphore,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
}

/// The tests never submit while the library might.
struct NoContention;

impl QueueLock for NoContention {
    fn lock(&self) {}
    fn unlock(&self) {}
}

/// Only the two features that are required, each in its extension's structure.
fn with_create_info<T>(work: impl FnOnce(&vk::DeviceCreateInfo) -> T) -> T {
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let mut addresses = vk::PhysicalDeviceBufferDeviceAddressFeatures::default().buffer_device_address(true);
    let mut timelines = vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
    work(
        &vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .push_next(&mut addresses)
            .push_next(&mut timelines),
    )
}

impl Renderer {
    pub fn new() -> Self {
        // SAFETY: each object is made from live ones, and the validation layer checks the rest.
        unsafe {
            let entry = ash::Entry::load().unwrap();
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None).unwrap();
            let gpu = instance.enumerate_physical_devices().unwrap()[0];
            let device = with_create_info(|info| instance.create_device(gpu, info, None)).unwrap();
            let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let timeline = device
                .create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None)
                .unwrap();
            let buffer =
                device.create_buffer(&vk::BufferCreateInfo::default().size(SIZE).usage(USAGE), None).unwrap();
            let needs = device.get_buffer_memory_requirements(buffer);
            let mut flags =
                vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(needs.memory_type_bits.trailing_zeros())
                .push_next(&mut flags);
            let memory = device.allocate_memory(&info, None).unwrap();
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            Self { entry, instance, gpu, device, timeline, buffer, memory }
        }
    }

    /// The library calls Vulkan through `settings.loader`, if that is set.
    pub fn client(&self, shares_queue: bool, settings: Settings) -> Result<Client> {
        let vulkan = with_create_info(|create_info| {
            let handles = CallerHandles {
                entry: settings.loader.clone().unwrap_or(self.entry.clone()),
                instance: self.instance.handle(),
                api_version: vk::API_VERSION_1_2,
                physical_device: self.gpu,
                device: self.device.handle(),
                create_info,
                queue: (0, 0),
                queue_lock: shares_queue.then(|| Arc::new(NoContention) as _),
            };
            // SAFETY: each test drops its clients first.
            unsafe { CallerDevice::new(handles) }
        })?;
        Client::new(Settings { vulkan: Some(vulkan), ..settings })
    }

    /// Four words of the buffer.
    pub fn lend(&self, device: &Device, offset: u64) -> Result<Buffer> {
        let placement = Placement { buffer: self.buffer, size: SIZE, usage: USAGE, offset };
        // SAFETY: as above.
        Buffer::within(device, words(4), unsafe { CallerBuffer::new(placement, Box::new(())) })
    }

    pub fn semaphores(&self, waits: &[u64], signals: &[u64]) -> Semaphores {
        // SAFETY: as above.
        let points = |values: &[u64]| {
            values.iter().map(|&value| unsafe { TimelinePoint::new(self.timeline, value) }).collect()
        };
        Semaphores { waits: points(waits), signals: points(signals) }
    }

    pub fn value(&self) -> u64 {
        // SAFETY: the semaphore is alive.
        unsafe { self.device.get_semaphore_counter_value(self.timeline) }.unwrap()
    }

    pub fn signal(&self, value: u64) {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.timeline).value(value);
        // SAFETY: the semaphore is alive.
        unsafe { self.device.signal_semaphore(&info) }.unwrap();
    }

    /// Waits for the value in the library's queue, and finds that the queue gets past that.
    pub fn wait_in_queue(&self, value: u64) {
        let (semaphores, values, stages) = ([self.timeline], [value], [vk::PipelineStageFlags::ALL_COMMANDS]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&semaphores)
            .wait_dst_stage_mask(&stages)
            .push_next(&mut values);
        // SAFETY: the library has nothing left to submit.
        unsafe {
            let fence = self.device.create_fence(&Default::default(), None).unwrap();
            self.device.queue_submit(self.device.get_device_queue(0, 0), &[info], fence).unwrap();
            self.device.wait_for_fences(&[fence], true, 60_000_000_000).unwrap();
            self.device.destroy_fence(fence, None);
        }
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        // SAFETY: its clients are gone, and have waited for their work.
        unsafe {
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
            self.device.destroy_semaphore(self.timeline, None);
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
