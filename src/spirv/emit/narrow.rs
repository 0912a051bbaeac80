//! The instructions on types narrower than a register, whose values are kept in words.

use rspirv::spirv::{Capability, Op as Core, PackedVectorFormat, Word};

use super::Emitter;
use super::writer::IdRef;
use crate::spirv::code::{Node, Type};

impl Emitter<'_> {
    pub(super) fn narrow_to_f16(&mut self, node: &Node, real: Word) -> Word {
        let (half, word) = (self.writer.f16(), self.writer.value_type(Type::U32, 1));
        let narrowed = self.writer.compute(Core::FConvert, half, &[real]);
        self.forbid_rewriting(node, narrowed);
        // A pair of them is a word, which needs no 16-bit integers.
        let (halves, zero) = (self.writer.vector(half, 2), self.writer.f16_zero());
        let pair = self.writer.compute(Core::CompositeConstruct, halves, &[narrowed, zero]);
        self.writer.compute(Core::Bitcast, word, &[pair])
    }

    pub(super) fn dot_of_bytes(&mut self, words: &[Word]) -> Word {
        self.writer.require(Capability::DotProduct);
        self.writer.require(Capability::DotProductInput4x8BitPacked);
        self.writer.extension("SPV_KHR_integer_dot_product");
        let (word, format) =
            (self.writer.value_type(Type::U32, 1), PackedVectorFormat::PackedVectorFormat4x8Bit);
        self.writer.instruction(Core::SDot, word, [IdRef(words[0]), IdRef(words[1]), format.into()])
    }
}
