//! What a buffer's bytes lie in.

use std::sync::Arc;

use crate::error::Result;
use crate::ir::MemoryKind;
use crate::runtime::Event;
use crate::vulkan::{Block, Class, Import, Region};

#[derive(Clone)]
pub enum Memory {
    Owned(Arc<Block>),
    Imported(Arc<Import>),
}

#[derive(Clone)]
pub struct Contents {
    /// Whoever has yet to read the memory holds this lease, so only its sole holder may write. Commands
    /// in the compute queue hold a plain [`Memory`]: the queue puts them before any later writer.
    pub lease: Arc<Memory>,
    pub ready: Event,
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
        Self { lease: Arc::new(Memory::Owned(block)), ready }
    }
}

pub fn class_of(memory: MemoryKind) -> Class {
    match memory {
        MemoryKind::Device => Class::Device,
        MemoryKind::PinnedHost | MemoryKind::UnpinnedHost => Class::Host,
    }
}
