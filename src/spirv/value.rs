//! One register (`Bool`, `U32`, `F32` or `F64`) and the machine's own operations on it.
//!
//! Integers wrap, and are unsigned unless the method says otherwise. Dividing by zero and shifting by 32
//! or more give undefined results: [`Scalar`](super::Scalar) is what has StableHLO's meaning.

use std::ops;

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Core};

use super::code::{Id, Node, Op, Type};
use super::evaluate::float_bits;
use super::{Builder, only_fma};

#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub(super) builder: &'b Builder,
    pub(super) id: Id,
    pub(super) kind: Type,
}

/// A [`Value`], or a plain number that becomes a constant of the other operand's type.
pub trait Operand<'b>: Copy {
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        debug_assert_eq!(self.kind, other.kind);
        self
    }
}

impl<'b> Operand<'b> for u32 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        debug_assert_eq!(other.kind, Type::U32);
        other.builder.u32(self)
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        debug_assert!(other.is_float());
        other.builder.literal(other.kind, float_bits(other.kind, self))
    }
}

impl<'b> Value<'b> {
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// The value of a `U32` or `Bool` that is known while building.
    pub fn as_constant(self) -> Option<u32> {
        self.constant_bits().filter(|_| !self.is_float()).map(|bits| bits as u32)
    }

    pub fn select(self, yes: Self, no: impl Operand<'b>) -> Self {
        debug_assert_eq!(self.kind, Type::Bool);
        self.builder.pure(Node::new(Op::Core(Core::Select), yes.kind, &[self.id, yes.id, no.beside(yes).id]))
    }

    pub fn equal(self, other: impl Operand<'b>) -> Self {
        self.compare(self.choose(Core::LogicalEqual, Core::IEqual, Core::FOrdEqual), other)
    }

    pub fn not_equal(self, other: impl Operand<'b>) -> Self {
        self.compare(self.choose(Core::LogicalNotEqual, Core::INotEqual, Core::FUnordNotEqual), other)
    }

    pub fn lt(self, other: impl Operand<'b>) -> Self {
        self.compare(self.numeric(Core::ULessThan, Core::FOrdLessThan), other)
    }

    pub fn le(self, other: impl Operand<'b>) -> Self {
        self.compare(self.numeric(Core::ULessThanEqual, Core::FOrdLessThanEqual), other)
    }

    pub fn gt(self, other: impl Operand<'b>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'b>) -> Self {
        other.beside(self).le(self)
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Glsl(self.integer(Glsl::UMin)), other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Glsl(self.integer(Glsl::UMax)), other)
    }

    pub fn signed_lt(self, other: impl Operand<'b>) -> Self {
        self.compare(Core::SLessThan, other)
    }

    pub fn signed_le(self, other: impl Operand<'b>) -> Self {
        self.compare(Core::SLessThanEqual, other)
    }

    pub fn signed_ge(self, other: impl Operand<'b>) -> Self {
        other.beside(self).signed_le(self)
    }

    pub fn signed_min(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Glsl(Glsl::SMin), other)
    }

    pub fn signed_max(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Glsl(Glsl::SMax), other)
    }

    pub fn signed_clamp(self, low: i32, high: i32) -> Self {
        self.signed_max(low as u32).signed_min(high as u32)
    }

    pub fn signed_shift_right(self, amount: impl Operand<'b>) -> Self {
        self.binary(Op::Core(Core::ShiftRightArithmetic), amount)
    }

    /// One for true and zero for false.
    pub fn to_u32(self) -> Self {
        self.select(self.builder.u32(1), 0)
    }

    /// A constant of the same type.
    pub(super) fn like(self, number: impl Operand<'b>) -> Self {
        number.beside(self)
    }

    pub fn multiply_high(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::MultiplyHigh, other)
    }

    pub(super) fn leading_zeros(self) -> Self {
        self.like(31) - self.unary(Op::Glsl(Glsl::FindUMsb))
    }

    pub(super) fn count_ones(self) -> Self {
        self.unary(Op::Core(Core::BitCount))
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.kind, Type::F32 | Type::F64)
    }

    pub(super) fn constant_bits(self) -> Option<u64> {
        self.builder.code.borrow().as_constant(self.id)
    }

    pub(super) fn unary(self, op: Op) -> Self {
        self.builder.pure(Node::new(op, self.kind, &[self.id]))
    }

    pub(super) fn binary(self, op: Op, other: impl Operand<'b>) -> Self {
        let other = other.beside(self);
        only_fma::rewrite(op, self, other)
            .unwrap_or_else(|| self.builder.pure(Node::new(op, self.kind, &[self.id, other.id])))
    }

    pub(super) fn cast(self, op: Core, to: Type) -> Self {
        self.builder.pure(Node::new(Op::Core(op), to, &[self.id]))
    }

    /// A vector of the values; one value is itself.
    pub(super) fn vector(lanes: &[Self]) -> Self {
        let first = lanes[0];
        if lanes.len() == 1 {
            return first;
        }
        let mut node = Node::new(Op::Core(Core::CompositeConstruct), first.kind, &[]).with_lanes(lanes.len());
        node.operands.extend(lanes.iter().map(|lane| lane.id));
        first.builder.pure(node)
    }

    pub(super) fn component(self, lane: u32) -> Self {
        self.unary(Op::Component(lane))
    }

    fn compare(self, op: Core, other: impl Operand<'b>) -> Self {
        self.builder.pure(Node::new(Op::Core(op), Type::Bool, &[self.id, other.beside(self).id]))
    }

    fn choose<T>(self, boolean: T, integer: T, float: T) -> T {
        if self.kind == Type::Bool { boolean } else { self.numeric(integer, float) }
    }

    fn numeric<T>(self, integer: T, float: T) -> T {
        debug_assert_ne!(self.kind, Type::Bool);
        if self.is_float() { float } else { integer }
    }

    fn logical<T>(self, boolean: T, integer: T) -> T {
        debug_assert!(!self.is_float());
        if self.kind == Type::Bool { boolean } else { integer }
    }

    fn integer<T>(self, op: T) -> T {
        debug_assert_eq!(self.kind, Type::U32);
        op
    }
}

macro_rules! operators {
    ($($name:ident $method:ident: $choice:ident($($op:ident),+);)+) => {$(
        impl<'b, R: Operand<'b>> ops::$name<R> for Value<'b> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(Op::Core(self.$choice($(Core::$op),+)), other)
            }
        }
    )+};
}

operators! {
    Add add: numeric(IAdd, FAdd);
    Sub sub: numeric(ISub, FSub);
    Mul mul: numeric(IMul, FMul);
    Div div: numeric(UDiv, FDiv);
    Rem rem: integer(UMod);
    Shl shl: integer(ShiftLeftLogical);
    Shr shr: integer(ShiftRightLogical);
    BitAnd bitand: logical(LogicalAnd, BitwiseAnd);
    BitOr bitor: logical(LogicalOr, BitwiseOr);
    BitXor bitxor: logical(LogicalNotEqual, BitwiseXor);
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Op::Core(self.logical(Core::LogicalNot, Core::Not)))
    }
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.is_float() { self.unary(Op::Core(Core::FNegate)) } else { self.like(0) - self }
    }
}
