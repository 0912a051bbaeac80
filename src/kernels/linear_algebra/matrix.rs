//! One job's matrix of a result, held in registers, in shared memory, or in the result's own buffer.
//!
//! Registers cannot be indexed at run time, so there `get(pivot, 2)` selects among all of column 2.

use super::Storage;
use super::crew::Crew;
use super::number::{Number, Register};
use crate::spirv::{Buffer, Shared, Value};

pub struct Matrix<'a, 't, 'c> {
    crew: &'a Crew<'a, 't, 'c>,
    /// The result's lines lie along memory. They are this matrix's columns if it is transposed.
    lines: usize,
    length: usize,
    is_transposed: bool,
    buffers: Vec<Buffer<'c>>,
    held: Held<'c>,
}

enum Held<'c> {
    Registers(Vec<Register<'c>>),
    Shared(Vec<Shared<'c>>),
    InBuffers,
}

/// An odd distance between lines puts the elements of a column in different banks.
pub fn shared_pitch(length: usize) -> usize {
    length | 1
}

impl<'a, 't, 'c> Crew<'a, 't, 'c> {
    /// The buffers of the result whose real part has this number.
    pub fn buffers(&self, first: usize) -> Vec<Buffer<'c>> {
        let (emitter, types) = (self.emitter, &self.emitter.group.root_node().types);
        let parts = if types[first].element.is_float() { self.problem.parts() } else { 1 };
        let bind = |output: usize| match self.config.storage {
            Storage::Buffer if self.config.crew > 1 => {
                emitter.shader.coherent(emitter.task.outputs[output], &types[output])
            }
            _ => emitter.output(output),
        };
        (first..first + parts).map(bind).collect()
    }

    pub fn matrix(&'a self, first: usize, is_transposed: bool) -> Matrix<'a, 't, 'c> {
        let (ty, buffers) = (&self.emitter.group.root_node().types[first], self.buffers(first));
        let (lines, length) = (ty.dims[1], ty.dims[2]);
        let zero = Number::from_parts(buffers.iter().map(|_| self.code.constant(ty.element, 0)));
        let shared = |_| self.code.shared(ty.element, (lines * shared_pitch(length)) as u32);
        let held = match self.config.storage {
            Storage::Registers => Held::Registers((0..lines * length).map(|_| zero.register()).collect()),
            Storage::Shared => Held::Shared(buffers.iter().map(shared).collect()),
            Storage::Buffer => Held::InBuffers,
        };
        Matrix { crew: self, lines, length, is_transposed, buffers, held }
    }

    /// The first result, holding the first operand.
    pub fn loaded(&'a self, is_transposed: bool) -> Matrix<'a, 't, 'c> {
        let (matrix, rows, columns) =
            (self.matrix(0, is_transposed), self.problem.rows, self.problem.columns);
        let run = if columns.is_multiple_of(4) { 4 } else { 1 };
        self.share(self.span(rows * columns / run), |at| {
            let (row, first) = self.index(at, rows * columns / run).divide(columns / run);
            for column in (0..run).map(|place| first * run + place) {
                let number = self.operand(0, (self.member.job * rows + row) * columns + column);
                matrix.set(self.emitter.number(row), self.emitter.number(column), number);
            }
        });
        self.barrier();
        matrix
    }
}

impl<'c> Matrix<'_, '_, 'c> {
    pub fn get(&self, row: Value<'c>, column: Value<'c>) -> Number<'c> {
        match &self.held {
            Held::Registers(registers) => {
                let choices = self.choices(row, column).map(|(at, chosen)| (registers[at].get(), chosen));
                let selected = choices
                    .reduce(|(so_far, _), (next, chosen)| (so_far.replace_where(chosen, next), chosen));
                selected.map_or(registers[0].get(), |(number, _)| number)
            }
            Held::Shared(arrays) => {
                let at = self.position(row, column, shared_pitch(self.length));
                Number::from_parts(arrays.iter().map(|array| array.load(at)))
            }
            Held::InBuffers => {
                let at = self.first() + self.position(row, column, self.length);
                Number::from_parts(self.buffers.iter().map(|buffer| buffer.load(at, 0, false)))
            }
        }
    }

    pub fn set(&self, row: Value<'c>, column: Value<'c>, number: Number<'c>) {
        let number = number.complex_if(self.buffers.len() == 2);
        match &self.held {
            Held::Registers(registers) => {
                for (at, chosen) in self.choices(row, column) {
                    registers[at].set(registers[at].get().replace_where(chosen, number));
                }
            }
            Held::Shared(arrays) => {
                let at = self.position(row, column, shared_pitch(self.length));
                arrays.iter().zip(number.parts()).for_each(|(array, part)| array.store(at, part));
            }
            Held::InBuffers => self.store(self.position(row, column, self.length), number),
        }
    }

    /// Each is a row and a column.
    pub fn swap(&self, first: [Value<'c>; 2], second: [Value<'c>; 2]) {
        let numbers = [first, second].map(|[row, column]| self.get(row, column));
        self.set(second[0], second[1], numbers[0]);
        self.set(first[0], first[1], numbers[1]);
    }

    /// Stores it in the result. The crew must have waited since its last change.
    pub fn finish(self) {
        if matches!(self.held, Held::InBuffers) {
            return;
        }
        self.crew.share(self.crew.span(self.lines * self.length), |at| {
            let (row, column) = self.oriented(at / self.length as u32, at % self.length as u32);
            self.store(at, self.get(row, column));
        });
    }

    fn store(&self, position: Value<'c>, number: Number<'c>) {
        let (base, offset) = match position.as_constant() {
            Some(known) => (self.first(), known),
            None => (self.first() + position, 0),
        };
        self.buffers.iter().zip(number.parts()).for_each(|(buffer, part)| buffer.store(base, offset, part));
    }

    fn first(&self) -> Value<'c> {
        self.crew.emitter.number(self.crew.member.job * (self.lines * self.length))
    }

    /// Turns a row and a column into a line and a place in it, or back.
    fn oriented(&self, row: Value<'c>, column: Value<'c>) -> (Value<'c>, Value<'c>) {
        if self.is_transposed { (column, row) } else { (row, column) }
    }

    /// An element's offset in the matrix, clamped for the reason that `Emitter::when_below` gives.
    fn position(&self, row: Value<'c>, column: Value<'c>, pitch: usize) -> Value<'c> {
        let (line, place) = self.oriented(row, column);
        (line * pitch as u32 + place).min((self.lines * pitch - 1) as u32)
    }

    /// The registers that may be meant, each with the condition that it is.
    fn choices(&self, row: Value<'c>, column: Value<'c>) -> impl Iterator<Item = (usize, Value<'c>)> {
        let ((line, place), length) = (self.oriented(row, column), self.length);
        let may_be =
            |index: Value<'c>, number: usize| index.as_constant().is_none_or(|it| it as usize == number);
        (0..self.lines * length)
            .filter(move |at| may_be(line, at / length) && may_be(place, at % length))
            .map(move |at| (at, line.equal((at / length) as u32) & place.equal((at % length) as u32)))
    }
}
