//! Gives an existing buffer new content in the same memory.
//!
//! Whoever took the old content still reads that: the writer comes after the old lease has ended.

use std::sync::Arc;

use super::memory::{Contents, Memory};
use crate::error::{Result, bail};
use crate::runtime::queue::Order;
use crate::runtime::{Backing, Buffer};
use crate::vulkan::Block;

/// A buffer that is about to be written. Take it and replace its content in one turn of the device's sequence.
pub struct Destination {
    pub buffer: Buffer,
    pub block: Arc<Block>,
    old: Contents,
}

impl Destination {
    pub fn new(buffer: &Buffer, old: Contents) -> Result<Self> {
        match (&**old.lease, buffer.backing()) {
            (Memory::Owned(block), Backing::Owned | Backing::Vulkan) => {
                Ok(Self { buffer: buffer.clone(), block: block.clone(), old })
            }
            _ => bail!(InvalidArgument, "the buffer is mapped or borrowed, and so is never written"),
        }
    }

    pub fn is_callers(&self) -> bool {
        self.buffer.backing() == Backing::Vulkan
    }

    /// Makes the content that of the job, which must then be queued. If it `keeps_some` of the old content, a failure
    /// to make that fails the job too.
    pub fn replace(self, order: &mut Order, keeps_some: bool) {
        let Self { buffer, block, old } = self;
        buffer.set_contents(Contents::new(block, order.done.clone()));
        order.earlier.push(old.lease.end());
        if keeps_some { order.inputs.push(old.ready) } else { order.earlier.push(old.ready) }
    }
}
