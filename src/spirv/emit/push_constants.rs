//! Reads the push constants: the address of the table of addresses, and then the dispatch's sizes.

use rspirv::spirv::{Op as Core, StorageClass, Word};

use super::Emitter;
use crate::plan::MAX_SIZES;
use crate::spirv::code::{Input, Op, Type};

#[derive(Default)]
pub struct PushConstants {
    variable: Word,
    /// The values of those that have been read so far.
    pub sizes: Vec<u32>,
}

impl Emitter<'_> {
    /// Gives the table's address, as two words.
    pub(super) fn open_push_constants(&mut self) -> Word {
        let sizes = self.code.iter().filter(|(_, node)| matches!(node.op, Op::Input(Input::Size { .. })));
        let count = sizes.filter(|&(id, _)| self.liveness.is_live(id)).count().min(MAX_SIZES) as u32;
        let [words, word] = [2, 1].map(|lanes| self.writer.value_type(Type::U32, lanes));
        let members: Vec<_> =
            [(words, 0)].into_iter().chain((0..count).map(|at| (word, 8 + 4 * at))).collect();
        let block = self.writer.block_of(&members);
        self.push_constants.variable = self.writer.variable(StorageClass::PushConstant, block);
        self.read_member(0, words)
    }

    pub(super) fn read_size(&mut self, value: u32) -> Word {
        if self.push_constants.sizes.len() == MAX_SIZES {
            return self.writer.u32(value);
        }
        self.push_constants.sizes.push(value);
        let word = self.writer.value_type(Type::U32, 1);
        self.read_member(self.push_constants.sizes.len() as u32, word)
    }

    fn read_member(&mut self, number: u32, content: Word) -> Word {
        let (pointer, number) =
            (self.writer.pointer(StorageClass::PushConstant, content), self.writer.u32(number));
        let member = self.writer.compute(Core::AccessChain, pointer, &[self.push_constants.variable, number]);
        self.writer.compute(Core::Load, content, &[member])
    }
}
