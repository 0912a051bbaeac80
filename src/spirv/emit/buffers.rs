//! Writes accesses to bindings: through their device addresses, or as texel buffers on CPU drivers.
//!
//! An address is a 64-bit integer, or two words on a device that has none. An access adds its constant
//! offset by indexing an array at that address, which drivers fold into the instruction.

use std::cmp::Reverse;

use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, MemoryAccess, Op as Core, Scope, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::Emitter;
use super::writer::{IdRef, Literal};
use crate::plan::MAX_TEXEL_BUFFERS;
use crate::spirv::Access;
use crate::spirv::code::{Id, Node, Op, Type};

#[derive(Default)]
pub struct Buffers {
    pub texel_bindings: Vec<u32>,
    /// The address of the table of addresses, as two words.
    pub table: Word,
    pub bases: FxHashMap<u32, Word>,
    /// Of the bindings that are read as texel buffers.
    pub images: FxHashMap<u32, Word>,
    /// The types of pointers to an array of units and to one of them.
    pointers: FxHashMap<(Word, Option<Decoration>), (Word, Word)>,
}

/// What one access moves.
#[derive(Clone, Copy)]
struct Unit {
    content: Word,
    bytes: u32,
}

impl Emitter<'_> {
    /// Reads the address of each binding that the kernel uses, and opens its texel buffers.
    pub(super) fn open_buffers(&mut self) {
        let (mut used, mut texels) = (Vec::new(), Vec::new());
        for (id, node) in self.code.iter().filter(|&(id, _)| self.liveness.is_live(id)) {
            match node.op {
                Op::Address(binding) => used.push(binding),
                Op::Load(_) if node.lanes == 4 && self.narrowed_lane(id).is_none() => {
                    texels.push(self.binding_of(node.operands[0]));
                }
                _ => {}
            }
        }
        used.sort_unstable();
        used.dedup();
        if !self.dialect.cpu_idioms {
            // Any more are read at each use.
            used.truncate(self.target.costs.kept_addresses());
        }
        self.buffers.table = self.open_push_constants();
        self.buffers.bases = used.into_iter().map(|binding| (binding, self.read_base(binding))).collect();
        texels.retain(|&binding| self.suits_texels(binding));
        texels.sort_unstable_by_key(|&binding| (Reverse(self.bindings[binding as usize].bytes), binding));
        texels.dedup();
        texels.truncate(MAX_TEXEL_BUFFERS);
        // Their order must not depend on their sizes.
        texels.sort_unstable();
        for binding in texels {
            self.open_texels(binding);
        }
    }

    pub(super) fn base(&mut self, binding: u32) -> Word {
        self.buffers.bases.get(&binding).copied().unwrap_or_else(|| self.read_base(binding))
    }

    pub(super) fn address_type(&mut self) -> Word {
        if self.target.capabilities.int64 {
            self.writer.unsigned(64)
        } else {
            self.writer.value_type(Type::U32, 2)
        }
    }

    pub(super) fn address(&mut self, binding: u32, node: &Node) -> Word {
        let base = self.base(binding);
        let [low, high] = [0, 1].map(|word| self.result(node.operands[word]));
        let [low_is_zero, high_is_zero] =
            [0, 1].map(|word| self.code.as_constant(node.operands[word]) == Some(0));
        let (word, words) = (self.writer.value_type(Type::U32, 1), self.writer.value_type(Type::U32, 2));
        if low_is_zero && high_is_zero {
            return base;
        }
        if self.target.capabilities.int64 {
            let wide = self.writer.unsigned(64);
            let offset = if high_is_zero {
                self.writer.compute(Core::UConvert, wide, &[low])
            } else {
                let both = self.writer.compute(Core::CompositeConstruct, words, &[low, high]);
                self.writer.compute(Core::Bitcast, wide, &[both])
            };
            return self.writer.compute(Core::IAdd, wide, &[base, offset]);
        }
        let [base_low, base_high] = [0, 1].map(|lane| self.writer.component(Type::U32, base, lane));
        let (sum_low, carry) = self.with_high_word(Core::IAddCarry, &[base_low, low]);
        let mut sum_high = self.writer.compute(Core::IAdd, word, &[base_high, carry]);
        if !high_is_zero {
            sum_high = self.writer.compute(Core::IAdd, word, &[sum_high, high]);
        }
        self.writer.compute(Core::CompositeConstruct, words, &[sum_low, sum_high])
    }

    /// The lane that a vector load shrinks to, when nothing uses its others.
    pub(super) fn narrowed_lane(&self, id: Id) -> Option<u32> {
        self.liveness.only_lane(id).filter(|_| matches!(self.code[id].op, Op::Load(_)))
    }

    pub(super) fn load(&mut self, id: Id, offset: u32) -> Word {
        let address = self.code[id].operands[0];
        let (lanes, offset) = match self.narrowed_lane(id) {
            Some(lane) => (1, offset + 4 * lane),
            None => (self.code[id].lanes, offset),
        };
        if let Some(&image) = self.buffers.images.get(&self.binding_of(address)).filter(|_| lanes == 4) {
            return self.fetch(image, address, offset);
        }
        let (words, unit) = (self.writer.value_type(Type::U32, lanes), self.unit(4 * u32::from(lanes)));
        let value = self.load_unit(address, unit, offset);
        if unit.content == words { value } else { self.writer.compute(Core::Bitcast, words, &[value]) }
    }

    pub(super) fn load_narrow(&mut self, node: &Node, offset: u32, bytes: u32) -> Word {
        let (word, unit) = (self.writer.value_type(Type::U32, 1), self.unit(bytes));
        let value = self.load_unit(node.operands[0], unit, offset);
        self.writer.compute(Core::UConvert, word, &[value])
    }

    pub(super) fn store(&mut self, node: &Node, offset: u32, bytes: u32) {
        let (words, unit) = (self.writer.value_type(Type::U32, bytes.div_ceil(4) as u8), self.unit(bytes));
        let mut value = self.result(node.operands[1]);
        if unit.content != words {
            value = self.writer.compute(
                if bytes < 4 { Core::UConvert } else { Core::Bitcast },
                unit.content,
                &[value],
            );
        }
        let pointer = self.binding_pointer(node.operands[0], unit, offset);
        self.writer.statement(
            Core::Store,
            [pointer, value].map(IdRef).into_iter().chain(self.access(node.operands[0], unit)),
        );
    }

    pub(super) fn binding_atomic(&mut self, op: Core, node: &Node, values: &[Word]) -> Option<Word> {
        if op == Core::AtomicFAddEXT {
            self.writer.require(Capability::AtomicFloat32AddEXT);
            self.writer.extension("SPV_EXT_shader_atomic_float_add");
        }
        let content = self.writer.value_type(node.kind, 1);
        let pointer = self.binding_pointer(node.operands[0], Unit { content, bytes: 4 }, 0);
        let scope = if self.vulkan_memory_model { Scope::QueueFamily } else { Scope::Device };
        self.atomic(op, content, pointer, scope, values)
    }

    fn load_unit(&mut self, address: Id, unit: Unit, offset: u32) -> Word {
        let pointer = self.binding_pointer(address, unit, offset);
        let operands = [IdRef(pointer)].into_iter().chain(self.access(address, unit));
        self.writer.instruction(Core::Load, unit.content, operands)
    }

    fn binding_of(&self, address: Id) -> u32 {
        match self.code[address].op {
            Op::Address(binding) => binding,
            op => unreachable!("{op:?} is not an address"),
        }
    }

    fn read_base(&mut self, binding: u32) -> Word {
        let (content, mut table) = (self.address_type(), self.buffers.table);
        if self.target.capabilities.int64 {
            table = self.writer.compute(Core::Bitcast, content, &[table]);
        }
        let entry =
            self.pointer(table, Unit { content, bytes: 8 }, 8 * binding, Some(Decoration::NonWritable));
        self.writer.instruction(Core::Load, content, [IdRef(entry), MemoryAccess::ALIGNED.into(), Literal(8)])
    }

    /// Whether two words move as one integer: a CPU driver pays for each component, whatever its width.
    pub(super) fn pairs_words(&self) -> bool {
        self.dialect.cpu_idioms && self.target.capabilities.int64
    }

    fn unit(&mut self, bytes: u32) -> Unit {
        let content = match bytes {
            1 | 2 => {
                let narrow = [Capability::StorageBuffer8BitAccess, Capability::StorageBuffer16BitAccess];
                self.writer.require(narrow[bytes as usize - 1]);
                self.writer.unsigned(8 * bytes)
            }
            8 if self.pairs_words() => self.writer.unsigned(64),
            16 if self.pairs_words() => {
                let wide = self.writer.unsigned(64);
                self.writer.vector(wide, 2)
            }
            _ => self.writer.value_type(Type::U32, (bytes / 4) as u8),
        };
        Unit { content, bytes }
    }

    fn access(&self, address: Id, unit: Unit) -> [Operand; 2] {
        let kind = self.bindings[self.binding_of(address) as usize].access;
        let is_coherent = kind.is_coherent();
        let alignment = match kind {
            Access::Read => unit.bytes.min(self.target.capabilities.read_alignment),
            _ => unit.bytes,
        };
        let mut access = MemoryAccess::ALIGNED;
        access.set(MemoryAccess::NON_PRIVATE_POINTER, is_coherent && self.vulkan_memory_model);
        [access.into(), Literal(alignment)]
    }

    fn binding_pointer(&mut self, address: Id, unit: Unit, offset: u32) -> Word {
        let decoration = match self.bindings[self.binding_of(address) as usize].access {
            Access::Read => Some(Decoration::NonWritable),
            access if access.is_coherent() && !self.vulkan_memory_model => Some(Decoration::Coherent),
            _ => None,
        };
        self.pointer(self.result(address), unit, offset, decoration)
    }

    fn pointer(&mut self, address: Word, unit: Unit, offset: u32, decoration: Option<Decoration>) -> Word {
        let writer = &mut self.writer;
        let (to_array, to_unit) =
            *self.buffers.pointers.entry((unit.content, decoration)).or_insert_with(|| {
                let array = writer.declare_distinct(Core::TypeRuntimeArray, None, vec![IdRef(unit.content)]);
                writer.decorate(array, Decoration::ArrayStride, Some(Literal(unit.bytes)));
                let block = writer.block_type(array, decoration);
                let class = StorageClass::PhysicalStorageBuffer;
                (writer.pointer(class, block), writer.pointer(class, unit.content))
            });
        let cast = if self.target.capabilities.int64 { Core::ConvertUToPtr } else { Core::Bitcast };
        let operands =
            [writer.compute(cast, to_array, &[address]), writer.u32(0), writer.u32(offset / unit.bytes)];
        writer.compute(Core::AccessChain, to_unit, &operands)
    }
}
