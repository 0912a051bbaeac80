//! Loads, stores and atomics on a dispatch's bindings.
//!
//! Memory that never changes is read in whole words, so no element type needs a device feature. Elsewhere a
//! neighbour may be storing the rest of the word, so a narrow element is moved with 8- or 16-bit storage
//! where there is any, and otherwise with atomics. Elements that share a byte always take atomics.

use rspirv::spirv::Op as Core;

use super::code::{Node, Op, Type};
use super::{Builder, Scalar, Shared, Value};
use crate::ir::{Binary, Element};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Never changes during the kernel, so loads are shared and leave loops.
    Read,
    /// As `Read`, except that an invocation may overwrite what it has loaded through another binding.
    ReadInPlace,
    /// Loads and stores stay in order.
    Write,
    /// As `Write`, and the workgroup shares it across a [`Builder::memory_barrier`].
    Coherent,
    /// As `ReadInPlace` since [`Builder::begin_stage`], but earlier stages wrote it as `Coherent`.
    ReadInStage,
}

impl Access {
    pub(super) fn is_coherent(self) -> bool {
        matches!(self, Self::Coherent | Self::ReadInStage)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub bytes: u64,
    pub access: Access,
}

impl Binding {
    /// A constant offset becomes an index, which is signed.
    pub fn needs_wide_offsets(self) -> bool {
        self.bytes > 1 << 31
    }
}

#[derive(Clone, Copy)]
pub struct Buffer<'b> {
    builder: &'b Builder,
    home: Home<'b>,
    binding: Binding,
    element: Element,
}

#[derive(Clone, Copy)]
enum Home<'b> {
    /// Its number, and how many bytes apart the workgroups' own parts of it start.
    Binding(u32, u32),
    /// An array of words, and the byte at which the buffer starts.
    Shared(Shared<'b>, u32),
}

/// An address, and a constant number of bytes past it.
#[derive(Clone, Copy)]
struct Location<'b>(Value<'b>, u32);

impl Builder {
    /// Takes the next binding number.
    pub fn buffer(&self, element: Element, count: usize, access: Access) -> Buffer<'_> {
        self.buffer_of_each_workgroup(element, element.device_bytes(count), 0, access)
    }

    /// A binding of this many bytes, in which each workgroup's elements start `stride` bytes after the last's.
    pub fn buffer_of_each_workgroup(
        &self,
        element: Element,
        bytes: u64,
        stride: u32,
        access: Access,
    ) -> Buffer<'_> {
        let binding = Binding { bytes, access };
        let mut bindings = self.bindings.borrow_mut();
        bindings.push(binding);
        Buffer { builder: self, home: Home::Binding(bindings.len() as u32 - 1, stride), binding, element }
    }
}

impl<'b> Shared<'b> {
    /// Some words of an array of `U32`, with the elements laid out as they are in a binding.
    pub fn as_buffer(self, first_word: u32, element: Element, count: usize) -> Buffer<'b> {
        let binding = Binding { bytes: element.device_bytes(count), access: Access::Coherent };
        Buffer { builder: self.array().builder, home: Home::Shared(self, 4 * first_word), binding, element }
    }
}

impl<'b> Buffer<'b> {
    pub fn element(self) -> Element {
        self.element
    }

    /// `None` in shared memory.
    pub fn binding_number(self) -> Option<u32> {
        if let Home::Binding(number, _) = self.home { Some(number) } else { None }
    }

    /// Reads element `base + offset`; `base` itself must be in range.
    ///
    /// `aligned` promises that `base` is a multiple of 4, and that no other invocation is writing the four
    /// elements around this one. Read-only neighbours then share one wide load.
    pub fn load(self, base: Value<'b>, offset: u32, aligned: bool) -> Scalar<'b> {
        self.load_from_group(base, offset, if aligned { 4 } else { 1 })
    }

    /// As an aligned [`Buffer::load`], where `base` is a multiple of `group`, a power of two.
    /// No other invocation may be writing any element of the group.
    pub fn load_from_group(self, base: Value<'b>, offset: u32, group: u32) -> Scalar<'b> {
        let bits = self.bits();
        if group * bits < 32 {
            return Scalar::from_stored(self.element, self.part_of_word(base, offset, group), None);
        }
        let width = if self.is_read_only() { group * bits } else { bits }.clamp(32, 128);
        let within = offset % (width / bits);
        let words = self.words(self.locate(base, offset - within), width / 32);
        let word = |index| if width == 32 { words } else { words.component(within * bits / 32 + index) };
        Scalar::from_stored(self.element, word(0) >> (within * bits % 32), (bits == 64).then(|| word(1)))
    }

    /// A word whose low bits are an element of a group that is narrower than a word.
    fn part_of_word(self, base: Value<'b>, offset: u32, group: u32) -> Value<'b> {
        let bits = self.bits();
        if self.is_alone_in_word() {
            self.words(self.locate(base.like(0), 0), 1)
        } else if self.binding.access == Access::Read {
            let (in_group, in_word) = (offset % group, offset % (32 / bits));
            let (start, shift) = self.word_of(base + (in_word - in_group));
            self.words(self.locate(start, offset - in_word), 1) >> shift >> (in_group * bits)
        } else if self.has_own_storage() {
            let Location(address, offset) = self.locate(base, offset);
            self.read(Op::LoadNarrow { offset, bytes: bits / 8 }, address, 1)
        } else {
            let (start, shift) = self.word_of(base + offset);
            self.atomic(Core::AtomicLoad, start, &[]) >> shift
        }
    }

    pub fn store(self, base: Value<'b>, offset: u32, value: Scalar<'b>) {
        debug_assert_eq!(value.element(), self.element);
        let (low, high) = value.to_stored();
        if self.has_own_storage() || self.is_alone_in_word() {
            let words = high.map_or(low, |high| Value::vector(&[low, high]));
            return self.write(self.locate(base, offset), words, self.bits() / 8);
        }
        self.store_in_word(base + offset, 1, low);
    }

    /// Writes two elements of at least 32 bits from `base + offset`, both of which are even.
    pub fn store2(self, base: Value<'b>, offset: u32, values: [Scalar<'b>; 2]) {
        debug_assert!(self.bits() >= 32 && values.iter().all(|value| value.element() == self.element));
        let stored = values.into_iter().map(Scalar::to_stored);
        let words: Vec<_> = stored.flat_map(|(low, high)| std::iter::once(low).chain(high)).collect();
        self.write(self.locate(base, offset), Value::vector(&words), self.bits() / 4);
    }

    /// Writes four elements from `base + offset`, which is a multiple of 4.
    pub fn store4(self, base: Value<'b>, offset: u32, values: [Scalar<'b>; 4]) {
        debug_assert!(values.iter().all(|value| value.element() == self.element));
        if self.bits() < 8 {
            return self.store_in_word(base + offset, 4, Scalar::pack(values)[0]);
        }
        let base = base + offset % 4;
        for (start, words) in (offset - offset % 4..).step_by(2).zip(Scalar::pack(values).chunks(4)) {
            self.write(self.locate(base, start), Value::vector(words), 4 * words.len() as u32);
        }
    }

    /// Replaces `count` neighbours, and leaves the rest of their word to other invocations.
    fn store_in_word(self, index: Value<'b>, count: u32, bits: Value<'b>) {
        let (start, shift) = self.word_of(index);
        self.atomic(Core::AtomicAnd, start, &[!self.field(count, shift)]);
        self.atomic(Core::AtomicOr, start, &[bits << shift]);
    }

    /// Writes a 32-bit element that other invocations may be writing too. One of the values stays.
    pub fn atomic_store(self, index: Value<'b>, value: Scalar<'b>) {
        debug_assert!(value.element() == self.element && self.bits() == 32);
        self.atomic(Core::AtomicStore, index, &[value.to_stored().0]);
    }

    /// Replaces an element of at most 32 bits with a function of itself, atomically.
    pub fn atomic_update(self, index: Value<'b>, update: impl FnOnce(Scalar<'b>) -> Scalar<'b>) {
        debug_assert!(self.bits() <= 32);
        let (start, shift) = self.word_of(index);
        self.builder.compare_and_swap_loop(
            |op, values| self.atomic(op, start, values),
            |word| {
                let (new, _) = update(Scalar::from_stored(self.element, word >> shift, None)).to_stored();
                (word & !self.field(1, shift)) | (new << shift)
            },
        );
    }

    /// Adds one to a `u32`, and gives what it was.
    pub fn count_up(self, index: Value<'b>) -> Value<'b> {
        self.atomic(Core::AtomicIAdd, index, &[self.builder.u32(1)])
    }

    pub fn atomic_add(self, index: Value<'b>, addend: Scalar<'b>) {
        let op = match self.element {
            Element::I32 | Element::U32 => Core::AtomicIAdd,
            Element::F32 if self.builder.target().capabilities.float32_atomic_add && !self.is_shared() => {
                Core::AtomicFAddEXT
            }
            _ => return self.atomic_update(index, |old| old.binary(Binary::Add, addend)),
        };
        self.atomic(op, index, &[addend.value()]);
    }

    fn bits(self) -> u32 {
        self.element.device_bits() as u32
    }

    /// Whether the device can move one element without the rest of its word.
    fn has_own_storage(self) -> bool {
        let capabilities = &self.builder.target().capabilities;
        match self.bits() {
            ..8 => false,
            ..32 if self.is_shared() => false,
            8 => capabilities.storage8,
            16 => capabilities.storage16,
            _ => true,
        }
    }

    fn is_shared(self) -> bool {
        matches!(self.home, Home::Shared(..))
    }

    /// In shared memory, a predicate needs no atomics.
    fn is_alone_in_word(self) -> bool {
        self.is_shared() && u64::from(self.bits()) == 8 * self.binding.bytes
    }

    fn is_read_only(self) -> bool {
        matches!(self.binding.access, Access::Read | Access::ReadInPlace | Access::ReadInStage)
    }

    /// The first element of the word that holds an element, and the element's first bit in that word.
    fn word_of(self, index: Value<'b>) -> (Value<'b>, Value<'b>) {
        let within = 32 / self.bits() - 1;
        (index & !within, (index & within) * self.bits())
    }

    fn field(self, count: u32, shift: Value<'b>) -> Value<'b> {
        self.builder.u32(u32::MAX >> (32 - count * self.bits())) << shift
    }

    /// Both `base` and `offset` are whole bytes.
    fn locate(self, base: Value<'b>, offset: u32) -> Location<'b> {
        let (zero, scale) = (self.builder.u32(0), self.element.bytes().ilog2());
        let (low, high, offset) = if self.bits() < 8 {
            let per_byte = 8 / self.bits();
            (base >> per_byte.ilog2(), zero, offset / per_byte)
        } else if self.binding.needs_wide_offsets() {
            ((base + offset) << scale, (base + offset) >> 1 >> (31 - scale), 0)
        } else {
            (base << scale, zero, offset << scale)
        };
        match self.home {
            Home::Binding(number, stride) => {
                let low = if stride == 0 { low } else { low + self.builder.workgroup_id(0) * stride };
                let address = Node::new(Op::Address(number), Type::U32, &[low.id, high.id]);
                Location(self.builder.pure(address), offset)
            }
            Home::Shared(_, start) => Location(low >> 2, start + offset),
        }
    }

    fn words(self, Location(address, offset): Location<'b>, count: u32) -> Value<'b> {
        let Home::Shared(array, _) = self.home else { return self.read(Op::Load(offset), address, count) };
        Value::vector(
            &(0..count).map(|word| array.load(address + (offset / 4 + word)).value()).collect::<Vec<_>>(),
        )
    }

    fn read(self, op: Op, address: Value<'b>, lanes: u32) -> Value<'b> {
        let Home::Binding(..) = self.home else { unreachable!("{op:?} needs a binding") };
        let mut node = Node::new(op, Type::U32, &[address.id]).with_lanes(lanes as usize);
        node.operands.extend(self.builder.stage.get().filter(|_| self.binding.access == Access::ReadInStage));
        if self.is_read_only() { self.builder.pure(node) } else { self.builder.ordered(node) }
    }

    fn write(self, Location(address, offset): Location<'b>, words: Value<'b>, bytes: u32) {
        debug_assert!(!self.is_read_only());
        let Home::Shared(array, _) = self.home else {
            self.builder.ordered(Node::statement(Op::Store { offset, bytes }, &[address.id, words.id]));
            return;
        };
        for word in 0..bytes.div_ceil(4) {
            let value = if bytes <= 4 { words } else { words.component(word) };
            array.store(address + (offset / 4 + word), Scalar::from_value(Element::U32, value));
        }
    }

    fn atomic(self, op: Core, index: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
        debug_assert!(!self.is_read_only() || op == Core::AtomicLoad);
        if let Home::Shared(array, _) = self.home {
            let Location(address, offset) = self.locate(index, 0);
            return array.atomic(op, address + offset / 4, values);
        }
        let kind = values.first().map_or(Type::U32, |value| value.kind);
        let mut node = Node::new(Op::Atomic(op), kind, &[self.locate(index, 0).0.id]);
        node.operands.extend(values.iter().map(|value| value.id));
        self.builder.ordered(node)
    }
}
