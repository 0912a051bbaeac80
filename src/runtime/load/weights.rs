//! Puts a program's constants and bound weights on its device, and takes the bound ones out of its signature.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::{Result, ensure, error};
use crate::ir::{Donation, Literal, Packing, Port, Signature};
use crate::plan::{Constant, Plan};
use crate::runtime::Device;
use crate::runtime::handles::Lease;
use crate::store::BoundWeight;
use crate::vulkan::Class;

/// What supplies a parameter of the plan.
pub enum ParameterSource {
    Argument(usize),
    Weight(Arc<Lease>),
}

/// Also checks the bindings, which may come from a blob.
pub fn without_bound(whole: &Signature, bindings: &[BoundWeight]) -> Result<Signature> {
    for (index, BoundWeight { parameter, name, tensor }) in bindings.iter().enumerate() {
        let is_new = index == 0 || bindings[index - 1].parameter < *parameter;
        ensure!(is_new, InvalidArgument, "parameter {parameter} is bound twice");
        let fits = whole
            .parameters
            .get(*parameter)
            .is_some_and(|port| port.ty.bytes() == tensor.bytes().len() as u64);
        ensure!(fits, InvalidArgument, "the weight {name:?} does not fit parameter {parameter}");
    }
    let argument = |parameter| argument_for(bindings, parameter).ok();
    let parameters =
        whole.parameters.iter().enumerate().filter(|&(parameter, _)| argument(parameter).is_some());
    let donations =
        whole.donations.iter().filter_map(|it| Some(Donation { parameter: argument(it.parameter)?, ..*it }));
    Ok(Signature {
        parameters: parameters.map(|(_, port)| port.clone()).collect(),
        results: whole.results.clone(),
        donations: donations.collect(),
    })
}

/// A parameter's position among the caller's arguments, or else its binding.
fn argument_for(bindings: &[BoundWeight], parameter: usize) -> Result<usize, &BoundWeight> {
    match bindings.binary_search_by_key(&parameter, |binding| binding.parameter) {
        Ok(bound) => Err(&bindings[bound]),
        Err(bound_before) => Ok(parameter - bound_before),
    }
}

pub fn inputs(device: &Device, plan: &Plan, bindings: &[BoundWeight]) -> Result<Vec<ParameterSource>> {
    let input = |(parameter, port): (usize, &Port)| match argument_for(bindings, parameter) {
        Ok(argument) => Ok(ParameterSource::Argument(argument)),
        Err(binding) => {
            place(device, &binding.tensor, Packing::of(port.ty.element)).map(ParameterSource::Weight)
        }
    };
    plan.signature.parameters.iter().enumerate().map(input).collect()
}

pub fn constants(device: &Device, plan: &Plan, literals: &[Literal]) -> Result<Vec<Arc<Lease>>> {
    let literals: FxHashMap<_, _> = literals.iter().map(|literal| (literal.digest(), literal)).collect();
    let constant = |constant: &Constant| match constant {
        Constant::Packed(bytes) => {
            let packed = device.scheduler()?.upload(Class::Device, bytes)?;
            packed.ready.wait().map(|()| packed.lease)
        }
        &Constant::External { digest, size, packing } => {
            let literal = literals
                .get(&digest)
                .filter(|literal| packing.device_bytes(literal.bytes().len() as u64) == size)
                .ok_or_else(|| error!(Internal, "the plan needs a constant that the program lacks"))?;
            place(device, literal, packing)
        }
    };
    plan.constants.iter().map(constant).collect()
}

/// Executables that take a tensor from the same mapping share one import or copy of it.
fn place(device: &Device, tensor: &Literal, packing: Packing) -> Result<Arc<Lease>> {
    let (tensors, bytes) = (&device.state().tensors, tensor.bytes());
    let key = (*tensor.digest(), bytes.as_ptr().addr(), bytes.len(), packing);
    if let Some(placed) = tensors.get(&key) {
        return Ok(placed);
    }
    let (scheduler, ratio) = (device.scheduler()?, packing.ratio());
    let contents = match packing {
        Packing::None => scheduler.adopt(bytes, device.settings())?,
        _ => scheduler.upload_with(
            Class::Device,
            packing.device_bytes(bytes.len() as u64),
            |offset, piece| {
                packing.pack(&bytes[offset * ratio..bytes.len().min((offset + piece.len()) * ratio)], piece);
            },
        )?,
    };
    contents.ready.wait()?;
    Ok(tensors.insert(key, contents.lease))
}
