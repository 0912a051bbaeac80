//! Collectives, as exchanges of equal pieces between devices, and arithmetic on what arrives.
//!
//! Every device runs the same graph. What differs between them is in the exchanges' routes, and in small tables
//! that the device's number indexes.

mod groups;
mod peers;
mod reduction;
mod reshard;
mod shard_indices;

use self::groups::Groups;
pub use self::peers::Peers;
use self::reduction::Reduction;
pub use self::reshard::reshard;
pub use self::shard_indices::ShardIndices;
use super::reduction::promote;
use super::step::{Results, Step, many, one};
use super::value::{Value, flatten, unflatten};
use crate::error::{Result, ensure, error};
use crate::ir::{Element, Piece, Tensor};
use crate::stablehlo::expand::Array;
use crate::stablehlo::syntax::Type;

pub fn replica_id<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let peers = &step.lowering.peers;
    one(peers.per_device(Element::U32, |device| device / peers.grid.partitions)?)
}

pub fn partition_id<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let peers = &step.lowering.peers;
    one(peers.per_device(Element::U32, |device| device % peers.grid.partitions)?)
}

pub fn all_gather<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (groups, axis) = (Groups::of(step)?.covering()?, step.attributes.size("all_gather_dim")?);
    groups.size()?;
    each_tensor(step, &step.operands, |part| joined(gather_whole(step, &groups, part)?, axis))
}

pub fn all_to_all<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let groups = Groups::of(step)?.covering()?;
    let (count, size) = (step.attributes.size("split_count")?, groups.size()?);
    ensure!(count == size, InvalidArgument, "`split_count` is {count}, but a group has {size} devices");
    let (from, to) = (step.attributes.size("split_dimension")?, step.attributes.size("concat_dimension")?);
    each_tensor(step, &step.operands, |part| {
        joined(step.lowering.peers.exchange(cut(part, from, size)?, |device| groups.own_pieces(device))?, to)
    })
}

pub fn all_reduce<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    many(reduced(step, &Groups::of(step)?.covering()?, &step.operands)?)
}

pub fn reduce_scatter<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (groups, [body]) = (Groups::of(step)?.covering()?, step.regions()?);
    let (axis, size) = (step.attributes.size("scatter_dimension")?, groups.size()?);
    let scatter = |operand: Array<'b>| {
        let terms = operand.parts().into_iter().map(|part| {
            step.lowering.peers.exchange(cut(part, axis, size)?, |device| groups.own_pieces(device))
        });
        let total =
            Reduction::new(step, Some(body), &[operand])?.fold(&terms.collect::<Result<Vec<_>>>()?)?;
        Ok(Array::regroup(&total, &[operand])[0])
    };
    many(promoted(step, &step.operands)?.into_iter().map(scatter).collect::<Result<Vec<_>>>()?)
}

/// A device that nobody sends to gets zeros.
pub fn permute<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let sources = groups::sources(step)?;
    each_tensor(step, &step.operands, |part| step.lowering.peers.take_from(part, |device| sources[device]))
}

/// A device in no group gets zeros.
pub fn broadcast<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (peers, groups, (operands, roots)) = (&step.lowering.peers, Groups::of(step)?, with_roots(step)?);
    let Some(roots) = roots.filter(|_| peers.grid.devices() > 1) else {
        return each_tensor(step, operands, |part| {
            peers.take_from(part, |device| groups.members(device).map(|members| members[0]))
        });
    };
    groups.size()?;
    let is_outside = peers.per_device(Element::Bool, |device| groups.members(device).is_none().into())?;
    let mut parts = Vec::new();
    for (index, operand) in operands.iter().enumerate() {
        for part in operand.array()?.parts() {
            let all = gather_whole(step, &groups, part)?;
            let mut starts = vec![step.builder.scalar(Element::I32, 0.0); all.rank()];
            starts[0] = roots.take(0, index)?;
            let chosen =
                all.dynamic_slice(&starts, &[&[1], &part.dims()[..]].concat())?.reshape(&part.dims())?;
            parts.push(chosen.replace_where(is_outside, 0.0));
        }
    }
    unflatten(&parts, step.declared)
}

/// Each group's root gets the reduction, and the other devices zeros.
pub fn reduce_to_root<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (groups, (operands, roots)) = (Groups::of(step)?, with_roots(step)?);
    let totals = reduced(step, &groups, operands)?;
    if step.lowering.peers.grid.devices() == 1 {
        return many(totals);
    }
    let place = step
        .lowering
        .peers
        .per_device(Element::I32, |device| groups.place(device).unwrap_or(i32::MAX as usize))?;
    let at_root = |(index, total): (usize, Array<'b>)| {
        let root = roots.map_or(Ok(place.full_like(0.0)), |roots| roots.take(0, index))?;
        Ok(total.replace_where(!place.equal(root), 0.0))
    };
    many(totals.into_iter().enumerate().map(at_root).collect::<Result<Vec<_>>>()?)
}

/// Whether a `collective_permute` or a `collective_broadcast` gives no device zeros.
pub fn all_receive(step: &Step<'_, '_>) -> Result<bool> {
    Ok(match &*step.op.name {
        "stablehlo.collective_permute" => groups::sources(step)?.iter().all(Option::is_some),
        _ => Groups::of(step)?.covering().is_ok(),
    })
}

/// The operands that have results, and the one that names a root for each of them, if there is one.
fn with_roots<'s, 'b>(step: &'s Step<'_, 'b>) -> Result<(&'s [Value<'b>], Option<Tensor<'b>>)> {
    match step.operands.split_last().filter(|(_, data)| data.len() == step.declared.len()) {
        Some((roots, data)) => Ok((data, Some(roots.array()?.expect_real()?.convert(Element::I32)))),
        None => Ok((&step.operands, None)),
    }
}

fn reduced<'b>(step: &Step<'_, 'b>, groups: &Groups, operands: &[Value<'b>]) -> Result<Vec<Array<'b>>> {
    let reduce = |operand: Array<'b>| {
        let reduction = Reduction::new(step, step.op.regions.first(), &[operand])?;
        Ok(Array::regroup(&reduction.all_reduce(groups, &operand.parts())?, &[operand])[0])
    };
    promoted(step, operands)?.into_iter().map(reduce).collect()
}

/// The operands in the type of the operation's reducer. `cross-replica-sum` has none.
fn promoted<'b>(step: &Step<'_, 'b>, operands: &[Value<'b>]) -> Result<Vec<Array<'b>>> {
    if step.op.name.ends_with("cross-replica-sum") {
        return step.all_arrays();
    }
    let [body] = step.regions()?;
    operands.iter().map(|operand| Ok(promote(step, body, std::slice::from_ref(operand))?[0])).collect()
}

/// For a collective that only moves elements, and so treats all the parts of its operands alike.
fn each_tensor<'b>(
    step: &Step<'_, 'b>,
    operands: &[Value<'b>],
    moved: impl FnMut(Tensor<'b>) -> Result<Tensor<'b>>,
) -> Results<'b> {
    let keeps_kind = |(operand, result): (&Value<'b>, &Type)| match (operand.ty(), result) {
        (Type::Quantized(from), Type::Quantized(to)) => from.quantization == to.quantization,
        (Type::Tensor(from), Type::Tensor(to)) => from.element == to.element,
        _ => false,
    };
    ensure!(
        operands.len() == step.declared.len() && operands.iter().zip(step.declared).all(keeps_kind),
        InvalidArgument,
        "each operand must have a result with its own element type"
    );
    unflatten(&flatten(operands).into_iter().map(moved).collect::<Result<Vec<_>>>()?, step.declared)
}

/// The tensor of each device of the group, along a new first axis.
fn gather_whole<'b>(step: &Step<'_, 'b>, groups: &Groups, own: Tensor<'b>) -> Result<Tensor<'b>> {
    let size = groups.size()?;
    step.lowering.peers.exchange(own.reshape(&[&[1], &own.dims()[..]].concat())?, |device| {
        let source = |place| groups.members(device).map_or(device, |members| members[place]);
        (0..size).map(|place| Piece { device: source(place), index: 0 }).collect()
    })
}

/// Equal parts of an axis, along a new first axis: `[6, 4]` in three along axis 0 is `[3, 2, 4]`.
fn cut(whole: Tensor<'_>, axis: usize, count: usize) -> Result<Tensor<'_>> {
    let mut dims = whole.dims();
    let size = dims.get_mut(axis).filter(|size| size.is_multiple_of(count));
    *size.ok_or_else(|| {
        error!(InvalidArgument, "{} cannot be cut in {count} along dimension {axis}", whole.ty())
    })? /= count;
    dims.insert(axis, count);
    let others = (0..dims.len()).filter(|&other| other != axis);
    whole.reshape(&dims)?.transpose(&[axis].into_iter().chain(others).collect::<Vec<_>>())
}

/// Undoes [`cut`].
fn joined(parts: Tensor<'_>, axis: usize) -> Result<Tensor<'_>> {
    let (mut dims, mut order) = (parts.dims(), (1..parts.rank()).collect::<Vec<_>>());
    let count = dims.remove(0);
    *dims.get_mut(axis).ok_or_else(|| error!(InvalidArgument, "there is no dimension {axis}"))? *= count;
    order.insert(axis, 0);
    parts.transpose(&order)?.reshape(&dims)
}
