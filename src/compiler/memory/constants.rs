//! A plan's constants: each large one by itself, and the small ones side by side.

use rustc_hash::FxHashMap;

use crate::ir::{Digest, Literal, Packing};
use crate::plan::{ALIGNMENT, Constant, Space};

#[derive(Default)]
pub struct Constants {
    separate: Vec<Constant>,
    /// The small ones, and the number of the constant that they will be.
    packed: Option<(usize, Vec<u8>)>,
    placed: FxHashMap<(Digest, Packing), (Space, u64)>,
}

impl Constants {
    pub fn place(&mut self, literal: &Literal, packing: Packing) -> (Space, u64) {
        *self.placed.entry((*literal.digest(), packing)).or_insert_with(|| {
            let size = packing.device_bytes(literal.bytes().len() as u64);
            if Constant::is_external(literal) {
                self.separate.push(Constant::External { digest: *literal.digest(), size, packing });
                return (Space::Constant(self.separate.len() as u32 - 1), 0);
            }
            let (number, bytes) = self.packed.get_or_insert_with(|| {
                self.separate.push(Constant::Packed(bytes::Bytes::new()));
                (self.separate.len() - 1, Vec::new())
            });
            let offset = bytes.len();
            bytes.resize(offset + size.max(1).next_multiple_of(ALIGNMENT) as usize, 0);
            packing.pack(literal.bytes(), &mut bytes[offset..][..size as usize]);
            (Space::Constant(*number as u32), offset as u64)
        })
    }

    pub fn finish(mut self) -> Vec<Constant> {
        if let Some((number, bytes)) = self.packed {
            self.separate[number] = Constant::Packed(bytes.into());
        }
        self.separate
    }
}
