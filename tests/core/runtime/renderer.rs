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
    features: Features,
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

/// Which features a device enables.
#[derive(Clone, Copy, PartialEq)]
pub enum Features {
    /// The two that are required, each in its extension's structure, under Vulkan 1.2.
    Fewest,
    /// All of lavapipe's that kernels can use, under Vulkan 1.3 and so without the extensions that it took in.
    Most,
}

impl Features {
    fn api_version(self) -> u32 {
        if self == Self::Most { vk::API_VERSION_1_3 } else { vk::API_VERSION_1_2 }
    }

    fn with_create_info<T>(
        self,
        (instance, gpu): (&ash::Instance, vk::PhysicalDevice),
        work: impl FnOnce(&vk::DeviceCreateInfo) -> T,
    ) -> T {
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        if self == Self::Fewest {
            let mut addresses =
                vk::PhysicalDeviceBufferDeviceAddressFeatures::default().buffer_device_address(true);
            let mut timelines =
                vk::PhysicalDeviceTimelineSemaphoreFeatures::default().timeline_semaphore(true);
            return work(&info.push_next(&mut addresses).push_next(&mut timelines));
        }
        let mut core11 = vk::PhysicalDeviceVulkan11Features::default();
        let mut core12 = vk::PhysicalDeviceVulkan12Features::default();
        let mut core13 = vk::PhysicalDeviceVulkan13Features::default();
        let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
        let mut controls = vk::PhysicalDeviceShaderFloatControls2FeaturesKHR::default();
        let all = vk::PhysicalDeviceFeatures2::default().push_next(&mut core11).push_next(&mut core12);
        let mut all = all
            .push_next(&mut core13)
            .push_next(&mut atomics)
            .push_next(&mut matrices)
            .push_next(&mut controls);
        // SAFETY: lavapipe knows each structure.
        unsafe { instance.get_physical_device_features2(gpu, &mut all) };
        let extensions = [
            ash::ext::external_memory_host::NAME,
            ash::ext::shader_atomic_float::NAME,
            ash::khr::cooperative_matrix::NAME,
            ash::khr::push_descriptor::NAME,
            ash::khr::shader_float_controls2::NAME,
        ];
        work(&info.enabled_extension_names(&extensions.map(|name| name.as_ptr())).push_next(&mut all))
    }
}

impl Renderer {
    pub fn new(features: Features) -> Self {
        // SAFETY: each object is made from live ones, and the validation layer checks the rest.
        unsafe {
            let entry = ash::Entry::load().unwrap();
            let application = vk::ApplicationInfo::default().api_version(features.api_version());
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None).unwrap();
            let gpu = instance.enumerate_physical_devices().unwrap()[0];
            let device = features
                .with_create_info((&instance, gpu), |info| instance.create_device(gpu, info, None))
                .unwrap();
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
            Self { features, entry, instance, gpu, device, timeline, buffer, memory }
        }
    }

    /// The library calls Vulkan through `settings.loader`, if that is set.
    pub fn client(&self, shares_queue: bool, settings: Settings) -> Result<Client> {
        let vulkan = self.features.with_create_info((&self.instance, self.gpu), |create_info| {
            let handles = CallerHandles {
                entry: settings.loader.clone().unwrap_or(self.entry.clone()),
                instance: self.instance.handle(),
                api_version: self.features.api_version(),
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
        let point = |&value: &u64| unsafe { TimelinePoint::new(self.timeline, value) };
        Semaphores { waits: waits.iter().map(point).collect(), signals: signals.iter().map(point).collect() }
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
