//! Packs and unpacks the pieces of a transfer, a stretch at a time, so that no whole second copy is made.

use crate::ir::{Packing, TensorType};

/// In the device's bytes. The host's side of it stays in the processor's cache.
const STRETCH: usize = 16 << 10;

/// Fills a piece of the device's bytes. `gather` fills the host's bytes from an offset on.
pub fn pack_piece(ty: &TensorType, offset: usize, piece: &mut [u8], gather: impl Fn(usize, &mut [u8])) {
    let packing = Packing::of(ty.element);
    if packing == Packing::None {
        return gather(offset, piece);
    }
    let mut host = Vec::new();
    for (offset, device) in (offset..).step_by(STRETCH).zip(piece.chunks_mut(STRETCH)) {
        let first = offset * packing.ratio();
        host.resize((device.len() * packing.ratio()).min(ty.count() - first), 0);
        gather(first, &mut host);
        packing.pack(&host, device);
    }
}

/// Turns a sink of the host's bytes and their offsets into one of the device's.
pub fn unpacking<S: FnMut(usize, &[u8])>(ty: &TensorType, mut sink: S) -> impl FnMut(usize, &[u8]) + use<S> {
    let (packing, count, mut host) = (Packing::of(ty.element), ty.count(), Vec::new());
    move |offset, piece| {
        if packing == Packing::None {
            return sink(offset, piece);
        }
        for (offset, device) in (offset..).step_by(STRETCH).zip(piece.chunks(STRETCH)) {
            let first = offset * packing.ratio();
            host.resize((device.len() * packing.ratio()).min(count - first), 0);
            packing.unpack(device, &mut host);
            sink(first, &host);
        }
    }
}
