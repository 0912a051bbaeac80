//! A buffer with memory of its own, and the choice of that memory.
//!
//! Every memory type that the host touches is coherent, so nothing needs flushing.

use std::sync::Arc;

use ash::vk::{self, MemoryPropertyFlags as Flags};
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, AllocatorCreateDesc};
use gpu_allocator::{AllocationSizes, MemoryLocation};

use super::buffer::Buffer;
use super::result::Translate;
use super::{Device, DeviceKind, HeapOptions};
use crate::error::Result;

const SHARED: Flags = Flags::from_raw(
    Flags::DEVICE_LOCAL.as_raw() | Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw(),
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Fastest for kernels. Only this class counts against the memory limit.
    Device,
    /// Fast for the host to read and write.
    Host,
    /// Written by the host and read often by kernels.
    Table,
}

/// It goes back through [`Allocator::free`].
pub struct Chunk {
    pub buffer: Buffer,
    allocation: Allocation,
}

impl Chunk {
    pub fn mapping(&self) -> Option<*mut u8> {
        self.allocation.mapped_ptr().map(|pointer| pointer.as_ptr().cast())
    }

    pub fn is_host_cached(&self) -> bool {
        self.allocation.memory_properties().contains(Flags::HOST_CACHED)
    }
}

pub struct Allocator {
    /// Whether the host reaches device memory directly.
    pub unified: bool,
    guards: bool,
    raw: gpu_allocator::vulkan::Allocator,
    /// Dropped after `raw`, which uses it.
    device: Arc<Device>,
}

impl Allocator {
    pub fn new(device: &Arc<Device>, options: &HeapOptions) -> Result<Self> {
        let adapter = &device.adapter;
        let raw = gpu_allocator::vulkan::Allocator::new(&AllocatorCreateDesc {
            instance: adapter.instance.raw.clone(),
            device: device.raw.clone(),
            physical_device: adapter.raw,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: AllocationSizes::new(32 << 20, 8 << 20)
                .with_max_device_memblock_size(256 << 20)
                .with_max_host_memblock_size(64 << 20),
        })
        .of("creating the allocator")?;
        let unified = !options.staging
            && matches!(adapter.kind, DeviceKind::Cpu | DeviceKind::IntegratedGpu)
            && adapter.memory_types(SHARED) != 0;
        Ok(Self { unified, guards: options.guards, raw, device: device.clone() })
    }

    pub fn allocate(&mut self, class: Class, size: u64) -> Result<Chunk> {
        let (mut buffer, mut requirements) =
            Buffer::new(&self.device, vk::BufferCreateInfo::default().size(size))?;
        requirements.alignment = requirements.alignment.max(256);
        let location = match class {
            Class::Device if self.unified => {
                match requirements.memory_type_bits
                    & self.device.adapter.memory_types(SHARED | Flags::HOST_CACHED)
                {
                    0 => {}
                    cached => requirements.memory_type_bits = cached,
                }
                MemoryLocation::CpuToGpu
            }
            Class::Device if !self.guards => MemoryLocation::GpuOnly,
            Class::Device | Class::Host => MemoryLocation::GpuToCpu,
            Class::Table => MemoryLocation::CpuToGpu,
        };
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request =
            AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        let allocation = self.raw.allocate(&request).of("vkAllocateMemory")?;
        // SAFETY: the allocation was made for this buffer, and is freed only after it.
        let bound = unsafe { buffer.bind(allocation.memory(), allocation.offset()) };
        let chunk = Chunk { buffer, allocation };
        match bound {
            Ok(()) => Ok(chunk),
            Err(cause) => {
                self.free(chunk);
                Err(cause)
            }
        }
    }

    pub fn free(&mut self, Chunk { buffer, allocation }: Chunk) {
        drop(buffer);
        // This fails only for an allocation that is not the allocator's.
        _ = self.raw.free(allocation);
    }
}
