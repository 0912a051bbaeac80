//! Transfers to and from the host.

use super::collective::SEVERAL_DEVICES;
use super::step::{Results, Step, one};
use super::value::Value;
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, SEED_CHANNEL, TensorType};
use crate::stablehlo::syntax::Type;

pub fn send<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    let types = step.op.operands.iter().flat_map(|&id| step.lowering.module.values.type_of(id).leaves());
    for (data, ty) in step.operands.iter().flat_map(Value::leaves).zip(types.filter_map(Type::storage)) {
        if ty.element != Element::Token {
            step.builder.send(channel, step.lowering.store(data, ty.element)?)?;
        }
    }
    one(Value::Token)
}

pub fn receive<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    let mut receive = |ty: &TensorType| match ty.element {
        Element::Token => Ok(Value::Token),
        _ if !ty.is_static() => bail!(Unimplemented, "what the host sends must have known sizes, not {ty}"),
        _ => step.lowering.load(ty, |stored| step.builder.receive(channel, stored)),
    };
    let written = step.lowering.module.values.types_of(&step.op.results);
    written.iter().map(|ty| Value::assemble(ty, &mut receive)).collect()
}

fn host_channel(step: &Step<'_, '_>) -> Result<i64> {
    ensure!(step.attributes.flag("is_host_transfer")?, Unimplemented, "{SEVERAL_DEVICES}");
    let channel = step.attributes.fields("channel_handle")?.integer("handle")?;
    ensure!(channel != SEED_CHANNEL, InvalidArgument, "the channel {channel} is reserved");
    Ok(channel)
}
