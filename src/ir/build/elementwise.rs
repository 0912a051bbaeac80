//! Elementwise operations and their operators. An operand of rank zero, or an `f64`, is broadcast.

use std::ops;

use super::{Builder, Tensor, simplify, types_of};
use crate::error::{Result, ensure, error};
use crate::ir::{Binary, Commas, Comparison, Element, Graph, Op, ScalarOp, TensorType, Unary};

/// A tensor, or a number that takes the other operand's element type.
pub trait Operand<'b> {
    fn beside(self, other: Tensor<'b>) -> Tensor<'b>;
}

impl<'b> Operand<'b> for Tensor<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Tensor<'b>) -> Tensor<'b> {
        other.builder.scalar(other.element(), self)
    }
}

impl Builder {
    pub fn map<'b>(&'b self, op: ScalarOp, operands: &[Tensor<'b>]) -> Result<Tensor<'b>> {
        let elements: Vec<_> = operands.iter().map(|operand| operand.element()).collect();
        let element = op
            .result(&elements)
            .ok_or_else(|| error!(InvalidArgument, "{op:?} cannot take ({})", Commas(&types_of(operands))))?;
        let dims =
            operands.iter().find(|operand| operand.rank() > 0).map_or(Vec::new(), |operand| operand.dims());
        let spread = |operand: &Tensor<'b>| {
            if operand.rank() == 0 { operand.broadcast(&dims, &[]) } else { Ok(*operand) }
        };
        let operands = operands.iter().map(spread).collect::<Result<Vec<_>>>()?;
        super::common_dims(&operands)?;
        let ty = TensorType { element, dims };
        simplify::map(op, &operands, &ty).map_or_else(|| self.single(Op::Map(op), &operands, ty), Ok)
    }

    /// Applies a graph of scalar operations to each element of the arguments.
    pub fn map_graph<'b>(&'b self, graph: &Graph, arguments: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        let constant = |element, bits| self.scalar_bits(element, bits);
        let results = graph.evaluate(arguments, constant, |op, operands| self.map(op, operands))?;
        let dims = arguments.iter().map(|argument| argument.dims()).max_by_key(Vec::len).unwrap_or_default();
        results.iter().map(|result| result.broadcast_to(&dims)).collect()
    }
}

impl<'b> Tensor<'b> {
    fn apply(self, op: ScalarOp, operands: &[Self]) -> Self {
        self.builder.map(op, operands).unwrap_or_else(|error| {
            self.builder.0.borrow_mut().failure.get_or_insert(error);
            self
        })
    }

    pub fn unary(self, op: Unary) -> Self {
        self.apply(ScalarOp::Unary(op), &[self])
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        self.apply(ScalarOp::Binary(op), &[self, other.beside(self)])
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand<'b>) -> Self {
        self.apply(ScalarOp::Compare { comparison, total_order: false }, &[self, other.beside(self)])
    }

    /// `self` is the condition.
    pub fn select(self, on_true: Self, on_false: Self) -> Self {
        on_true.apply(ScalarOp::Select, &[self, on_true, on_false])
    }

    /// `self`, but `other` where the condition holds.
    pub fn replace_where(self, condition: Self, other: impl Operand<'b>) -> Self {
        self.apply(ScalarOp::Select, &[condition, other.beside(self), self])
    }

    pub fn convert(self, to: Element) -> Self {
        self.apply(ScalarOp::Convert(to), &[self])
    }

    /// Narrowing adds a last axis and widening removes one, with the low bits first.
    pub fn bitcast(self, to: Element) -> Result<Self> {
        let (from, dims) = (self.element(), self.dims());
        if from.bits() == to.bits() {
            return self.builder.map(ScalarOp::Bitcast(to), &[self]);
        }
        let whole = [from, to].iter().all(|element| element.bits().is_power_of_two());
        ensure!(whole, InvalidArgument, "cannot bitcast {from} to {to}");
        let unsigned = |element: Element| {
            if element == Element::Bool { element } else { Element::Unsigned(element.bits() as u8) }
        };
        let bits = self.bitcast(unsigned(from))?;
        if from.bits() > to.bits() {
            let dims = [&dims[..], &[(from.bits() / to.bits()) as usize]].concat();
            let shifts = self.builder.iota(unsigned(from), &dims, self.rank())? * f64::from(to.bits());
            let shifted = bits.broadcast(&dims, &(0..self.rank()).collect::<Vec<_>>())? >> shifts;
            let low = if to == Element::Bool { shifted & 1.0 } else { shifted };
            return low.convert(unsigned(to)).bitcast(to);
        }
        let parts = (to.bits() / from.bits()) as usize;
        ensure!(
            dims.last() == Some(&parts),
            InvalidArgument,
            "a bitcast of {} to {to} needs a last dimension of {parts}",
            self.ty()
        );
        let mut joined = self.builder.scalar(unsigned(to), 0.0);
        for part in 0..parts {
            let shift = part as f64 * f64::from(from.bits());
            joined = joined | bits.take(dims.len() - 1, part)?.convert(unsigned(to)) << shift;
        }
        joined.bitcast(to)
    }

    /// A tensor of its type, filled with the number.
    pub fn full_like(self, value: f64) -> Self {
        let ty = self.ty();
        let bits = if ty.count() == 0 { 0 } else { ty.element.encode(value) };
        self.builder.add(Op::Splat(bits), &[], vec![ty])[0]
    }
}

macro_rules! named {
    ($call:ident, $kind:ident: $($name:ident => $op:ident),*) => {
        impl<'b> Tensor<'b> {
            $(pub fn $name(self, other: impl Operand<'b>) -> Self {
                self.$call($kind::$op, other)
            })*
        }
    };
    ($($name:ident => $op:ident),*) => {
        impl Tensor<'_> {
            $(pub fn $name(self) -> Self {
                self.unary(Unary::$op)
            })*
        }
    };
}

named!(compare, Comparison: equal => Eq, not_equal => Ne, lt => Lt, le => Le, gt => Gt, ge => Ge);
named!(binary, Binary: min => Min, max => Max, pow => Power, atan2 => Atan2);
named!(abs => Abs, sign => Sign, floor => Floor, sqrt => Sqrt, exp => Exp, expm1 => Expm1, log => Log, log1p => Log1p);
named!(sin => Sin, cos => Cos, tanh => Tanh, is_finite => IsFinite);

macro_rules! operators {
    ($($trait:ident $method:ident => $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Tensor<'b> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'b> ops::$trait<Tensor<'b>> for f64 {
            type Output = Tensor<'b>;
            fn $method(self, other: Tensor<'b>) -> Tensor<'b> {
                self.beside(other).binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add => Add, Sub sub => Subtract, Mul mul => Multiply, Div div => Divide, Rem rem => Remainder);
operators!(BitAnd bitand => And, BitOr bitor => Or, BitXor bitxor => Xor);
operators!(Shl shl => ShiftLeft, Shr shr => ShiftRightLogical);

impl ops::Neg for Tensor<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Negate)
    }
}

impl ops::Not for Tensor<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
