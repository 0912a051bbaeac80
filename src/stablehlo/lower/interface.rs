//! An entry function as its caller sees it: buffers with their names and memory kinds, and donations.
//!
//! A tuple among the parameters or results stands for its tensors, in order. Their types are one device's.

use std::collections::{HashMap, VecDeque};

use super::at_operation;
use super::functions::{Functions, body};
use super::platforms::{PLATFORM_INDEX, global_constants};
use super::value::unsupported;
use crate::error::{Result, ensure, error};
use crate::ir::{Donation, MemoryKind, Packing, Port, Signature, TensorType};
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
        let located = located_names(module, function);
        Ok(Self {
            name: module.root.attributes.text_or("sym_name", "main")?.to_owned(),
            entry: function.attributes.text("sym_name")?.to_owned(),
            signature,
            parameter_names: names(inputs, parameter_attributes, [&listed(function, "inputs"), &located]),
            result_names: names(outputs, result_attributes, [&listed(function, "outputs"), &[]]),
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

/// A name in a port's own attributes comes before those in `others`. What is in a tuple has none.
fn names(types: &[Type], attributes: &[Attribute], others: [&[Option<&str>]; 2]) -> Vec<Option<String>> {
    let of_type = |(index, ty): (usize, &Type)| {
        if let Type::Tuple(_) = ty {
            return vec![None; ty.leaves().len()];
        }
        let own = attributes.get(index).and_then(Attribute::as_fields).and_then(own_name);
        let other = || others.iter().find_map(|names| *names.get(index)?).map(str::to_owned);
        vec![own.or_else(other).filter(|name| !name.is_empty())]
    };
    types.iter().enumerate().flat_map(of_type).collect()
}

fn own_name(attributes: &Attributes) -> Option<String> {
    let step =
        |step: &Attribute| step.as_text().map(str::to_owned).or_else(|| Some(step.as_integer()?.to_string()));
    let keys = ["jax.arg_info", "jax.result_info", "tf_saved_model.index_path", "tf._user_specified_name"];
    keys.iter().find_map(|key| match attributes.get(key)? {
        Attribute::List(path) => Some(path.iter().map(step).collect::<Option<Vec<_>>>()?.join(".")),
        name => name.as_text().map(str::to_owned),
    })
}

/// The names in the locations of a function's arguments.
fn located_names<'m>(module: &'m Module, function: &Operation) -> Vec<Option<&'m str>> {
    let Ok(outer) = body(function) else { return Vec::new() };
    // With symbolic sizes, `jax.export` wraps the function that has the names in one that has none.
    let wrapped = outer.operations.iter().find_map(|op| {
        let name = op
            .attributes
            .get("callee")?
            .as_text()
            .filter(|name| name.starts_with("_wrapped_jax_export_main"))?;
        Some((op, name))
    });
    let passed: Option<HashMap<_, _>> = wrapped.and_then(|(call, name)| {
        let inner = body(Functions::new(module).ok()?.get(name).ok()?).ok()?;
        Some(call.operands.iter().copied().zip(inner.arguments.iter()).collect())
    });
    let name = |id| module.names.get(&id).or_else(|| module.names.get(passed.as_ref()?.get(&id)?));
    // TensorFlow calls every argument the same.
    outer.arguments.iter().map(|id| name(id).map(String::as_str).filter(|&name| name != "XLA_Args")).collect()
}

/// TensorFlow's `tf.entry_function = {inputs = "x,y", outputs = "z"}`.
fn listed<'m>(function: &'m Operation, side: &str) -> Vec<Option<&'m str>> {
    let list = function.attributes.fields("tf.entry_function").and_then(|fields| fields.text(side));
    list.map_or(Vec::new(), |list| list.split(',').map(|name| Some(name.trim())).collect())
}

/// A parameter either names its result, or takes the first free one of its size.
fn donations(signature: &Signature, attributes: &[Attribute]) -> Result<Vec<Donation>> {
    // With unknown sizes, only a result of the same type is likely to be as large.
    let room = |Port { ty, memory }: &Port| {
        (ty.bytes(), (!ty.is_static()).then(|| ty.clone()), Packing::of(ty.element), *memory)
    };
    let mut donors = vec![None; signature.results.len()];
    let mut undecided: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (parameter, (port, attributes)) in signature.parameters.iter().zip(attributes).enumerate() {
        let Some(attributes) = attributes.as_fields() else { continue };
        if attributes.get("tf.aliasing_output").is_some() {
            let result = attributes.size("tf.aliasing_output")?;
            let may_fit =
                |ty: &TensorType| !ty.is_static() || !port.ty.is_static() || ty.bytes() == port.ty.bytes();
            // Equal as whole arrays, the two may be cut into shards of different sizes.
            if signature.distribution.is_some()
                && signature.results.get(result).is_some_and(|it| !may_fit(&it.ty))
            {
                continue;
            }
            let target = signature.results.get(result).filter(|target| may_fit(&target.ty));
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
