//! Reductions across devices.
//!
//! One device reduces each element, taking the terms in the order of the group, and the others copy its result.
//! So all get the same bits, even from different drivers, and the bytes that move are those of a ring.

use super::groups::Groups;
use crate::error::Result;
use crate::ir::{Binary, Element, Function, Piece, Tensor};
use crate::stablehlo::expand::Array;
use crate::stablehlo::lower::reduction::combiner;
use crate::stablehlo::lower::step::Step;
use crate::stablehlo::syntax::Region;

pub struct Reduction<'s, 'b> {
    step: &'s Step<'s, 'b>,
    /// `None` is a sum.
    function: Option<Function<'b>>,
}

impl<'s, 'b> Reduction<'s, 'b> {
    /// `body` combines a scalar of each of the operands with another of each. Without one, it adds.
    pub fn new(step: &'s Step<'s, 'b>, body: Option<&Region>, operands: &[Array<'b>]) -> Result<Self> {
        let function = body.map(|body| combiner(step, body, operands)).transpose()?;
        Ok(Self {
            step,
            function: function.filter(|_| body.and_then(Region::as_binary) != Some("stablehlo.add")),
        })
    }

    /// Combines the terms that lie along the first axis of each part.
    pub fn fold(&self, parts: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        let Some(function) = &self.function else { return parts.iter().map(|&part| sum(part)).collect() };
        let term = |index| parts.iter().map(|part| part.take(0, index)).collect::<Result<Vec<_>>>();
        (1..parts[0].dims()[0])
            .try_fold(term(0)?, |totals, index| function.apply(&[totals, term(index)?].concat()))
    }

    /// The parts have one shape. A device in no group keeps its own.
    pub fn all_reduce(&self, groups: &Groups, parts: &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>> {
        let mut results = parts.to_vec();
        for size in groups.sizes().into_iter().filter(|&size| size > 1) {
            let members = |device| groups.members(device).filter(|members| members.len() == size);
            let totals = self.among(size, parts, |device| Some((members(device)?, groups.place(device)?)))?;
            let is_member =
                self.step.lowering.peers.per_device(Element::Bool, |it| members(it).is_some().into())?;
            for (result, total) in results.iter_mut().zip(totals) {
                *result = if is_member.as_splat().is_some() {
                    total
                } else {
                    result.replace_where(is_member, total)
                };
            }
        }
        Ok(results)
    }

    /// A reduce-scatter and then an all-gather. `group` gives a device's group, of this size, and its place there.
    fn among<'g>(
        &self,
        size: usize,
        parts: &[Tensor<'b>],
        group: impl Fn(usize) -> Option<(&'g [usize], usize)>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (peers, dims, count) = (&self.step.lowering.peers, parts[0].dims(), parts[0].count());
        let length = count.div_ceil(size);
        let from_each = |device, index: fn(usize) -> usize| match group(device) {
            Some((members, place)) => {
                members.iter().map(|&device| Piece { device, index: index(place) }).collect()
            }
            None => vec![Piece { device, index: 0 }; size],
        };
        let scatter = |part: &Tensor<'b>| {
            let zero = part.builder().scalar(part.element(), 0.0);
            let padded = part.reshape(&[count])?.pad_axis(zero, 0, 0, (size * length - count) as i64)?;
            peers.exchange(padded.reshape(&[size, length])?, |device| from_each(device, |place| place))
        };
        let gather = |total: Tensor<'b>| {
            let all = peers.exchange(total.reshape(&[1, length])?, |device| from_each(device, |_| 0))?;
            all.reshape(&[size * length])?.slice_axis(0, 0..count)?.reshape(&dims)
        };
        self.fold(&parts.iter().map(scatter).collect::<Result<Vec<_>>>()?)?.into_iter().map(gather).collect()
    }
}

/// Narrow floats are added in `f32`, and rounded once.
fn sum(terms: Tensor<'_>) -> Result<Tensor<'_>> {
    let (element, count) = (terms.element(), terms.dims()[0]);
    let is_widened = element.is_float() && count > 1;
    let term =
        |index| Ok(terms.take(0, index)?.convert(if is_widened { element.widened() } else { element }));
    let add = if element == Element::Bool { Binary::Or } else { Binary::Add };
    let total: Result<Tensor<'_>> =
        (1..count).try_fold(term(0)?, |total, index| Ok(total.binary(add, term(index)?)));
    Ok(total?.convert(element))
}
