//! Allocates a device's memory in blocks, and recycles them so that a steady state calls no Vulkan.

use std::slice;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::chunk::{Allocator, Chunk};
use super::pool::Pool;
use super::{Class, Device, Region, Writable};
use crate::error::{Result, ensure, error};
use crate::plan::ALIGNMENT;

const MAX_POOLED_BLOCKS: usize = 4096;
const GUARD_BYTES: u64 = 4096;
/// NaN as f16, bf16 and f32, so that a stray read shows in the result.
const GUARD_PATTERN: [u8; 2] = [0xf5, 0xff];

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
    device: Arc<Device>,
}

struct State {
    pool: Pool<(Class, u64), Chunk>,
    allocator: Allocator,
    statistics: MemoryStatistics,
}

impl Heap {
    pub fn new(device: &Arc<Device>, options: &HeapOptions) -> Result<Arc<Self>> {
        let allocator = Allocator::new(device, options)?;
        let (unified, limit) =
            (allocator.unified, options.limit.unwrap_or_else(|| device.adapter.memory_bytes()));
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

    /// A discrete GPU is slow to allocate, so it keeps enough to reach its peak again: a step that needs
    /// most of the memory then allocates only once. Unified memory is the host's too.
    fn pool_limit(&self, statistics: &MemoryStatistics) -> u64 {
        let peak = if self.unified { 0 } else { statistics.peak_bytes_in_use };
        (peak + peak / 8).saturating_sub(statistics.bytes_in_use).max(self.limit / 4).max(256 << 20)
    }

    fn find_chunk(&self, state: &mut State, class: Class, size: u64) -> Result<Chunk> {
        let largest = self.device.adapter.target.capabilities.max_allocation_bytes;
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
        state.allocator.allocate(class, capacity).or_else(|_| {
            state.trim(0);
            state.allocator.allocate(class, capacity)
        })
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
            self.allocator.free(chunk);
        }
    }
}

/// Rounds up by at most an eighth and at most 2 MiB, so that near sizes share blocks.
fn size_class(size: u64) -> u64 {
    size.max(1).next_multiple_of((size.next_power_of_two() / 16).clamp(256, 2 << 20))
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
        self.chunk().host_can_write
    }

    /// False also for much uncached memory, which is far quicker to copy out than to read.
    pub fn host_can_read(&self) -> bool {
        self.host_can_write() && self.size <= self.chunk().host_can_read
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
        // SAFETY: the whole buffer is mapped, and the lock keeps the host's writers out. The module's
        // rules keep the device's out.
        Ok(read(unsafe { slice::from_raw_parts(self.mapping()?, self.chunk().buffer.size as usize) }))
    }

    fn write_all<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let _exclusive = self.host_access.write();
        // SAFETY: the whole buffer is mapped, and the lock keeps the rest of the host out. The module's
        // rules keep the device out.
        Ok(write(unsafe { slice::from_raw_parts_mut(self.mapping()?, self.chunk().buffer.size as usize) }))
    }

    fn mapping(&self) -> Result<*mut u8> {
        self.chunk().mapping().ok_or_else(|| error!(Internal, "the memory is not mapped"))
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
        let keep = self.heap.pool_limit(&state.statistics);
        state.trim(keep);
    }
}
