//! Transfers to and from the host.

use super::step::{Results, Step, one};
use super::value::{Value, flatten, unflatten};
use crate::error::{Result, bail, ensure};
use crate::ir::{DEVICE_CHANNEL, Element, SEED_CHANNEL, TensorType, types_of};
use crate::stablehlo::spmd::ONLY_PARTITION;
use crate::stablehlo::syntax::Type;

pub fn send<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    where_placed(step, || {
        let types = step.op.operands.iter().flat_map(|&id| step.lowering.module.values.type_of(id).leaves());
        for (data, ty) in step.operands.iter().flat_map(Value::leaves).zip(types.filter_map(Type::storage)) {
            if ty.element != Element::Token {
                step.builder.send(channel, step.lowering.store(data, ty.element)?)?;
            }
        }
        one(Value::Token)
    })
}

pub fn receive<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    let mut receive = |ty: &TensorType| match ty.element {
        Element::Token => Ok(Value::Token),
        _ if !ty.is_static() => bail!(Unimplemented, "what the host sends must have known sizes, not {ty}"),
        _ => step.lowering.load(ty, |stored| step.builder.receive(channel, stored)),
    };
    let written = step.lowering.module.values.types_of(&step.op.results);
    where_placed(step, || written.iter().map(|ty| Value::assemble(ty, &mut receive)).collect())
}

/// A transfer that is placed on one partition happens only there, and the others get its results from it.
fn where_placed<'b>(step: &Step<'_, 'b>, mut transfer: impl FnMut() -> Results<'b>) -> Results<'b> {
    if !step.attributes.has(ONLY_PARTITION) {
        return transfer();
    }
    let (peers, partition) = (&step.lowering.peers, step.attributes.size(ONLY_PARTITION)?);
    let partitions = peers.grid.partitions;
    ensure!(partition < partitions, InvalidArgument, "there is no partition {partition}");
    let mut types = Vec::new();
    let branch = peers.per_device(Element::I32, |device| usize::from(device % partitions != partition))?;
    let local = step.builder.case(branch, 2, |branch| match branch {
        0 => {
            let results = flatten(&transfer()?);
            types = types_of(&results);
            Ok(results)
        }
        _ => types.iter().map(|ty| step.builder.full(ty.element, &ty.dims, 0.0)).collect(),
    })?;
    let source = |device| Some(device - device % partitions + partition);
    let shared = local.into_iter().map(|it| peers.take_from(it, source));
    unflatten(&shared.collect::<Result<Vec<_>>>()?, step.declared)
}

fn host_channel(step: &Step<'_, '_>) -> Result<i64> {
    ensure!(
        step.attributes.flag("is_host_transfer")?,
        Unimplemented,
        "only transfers to and from the host are supported: between devices, use `collective_permute`"
    );
    let channel = step.attributes.fields("channel_handle")?.integer("handle")?;
    ensure!(
        ![SEED_CHANNEL, DEVICE_CHANNEL].contains(&channel),
        InvalidArgument,
        "the channel {channel} is reserved"
    );
    Ok(channel)
}
