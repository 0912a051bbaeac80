//! The operation that the partitioner puts wherever a value must go from one sharding to another.
//!
//! Both shardings' tiles are cut into the pieces that they have in common, and each device fetches just those of its
//! new tile that it lacks. From rows in two to columns in two, the pieces are quarters and each device fetches one.

use super::groups::Groups;
use super::reduction::Reduction;
use crate::error::{Result, bail};
use crate::ir::{Element, Tensor};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::lower::dispatch::unknown_operation;
use crate::stablehlo::lower::step::{Results, Step};
use crate::stablehlo::lower::value::{flatten, unflatten};
use crate::stablehlo::spmd::Reshard;

/// Its region, if it has one, combines the terms of unreduced operands. Several operands are reduced together.
pub fn reshard<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let Some(Attribute::Reshard(reshard)) = step.attributes.get("reshard") else {
        return Err(unknown_operation());
    };
    let (peers, mut reshard, mut parts) =
        (&step.lowering.peers, Reshard::clone(reshard), flatten(&step.operands));
    let reduction = Reduction::new(step, step.op.regions.first(), &step.all_arrays()?)?;
    if parts.iter().any(|part| part.dims() != parts[0].dims()) {
        bail!(InvalidArgument, "the operands of a reduction must have one shape");
    }
    if reshard.needs_all_reduce() {
        parts =
            reduction.all_reduce(&Groups::new(reshard.reduction_groups(), peers.grid.devices())?, &parts)?;
        reshard = reshard.once_reduced();
    }
    let moved = parts.into_iter().map(|part| terms_of_new_tile(step, &reshard, part));
    let totals = reduction.fold(&moved.collect::<Result<Vec<_>>>()?)?;
    let results =
        totals.into_iter().map(|total| peers.zero_where(total, |device| reshard.gives_zeros(device)));
    unflatten(&results.collect::<Result<Vec<_>>>()?, step.declared)
}

/// Along a new first axis. There is one term, unless the reshard is a reduce-scatter.
fn terms_of_new_tile<'b>(step: &Step<'_, 'b>, reshard: &Reshard, tile: Tensor<'b>) -> Result<Tensor<'b>> {
    let (peers, rank) = (&step.lowering.peers, tile.rank());
    let (offered, taken) = (reshard.pieces_offered(), reshard.pieces_taken());
    let piece: Vec<_> = tile.dims().iter().zip(&offered).map(|(size, count)| size / count).collect();
    let new_dims: Vec<_> = piece.iter().zip(&taken).map(|(size, count)| size * count).collect();
    let with_terms = |dims: &[usize]| [&[reshard.terms()], dims].concat();
    if reshard.is_local() {
        let start =
            |axis| peers.per_device(Element::I32, |device| reshard.first_piece(device, axis) * piece[axis]);
        let starts = (0..rank).map(start).collect::<Result<Vec<_>>>()?;
        let sliced = if new_dims == tile.dims() { tile } else { tile.dynamic_slice(&starts, &new_dims)? };
        return sliced.reshape(&with_terms(&new_dims));
    }
    // [count0, size0, count1, size1] becomes [count0, count1, size0, size1], and back.
    let paired: Vec<_> = offered.iter().zip(&piece).flat_map(|(&count, &size)| [count, size]).collect();
    let counts_first: Vec<_> =
        (0..rank).map(|axis| 2 * axis).chain((0..rank).map(|axis| 2 * axis + 1)).collect();
    let pieces = tile.reshape(&paired)?.transpose(&counts_first)?;
    let flat = pieces.reshape(&[offered.iter().product(), piece.iter().product()])?;
    let sources = reshard.sources();
    let arrived = peers.exchange(flat, |device| sources[device].clone())?;
    let paired_again: Vec<_> =
        [0].into_iter().chain((1..=rank).flat_map(|axis| [axis, rank + axis])).collect();
    arrived
        .reshape(&with_terms(&[taken, piece].concat()))?
        .transpose(&paired_again)?
        .reshape(&with_terms(&new_dims))
}
