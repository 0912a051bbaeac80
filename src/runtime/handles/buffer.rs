//! A dense, row-major array with a residence: one device and one kind of memory.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::memory::{Contents, Memory, class_of};
use super::packed::{pack_piece, unpacking};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, MemoryKind, TensorType};
use crate::os::Abandonable;
use crate::runtime::{Device, Event, HostArray, Weights};
use crate::store;

#[derive(Clone)]
pub struct Buffer(Arc<Abandonable<Shared>>);

struct Shared {
    ty: TensorType,
    memory: MemoryKind,
    backing: Backing,
    /// `None` once it is deleted or donated.
    contents: Mutex<Option<Contents>>,
    device: Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Backing {
    Owned = 0,
    /// Mapped or borrowed, and read where it lies.
    Imported = 1,
    /// Mapped or borrowed, but copied once.
    Copied = 2,
}

impl Buffer {
    /// The host's bytes are free again when this returns.
    pub fn from_host(
        device: &Device,
        memory: MemoryKind,
        ty: TensorType,
        host: HostArray<'_>,
    ) -> Result<Self> {
        host.check(&ty)?;
        let gather = |offset, to: &mut [u8]| host.gather(&ty, offset, to);
        let fill = |offset, piece: &mut [u8]| pack_piece(&ty, offset, piece, gather);
        let contents = device.scheduler()?.upload_with(class_of(memory), ty.device_bytes(), fill)?;
        Ok(Self::new(device, ty, memory, Backing::Owned, contents))
    }

    pub fn zeroed(device: &Device, memory: MemoryKind, ty: TensorType) -> Result<Self> {
        let contents = device.scheduler()?.zeroed(class_of(memory), ty.device_bytes())?;
        Ok(Self::new(device, ty, memory, Backing::Owned, contents))
    }

    /// The bytes are never written, and are dropped when nothing needs them any more.
    pub fn borrowing(device: &Device, ty: TensorType, bytes: Bytes) -> Result<Self> {
        let is_plain = ty.element == Element::Bool || ty.element.bits() >= 8;
        ensure!(
            is_plain,
            InvalidArgument,
            "{ty} cannot be mapped or borrowed: its elements are not whole bytes"
        );
        HostArray::dense(&bytes).check(&ty)?;
        let contents = device.scheduler()?.adopt(&bytes, device.settings())?;
        let backing = match **contents.lease {
            Memory::Imported(_) => Backing::Imported,
            Memory::Owned(_) => Backing::Copied,
        };
        Ok(Self::new(device, ty, MemoryKind::Device, backing, contents))
    }

    pub fn from_file(device: &Device, ty: TensorType, path: &Path, offset: u64) -> Result<Self> {
        let bytes = store::map_range(path, offset, ty.bytes())?;
        Self::borrowing(device, ty, bytes)
    }

    pub fn from_weights(device: &Device, weights: &Weights, name: &str) -> Result<Self> {
        let (ty, content) = weights.tensor(name)?;
        Self::borrowing(device, ty, content.bytes().clone())
    }

    pub(in crate::runtime) fn new(
        device: &Device,
        ty: TensorType,
        memory: MemoryKind,
        backing: Backing,
        contents: Contents,
    ) -> Self {
        let contents = Mutex::new(Some(contents));
        Self(Arc::new(Abandonable::new(Shared { ty, memory, backing, contents, device: device.clone() })))
    }

    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub fn memory(&self) -> MemoryKind {
        self.0.memory
    }

    pub fn backing(&self) -> Backing {
        self.0.backing
    }

    /// Carries the error of whatever should have made the content.
    pub fn ready(&self) -> Event {
        self.contents().map_or_else(|cause| Event::ready(Err(cause)), |contents| contents.ready)
    }

    pub fn is_deleted(&self) -> bool {
        self.0.usable().is_ok_and(|shared| shared.contents.lock().is_none())
    }

    /// Frees the memory as soon as the work that uses it has finished.
    pub fn delete(&self) {
        drop(self.0.usable().map(|shared| shared.contents.lock().take()));
    }

    /// Identifies the memory; the host cannot follow it.
    pub fn address(&self) -> Result<u64> {
        Ok(self.contents()?.lease.region().address())
    }

    /// Returns at once.
    pub fn copy_to(&self, device: &Device, memory: MemoryKind) -> Result<Self> {
        let (source, class, size) = (self.contents()?, class_of(memory), self.ty().device_bytes());
        let contents = if device == self.device() {
            device.scheduler()?.duplicate(source, class, size)?
        } else {
            device.scheduler()?.receive(self.device().scheduler()?.expose(source, size)?, class, size)?
        };
        Ok(Self::new(device, self.ty().clone(), memory, Backing::Owned, contents))
    }

    /// Waits for the content.
    pub fn read(&self, destination: &mut [u8]) -> Result<()> {
        let (ty, room) = (self.ty(), destination.len() as u64);
        ensure!(
            room == ty.bytes(),
            InvalidArgument,
            "{ty} has {} bytes, but the destination has {room}",
            ty.bytes()
        );
        let sink = |offset, piece: &[u8]| destination[offset..][..piece.len()].copy_from_slice(piece);
        self.device().scheduler()?.download(self.contents()?, ty.device_bytes(), unpacking(ty, sink))
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.ty().bytes() as usize];
        self.read(&mut bytes).map(|()| bytes)
    }

    /// Calls `sink` with pieces of the content and their offsets, on any thread, before the event resolves.
    pub fn read_with(&self, sink: impl FnMut(usize, &[u8]) + Send + 'static) -> Result<Event> {
        let ty = self.ty();
        self.device().scheduler()?.start_download(self.contents()?, ty.device_bytes(), unpacking(ty, sink))
    }

    pub(in crate::runtime) fn contents(&self) -> Result<Contents> {
        let contents = self.0.usable()?.contents.lock().clone();
        contents.ok_or_else(|| error!(InvalidArgument, "the buffer has been deleted or donated"))
    }
}
