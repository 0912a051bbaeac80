//! Transfers to and from the host.

use super::collective::SEVERAL_DEVICES;
use super::step::{Results, Step, one};
use super::value::{Value, stored_type};
use crate::error::{Result, ensure};
use crate::ir::{Element, TensorType};

pub fn send<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    for data in step.operands.iter().flat_map(Value::leaves).filter(|leaf| !matches!(leaf, Value::Token)) {
        step.builder.send(channel, data.to_stored(step.builder)?)?;
    }
    one(Value::Token)
}

pub fn receive<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let channel = host_channel(step)?;
    let mut receive = |ty: &TensorType| match ty.element {
        Element::Token => Ok(Value::Token),
        _ => Value::from_stored(step.builder.receive(channel, stored_type(ty))?, ty),
    };
    step.declared.iter().map(|ty| Value::assemble(ty, &mut receive)).collect()
}

fn host_channel(step: &Step<'_, '_>) -> Result<i64> {
    ensure!(step.attributes.flag("is_host_transfer")?, Unimplemented, "{SEVERAL_DEVICES}");
    step.attributes.fields("channel_handle")?.integer("handle")
}
