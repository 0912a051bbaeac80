//! Finds the names of an entry function's parameters and results, wherever its exporter put them.

use std::collections::HashMap;

use super::functions::{Functions, body};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::{Module, Operation, Type};

pub fn parameter_names(
    module: &Module,
    function: &Operation,
    types: &[Type],
    attributes: &[Attribute],
) -> Vec<Option<String>> {
    names(types, attributes, [&listed(function, "inputs"), &located_names(module, function)])
}

pub fn result_names(function: &Operation, types: &[Type], attributes: &[Attribute]) -> Vec<Option<String>> {
    names(types, attributes, [&listed(function, "outputs"), &[]])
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
