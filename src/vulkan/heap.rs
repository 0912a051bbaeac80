//! Allocates a device's memory in blocks, and recycles them so that a steady state calls no Vulkan.
//!
//! Every memory type that the host touches is coherent, so nothing needs flushing.

use std::slice;
use std::sync::Arc;

use ash::vk::{self, MemoryPropertyFlags as Flags};
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationSizes, MemoryLocation};
use parking_lot::{Mutex, RwLock};

use super::buffer::Buffer;
use super::pool::Pool;
use super::result::Translate;
use super::{Device, DeviceKind, Region, Writable};
use crate::error::{Result, ensure, error};
use crate::plan::ALIGNMENT;

const MAX_POOLED_BLOCKS: usize = 4096;
const GUARD_BYTES: u64 = 4096;
/// NaN as f16, bf16 and f32, so that a stray read shows in the result.
const GUARD_PATTERN: [u8; 2] = [0xf5, 0xff];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Fastest for kernels. Only this class counts against the memory limit.
    Device,
    /// Fast for the host to read and write.
    Host,
    /// Written by the host and read often by kernels.
    Table,
}

pub struct HeapOptions {
    pub limit: Option<u64>,
    /// Treats device memory as out of the host's reach, as on a discrete GPU.
    pub staging: bool,
    /// Surrounds each block with a pattern that [`Block::check_guards`] looks for.
    pub guards: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryStatistics {
    pub bytes_in_use: u64,
    pub peak_bytes_in_use: u64,
    /// Free, and kept for reuse.
    pub bytes_pooled: u64,
    pub bytes_limit: u64,
    pub allocations: u64,
    pub largest_allocation: u64,
    /// The allocations, of any class, that the pool could not serve.
    pub vulkan_allocations: u64,
}

pub struct Heap {
    state: Mutex<State>,
    /// Whether the host reaches device memory directly.
    pub unified: bool,
    pub limit: u64,
    guard: u64,
    /// Dropped after the allocator in `state`, which uses it.
    device: Arc<Device>,
}

struct State {
    pool: Pool<(Class, u64), Chunk>,
    allocator: Allocator,
    statistics: MemoryStatistics,
}

struct Chunk {
    buffer: Buffer,
    allocation: Allocation,
}

impl Heap {
    pub fn new(device: &Arc<Device>, options: &HeapOptions) -> Result<Arc<Self>> {
        let adapter = &device.adapter;
        let allocator = Allocator::new(&AllocatorCreateDesc {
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
            && adapter.memory_types(Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT) != 0;
        let limit = options.limit.unwrap_or_else(|| adapter.memory_bytes());
        let statistics = MemoryStatistics { bytes_limit: limit, ..Default::default() };
        let state = Mutex::new(State { pool: Pool::new(), allocator, statistics });
        let guard = if options.guards { GUARD_BYTES } else { 0 };
        Ok(Arc::new(Self { state, unified, limit, guard, device: device.clone() }))
    }

    /// A block whose content is undefined.
    pub fn allocate(self: &Arc<Self>, class: Class, size: u64) -> Result<Block> {
        let mut state = self.state.lock();
        let chunk = self.find_chunk(&mut state, class, size).map_err(|cause| {
            let (name, used) = (&self.device.adapter.name, state.statistics.bytes_in_use);
            cause.context(format!(
                "cannot allocate {size} bytes on {name}, with {used} of {} in use",
                self.limit
            ))
        })?;
        if class == Class::Device {
            let statistics = &mut state.statistics;
            statistics.bytes_in_use += size;
            statistics.peak_bytes_in_use = statistics.peak_bytes_in_use.max(statistics.bytes_in_use);
            statistics.allocations += 1;
            statistics.largest_allocation = statistics.largest_allocation.max(size);
        }
        drop(state);
        let block =
            Block { chunk: Some(chunk), class, size, host_access: RwLock::new(()), heap: self.clone() };
        if self.guard > 0 {
            block.write_all(|bytes| bytes.as_chunks_mut().0.fill(GUARD_PATTERN))?;
        }
        Ok(block)
    }

    pub fn statistics(&self) -> MemoryStatistics {
        self.state.lock().statistics
    }

    fn find_chunk(&self, state: &mut State, class: Class, size: u64) -> Result<Chunk> {
        let largest = self.device.adapter.target.max_allocation_bytes;
        ensure!(
            size <= largest - 2 * self.guard,
            ResourceExhausted,
            "the device allows {largest} in one piece"
        );
        let room = self.limit - state.statistics.bytes_in_use;
        ensure!(class != Class::Device || size <= room, ResourceExhausted, "out of device memory");

        let capacity = size_class(size + 2 * self.guard).min(largest);
        if let Some(chunk) = state.pool.take((class, capacity)) {
            state.statistics.bytes_pooled -= capacity;
            return Ok(chunk);
        }
        state.trim(room.saturating_sub(size));
        state.statistics.vulkan_allocations += 1;
        self.create_chunk(state, class, capacity).or_else(|_| {
            state.trim(0);
            self.create_chunk(state, class, capacity)
        })
    }

    fn create_chunk(&self, state: &mut State, class: Class, capacity: u64) -> Result<Chunk> {
        let (mut buffer, mut requirements) =
            Buffer::new(&self.device, vk::BufferCreateInfo::default().size(capacity))?;
        requirements.alignment = requirements.alignment.max(256);
        let location = match class {
            Class::Device if self.unified => {
                let cached =
                    Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
                match requirements.memory_type_bits & self.device.adapter.memory_types(cached) {
                    0 => {}
                    types => requirements.memory_type_bits = types,
                }
                MemoryLocation::CpuToGpu
            }
            Class::Device if self.guard == 0 => MemoryLocation::GpuOnly,
            Class::Device | Class::Host => MemoryLocation::GpuToCpu,
            Class::Table => MemoryLocation::CpuToGpu,
        };
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request =
            AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        let allocation = state.allocator.allocate(&request).of("vkAllocateMemory")?;
        // SAFETY: the allocation was made for this buffer, and is freed only after it.
        let bound = unsafe { buffer.bind(allocation.memory(), allocation.offset()) };
        let chunk = Chunk { buffer, allocation };
        match bound {
            Ok(()) => Ok(chunk),
            Err(cause) => {
                state.destroy(chunk);
                Err(cause)
            }
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.state.get_mut().trim(0);
    }
}

impl State {
    fn trim(&mut self, keep_bytes: u64) {
        while (self.statistics.bytes_pooled > keep_bytes || self.pool.count() > MAX_POOLED_BLOCKS)
            && let Some(chunk) = self.pool.take_oldest()
        {
            self.statistics.bytes_pooled -= chunk.buffer.size;
            self.destroy(chunk);
        }
    }

    fn destroy(&mut self, Chunk { buffer, allocation }: Chunk) {
        drop(buffer);
        // This fails only for an allocation that is not the allocator's.
        _ = self.allocator.free(allocation);
    }
}

/// Rounds up by at most an eighth, so that near sizes share blocks.
fn size_class(size: u64) -> u64 {
    size.max(1).next_multiple_of((size.next_power_of_two() / 16).max(256))
}

/// Memory that we own. It returns to the pool when dropped.
pub struct Block {
    chunk: Option<Chunk>,
    class: Class,
    size: u64,
    host_access: RwLock<()>,
    heap: Arc<Heap>,
}

impl Block {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn region(&self) -> Region<'_> {
        Region { buffer: &self.chunk().buffer, offset: self.heap.guard }
    }

    pub fn writable(&self) -> Writable<'_> {
        Writable(self.region())
    }

    pub fn host_can_write(&self) -> bool {
        self.class != Class::Device || self.heap.unified
    }

    /// False also for much uncached memory, which is far quicker to copy out than to read.
    pub fn host_can_read(&self) -> bool {
        let cached = self.chunk().allocation.memory_properties().contains(Flags::HOST_CACHED);
        self.class == Class::Host || (self.host_can_write() && (cached || self.size <= 4096))
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.read_all(|bytes| read(&bytes[self.heap.guard as usize..][..self.size as usize]))
    }

    pub fn write<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        self.write_all(|bytes| write(&mut bytes[self.heap.guard as usize..][..self.size as usize]))
    }

    /// Fails if guards are on and something wrote outside the block.
    pub fn check_guards(&self) -> Result<()> {
        let guard = self.heap.guard as usize;
        let intact = |bytes: &[u8]| bytes[..guard].as_chunks().0.iter().all(|pair| *pair == GUARD_PATTERN);
        let end = guard + self.size.next_multiple_of(ALIGNMENT) as usize;
        ensure!(
            guard == 0 || self.read_all(|bytes| intact(bytes) && intact(&bytes[end..]))?,
            Internal,
            "a kernel wrote outside a buffer of {} bytes",
            self.size
        );
        Ok(())
    }

    fn read_all<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let _shared = self.host_access.read_recursive();
        // SAFETY: the whole buffer is mapped, and the lock keeps the host's writers out.
        Ok(read(unsafe { slice::from_raw_parts(self.mapping()?, self.chunk().buffer.size as usize) }))
    }

    fn write_all<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let _exclusive = self.host_access.write();
        // SAFETY: the whole buffer is mapped, and the lock keeps the rest of the host out.
        Ok(write(unsafe { slice::from_raw_parts_mut(self.mapping()?, self.chunk().buffer.size as usize) }))
    }

    fn mapping(&self) -> Result<*mut u8> {
        let pointer = self.chunk().allocation.mapped_ptr();
        pointer
            .map(|pointer| pointer.as_ptr().cast())
            .ok_or_else(|| error!(Internal, "the memory is not mapped"))
    }

    fn chunk(&self) -> &Chunk {
        self.chunk.as_ref().expect("taken only on drop")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(chunk) = self.chunk.take() else { return };
        let mut state = self.heap.state.lock();
        if self.class == Class::Device {
            state.statistics.bytes_in_use -= self.size;
        }
        state.statistics.bytes_pooled += chunk.buffer.size;
        state.pool.put((self.class, chunk.buffer.size), chunk);
        state.trim((self.heap.limit / 4).max(256 << 20));
    }
}
