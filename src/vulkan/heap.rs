//! Allocates a device's memory in blocks, and recycles them so that a steady state calls no Vulkan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::chunk::{Allocator, Chunk};
use super::pool::Pool;
use super::{Block, Class, Device};
use crate::error::{Result, ensure};

const MAX_POOLED_BLOCKS: usize = 4096;
const GUARD_BYTES: u64 = 4096;
/// Asking for the budget is a system call, so while the pool serves every request it is asked this often.
const BUDGET_LIFETIME: Duration = Duration::from_millis(100);

pub struct HeapOptions {
    /// Replaces the budget as the limit on memory in use. The pool follows the budget all the same.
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
    /// Whether it also reads that memory where it lies, at any size.
    pub reads_in_place: bool,
    /// The limit when the budget is all of the device's memory.
    pub max_limit: u64,
    has_own_limit: bool,
    pub(super) guard: u64,
    device: Arc<Device>,
}

struct State {
    pool: Pool<(Class, u64), Chunk>,
    allocator: Allocator,
    statistics: MemoryStatistics,
    /// The most that blocks in use and pooled may take together: the budget, less what else the process uses.
    allowance: u64,
    budget_asked: Instant,
    /// The most bytes in use since the pool was last emptied on request.
    recent_peak: u64,
}

impl Heap {
    pub fn new(device: &Arc<Device>, options: &HeapOptions) -> Result<Arc<Self>> {
        let allocator = Allocator::new(device, options)?;
        let max_limit = options.limit.unwrap_or_else(|| device.adapter.memory_bytes());
        let heap = Self {
            unified: allocator.unified,
            reads_in_place: allocator.reads_in_place,
            max_limit,
            has_own_limit: options.limit.is_some(),
            guard: if options.guards { GUARD_BYTES } else { 0 },
            device: device.clone(),
            state: Mutex::new(State {
                pool: Pool::new(),
                allocator,
                statistics: MemoryStatistics { bytes_limit: max_limit, ..Default::default() },
                allowance: max_limit,
                budget_asked: Instant::now(),
                recent_peak: 0,
            }),
        };
        heap.follow_budget(&mut heap.state.lock());
        Ok(Arc::new(heap))
    }

    /// A block whose content is undefined.
    pub fn allocate(self: &Arc<Self>, class: Class, size: u64) -> Result<Block> {
        let mut state = self.state.lock();
        let chunk = self.find_chunk(&mut state, class, size).map_err(|cause| {
            let MemoryStatistics { bytes_in_use, bytes_limit, .. } = state.statistics;
            let name = &self.device.adapter.name;
            cause.context(format!(
                "cannot allocate {size} bytes on {name}, with {bytes_in_use} of {bytes_limit} in use"
            ))
        })?;
        if class == Class::Device {
            let statistics = &mut state.statistics;
            statistics.bytes_in_use += size;
            statistics.peak_bytes_in_use = statistics.peak_bytes_in_use.max(statistics.bytes_in_use);
            statistics.allocations += 1;
            statistics.largest_allocation = statistics.largest_allocation.max(size);
            state.recent_peak = state.recent_peak.max(state.statistics.bytes_in_use);
        }
        drop(state);
        Block::new(self, class, size, chunk)
    }

    pub fn statistics(&self) -> MemoryStatistics {
        let mut state = self.state.lock();
        self.follow_budget(&mut state);
        state.statistics
    }

    /// Frees all that is pooled, and returns its size.
    pub fn empty_pool(&self) -> u64 {
        let mut state = self.state.lock();
        let pooled = state.statistics.bytes_pooled;
        state.trim(0);
        // Or a discrete GPU would go back to keeping enough for the old peak.
        state.recent_peak = state.statistics.bytes_in_use;
        pooled
    }

    /// Takes back the chunk of a block of this size.
    pub(super) fn recycle(&self, class: Class, size: u64, chunk: Chunk) {
        let mut state = self.state.lock();
        if class == Class::Device {
            state.statistics.bytes_in_use -= size;
        }
        state.statistics.bytes_pooled += chunk.buffer.size;
        state.pool.put((class, chunk.buffer.size), chunk);
        if state.budget_asked.elapsed() > BUDGET_LIFETIME {
            self.follow_budget(&mut state);
        }
        let keep = self.pool_limit(&state).min(state.room_for_pool());
        state.trim(keep);
    }

    /// A discrete GPU is slow to allocate, so it keeps enough to reach its peak again: a step that needs
    /// most of the memory then allocates only once. Unified memory is the host's too.
    fn pool_limit(&self, State { statistics, recent_peak, .. }: &State) -> u64 {
        let peak = if self.unified { 0 } else { *recent_peak };
        let to_peak = (peak + peak / 8).saturating_sub(statistics.bytes_in_use);
        to_peak.max(statistics.bytes_limit / 4).max(256 << 20)
    }

    fn follow_budget(&self, state: &mut State) {
        state.budget_asked = Instant::now();
        let Some(budget) = self.device.adapter.budget() else { return };
        let statistics = &mut state.statistics;
        if !self.has_own_limit {
            statistics.bytes_limit = budget.bytes;
        }
        let others = budget.used.saturating_sub(statistics.bytes_in_use + statistics.bytes_pooled);
        state.allowance = budget.bytes.saturating_sub(others).min(self.max_limit);
        state.trim(state.room_for_pool());
    }

    fn find_chunk(&self, state: &mut State, class: Class, size: u64) -> Result<Chunk> {
        let largest = self.device.adapter.target.capabilities.max_buffer_bytes;
        ensure!(
            size <= largest - 2 * self.guard,
            ResourceExhausted,
            "the device allows {largest} in one piece"
        );
        let capacity = size_class(size + 2 * self.guard).min(largest);
        let fits =
            |now: &MemoryStatistics| class != Class::Device || now.bytes_in_use + size <= now.bytes_limit;
        if !fits(&state.statistics) || !state.pool.has((class, capacity)) {
            self.follow_budget(state);
        }
        ensure!(fits(&state.statistics), ResourceExhausted, "out of device memory");

        if let Some(chunk) = state.pool.take((class, capacity)) {
            state.statistics.bytes_pooled -= capacity;
            return Ok(chunk);
        }
        state.trim(state.room_for_pool().saturating_sub(capacity));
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
    fn room_for_pool(&self) -> u64 {
        self.allowance.saturating_sub(self.statistics.bytes_in_use)
    }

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
