//! Evaluates the short tensors that shapes are made of, one element at a time.

use super::Tensor;
use super::simplify::fold;
use crate::ir::{Binary, Element, Float, Op, ScalarOp, Unary, little_endian, row_major_strides};

/// The most elements of a tensor that is evaluated, and the most nodes that are visited for each.
const LIMIT: usize = 256;

/// One element of a tensor.
#[derive(Clone, Copy)]
struct Place<'b> {
    tensor: Tensor<'b>,
    position: usize,
}

/// An operation, and the element of each operand that it reads.
type Definition<'b> = (Op, Vec<Place<'b>>);

impl<'b> Tensor<'b> {
    /// The elements of a short integer tensor that is computed from constants, such as a shape.
    pub fn as_integers(self) -> Option<Vec<i128>> {
        let element = self.element();
        let evaluate = |position| Place { tensor: self, position }.integer(&mut { LIMIT });
        (!element.is_float() && self.count() <= LIMIT).then(|| (0..self.count()).map(evaluate).collect())?
    }

    /// By how much one integer exceeds that of `other`, which may be known where neither is: `(i + 3) - i`.
    pub fn excess_over(self, other: Self, position: usize) -> Option<i128> {
        let split = |tensor: Self| {
            let exists = position < tensor.count() && tensor.element().is_integer();
            exists.then(|| Place { tensor, position }.split(&mut { LIMIT / 4 }))?
        };
        let ((base, offset), (other_base, other_offset)) = (split(self)?, split(other)?);
        let identity = |place: Place<'_>| (place.tensor.depth, place.tensor.value, place.position);
        (base.map(identity) == other_base.map(identity)).then_some(offset - other_offset)
    }

    /// The value of the graph around that this parameter stands for.
    fn captured_from(self, parameter: usize) -> Option<Self> {
        let frame = &self.builder.0.borrow().frames[self.depth];
        let value = *frame.captures.values.get(parameter.checked_sub(frame.declared)?)?;
        Some(Self { depth: self.depth - 1, value, ..self })
    }
}

impl<'b> Place<'b> {
    /// Follows the element back through what only moves it, to the operation that made it.
    fn origin(self, fuel: &mut usize) -> Option<(Self, Option<Definition<'b>>)> {
        *fuel = fuel.checked_sub(1)?;
        let Self { tensor, mut position } = self;
        let definition =
            tensor.definition_if(|node| node.operands.len() <= LIMIT && node.op.graphs().is_empty());
        let Some((op, operands)) = definition else { return Some((self, None)) };
        let source = match &op {
            Op::Parameter(index) => tensor.captured_from(*index),
            Op::View(view) if view.shifts.is_empty() => {
                let dims = tensor.dims();
                let axes = row_major_strides(&dims).into_iter().zip(dims).zip(&view.strides);
                let steps =
                    axes.map(|((dense, size), stride)| (position / dense as usize % size) as i64 * stride);
                position = (view.offset + steps.sum::<i64>()) as usize;
                Some(operands[0])
            }
            Op::Concatenate { axis } => {
                let run = |part: Tensor<'_>| part.dims()[*axis..].iter().product::<usize>();
                let (row, mut rest) = (position / run(tensor), position % run(tensor));
                let part = *operands
                    .iter()
                    .find(|&&part| rest.checked_sub(run(part)).map(|left| rest = left).is_none())?;
                position = row * run(part) + rest;
                Some(part)
            }
            _ => None,
        };
        let alike = |tensor| Self { tensor, position };
        match source {
            Some(source) => alike(source).origin(fuel),
            None => Some((self, Some((op, operands.into_iter().map(alike).collect())))),
        }
    }

    fn integer(self, fuel: &mut usize) -> Option<i128> {
        self.bits(fuel).map(|bits| self.tensor.element().integer(bits))
    }

    fn bits(self, fuel: &mut usize) -> Option<u64> {
        let (Self { tensor, position }, definition) = self.origin(fuel)?;
        match definition? {
            (Op::Splat(bits), _) => Some(bits),
            (Op::Iota, _) => Some(position as u64),
            (Op::Constant(literal), _) => {
                literal.bytes().chunks(tensor.element().bytes()).nth(position).map(little_endian)
            }
            (Op::Map(ScalarOp::Select), operands) => {
                operands[if operands[0].bits(fuel)? == 0 { 2 } else { 1 }].bits(fuel)
            }
            (Op::Map(op), operands) => {
                let bits = operands.iter().map(|operand| operand.bits(fuel)).collect::<Option<Vec<_>>>()?;
                match operands[0].tensor.element() {
                    Element::Float(format) => fold_floats(op, format, &bits),
                    element => fold(op, element, &bits),
                }
            }
            _ => None,
        }
    }

    /// As an element that is not known, if there is one, plus a number.
    fn split(self, fuel: &mut usize) -> Option<(Option<Self>, i128)> {
        if let Some(known) = self.integer(&mut { LIMIT }) {
            return Some((None, known));
        }
        let (origin, definition) = self.origin(fuel)?;
        let whole = (Some(origin), 0);
        let Some((Op::Map(op), operands)) = definition else { return Some(whole) };
        let from = operands[0].tensor.element();
        Some(match op {
            ScalarOp::Convert(to) if from.is_integer() && to.bits() >= from.bits() => {
                operands[0].split(fuel)?
            }
            ScalarOp::Binary(Binary::Add) => match (operands[0].split(fuel)?, operands[1].split(fuel)?) {
                ((base, first), (None, second)) | ((None, first), (base, second)) => (base, first + second),
                _ => whole,
            },
            _ => whole,
        })
    }
}

/// Exporters scale a size in floats, as in `floor(width * 1.5)`.
fn fold_floats(op: ScalarOp, format: Float, bits: &[u64]) -> Option<u64> {
    let (a, b) = (format.decode(bits[0]), format.decode(bits[bits.len() - 1]));
    let value = match op {
        ScalarOp::Convert(to) if to.is_integer() => {
            let fits = a.is_finite() && to.integer(to.encode(a)) == a as i128;
            return fits.then(|| to.encode(a));
        }
        ScalarOp::Compare { comparison, total_order: false } => {
            return Some(comparison.holds(a.partial_cmp(&b)?).into());
        }
        ScalarOp::Unary(Unary::Ceil) => a.ceil(),
        ScalarOp::Unary(Unary::Floor) => a.floor(),
        ScalarOp::Binary(Binary::Add) => a + b,
        ScalarOp::Binary(Binary::Subtract) => a - b,
        ScalarOp::Binary(Binary::Multiply) => a * b,
        ScalarOp::Binary(Binary::Divide) => a / b,
        _ => return fold(op, Element::Float(format), bits),
    };
    value.is_finite().then(|| format.encode(value))
}
