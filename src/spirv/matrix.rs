//! Cooperative matrices: a subgroup multiplies tiles of f16 or bf16 into f32, or of i8 into i32.
//!
//! The shape is that of the target's unit for the type, which must exist. All lanes of a subgroup must
//! make each call together, with the same arguments. Positions and strides count elements, and in bytes
//! they are multiples of 16, or of the length of a tile's row if that is less.

use rspirv::spirv::{CooperativeMatrixUse as Role, Op as Core};

use super::code::{MatrixType, Node, Op, Type};
use super::variable::Register;
use super::{Builder, Scalar, Shared, Value, shared};
use crate::ir::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
}

/// Shared memory that holds the operands, densely packed.
#[derive(Clone, Copy)]
pub struct MatrixMemory<'b> {
    input: Element,
    /// One entry holds four elements.
    quads: Value<'b>,
}

/// A tile that has been loaded as the left or the right operand.
#[derive(Clone, Copy)]
pub struct MatrixOperand<'b>(pub(super) Value<'b>);

/// A mutable `[rows, columns]` tile of sums.
#[derive(Clone, Copy)]
pub struct MatrixAccumulator<'b>(pub(super) Register<'b>);

impl Builder {
    /// Room for `4 * quads` elements of the operands' type.
    pub fn matrix_memory(&self, input: Element, quads: u32) -> MatrixMemory<'_> {
        let array = Node::new(Op::Shared { length: quads, of_quads: false }, Type::U32, &[]);
        MatrixMemory { input, quads: self.ordered(array.with_lanes(input.bytes())) }
    }

    /// Starts at zero.
    pub fn matrix_accumulator(&self, input: Element) -> MatrixAccumulator<'_> {
        MatrixAccumulator(self.register(self.literal(self.matrix_type(input, Role::MatrixAccumulatorKHR), 0)))
    }

    pub(super) fn matrix_type(&self, input: Element, role: Role) -> Type {
        let shape = self.target().capabilities.matrix_unit(input);
        let Some(shape) = shape else { unreachable!("the target has no cooperative matrices of {input}") };
        let (rows, columns) = match role {
            Role::MatrixAKHR => (shape.rows, shape.depth),
            Role::MatrixBKHR => (shape.depth, shape.columns),
            Role::MatrixAccumulatorKHR => (shape.rows, shape.columns),
        };
        Type::Matrix(MatrixType { input, role, rows: rows as u8, columns: columns as u8 })
    }
}

impl<'b> MatrixMemory<'b> {
    pub fn input(self) -> Element {
        self.input
    }

    /// Four elements as one entry, which takes fewer registers than they do.
    pub fn pack(self, values: [Scalar<'b>; 4]) -> Value<'b> {
        debug_assert!(values.iter().all(|value| value.element() == self.input));
        Value::vector(&Scalar::pack(values))
    }

    /// Writes elements `4 * quad` to `4 * quad + 3`.
    pub fn store(self, quad: Value<'b>, packed: Value<'b>) {
        shared::write(self.quads, &[quad], packed);
    }

    /// The `[rows, depth]` tile whose first element is at `start`.
    pub fn load_left(self, start: Value<'b>, stride: u32, layout: Layout) -> MatrixOperand<'b> {
        self.load(Role::MatrixAKHR, start, stride, layout)
    }

    /// The `[depth, columns]` tile whose first element is at `start`.
    pub fn load_right(self, start: Value<'b>, stride: u32, layout: Layout) -> MatrixOperand<'b> {
        self.load(Role::MatrixBKHR, start, stride, layout)
    }

    /// Reuses the memory of a 16-bit type for a tile of f32 sums, which `start` and `stride` count.
    pub fn store_sums(self, sums: MatrixAccumulator<'b>, start: Value<'b>, stride: u32, layout: Layout) {
        debug_assert_eq!(self.input.bytes(), 2);
        let operands = [self.quads.id, (start / 2).id, start.like(stride / 2).id, sums.0.get().id];
        start.builder.ordered(Node::statement(Op::MatrixStore(layout), &operands));
    }

    /// Reads sums `2 * pair` and `2 * pair + 1`, after a barrier.
    pub fn load_sums(self, pair: Value<'b>) -> [Value<'b>; 2] {
        let words =
            pair.builder.ordered(Node::new(Op::Read, Type::U32, &[self.quads.id, pair.id]).with_lanes(2));
        [0, 1].map(|word| words.component(word).bits_to_f32())
    }

    fn load(self, role: Role, start: Value<'b>, stride: u32, layout: Layout) -> MatrixOperand<'b> {
        let builder = start.builder;
        let operands = [self.quads.id, (start / 4).id, builder.u32(stride / 4).id];
        MatrixOperand(builder.ordered(Node::new(
            Op::MatrixLoad(layout),
            builder.matrix_type(self.input, role),
            &operands,
        )))
    }
}

impl<'b> MatrixAccumulator<'b> {
    pub fn multiply_add(self, left: MatrixOperand<'b>, right: MatrixOperand<'b>) {
        let sum = self.0.get();
        self.0.set(sum.builder.ordered(Node::new(
            Op::MatrixMultiplyAdd,
            sum.kind,
            &[left.0.id, right.0.id, sum.id],
        )));
    }

    /// Multiplies each of these tiles, element by element, by one row-major tile in an array of f32.
    pub fn scale_all(tiles: &[Self], factors: Shared<'b>, start: Value<'b>, stride: u32) {
        let (builder, kind) = (start.builder, tiles[0].0.get().kind);
        let place = [factors.array().id, start.id, start.like(stride).id];
        let factors = builder.ordered(Node::new(Op::MatrixLoad(Layout::RowMajor), kind, &place));
        for Self(sums) in tiles {
            sums.set(builder.ordered(Node::new(Op::Core(Core::FMul), kind, &[sums.get().id, factors.id])));
        }
    }

    /// Writes the sums, row-major, to an array of f32 or i32. Read them after a barrier.
    pub fn store(self, to: Shared<'b>, start: Value<'b>, stride: u32) {
        let operands = [to.array().id, start.id, start.like(stride).id, self.0.get().id];
        start.builder.ordered(Node::statement(Op::MatrixStore(Layout::RowMajor), &operands));
    }
}
