//! The memory of one array or arena, and the host's access to it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::Arc;

use parking_lot::RwLock;

use super::caller::Lent;
use super::chunk::Chunk;
use super::shared_pages::PagesOnDevice;
use super::{CallerBuffer, Class, Device, Heap, Region, Writable};
use crate::error::{Result, ensure, error};
use crate::plan::ALIGNMENT;

/// NaN as f16, bf16 and f32, so that a stray read shows in the result.
const GUARD_PATTERN: [u8; 2] = [0xf5, 0xff];

/// Memory that we may write.
pub struct Block {
    source: Source,
    size: u64,
    /// The bytes of guard pattern on each side.
    guard: u64,
    host_access: RwLock<()>,
}

enum Source {
    /// The chunk returns to the pool when the block is dropped.
    Heap {
        heap: Arc<Heap>,
        class: Class,
        chunk: Option<Chunk>,
    },
    /// Only the device reaches these two.
    Caller(Lent),
    Shared(PagesOnDevice),
}

impl Block {
    pub(super) fn new(heap: &Arc<Heap>, class: Class, size: u64, chunk: Chunk) -> Result<Self> {
        let source = Source::Heap { heap: heap.clone(), class, chunk: Some(chunk) };
        let block = Self { source, size, guard: heap.guard, host_access: RwLock::new(()) };
        if heap.guard > 0 {
            block.write_all(|bytes| bytes.as_chunks_mut().0.fill(GUARD_PATTERN))?;
        }
        Ok(block)
    }

    pub fn within(buffer: CallerBuffer, device: &Arc<Device>, size: u64) -> Result<Self> {
        let source = Source::Caller(buffer.holding(device, size)?);
        Ok(Self { source, size, guard: 0, host_access: RwLock::new(()) })
    }

    pub(super) fn over(pages: PagesOnDevice, size: u64) -> Self {
        Self { source: Source::Shared(pages), size, guard: 0, host_access: RwLock::new(()) }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn region(&self) -> Region<'_> {
        match &self.source {
            Source::Heap { chunk, .. } => {
                Region { buffer: &chunk.as_ref().expect("taken only on drop").buffer, offset: self.guard }
            }
            Source::Caller(lent) => lent.region(),
            Source::Shared(pages) => pages.region(),
        }
    }

    pub fn writable(&self) -> Writable<'_> {
        Writable(self.region())
    }

    /// An empty block overlaps only itself.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|block| block.region().address());
        std::ptr::eq(self, other) || ours.max(theirs) < (ours + self.size).min(theirs + other.size)
    }

    pub fn host_can_write(&self) -> bool {
        self.chunk().is_some_and(|chunk| chunk.host_can_write)
    }

    /// False also for much uncached memory, which is far quicker to copy out than to read.
    pub fn host_can_read(&self) -> bool {
        self.chunk().is_some_and(|chunk| chunk.host_can_write && self.size <= chunk.max_host_read)
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.read_all(|bytes| read(&bytes[self.guard as usize..][..self.size as usize]))
    }

    pub fn write<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        self.write_all(|bytes| write(&mut bytes[self.guard as usize..][..self.size as usize]))
    }

    /// Fails if guards are on and something wrote outside the block.
    pub fn check_guards(&self) -> Result<()> {
        let guard = self.guard as usize;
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
        let (chunk, start) = self.mapping()?;
        chunk.invalidate()?;
        // SAFETY: the whole buffer is mapped, and the lock keeps the host's writers out. The module's
        // rules keep the device's out.
        Ok(read(unsafe { slice::from_raw_parts(start, chunk.buffer.size as usize) }))
    }

    fn write_all<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let _exclusive = self.host_access.write();
        let (chunk, start) = self.mapping()?;
        // SAFETY: the whole buffer is mapped, and the lock keeps the rest of the host out. The module's
        // rules keep the device out.
        let bytes = unsafe { slice::from_raw_parts_mut(start, chunk.buffer.size as usize) };
        // What a panic left in the host's cache could later land on top of the device's results.
        let written = catch_unwind(AssertUnwindSafe(|| write(bytes)));
        chunk.flush()?;
        Ok(written.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    fn mapping(&self) -> Result<(&Chunk, *mut u8)> {
        let mapped = self.chunk().and_then(|chunk| Some((chunk, chunk.mapping()?)));
        mapped.ok_or_else(|| error!(Internal, "the memory is not mapped"))
    }

    fn chunk(&self) -> Option<&Chunk> {
        match &self.source {
            Source::Heap { chunk, .. } => chunk.as_ref(),
            Source::Caller(_) | Source::Shared(_) => None,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Source::Heap { heap, class, chunk } = &mut self.source
            && let Some(chunk) = chunk.take()
        {
            heap.recycle(*class, self.size, chunk);
        }
    }
}
