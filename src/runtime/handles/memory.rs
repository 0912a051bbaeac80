//! What a buffer's bytes lie in.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::ir::MemoryKind;
use crate::runtime::Event;
use crate::vulkan::{Block, Class, Import, Region};

#[derive(Clone)]
pub enum Memory {
    /// Ours to write, though it may lie in a caller's `VkBuffer`.
    Owned(Arc<Block>),
    Imported(Arc<Import>),
}

/// Whoever has yet to read the memory's present content holds this, so a writer must be its sole holder or
/// wait for its end. Commands in the compute queue hold a plain [`Memory`]: the queue puts them before any later writer.
pub struct Lease {
    memory: Memory,
    /// Set once a writer is waiting.
    ended: OnceLock<Event>,
}

#[derive(Clone)]
pub struct Contents {
    pub lease: Arc<Lease>,
    pub ready: Event,
}

impl Lease {
    pub fn new(memory: Memory) -> Arc<Self> {
        Arc::new(Self { memory, ended: OnceLock::new() })
    }

    /// Resolves when the last holder lets go.
    pub fn end(self: Arc<Self>) -> Event {
        self.ended.get_or_init(Event::pending).clone()
    }

    /// The memory, if nobody else has yet to read or write it.
    pub fn sole(self: &mut Arc<Self>) -> Option<&Memory> {
        Arc::get_mut(self).filter(|lease| lease.ended.get().is_none()).map(|lease| &lease.memory)
    }
}

impl Deref for Lease {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(ended) = self.ended.get() {
            ended.resolve(Ok(()));
        }
    }
}

impl Memory {
    pub fn region(&self) -> Region<'_> {
        match self {
            Self::Owned(block) => block.region(),
            Self::Imported(import) => import.region(),
        }
    }

    pub fn host_can_read(&self) -> bool {
        match self {
            Self::Owned(block) => block.host_can_read(),
            Self::Imported(_) => true,
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        match self {
            Self::Owned(block) => block.read(read),
            Self::Imported(import) => Ok(read(import.bytes())),
        }
    }

    pub fn check_guards(&self) -> Result<()> {
        match self {
            Self::Owned(block) => block.check_guards(),
            Self::Imported(_) => Ok(()),
        }
    }
}

impl Contents {
    pub fn new(block: Arc<Block>, ready: Event) -> Self {
        Self { lease: Lease::new(Memory::Owned(block)), ready }
    }

    /// The block, if the host can write it and neither a job nor a command is using it.
    pub fn idle_block(&mut self) -> Option<&Block> {
        let Memory::Owned(block) = self.lease.sole()? else { return None };
        let is_idle = Arc::strong_count(block) == 1 && self.ready.poll() == Some(Ok(()));
        (is_idle && block.host_can_write()).then_some(block)
    }
}

pub fn class_of(memory: MemoryKind) -> Class {
    match memory {
        MemoryKind::Device => Class::Device,
        MemoryKind::PinnedHost | MemoryKind::UnpinnedHost => Class::Host,
    }
}
