//! Arithmetic on a cooperative matrix of f32 where it lies, for targets with `matrix_operations`.
//!
//! No lane knows which elements it holds, so the driver calls back a function for each. This subtracts
//! each row's largest element:
//!
//! ```text
//! largest = x.reduce(Line::Row, |a, b| a.lt(b).select(b, a))
//! Matrix::map(&[x, largest], |_, elements| elements[0] - elements[1])
//! ```
//!
//! A callback may use outer values and load from buffers. It must not use outer variables or other lanes.

use std::ops::Mul;

use rspirv::spirv::{CooperativeMatrixUse as Role, Op as Core};

use super::code::{BlockId, MatrixType, Node, Op, Type};
use super::{Builder, MatrixAccumulator, MatrixOperand, Value};

/// What an accumulator of f32 holds at one time.
#[derive(Clone, Copy)]
pub struct Matrix<'b>(Value<'b>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Line {
    Row,
    Column,
}

impl<'b> MatrixAccumulator<'b> {
    pub fn get(self) -> Matrix<'b> {
        Matrix(self.0.get())
    }

    pub fn set(self, matrix: Matrix<'b>) {
        self.0.set(matrix.0);
    }

    pub fn fill(self, value: f32) {
        let Value { builder, kind, .. } = self.0.get();
        self.0.set(builder.literal(kind, value.to_bits().into()));
    }
}

impl<'b> Matrix<'b> {
    /// `function` takes a row and a column, and each matrix's element there.
    pub fn map(matrices: &[Self], function: impl FnOnce([Value<'b>; 2], &[Value<'b>]) -> Value<'b>) -> Self {
        let parameters = [vec![Type::U32; 2], vec![Type::F32; matrices.len()]].concat();
        let callback = matrices[0].0.builder.callback(&parameters, |it| function([it[0], it[1]], &it[2..]));
        Self::call(Op::MatrixMap, matrices, callback)
    }

    /// Gives each element the combination of its whole line, in any order.
    pub fn reduce(self, line: Line, combine: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>) -> Self {
        let callback = self.0.builder.callback(&[Type::F32; 2], |pair| combine(pair[0], pair[1]));
        Self::call(|block| Op::MatrixReduce(block, line), &[self], callback)
    }

    /// Rounded to the operands' type. The unit's depth must equal its columns.
    pub fn to_left(self) -> MatrixOperand<'b> {
        self.to_operand(Role::MatrixAKHR)
    }

    /// The same, for a unit whose depth equals its rows.
    pub fn to_right(self) -> MatrixOperand<'b> {
        self.to_operand(Role::MatrixBKHR)
    }

    fn to_operand(self, role: Role) -> MatrixOperand<'b> {
        let Value { builder, id, kind: Type::Matrix(sums) } = self.0 else { unreachable!("it is a matrix") };
        let kind = builder.matrix_type(sums.input, role);
        debug_assert_eq!(kind, Type::Matrix(MatrixType { role, ..sums }));
        MatrixOperand(builder.ordered(Node::new(Op::MatrixConvert, kind, &[id])))
    }

    fn call(
        op: impl FnOnce(BlockId) -> Op,
        matrices: &[Self],
        (block, result): (BlockId, Value<'b>),
    ) -> Self {
        let operands: Vec<_> = matrices.iter().map(|matrix| matrix.0.id).collect();
        let matrix = result.builder.ordered(Node::new(op(block), matrices[0].0.kind, &operands));
        result.builder.code.borrow_mut().adopt(matrix.id, &[block], result.id);
        Self(matrix)
    }
}

/// Element by element.
impl Mul for Matrix<'_> {
    type Output = Self;

    fn mul(self, Self(other): Self) -> Self {
        Self(other.builder.ordered(Node::new(Op::Core(Core::FMul), other.kind, &[self.0.id, other.id])))
    }
}

impl Builder {
    /// A block that starts with its parameters, and its result. What does not depend on them moves out.
    fn callback<'b>(
        &'b self,
        parameters: &[Type],
        body: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> (BlockId, Value<'b>) {
        let declare = |&kind: &Type| self.ordered(Node::new(Op::Parameter, kind, &[]));
        self.block(false, || body(&parameters.iter().map(declare).collect::<Vec<_>>()))
    }
}
