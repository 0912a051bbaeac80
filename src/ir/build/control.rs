//! Loops, branches and transfers to and from the host.

use super::{Builder, Captures, Tensor, types_of};
use crate::error::{Result, ensure};
use crate::ir::{Element, Op, Packing, TensorType};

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
        let results = self.node(Op::While { condition, body: body.clone() }, &operands, types)?;
        let unchanged = |index: usize| body.passes_through(index) || initial[index].count() == 0;
        Ok((0..results.len())
            .map(|index| if unchanged(index) { initial[index] } else { results[index] })
            .collect())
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
        let data = match Packing::of(data.element()) {
            Packing::None => data,
            _ => data.bitcast(Element::Unsigned(data.element().bits() as u8))?.convert(BYTE),
        };
        self.node(Op::Send { channel }, &[data], Vec::new()).map(drop)
    }

    pub fn receive(&self, channel: i64, ty: TensorType) -> Result<Tensor<'_>> {
        if Packing::of(ty.element) == Packing::None {
            return self.single(Op::Receive { channel }, &[], ty);
        }
        let bytes = self.receive(channel, TensorType::new(BYTE, &ty.dims))?;
        bytes.convert(Element::Unsigned(ty.element.bits() as u8)).bitcast(ty.element)
    }
}
