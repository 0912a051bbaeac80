//! Mutable values of one invocation, which is how a result leaves a branch or a loop.

use super::code::{Node, Op};
use super::{Builder, Scalar, Value};
use crate::ir::Element;

impl Builder {
    /// A variable of one invocation. It gets its initial value here, on every trip of a loop.
    pub fn variable<'b>(&'b self, initial: Scalar<'b>) -> Variable<'b> {
        let (low, high) = initial.registers();
        Variable {
            element: initial.element(),
            low: self.register(low),
            high: high.map(|high| self.register(high)),
        }
    }

    pub(super) fn register<'b>(&'b self, initial: Value<'b>) -> Register<'b> {
        let register = Register(self.ordered(Node::new(Op::Variable, initial.kind, &[])));
        register.set(initial);
        register
    }
}

/// A mutable [`Scalar`].
#[derive(Clone, Copy)]
pub struct Variable<'b> {
    element: Element,
    low: Register<'b>,
    high: Option<Register<'b>>,
}

impl<'b> Variable<'b> {
    pub fn get(self) -> Scalar<'b> {
        Scalar::from_registers(self.element, self.low.get(), self.high.map(Register::get))
    }

    pub fn set(self, value: Scalar<'b>) {
        debug_assert_eq!(self.element, value.element());
        let (low, high) = value.registers();
        self.low.set(low);
        if let Some((register, high)) = self.high.zip(high) {
            register.set(high);
        }
    }
}

/// A mutable [`Value`].
#[derive(Clone, Copy)]
pub(super) struct Register<'b>(Value<'b>);

impl<'b> Register<'b> {
    pub fn get(self) -> Value<'b> {
        Value { id: self.0.builder.code.borrow_mut().get(self.0.id), ..self.0 }
    }

    pub fn set(self, value: Value<'b>) {
        self.0.builder.code.borrow_mut().set(self.0.id, value.id);
    }
}
