//! A buffer's memory as the device's own bytes. It stays in place, and alive, even if the buffer is deleted or donated.

use super::destination::Destination;
use crate::error::{Result, ensure};
use crate::runtime::{Buffer, Event};
use crate::vulkan::Placement;

pub struct RawBuffer(Buffer);

impl RawBuffer {
    pub fn of(buffer: &Buffer) -> Result<Self> {
        buffer.pin().map(|()| Self(buffer.clone()))
    }

    pub fn size(&self) -> u64 {
        self.0.ty().device_bytes()
    }

    /// Refused for memory that must not be written, since nothing would stop the host.
    pub fn placement(&self) -> Result<Placement> {
        Ok(Destination::new(&self.0, self.0.pinned_contents()?)?.block.region().placement())
    }

    /// Calls `sink` with pieces of the range and their offsets in it, on any thread, before the event resolves.
    pub fn read_with(
        &self,
        offset: u64,
        size: u64,
        sink: impl FnMut(usize, &[u8]) + Send + 'static,
    ) -> Result<Event> {
        self.check_range(offset, size)?;
        self.0.device().scheduler()?.start_partial_download(self.0.pinned_contents()?, (offset, size), sink)
    }

    /// The bytes are free again when this returns, and in the buffer when the event resolves.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<Event> {
        self.check_range(offset, bytes.len() as u64)?;
        self.0.overwrite((offset, bytes.len() as u64), |at, piece| {
            piece.copy_from_slice(&bytes[at..][..piece.len()])
        })?;
        Ok(self.0.pinned_contents()?.ready)
    }

    pub fn check_range(&self, offset: u64, size: u64) -> Result<()> {
        let whole = self.size();
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= whole),
            InvalidArgument,
            "{size} bytes at offset {offset} do not fit in a buffer of {whole}"
        );
        Ok(())
    }
}

impl Drop for RawBuffer {
    fn drop(&mut self) {
        self.0.unpin();
    }
}
