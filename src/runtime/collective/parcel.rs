//! The pieces that one device offers in one round of an exchange, in host memory.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::error::{Result, ensure};
use crate::runtime::queue::Scheduler;
use crate::vulkan::{Block, Class, SharedPages};

/// A multiple of every system's page.
const LEAST_PAGES_BYTES: u64 = 64 << 10;
const MOST_POOLED_BYTES: u64 = 128 << 20;

pub struct Parcel {
    label: Label,
    /// The indices of its pieces, in the order that they lie in.
    pieces: Vec<usize>,
    memory: Memory,
}

/// Tells one exchange from another, and the size of a piece's part in this round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub tag: u64,
    pub length: u64,
}

enum Memory {
    /// Other devices copy from it themselves. It returns to the pool when the parcel is dropped.
    Shared(Option<SharedPages>, Arc<PagePool>),
    /// Only its sender's device reaches it, and the host.
    Staged(Arc<Block>),
    /// From another process.
    Received(Bytes),
}

/// Importing pages is slow, so those that the devices know are used again.
pub struct PagePool {
    is_enabled: bool,
    free: Mutex<Vec<SharedPages>>,
}

impl Parcel {
    /// An empty one, and the block through which the sender's device fills it.
    pub fn new(
        label: Label,
        pieces: Vec<usize>,
        sender: &Scheduler,
        pool: &Arc<PagePool>,
    ) -> Result<(Self, Arc<Block>)> {
        let size = label.length * pieces.len() as u64;
        let shared = pool.is_enabled.then(|| pool.take(size)).transpose()?;
        let block = shared.as_ref().and_then(|pages| pages.on(&sender.device));
        // Even pages that this device refused go back, so that it is not asked again.
        let memory = Memory::Shared(shared, pool.clone());
        let (memory, block) = match block {
            Some(block) => (memory, block),
            None => sender.allocate(Class::Host, size).map(|block| (Memory::Staged(block.clone()), block))?,
        };
        Ok((Self { label, pieces, memory }, block))
    }

    pub fn received(label: Label, pieces: Vec<usize>, bytes: Bytes) -> Self {
        Self { label, pieces, memory: Memory::Received(bytes) }
    }

    /// Where a piece starts. It is an error if the sender was in another exchange than the reader.
    pub fn offset(&self, label: Label, piece: usize) -> Result<u64> {
        let position = self.pieces.binary_search(&piece).ok().filter(|_| label == self.label);
        ensure!(position.is_some(), Aborted, "{DIFFERENT_COLLECTIVES}");
        Ok(position.unwrap_or(0) as u64 * label.length)
    }

    /// `None` unless the reader's device can copy from it directly.
    pub fn on(&self, reader: &Scheduler) -> Option<Arc<Block>> {
        if let Memory::Shared(pages, _) = &self.memory { pages.as_ref()?.on(&reader.device) } else { None }
    }

    pub fn read<T>(&self, label: Label, piece: usize, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let offset = self.offset(label, piece)? as usize;
        let read = |bytes: &[u8]| read(&bytes[offset..][..label.length as usize]);
        match &self.memory {
            Memory::Shared(pages, _) => Ok(read(pages.as_ref().map_or(&[], SharedPages::bytes))),
            Memory::Staged(block) => block.read(read),
            Memory::Received(bytes) => Ok(read(bytes)),
        }
    }
}

pub const DIFFERENT_COLLECTIVES: &str =
    "two devices are in different collectives: their sizes differ, or they took other branches or trips";

impl Drop for Memory {
    fn drop(&mut self) {
        if let Self::Shared(pages, pool) = self {
            pages.take().into_iter().for_each(|pages| pool.put(pages));
        }
    }
}

impl PagePool {
    pub fn new(is_enabled: bool) -> Self {
        Self { is_enabled, free: Mutex::default() }
    }

    /// Frees what it holds, and returns the size of that.
    pub fn empty(&self) -> u64 {
        std::mem::take(&mut *self.free.lock()).iter().map(SharedPages::size).sum()
    }

    fn take(&self, size: u64) -> Result<SharedPages> {
        let (size, mut free) = (size.next_power_of_two().max(LEAST_PAGES_BYTES), self.free.lock());
        let found = free.iter().rposition(|pages| pages.size() == size).map(|index| free.remove(index));
        found.map_or_else(|| SharedPages::new(size), Ok)
    }

    fn put(&self, pages: SharedPages) {
        let mut free = self.free.lock();
        free.push(pages);
        while free.iter().map(SharedPages::size).sum::<u64>() > MOST_POOLED_BYTES {
            free.remove(0);
        }
    }
}
