//! An entry function as its caller sees it: buffers with their names and memory kinds, and donations.
//!
//! A tuple among the parameters or results stands for its tensors, in order. Their types are one device's.

use super::at_operation;
use super::donations::donations;
use super::functions::Functions;
use super::platforms::{PLATFORM_INDEX, global_constants};
use super::port_names::{parameter_names, result_names};
use super::value::unsupported;
use crate::error::{Result, ensure, error};
use crate::ir::{MemoryKind, Port, Signature, TensorType};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::spmd;
use crate::stablehlo::syntax::{Module, Operation, Type};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The module's.
    pub name: String,
    pub entry: String,
    /// As declared, so sizes may be unknown. A specialisation keeps the donations whose sizes then agree.
    pub signature: Signature,
    /// One for each port, as the exporter wrote it. They need not differ.
    pub parameter_names: Vec<Option<String>>,
    pub result_names: Vec<Option<String>>,
}

/// The functions that can be an entry, in the order that they are written.
pub fn entries(module: &Module) -> Result<Vec<&str>> {
    Ok(Functions::new(module)?.public())
}

pub fn interface(module: &Module, entry: Option<&str>) -> Result<Interface> {
    Interface::of(module, Functions::new(module)?.entry(entry)?)
}

impl Interface {
    pub(super) fn of(module: &Module, function: &Operation) -> Result<Self> {
        Self::read(module, function).map_err(|error| at_operation(module, function, error))
    }

    fn read(module: &Module, function: &Operation) -> Result<Self> {
        let (inputs, outputs, distribution) = spmd::ports(module, function)?;
        let (inputs, outputs) = (&inputs[..], &outputs[..]);
        let parameter_attributes = function.attributes.list("arg_attrs")?;
        let result_attributes = function.attributes.list("res_attrs")?;
        let mut signature = Signature {
            parameters: ports(inputs, parameter_attributes)?,
            results: ports(outputs, result_attributes)?,
            donations: Vec::new(),
            distribution,
        };
        // A donation counts whole parameters and results, so it cannot point into a tuple.
        if !inputs.iter().chain(outputs).any(|ty| matches!(ty, Type::Tuple(_))) {
            signature.donations = donations(&signature, parameter_attributes)?;
        }
        if let Some(size) = global_constants(function).flatten().find(|&name| name != PLATFORM_INDEX) {
            ensure!(
                signature.is_static(),
                Unimplemented,
                "it takes the size `{size:.100}` as a parameter, and does not say which dimension has it: pass \
                 what `jax.export` gives, not what `lower` does"
            );
        }
        Ok(Self {
            name: module.root.attributes.text_or("sym_name", "main")?.to_owned(),
            entry: function.attributes.text("sym_name")?.to_owned(),
            signature,
            parameter_names: parameter_names(module, function, inputs, parameter_attributes),
            result_names: result_names(function, outputs, result_attributes),
        })
    }

    /// The parameters, with the sizes of these arguments.
    pub(super) fn parameters_for(&self, arguments: Option<&[TensorType]>) -> Result<Vec<Port>> {
        let ports = &self.signature.parameters;
        let given = arguments.map_or(ports.len(), <[_]>::len);
        ensure!(given == ports.len(), InvalidArgument, "expected {} arguments, got {given}", ports.len());
        let specialise = |(index, port): (usize, &Port)| {
            let ty = arguments.map_or(&port.ty, |types| &types[index]);
            let name = || {
                self.parameter_names[index].as_ref().map_or(String::new(), |name| format!(" ({name:.200})"))
            };
            ensure!(
                port.ty.admits(ty),
                InvalidArgument,
                "parameter {index}{} is {}, but its argument is {ty}",
                name(),
                port.ty
            );
            ensure!(
                ty.is_static(),
                InvalidArgument,
                "parameter {index}{} is {ty}, and needs its sizes",
                name()
            );
            Ok(Port { ty: ty.clone(), ..*port })
        };
        ports.iter().enumerate().map(specialise).collect()
    }
}

fn ports(types: &[Type], attributes: &[Attribute]) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for (index, ty) in types.iter().enumerate() {
        let memory = attributes.get(index).and_then(Attribute::as_fields).map(memory_kind).transpose()?;
        for leaf in ty.leaves() {
            let ty = leaf.storage().ok_or_else(|| unsupported(leaf))?;
            ports.push(Port { ty, memory: memory.unwrap_or_default() });
        }
    }
    Ok(ports)
}

fn memory_kind(attributes: &Attributes) -> Result<MemoryKind> {
    let name = attributes.text_or("mhlo.memory_kind", MemoryKind::default().name())?;
    let kind = MemoryKind::ALL.into_iter().find(|kind| kind.name() == name);
    kind.ok_or_else(|| error!(InvalidArgument, "there is no memory kind `{name}`"))
}
