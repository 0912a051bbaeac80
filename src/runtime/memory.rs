//! What a buffer's bytes lie in, and how they get to a device and back.

use std::sync::Arc;

use bytes::Bytes;

use super::engine::{Engine, Lane};
use super::job::Account;
use super::{Event, LogLevel, Settings};
use crate::error::Result;
use crate::ir::MemoryKind;
use crate::vulkan::{Block, Class, Import, Region};

#[derive(Clone)]
pub enum Memory {
    Owned(Arc<Block>),
    Imported(Arc<Import>),
}

#[derive(Clone)]
pub struct Contents {
    /// Whoever has yet to read the memory holds this lease, so only its sole holder may write. Commands
    /// that are submitted hold a plain [`Memory`]: the queue puts them before any later writer.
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

impl Engine {
    /// `fill` has run when this returns.
    pub fn upload(&self, class: Class, size: u64, fill: impl FnOnce(&mut [u8])) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let ready = if block.host_can_write() {
            Event::ready(block.write(fill))
        } else {
            self.perform(Account { bytes: size, counters: None }, |job| job.fill(&block, fill))
        };
        ready.poll().transpose()?;
        Ok(Contents::new(block, ready))
    }

    /// Uses bytes that never change where they lie, or failing that makes one copy.
    pub fn adopt(&self, bytes: &Bytes, settings: &Settings) -> Result<Contents> {
        self.timeline.queue.check()?;
        if self.heap.unified {
            match Import::new(&self.device, bytes.clone()) {
                Ok(import) => {
                    let lease = Arc::new(Memory::Imported(Arc::new(import)));
                    return Ok(Contents { lease, ready: Event::ready(Ok(())) });
                }
                Err(cause) => {
                    settings.log(LogLevel::Debug, format_args!("copying {} bytes: {cause}", bytes.len()))
                }
            }
        }
        self.upload(Class::Device, bytes.len() as u64, |block| block.copy_from_slice(bytes))
    }

    /// A copy within this device.
    pub fn duplicate(self: &Arc<Self>, source: Contents, class: Class, size: u64) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let (Contents { lease, ready }, to) = (source, block.clone());
        let account = Account { bytes: size, counters: None };
        let ready = self
            .schedule(Lane::Direct, vec![ready], account, move |job| job.copy(vec![((*lease).clone(), to)]));
        Ok(Contents::new(block, ready))
    }

    /// The same bytes where the host can read them once they are ready.
    pub fn expose(self: &Arc<Self>, source: Contents) -> Result<Contents> {
        match &*source.lease {
            Memory::Owned(block) if !block.host_can_read() => {
                let size = block.size();
                self.duplicate(source, Class::Host, size)
            }
            _ => Ok(source),
        }
    }

    /// A copy of what another device has exposed.
    pub fn receive(self: &Arc<Self>, source: Contents, class: Class, size: u64) -> Result<Contents> {
        let block = self.allocate(class, size)?;
        let (Contents { lease, ready }, to) = (source, block.clone());
        let ready =
            self.schedule(Lane::Direct, vec![ready], Account { bytes: size, counters: None }, move |job| {
                lease.read(|bytes| job.fill(&to, |block| block.copy_from_slice(bytes)))?
            });
        Ok(Contents::new(block, ready))
    }
}
