//! A buffer with memory of its own, and the choice of that memory.
//!
//! The host reads uncached memory many times slower than cached. Where the only cached type is not
//! coherent, as on a Mali without I/O coherency, that type is used, and flushed and invalidated by hand.

use std::sync::Arc;

use ash::vk::{self, MemoryPropertyFlags as Flags};
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, AllocatorCreateDesc};
use gpu_allocator::{AllocationSizes, MemoryLocation};

use super::buffer::Buffer;
use super::result::Translate;
use super::{Device, DeviceKind, HeapOptions};
use crate::error::{Result, ensure};

const SHARED: Flags = Flags::from_raw(
    Flags::DEVICE_LOCAL.as_raw() | Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw(),
);

const CACHED: Flags = Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_CACHED.as_raw());

/// Also the largest `nonCoherentAtomSize` that Vulkan allows, so that no two chunks share a cache line.
const ALIGNMENT: u64 = 256;

/// On a discrete GPU, device memory up to this size comes from the part that the host can map, which may
/// be only 256 MiB. Scalars then come and go with no submission.
const MAX_MAPPED_ON_A_DISCRETE_GPU: u64 = 4096;

/// Uncached memory is so slow to read that beyond these sizes a copy into cached memory is quicker.
const MAX_UNCACHED_READ: u64 = 4096;
const MAX_READ_ACROSS_THE_BUS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Fastest for kernels. Only this class counts against the memory limit.
    Device,
    /// Fast for the host to read and write.
    Host,
    /// Small, within reach of the host, and used often by the device.
    Table,
}

/// It goes back through [`Allocator::free`].
pub struct Chunk {
    pub buffer: Buffer,
    pub host_can_write: bool,
    /// The most bytes that the host should read in place.
    pub max_host_read: u64,
    allocation: Allocation,
}

impl Chunk {
    pub fn mapping(&self) -> Option<*mut u8> {
        self.allocation.mapped_ptr().map(|pointer| pointer.as_ptr().cast())
    }

    /// Lets the host see what the device has written.
    pub fn invalidate(&self) -> Result<()> {
        let Some(range) = self.incoherent_range() else { return Ok(()) };
        // SAFETY: the range is whole atoms of mapped memory.
        unsafe { self.buffer.device.raw.invalidate_mapped_memory_ranges(&[range]) }
            .of("vkInvalidateMappedMemoryRanges")
    }

    /// Lets the device see what the host has written.
    pub fn flush(&self) -> Result<()> {
        let Some(range) = self.incoherent_range() else { return Ok(()) };
        // SAFETY: the range is whole atoms of mapped memory.
        unsafe { self.buffer.device.raw.flush_mapped_memory_ranges(&[range]) }.of("vkFlushMappedMemoryRanges")
    }

    fn incoherent_range(&self) -> Option<vk::MappedMemoryRange<'static>> {
        let (allocation, flags) = (&self.allocation, self.allocation.memory_properties());
        (flags.contains(Flags::HOST_VISIBLE) && !flags.contains(Flags::HOST_COHERENT)).then(|| {
            // SAFETY: the handle only names a range of this allocation.
            let memory = unsafe { allocation.memory() };
            vk::MappedMemoryRange::default()
                .memory(memory)
                .offset(allocation.offset())
                .size(allocation.size())
        })
    }
}

pub struct Allocator {
    /// Whether the host reaches device memory directly.
    pub unified: bool,
    /// Whether it also reads that memory where it lies, at any size.
    pub reads_in_place: bool,
    /// The largest chunk of device memory that the host reaches directly.
    max_mapped: u64,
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
        let max_mapped = match adapter.kind {
            _ if options.staging || adapter.memory_types(SHARED) == 0 => 0,
            DeviceKind::Cpu | DeviceKind::IntegratedGpu => u64::MAX,
            _ => MAX_MAPPED_ON_A_DISCRETE_GPU,
        };
        let unified = max_mapped == u64::MAX;
        // Either device memory is cached, or no memory is.
        let none_is_quicker =
            adapter.memory_types(CACHED | Flags::DEVICE_LOCAL) != 0 || adapter.memory_types(CACHED) == 0;
        Ok(Self {
            unified,
            reads_in_place: unified && none_is_quicker,
            max_mapped,
            guards: options.guards,
            raw,
            device: device.clone(),
        })
    }

    pub fn allocate(&mut self, class: Class, size: u64) -> Result<Chunk> {
        let (mut buffer, mut requirements) =
            Buffer::new(&self.device, vk::BufferCreateInfo::default().size(size))?;
        requirements.alignment = requirements.alignment.max(ALIGNMENT);
        // The allocator ignores the heap's size when it tries a second memory type.
        requirements.memory_type_bits &= self.device.adapter.memory_types_holding(requirements.size);
        let offered = requirements.memory_type_bits;
        ensure!(offered != 0, ResourceExhausted, "no heap of the device is that large");
        let host_can_write = class != Class::Device || size <= self.max_mapped;
        let location = self.choose_location(class, host_can_write, &mut requirements);
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request =
            AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        let allocation = self.raw.allocate(&request).of("vkAllocateMemory")?;
        // SAFETY: the allocation was made for this buffer, and is freed only after it.
        let bound = unsafe { buffer.bind(allocation.memory(), allocation.offset()) };
        let is_cached = allocation.memory_properties().contains(Flags::HOST_CACHED);
        let offers_cached = offered & self.device.adapter.memory_types(CACHED) != 0;
        let max_host_read = match class {
            Class::Device if !host_can_write => 0,
            Class::Device if !self.unified => MAX_READ_ACROSS_THE_BUS,
            Class::Device if !is_cached && offers_cached => MAX_UNCACHED_READ,
            _ => u64::MAX,
        };
        let chunk = Chunk { buffer, host_can_write, max_host_read, allocation };
        match bound {
            Ok(()) => Ok(chunk),
            Err(cause) => {
                self.free(chunk);
                Err(cause)
            }
        }
    }

    /// Also narrows the requirements, where the allocator's own choice for the location would be slow to read.
    fn choose_location(
        &self,
        class: Class,
        host_can_write: bool,
        requirements: &mut vk::MemoryRequirements,
    ) -> MemoryLocation {
        let offered = requirements.memory_type_bits;
        let types = |flags| offered & self.device.adapter.memory_types(flags);
        let incoherent = match class {
            _ if types(CACHED | Flags::HOST_COHERENT) != 0 => 0,
            Class::Device if self.unified => types(CACHED | Flags::DEVICE_LOCAL),
            Class::Host => types(CACHED),
            Class::Device | Class::Table => 0,
        };
        match class {
            // The allocator's other locations all ask for coherent memory.
            _ if incoherent != 0 => {
                requirements.memory_type_bits = incoherent;
                requirements.size = requirements.size.next_multiple_of(ALIGNMENT);
                MemoryLocation::Unknown
            }
            Class::Device if host_can_write => {
                match types(SHARED | Flags::HOST_CACHED) {
                    0 => {}
                    cached => requirements.memory_type_bits = cached,
                }
                MemoryLocation::CpuToGpu
            }
            Class::Device if !self.guards => MemoryLocation::GpuOnly,
            Class::Device | Class::Host => MemoryLocation::GpuToCpu,
            Class::Table => MemoryLocation::CpuToGpu,
        }
    }

    pub fn free(&mut self, Chunk { buffer, allocation, .. }: Chunk) {
        drop(buffer);
        // This fails only for an allocation that is not the allocator's.
        _ = self.raw.free(allocation);
    }
}
