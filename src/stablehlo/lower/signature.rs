//! The entry function as its caller sees it: buffers, their memory kinds, and donations.
//!
//! A tuple among the parameters or results stands for its tensors, in order.

use std::collections::{HashMap, VecDeque};

use super::Lowering;
use super::functions::function_type;
use super::value::{Value, stored_type, unsupported};
use crate::error::{Result, ensure, error};
use crate::ir::{Donation, MAX_STORED_ELEMENTS, MemoryKind, Packing, Port, Signature, Tensor, TensorType};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::{Operation, Type};

impl<'b> Lowering<'b> {
    /// Runs the entry function on the program's parameters, and gives its results as they are stored.
    pub(super) fn main(&self, function: &Operation) -> Result<(Signature, Vec<Tensor<'b>>)> {
        let (inputs, outputs) = function_type(function)?;
        let parameter_attributes = function.attributes.list("arg_attrs")?;
        let mut signature = Signature {
            parameters: ports(inputs, parameter_attributes)?,
            results: ports(outputs, function.attributes.list("res_attrs")?)?,
            donations: Vec::new(),
        };
        // A donation counts whole parameters and results, so it cannot point into a tuple.
        if !inputs.iter().chain(outputs).any(|ty| matches!(ty, Type::Tuple(_))) {
            signature.donations = donations(&signature, parameter_attributes)?;
        }

        let mut count = 0;
        let mut parameter = |ty: &TensorType| {
            count += 1;
            Value::from_stored(self.builder.parameter(count - 1, stored_type(ty))?, ty)
        };
        let arguments = inputs.iter().map(|ty| Value::assemble(ty, &mut parameter)).collect::<Result<_>>()?;
        let results = self.call(function, arguments)?;
        let stored = results.iter().flat_map(Value::leaves).map(|leaf| leaf.to_stored(self.builder));
        Ok((signature, stored.collect::<Result<_>>()?))
    }
}

fn ports(types: &[Type], attributes: &[Attribute]) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for (index, ty) in types.iter().enumerate() {
        let memory = attributes.get(index).and_then(Attribute::as_fields).map(memory_kind).transpose()?;
        add_ports(ty, memory.unwrap_or_default(), &mut ports)?;
    }
    Ok(ports)
}

fn add_ports(ty: &Type, memory: MemoryKind, ports: &mut Vec<Port>) -> Result<()> {
    match ty {
        Type::Tensor(tensor) => {
            let fits = stored_type(tensor).count() <= MAX_STORED_ELEMENTS;
            ensure!(fits, ResourceExhausted, "{ty} is over the limit of {MAX_STORED_ELEMENTS} elements");
            ports.push(Port { ty: TensorType::clone(tensor), memory });
            Ok(())
        }
        Type::Quantized(_) => add_ports(&ty.stored(), memory, ports),
        Type::Tuple(types) => types.iter().try_for_each(|ty| add_ports(ty, memory, ports)),
        _ => Err(unsupported(ty)),
    }
}

fn memory_kind(attributes: &Attributes) -> Result<MemoryKind> {
    let name = attributes.text_or("mhlo.memory_kind", MemoryKind::default().name())?;
    let kind = MemoryKind::ALL.into_iter().find(|kind| kind.name() == name);
    kind.ok_or_else(|| error!(InvalidArgument, "there is no memory kind `{name}`"))
}

/// A parameter either names its result, or takes the first free one of its size.
fn donations(signature: &Signature, attributes: &[Attribute]) -> Result<Vec<Donation>> {
    let room = |port: &Port| (port.ty.bytes(), Packing::of(port.ty.element), port.memory);
    let mut donors = vec![None; signature.results.len()];
    let mut undecided: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (parameter, (port, attributes)) in signature.parameters.iter().zip(attributes).enumerate() {
        let Some(attributes) = attributes.as_fields() else { continue };
        if attributes.get("tf.aliasing_output").is_some() {
            let result = attributes.size("tf.aliasing_output")?;
            let target = signature.results.get(result).filter(|target| target.ty.bytes() == port.ty.bytes());
            ensure!(
                target.is_some() && donors[result].is_none(),
                InvalidArgument,
                "parameter {parameter} is donated to result {result}, which is missing, taken or of another size"
            );
            // Equal on the host, the two may still be packed differently on the device.
            let packing = Packing::of(signature.results[result].ty.element);
            donors[result] = (packing == Packing::of(port.ty.element)).then_some(parameter);
        } else if attributes.flag("jax.buffer_donor")? {
            undecided.entry(room(port)).or_default().push_back(parameter);
        }
    }
    let donation = |(result, donor): (usize, Option<usize>)| {
        let parameter =
            donor.or_else(|| undecided.get_mut(&room(&signature.results[result]))?.pop_front())?;
        Some(Donation { parameter, result })
    };
    Ok(donors.into_iter().enumerate().filter_map(donation).collect())
}
