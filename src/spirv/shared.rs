//! Arrays that a workgroup shares. An element takes 4 bytes, or 8 when it has 64 bits.

use rspirv::spirv::Op as Core;

use super::code::{Node, Op, Type};
use super::{Builder, Scalar, Value};
use crate::ir::Element;

#[derive(Clone, Copy)]
pub struct Shared<'b> {
    element: Element,
    low: Value<'b>,
    /// The second array, for an element that takes two registers.
    high: Option<Value<'b>>,
}

/// An array whose four neighbours from a multiple of four are read together, which drivers make one access.
///
/// A quad is an array and not a vector. Threads write different parts of one quad, and for a vector a
/// driver may do that by rewriting all of it: see `spirv_msl.cpp` in SPIRV-Cross.
#[derive(Clone, Copy)]
pub struct SharedQuads<'b>(Shared<'b>);

/// An array of pairs of f32 or of f64, each of which is read and written whole.
#[derive(Clone, Copy)]
pub struct SharedPairs<'b>(Value<'b>);

impl Builder {
    pub fn shared(&self, element: Element, length: u32) -> Shared<'_> {
        self.shared_array(element, Op::Shared { length, of_quads: false })
    }

    pub fn shared_quads(&self, element: Element, length: u32) -> SharedQuads<'_> {
        SharedQuads(self.shared_array(element, Op::Shared { length, of_quads: true }))
    }

    pub fn shared_pairs(&self, element: Element, length: u32) -> SharedPairs<'_> {
        let kind = self.constant(element, 0).value().kind;
        SharedPairs(self.global(Node::new(Op::Shared { length, of_quads: false }, kind, &[]).with_lanes(2)))
    }

    fn shared_array(&self, element: Element, op: Op) -> Shared<'_> {
        let array = |like: Value<'_>| self.global(Node::new(op, like.kind, &[]));
        let (low, high) = self.constant(element, 0).registers();
        Shared { element, low: array(storable(low)), high: high.map(array) }
    }

    /// An array that also allows [`Shared::atomic_update`]. Its elements have at most 32 bits.
    pub fn shared_atomic(&self, element: Element, count: u32) -> Shared<'_> {
        debug_assert!(element.bits() <= 32);
        // SPIR-V can compare and swap only integers, so an f32 is kept as its bits.
        Shared { element, ..self.shared(Element::U32, count) }
    }
}

impl<'b> SharedQuads<'b> {
    pub fn load(self, quad: Value<'b>) -> [Scalar<'b>; 4] {
        [0, 1, 2, 3].map(|place| self.0.load_at(&[quad, quad.like(place)]))
    }

    pub fn store(self, quad: Value<'b>, place: Value<'b>, value: Scalar<'b>) {
        self.0.store_at(&[quad, place], value);
    }
}

impl<'b> SharedPairs<'b> {
    pub fn load(self, index: Value<'b>) -> [Value<'b>; 2] {
        let pair =
            self.0.builder.ordered(Node::new(Op::Read, self.0.kind, &[self.0.id, index.id]).with_lanes(2));
        [pair.component(0), pair.component(1)]
    }

    pub fn store(self, index: Value<'b>, pair: [Value<'b>; 2]) {
        write(self.0, &[index], Value::vector(&pair));
    }
}

impl<'b> Shared<'b> {
    pub fn load(self, index: Value<'b>) -> Scalar<'b> {
        self.load_at(&[index])
    }

    pub fn store(self, index: Value<'b>, value: Scalar<'b>) {
        self.store_at(&[index], value);
    }

    /// In an array of `U32`, writes an element that other invocations may be writing too.
    pub fn atomic_store(self, index: Value<'b>, value: Value<'b>) {
        self.atomic(Core::AtomicStore, index, &[value]);
    }

    /// In an array of `U32`, atomically writes `new` if the element is `expected`. Gives the old element.
    pub fn compare_exchange(self, index: Value<'b>, expected: Value<'b>, new: Value<'b>) -> Value<'b> {
        debug_assert_eq!(self.element, Element::U32);
        self.atomic(Core::AtomicCompareExchange, index, &[new, expected])
    }

    /// In an array from [`Builder::shared_atomic`], atomically replaces an element with a function of itself.
    ///
    /// A barrier must separate it from other invocations' loads and stores of that element.
    pub fn atomic_update(self, index: Value<'b>, update: impl FnOnce(Scalar<'b>) -> Scalar<'b>) {
        self.low.builder.compare_and_swap_loop(
            |op, values| self.atomic(op, index, values),
            |word| self.entry(update(self.scalar(word, None))),
        );
    }

    /// The array of an element that takes one register.
    pub(super) fn array(self) -> Value<'b> {
        self.low
    }

    fn load_at(self, indices: &[Value<'b>]) -> Scalar<'b> {
        self.scalar(read(self.low, indices), self.high.map(|high| read(high, indices)))
    }

    fn store_at(self, indices: &[Value<'b>], value: Scalar<'b>) {
        debug_assert_eq!(value.element(), self.element);
        write(self.low, indices, self.entry(value));
        if let Some((array, high)) = self.high.zip(value.registers().1) {
            write(array, indices, high);
        }
    }

    fn scalar(self, low: Value<'b>, high: Option<Value<'b>>) -> Scalar<'b> {
        let low = match (self.element, low.kind) {
            (Element::Bool, _) => low.not_equal(0),
            (Element::F32, Type::U32) => low.bits_to_f32(),
            _ => low,
        };
        Scalar::from_registers(self.element, low, high)
    }

    /// What the first array holds for a value.
    fn entry(self, value: Scalar<'b>) -> Value<'b> {
        let low = storable(value.registers().0);
        if self.low.kind == Type::U32 { low.to_bits() } else { low }
    }

    pub(super) fn atomic(self, op: Core, index: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
        debug_assert!(self.low.kind == Type::U32 && self.high.is_none(), "declare it with `shared_atomic`");
        let mut node = Node::new(Op::SharedAtomic(op), Type::U32, &[self.low.id, index.id]);
        node.operands.extend(values.iter().map(|value| value.id));
        self.low.builder.ordered(node)
    }
}

fn storable(value: Value<'_>) -> Value<'_> {
    if value.kind == Type::Bool { value.to_u32() } else { value }
}

fn read<'b>(array: Value<'b>, indices: &[Value<'b>]) -> Value<'b> {
    let mut node = Node::new(Op::Read, array.kind, &[array.id]);
    node.operands.extend(indices.iter().map(|index| index.id));
    array.builder.ordered(node)
}

pub(super) fn write<'b>(array: Value<'b>, indices: &[Value<'b>], value: Value<'b>) {
    let mut node = Node::statement(Op::Write, &[array.id, value.id]);
    node.operands.extend(indices.iter().map(|index| index.id));
    array.builder.ordered(node);
}
