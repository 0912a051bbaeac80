//! The memory of one array or arena, and the host's access to it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::Arc;

use parking_lot::RwLock;

use super::chunk::Chunk;
use super::{Class, Heap, Region, Writable};
use crate::error::{Result, ensure, error};
use crate::plan::ALIGNMENT;

/// NaN as f16, bf16 and f32, so that a stray read shows in the result.
const GUARD_PATTERN: [u8; 2] = [0xf5, 0xff];

/// Memory that we own. It returns to the pool when dropped.
pub struct Block {
    chunk: Option<Chunk>,
    class: Class,
    size: u64,
    host_access: RwLock<()>,
    heap: Arc<Heap>,
}

impl Block {
    pub(super) fn new(heap: &Arc<Heap>, class: Class, size: u64, chunk: Chunk) -> Result<Self> {
        let block =
            Self { chunk: Some(chunk), class, size, host_access: RwLock::new(()), heap: heap.clone() };
        if heap.guard > 0 {
            block.write_all(|bytes| bytes.as_chunks_mut().0.fill(GUARD_PATTERN))?;
        }
        Ok(block)
    }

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
        self.chunk().invalidate()?;
        // SAFETY: the whole buffer is mapped, and the lock keeps the host's writers out. The module's
        // rules keep the device's out.
        Ok(read(unsafe { slice::from_raw_parts(self.mapping()?, self.chunk().buffer.size as usize) }))
    }

    fn write_all<T>(&self, write: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let _exclusive = self.host_access.write();
        // SAFETY: the whole buffer is mapped, and the lock keeps the rest of the host out. The module's
        // rules keep the device out.
        let bytes = unsafe { slice::from_raw_parts_mut(self.mapping()?, self.chunk().buffer.size as usize) };
        // What a panic left in the host's cache could later land on top of the device's results.
        let written = catch_unwind(AssertUnwindSafe(|| write(bytes)));
        self.chunk().flush()?;
        Ok(written.unwrap_or_else(|panic| resume_unwind(panic)))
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
        if let Some(chunk) = self.chunk.take() {
            self.heap.recycle(self.class, self.size, chunk);
        }
    }
}
