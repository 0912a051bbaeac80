//! A dense, row-major array with a residence: one device and one kind of memory.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::destination::Destination;
use super::memory::{Contents, Memory, class_of};
use super::packed::{pack_piece, unpacking};
use crate::error::{Error, Result, ensure, error};
use crate::ir::{Element, MemoryKind, Packing, TensorType};
use crate::os::Abandonable;
use crate::runtime::{Device, Event, HostArray, Weights};
use crate::store;

#[derive(Clone)]
pub struct Buffer(Arc<Abandonable<Shared>>);

struct Shared {
    ty: TensorType,
    memory: MemoryKind,
    backing: Backing,
    state: Mutex<State>,
    device: Device,
}

struct State {
    /// `None` once it is deleted or donated, and no raw buffer is left.
    contents: Option<Contents>,
    is_deleted: bool,
    raw_buffers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Backing {
    Owned = 0,
    /// Mapped or borrowed, and read where it lies.
    Imported = 1,
    /// Mapped or borrowed, but copied once.
    Copied = 2,
    /// A part of the caller's `VkBuffer`, which is never donated.
    Vulkan = 3,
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
        let state = Mutex::new(State { contents: Some(contents), is_deleted: false, raw_buffers: 0 });
        Self(Arc::new(Abandonable::new(Shared { ty, memory, backing, state, device: device.clone() })))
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
        self.0.usable().is_ok_and(|shared| shared.state.lock().is_deleted)
    }

    /// Frees the memory as soon as the work that uses it has finished.
    pub fn delete(&self) {
        self.update(|state| state.is_deleted = true);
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
        if !Arc::ptr_eq(&device.core, &self.device().core) {
            self.device().scheduler()?.cancellation.spare(&contents.ready);
        }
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

    /// Replaces some of the host's bytes. Earlier work sees the old ones, and `bytes` are free when this returns.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (ty, size) = (self.ty(), bytes.len() as u64);
        let end = offset.saturating_add(size);
        ensure!(
            end <= ty.bytes(),
            InvalidArgument,
            "{ty} has {} bytes, so {size} do not fit at offset {offset}",
            ty.bytes()
        );
        let packing = Packing::of(ty.element);
        let ratio = packing.ratio() as u64;
        ensure!(
            offset.is_multiple_of(ratio) && (end.is_multiple_of(ratio) || end == ty.bytes()),
            InvalidArgument,
            "{ratio} elements of {ty} share a byte, so a write must cover all of them or none"
        );
        self.contents()?;
        let part = TensorType::new(ty.element, &[bytes.len() / ty.element.bytes().max(1)]);
        let gather = |at: usize, to: &mut [u8]| to.copy_from_slice(&bytes[at..][..to.len()]);
        self.overwrite((offset / ratio, packing.device_bytes(size)), |at, piece| {
            pack_piece(&part, at, piece, gather)
        })
    }

    /// The range is of the device's bytes, and `fill` gets offsets from its start.
    pub(super) fn overwrite(
        &self,
        range @ (start, size): (u64, u64),
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<()> {
        let scheduler = self.device().scheduler()?;
        scheduler.timeline.queue.check()?;
        if self.backing() == Backing::Owned
            && let Some(block) = self.0.state.lock().contents.as_mut().and_then(Contents::idle_block)
        {
            // The read brings cache lines that are written only in part up to date.
            block.read(|_| ())?;
            return block.write(|bytes| fill(0, &mut bytes[start as usize..][..size as usize]));
        }
        scheduler.overwrite(|| Destination::new(self, self.pinned_contents()?), range, fill)
    }

    pub(in crate::runtime) fn contents(&self) -> Result<Contents> {
        let state = self.0.usable()?.state.lock();
        state.contents.clone().filter(|_| !state.is_deleted).ok_or_else(deleted)
    }

    /// Also those of a deleted buffer, while it has raw buffers.
    pub(super) fn pinned_contents(&self) -> Result<Contents> {
        self.0.usable()?.state.lock().contents.clone().ok_or_else(deleted)
    }

    pub(super) fn set_contents(&self, contents: Contents) {
        self.update(|state| state.contents = Some(contents));
    }

    pub(super) fn pin(&self) -> Result<()> {
        let mut state = self.0.usable()?.state.lock();
        (!state.is_deleted).then(|| state.raw_buffers += 1).ok_or_else(deleted)
    }

    pub(super) fn unpin(&self) {
        self.update(|state| state.raw_buffers -= 1);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let Ok(shared) = self.0.usable() else { return };
        let mut state = shared.state.lock();
        change(&mut state);
        let is_gone = state.is_deleted && state.raw_buffers == 0;
        // Dropping them may call the host, so the lock goes first.
        let gone = state.contents.take_if(|_| is_gone);
        drop((state, gone));
    }
}

fn deleted() -> Error {
    error!(InvalidArgument, "the buffer has been deleted or donated")
}
