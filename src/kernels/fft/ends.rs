//! Where a pass finds the points of a line and puts its frequencies, through whatever is fused with it.
//!
//! Outputs with twice the elements of the pass's results are those results interleaved, and are stored in pairs.

use super::butterfly::Complex;
use crate::index::Index;
use crate::ir::{Element, FftPass, NodeId, Op, PassForm, Value};
use crate::kernels::Anchor;
use crate::kernels::emitter::Emitter;
use crate::spirv::Scalar;

pub struct Ends<'a, 't, 'c> {
    emitter: &'a Emitter<'t, 'c>,
    node: NodeId,
    operands: &'t [Value],
    pub pass: FftPass,
    pub element: Element,
    pub lines: usize,
}

/// A line's coordinates, on the axes that [`FftPass`] names.
#[derive(Clone, Copy)]
pub struct Line<'t> {
    outer: Index<'t>,
    done: Index<'t>,
    rest: Index<'t>,
    inner: Index<'t>,
}

impl<'a, 't, 'c> Ends<'a, 't, 'c> {
    pub fn of(emitter: &'a Emitter<'t, 'c>) -> Self {
        let Anchor::Fft(id) = emitter.group.anchor else { unreachable!("{} has no FFT", emitter.group) };
        let node = emitter.graph.node(id);
        let (&Op::FftPass(pass), ty) = (&node.op, &node.types[0]) else {
            unreachable!("{node} is not a pass")
        };
        let (element, lines) = (ty.element, pass.lines(ty.count()));
        Self { emitter, node: id, operands: &node.operands, pass, element, lines }
    }

    pub fn line(&self, number: Index<'t>) -> Line<'t> {
        let (number, inner) = number.divide(self.pass.inner);
        let (number, rest) = number.divide(self.pass.rest);
        let (outer, done) = number.divide(self.pass.done);
        Line { outer, done, rest, inner }
    }

    pub fn load(&self, line: Line<'t>, place: Index<'t>) -> Complex<'c> {
        let (emitter, pass) = (self.emitter, self.pass);
        let element = |operand: usize, place: Index<'t>| {
            let (place, exists) = place.confine(pass.given);
            let zero = emitter.code.constant(self.element, 0).value();
            if exists.is_some_and(|test| test.never_holds()) {
                return zero;
            }
            let at = (line.outer * pass.given + place) * pass.inner + line.inner;
            emitter.all_hold(exists).select(emitter.element(self.operands[operand], at).value(), zero)
        };
        let place = (line.done * pass.length + place) * pass.rest + line.rest;
        match pass.form {
            PassForm::Real => Complex { re: element(0, place * 2), im: element(0, place * 2 + 1) },
            _ => Complex { re: element(0, place), im: element(1, place) },
        }
    }

    pub fn root(&self, exponent: Index<'t>) -> Complex<'c> {
        let table = self.operands[self.operands.len() - 1];
        let [re, im] = [0, 1].map(|part| self.emitter.element(table, exponent * 2 + part).value());
        Complex { re, im }
    }

    pub fn filter(&self, frequency: Index<'t>) -> Complex<'c> {
        self.root(frequency + self.pass.order())
    }

    pub fn store(&self, line: Line<'t>, frequency: Index<'t>, value: Complex<'c>) {
        let (emitter, pass) = (self.emitter, self.pass);
        let (place, exists) =
            ((frequency * pass.done + line.done) * pass.rest + line.rest).confine(pass.kept);
        if exists.is_some_and(|test| test.never_holds()) {
            return;
        }
        let Complex { re, im } = value.scaled(1.0 / pass.divisor as f64);
        for (result, part) in [re, im].into_iter().enumerate() {
            emitter.provide(self.node.result(result), Scalar::from_value(self.element, part));
        }
        let at = (line.outer * pass.kept + place) * pass.inner + line.inner;
        let each = emitter.group.output_count() / emitter.graph.ty(self.node.result(0)).count();
        let positions: Vec<_> = (0..each).map(|part| at * each + part).collect();
        emitter.when(emitter.all_hold(exists), || emitter.store_outputs(&positions, |_| ()));
    }
}
