//! Arrays that a workgroup shares. An element takes 4 bytes, or 8 when it has 64 bits.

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
        let low = if self.element == Element::Bool { low.not_equal(0) } else { low };
        Scalar::from_registers(self.element, low, high)
    }

    fn write(self, indices: &[Value<'b>], values: &[Scalar<'b>]) {
        debug_assert!(values.iter().all(|value| value.element() == self.element));
        let lows: Vec<_> = values.iter().map(|value| storable(value.registers().0)).collect();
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
