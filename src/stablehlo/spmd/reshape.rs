//! Carries a sharding through a reshape.
//!
//! An axis cuts the flat array at a fixed scale, which the reshape does not change. `[4, 6]` cut in two by rows is
//! `[24]` cut in two. Cut by columns it matches no sharding of `[24]`, and is gathered first.

use super::partitioner::Shard;
use super::sharding::{Axis, Sharding, dims_of, divides, places};
use crate::ir::{UNKNOWN_SIZE, element_count};
use crate::stablehlo::syntax::Type;

/// The operand's and the result's. Neither uses the `carried` axes.
pub fn shardings(
    operand: &Shard,
    result: &Type,
    stated: Option<&Sharding>,
    carried: &[Axis],
) -> Vec<Sharding> {
    let forward = carry(&operand.sharding.clone().without(carried), &operand.whole, result);
    match stated.map(|stated| carry(&stated.clone().without(carried), result, &operand.whole)) {
        Some([to, from]) if to.tiles() > forward[0].tiles() => vec![from, to],
        _ => forward.into(),
    }
}

/// As much of a sharding as the other shape can have too, and that shape's own.
fn carry(sharding: &Sharding, from: &Type, to: &Type) -> [Sharding; 2] {
    let (mut kept, mut carried) = (Sharding::whole(from), Sharding::whole(to));
    let (from, to) = (dims_of(from), dims_of(to));
    if [from, to].iter().any(|dims| dims.contains(&UNKNOWN_SIZE) || dims.contains(&0)) {
        return [kept, carried];
    }
    // How many parts the flat array is in before a further axis of this dimension cuts it.
    let scale = |dims: &[usize], sharding: &Sharding, dimension: usize| {
        element_count(&dims[..dimension]).saturating_mul(places(&sharding.dims[dimension]))
    };
    for (dimension, axes) in sharding.dims.iter().enumerate() {
        for axis in axes {
            let suits = |&other: &usize| {
                scale(to, &carried, other) == scale(from, &kept, dimension)
                    && divides(places(&carried.dims[other]) * axis.size, to[other])
            };
            let Some(other) = (0..to.len()).find(suits) else { break };
            kept.dims[dimension].push(axis.clone());
            carried.dims[other].push(axis.clone());
        }
    }
    [kept, carried]
}
