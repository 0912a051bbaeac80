//! Writes variables, shared arrays and the barriers between their uses.

use rspirv::dr::Operand;
use rspirv::spirv::{MemoryAccess, MemorySemantics, Op as Core, Scope, StorageClass, Word};

use super::Emitter;
use super::writer::IdRef;
use crate::spirv::code::{Node, Op, Type};

impl Emitter<'_> {
    pub(super) fn place(&mut self, node: &Node) -> Word {
        let content = self.content_type(node);
        let Op::Shared { length, of_quads } = node.op else {
            return self.writer.variable(StorageClass::Function, content);
        };
        let lengths = if of_quads { &[4, length.max(1)][..] } else { &[length.max(1)] };
        let bytes = u64::from(node.lanes) * if node.kind == Type::F64 { 8 } else { 4 };
        self.shared_bytes =
            self.shared_bytes.next_multiple_of(bytes) + bytes * u64::from(lengths.iter().product::<u32>());
        let array = lengths.iter().fold(content, |entry, &length| {
            let length = self.writer.u32(length);
            self.writer.declare(Core::TypeArray, [IdRef(entry), IdRef(length)])
        });
        self.writer.variable(StorageClass::Workgroup, array)
    }

    pub(super) fn read(&mut self, node: &Node, operands: &[Word]) -> Word {
        let (content, wanted) = (self.content_type(node), self.writer.value_type(node.kind, node.lanes));
        let pointer = self.element_pointer(content, operands[0], &operands[1..]);
        let operands = [IdRef(pointer)].into_iter().chain(self.place_access(node));
        let value = self.writer.instruction(Core::Load, content, operands);
        if content == wanted { value } else { self.writer.compute(Core::Bitcast, wanted, &[value]) }
    }

    pub(super) fn write(&mut self, node: &Node, operands: &[Word]) {
        let value = &self.code[node.operands[1]];
        let (content, given) = (self.content_type(value), self.writer.value_type(value.kind, value.lanes));
        let value = if content == given {
            operands[1]
        } else {
            self.writer.compute(Core::Bitcast, content, &operands[1..2])
        };
        let pointer = self.element_pointer(content, operands[0], &operands[2..]);
        self.writer
            .statement(Core::Store, [pointer, value].map(IdRef).into_iter().chain(self.place_access(node)));
    }

    pub(super) fn shared_atomic(&mut self, op: Core, operands: &[Word]) -> Option<Word> {
        let word = self.writer.value_type(Type::U32, 1);
        let pointer = self.element_pointer(word, operands[0], &operands[1..2]);
        self.atomic(op, word, pointer, Scope::Workgroup, &operands[2..])
    }

    pub(super) fn barrier(&mut self, buffers: bool) {
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        semantics.set(MemorySemantics::UNIFORM_MEMORY, buffers);
        semantics
            .set(MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE, self.vulkan_memory_model);
        let (scope, semantics) =
            (self.writer.u32(Scope::Workgroup as u32), self.writer.u32(semantics.bits()));
        self.writer.statement(Core::ControlBarrier, [scope, scope, semantics].map(IdRef));
    }

    /// What a variable or a shared array holds for such a value.
    fn content_type(&mut self, value: &Node) -> Word {
        match (value.kind, value.lanes) {
            (Type::F32, 2) if self.pairs_words() => self.writer.unsigned(64),
            (kind, lanes) => self.writer.value_type(kind, lanes),
        }
    }

    fn place_access(&self, node: &Node) -> Option<Operand> {
        let is_shared = matches!(self.code[node.operands[0]].op, Op::Shared { .. });
        (is_shared && self.vulkan_memory_model).then(|| MemoryAccess::NON_PRIVATE_POINTER.into())
    }

    /// Only shared arrays take indices.
    pub(super) fn element_pointer(&mut self, content: Word, place: Word, indices: &[Word]) -> Word {
        if indices.is_empty() {
            return place;
        }
        let pointer = self.writer.pointer(StorageClass::Workgroup, content);
        self.writer.instruction(Core::AccessChain, pointer, [place].iter().chain(indices).copied().map(IdRef))
    }
}
