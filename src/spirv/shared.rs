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

/// An array of groups of four, each of which a GPU moves in one access.
#[derive(Clone, Copy)]
pub struct SharedQuads<'b>(Shared<'b>);

impl Builder {
    pub fn shared(&self, element: Element, count: u32) -> Shared<'_> {
        Shared::new(self, element, count, 1)
    }

    /// An array that also allows [`Shared::atomic_update`]. Its elements have at most 32 bits.
    pub fn shared_atomic(&self, element: Element, count: u32) -> Shared<'_> {
        debug_assert!(element.bits() <= 32);
        // SPIR-V can compare and swap only integers, so an f32 is kept as its bits.
        Shared { element, ..self.shared(Element::U32, count) }
    }

    pub fn shared_quads(&self, element: Element, quads: u32) -> SharedQuads<'_> {
        SharedQuads(Shared::new(self, element, quads, 4))
    }
}

impl<'b> Shared<'b> {
    pub fn load(self, index: Value<'b>) -> Scalar<'b> {
        self.scalar(read(self.low, index, 1), self.high.map(|high| read(high, index, 1)))
    }

    pub fn store(self, index: Value<'b>, value: Scalar<'b>) {
        self.write(&[index], &[value]);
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

    fn new(builder: &'b Builder, element: Element, count: u32, lanes: usize) -> Self {
        let array =
            |like: Value<'b>| builder.ordered(Node::new(Op::Shared(count), like.kind, &[]).with_lanes(lanes));
        let (low, high) = builder.constant(element, 0).registers();
        Self { element, low: array(storable(low)), high: high.map(array) }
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

    fn atomic(self, op: Core, index: Value<'b>, values: &[Value<'b>]) -> Value<'b> {
        debug_assert!(self.low.kind == Type::U32 && self.high.is_none(), "declare it with `shared_atomic`");
        let mut node = Node::new(Op::SharedAtomic(op), Type::U32, &[self.low.id, index.id]);
        node.operands.extend(values.iter().map(|value| value.id));
        self.low.builder.ordered(node)
    }

    fn write(self, indices: &[Value<'b>], values: &[Scalar<'b>]) {
        debug_assert!(values.iter().all(|value| value.element() == self.element));
        let lows: Vec<_> = values.iter().map(|&value| self.entry(value)).collect();
        write(self.low, indices, Value::vector(&lows));
        if let Some(array) = self.high {
            let highs: Vec<_> = values.iter().filter_map(|value| value.registers().1).collect();
            write(array, indices, Value::vector(&highs));
        }
    }
}

impl<'b> SharedQuads<'b> {
    pub fn load4(self, quad: Value<'b>) -> [Scalar<'b>; 4] {
        let (low, high) = (read(self.0.low, quad, 4), self.0.high.map(|high| read(high, quad, 4)));
        [0, 1, 2, 3].map(|lane| self.0.scalar(low.component(lane), high.map(|high| high.component(lane))))
    }

    pub fn store4(self, quad: Value<'b>, values: [Scalar<'b>; 4]) {
        self.0.write(&[quad], &values);
    }

    pub fn store(self, quad: Value<'b>, component: Value<'b>, value: Scalar<'b>) {
        self.0.write(&[quad, component], &[value]);
    }
}

fn storable(value: Value<'_>) -> Value<'_> {
    if value.kind == Type::Bool { value.to_u32() } else { value }
}

fn read<'b>(array: Value<'b>, index: Value<'b>, lanes: usize) -> Value<'b> {
    array.builder.ordered(Node::new(Op::Read, array.kind, &[array.id, index.id]).with_lanes(lanes))
}

pub(super) fn write<'b>(array: Value<'b>, indices: &[Value<'b>], value: Value<'b>) {
    let mut node = Node::statement(Op::Write, &[array.id, value.id]);
    node.operands.extend(indices.iter().map(|index| index.id));
    array.builder.ordered(node);
}
