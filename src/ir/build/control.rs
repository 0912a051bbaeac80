//! Loops, branches, transfers to and from the host, and exchanges between devices.

use std::sync::Arc;

use super::{Builder, Captures, Tensor, types_of};
use crate::error::{Result, ensure};
use crate::ir::{Element, Graph, Op, Packing, Routes, TensorType};

const BYTE: Element = Element::Unsigned(8);

impl Builder {
    pub fn while_loop<'b>(
        &'b self,
        initial: &[Tensor<'b>],
        condition: impl FnOnce(&[Tensor<'b>]) -> Result<Tensor<'b>>,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (types, mut captures) = (types_of(initial), Captures::default());
        let condition = self.inner_graph(&types, &mut captures, |state| Ok(vec![condition(state)?]))?;
        let body = self.inner_graph(&types, &mut captures, body)?;
        let operands = [initial, &self.captured(&captures)].concat();
        self.node(Op::While { condition, body }, &operands, types)
    }

    /// A part of the state that no trip changes gets no buffer of the loop's, so its readers take the operand.
    /// A rewrite of the body can make such a part: `select(c, y, y)` becomes `y`.
    pub(super) fn add_loop<'b>(
        &'b self,
        op: Op,
        body: &Graph,
        operands: &[Tensor<'b>],
        types: Vec<TensorType>,
    ) -> Vec<Tensor<'b>> {
        let mut results = self.add(op, operands, types);
        for (index, result) in results.iter_mut().enumerate() {
            if body.passes_through(index) || result.count() == 0 {
                *result = operands[index];
            }
        }
        results
    }

    /// Runs the body `count` times. It takes the trip's number, an `i32`, and the state.
    pub fn repeat<'b>(
        &'b self,
        count: usize,
        initial: &[Tensor<'b>],
        body: impl FnOnce(Tensor<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let first = self.scalar(Element::I32, 0.0);
        if count <= 1 {
            return if count == 0 { Ok(initial.to_vec()) } else { body(first, initial) };
        }
        let results = self.while_loop(
            &[&[first], initial].concat(),
            |state| Ok(state[0].lt(count as f64)),
            |state| {
                let next = body(state[0], &state[1..])?;
                Ok([vec![state[0] + 1.0], next].concat())
            },
        )?;
        Ok(results[1..].to_vec())
    }

    /// As [`Self::repeat`], for a body that keeps the promises of [`Op::Parallel`].
    pub fn parallel<'b>(
        &'b self,
        trips: usize,
        initial: &[Tensor<'b>],
        body: impl FnOnce(Tensor<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let initial = [&[self.scalar(Element::I32, 0.0)], initial].concat();
        let (types, mut captures) = (types_of(&initial), Captures::default());
        let body = self.inner_graph(&types, &mut captures, |state| {
            let next = body(state[0], &state[1..])?;
            Ok([vec![state[0] + 1.0], next].concat())
        })?;
        let operands = [initial, self.captured(&captures)].concat();
        Ok(self.node(Op::Parallel { trips, body }, &operands, types)?.split_off(1))
    }

    /// Runs the branch with this `i32` index, or the last one when it is out of range.
    pub fn case<'b>(
        &'b self,
        index: Tensor<'b>,
        count: usize,
        mut branch: impl FnMut(usize) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        ensure!(count > 0, InvalidArgument, "expected at least one branch");
        if let Some(known) = index.as_splat() {
            return branch((known as usize).min(count - 1));
        }
        let mut captures = Captures::default();
        let branches = (0..count).map(|number| self.inner_graph(&[], &mut captures, |_| branch(number)));
        let branches = branches.collect::<Result<Vec<_>>>()?;
        let types = branches[0].results().iter().map(|&value| branches[0].ty(value).clone()).collect();
        self.node(Op::Case { branches }, &[&[index], &self.captured(&captures)[..]].concat(), types)
    }

    /// Transfers happen in the order in which they are made. They carry the host's bytes, with nothing packed.
    pub fn send<'b>(&'b self, channel: i64, data: Tensor<'b>) -> Result<()> {
        self.node(Op::Send { channel }, &[unpacked(data)?], Vec::new()).map(drop)
    }

    pub fn receive(&self, channel: i64, ty: TensorType) -> Result<Tensor<'_>> {
        let carried = TensorType::new(carrier(ty.element), &ty.dims);
        packed(self.single(Op::Receive { channel }, &[], carried)?, ty.element)
    }

    /// From `[pieces, length]` to `[routes.taken(), length]`. Exchanges keep their order, as transfers do.
    pub fn exchange<'b>(&'b self, pieces: Tensor<'b>, routes: &Arc<Routes>) -> Result<Tensor<'b>> {
        let dims = [routes.taken(), pieces.count() / routes.pieces];
        if pieces.count() == 0 {
            return self.full(pieces.element(), &dims, 0.0);
        }
        let carried = TensorType::new(carrier(pieces.element()), &dims);
        packed(self.single(Op::Exchange(routes.clone()), &[unpacked(pieces)?], carried)?, pieces.element())
    }
}

/// The type in which each element has bytes of its own.
fn carrier(element: Element) -> Element {
    if Packing::of(element) == Packing::None { element } else { BYTE }
}

fn unpacked(data: Tensor<'_>) -> Result<Tensor<'_>> {
    match Packing::of(data.element()) {
        Packing::None => Ok(data),
        _ => Ok(data.bitcast(Element::Unsigned(data.element().bits() as u8))?.convert(BYTE)),
    }
}

fn packed(carried: Tensor<'_>, element: Element) -> Result<Tensor<'_>> {
    match Packing::of(element) {
        Packing::None => Ok(carried),
        _ => carried.convert(Element::Unsigned(element.bits() as u8)).bitcast(element),
    }
}
