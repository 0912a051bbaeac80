//! CHLO operations. Text has them as they are, and bytecode as composites with the same names.

use super::dispatch::unknown_operation;
use super::step::{Results, Step, many, one};
use super::value::Value;
use super::{contraction, control, elementwise, movement};
use crate::error::{Result, bail};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::expand;

pub fn lower<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    match name {
        "constant" => movement::constant(step),
        "constant_like" => constant_like(step),
        "ragged_dot" => contraction::ragged_dot(step),
        _ => match name.strip_prefix("broadcast_") {
            Some(name) => broadcasting(name, step),
            None => expansion(name, step, step.attributes)?.ok_or_else(unknown_operation),
        },
    }
}

/// A composite is its decomposition, unless we have an expansion of our own.
pub fn composite<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    if step.attributes.text("name")? == "chlo.ragged_dot" {
        let attributes = step.attributes.fields("composite_attributes")?;
        return contraction::ragged_dot(&Step { attributes, operands: step.operands.clone(), ..*step });
    }
    let is_real = step.all_arrays().is_ok_and(|arrays| !arrays.iter().any(|array| array.is_complex()));
    if let Some(name) = step.attributes.text("name")?.strip_prefix("chlo.").filter(|_| is_real)
        && let Some(results) = expansion(name, step, step.attributes.fields("composite_attributes")?)?
    {
        return Ok(results);
    }
    control::call(step, "decomposition")
}

/// `None` for a name that has no expansion.
pub fn expansion<'b>(
    name: &str,
    step: &Step<'_, 'b>,
    attributes: &Attributes,
) -> Result<Option<Vec<Value<'b>>>> {
    if name == "top_k" {
        let [input] = step.tensors()?;
        return many(expand::top_k(input, attributes.size("k")?, attributes.flag_or("largest", true)?)?)
            .map(Some);
    }
    expand::chlo(name, &step.all_arrays()?).map(|result| one(result?)).transpose()
}

/// Gives the operands one shape, and goes on as the operation of that name without `broadcast_`.
fn broadcasting<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    let operands = if name == "select" {
        let arrays = step.all_arrays()?;
        let dims = arrays.iter().fold(Vec::new(), |dims, array| expand::broadcast_dims(&dims, &array.dims()));
        let spread = arrays.into_iter().map(|array| array.map_parts(|part| part.broadcast_to(&dims)));
        spread.collect::<Result<Vec<_>>>()?
    } else {
        let axes = step.attributes.sizes("broadcast_dimensions")?;
        expand::broadcast_pair(step.arrays()?, Some(axes.as_slice()).filter(|axes| !axes.is_empty()))?
            .to_vec()
    };
    let step = Step { operands: many(operands)?, ..*step };
    expansion(name, &step, step.attributes)?.map_or_else(|| elementwise::lower(name, &step), Ok)
}

fn constant_like<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [like] = step.arrays()?;
    let element = like.re.element();
    let value = match step.attributes.get("value") {
        Some(&Attribute::Float(value, _)) => step.builder.scalar(element, value),
        Some(&Attribute::Integer(value, _)) if !element.is_float() => {
            step.builder.scalar_bits(element, value as u64)
        }
        Some(&Attribute::Bool(value)) => step.builder.scalar(element, value.into()),
        _ => bail!(InvalidArgument, "the attribute `value` must be a real number of type {element}"),
    };
    one(expand::Array::from(value.broadcast(&like.dims(), &[])?).convert(like.element()))
}
