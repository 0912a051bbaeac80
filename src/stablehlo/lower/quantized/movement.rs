//! Checks that an operation which moves stored integers leaves each with its scale and zero point.

use crate::error::{Result, bail, ensure};
use crate::ir::element_count;
use crate::stablehlo::lower::step::Step;
use crate::stablehlo::lower::value::{Value, check_types};
use crate::stablehlo::quantization::Quantization;
use crate::stablehlo::syntax::Type;

const CHANGES: &str = "it cannot change a tensor's quantization: use `uniform_quantize` for that";

/// For an operation that has been lowered, so that its shapes and attributes are known to fit.
pub fn check(name: &str, step: &Step<'_, '_>, results: &[Value<'_>]) -> Result<()> {
    let data = match name {
        "concatenate" => step.operands.len(),
        "dynamic_pad" | "dynamic_update_slice" | "pad" => 2,
        _ => 1,
    };
    let (data, indices) = step.operands.split_at(data.min(step.operands.len()));
    let has_quantized_index = indices.iter().any(|index| matches!(index, Value::Quantized(..)));
    ensure!(!has_quantized_index, InvalidArgument, "indices and sizes cannot be quantized");
    check_types("result", results, step.declared)?;
    let [Value::Quantized(result, to)] = results else { bail!(InvalidArgument, "{CHANGES}") };
    let to_dims = result.dims();
    for operand in data {
        let Value::Quantized(stored, from) = operand else { bail!(InvalidArgument, "{CHANGES}") };
        let stays_with_its_slices = match (name, from.axis, to.axis) {
            (_, None, None) => true,
            ("transpose", Some(from), Some(to)) => {
                step.attributes.sizes("permutation")?.get(to) == Some(&from)
            }
            ("broadcast_in_dim" | "dynamic_broadcast_in_dim", Some(from), Some(to)) => {
                step.attributes.sizes("broadcast_dimensions")?.get(from) == Some(&to)
            }
            ("reshape" | "dynamic_reshape", Some(from), Some(to)) => {
                let dims = stored.dims();
                dims[from] == to_dims[to] && element_count(&dims[..from]) == element_count(&to_dims[..to])
            }
            (_, Some(_), Some(_)) => {
                bail!(InvalidArgument, "it cannot take a tensor that is quantized per axis")
            }
            _ => false,
        };
        ensure!(stays_with_its_slices && has_same_numbers(from, to), InvalidArgument, "{CHANGES}");
    }
    Ok(())
}

/// A broadcast repeats the scale and zero point of a single slice.
fn has_same_numbers(from: &Quantization, to: &Quantization) -> bool {
    let pairs = from.scales.iter().zip(&from.zero_points).cycle();
    (from.storage, &from.range, from.expressed) == (to.storage, &to.range, to.expressed)
        && pairs.take(to.scales.len()).eq(to.scales.iter().zip(&to.zero_points))
}

/// For an operation whose results are what its body returns, or for `sort` its operands.
pub fn check_body(name: &str, step: &Step<'_, '_>) -> Result<()> {
    let values = &step.lowering.module.values;
    let element = |ty: &Type| if let Type::Quantized(ty) = ty { Some(ty.quantization.clone()) } else { None };
    let elements = |ids: &[_]| ids.iter().map(|&id| element(values.type_of(id))).collect::<Vec<_>>();
    let (operands, results) =
        (elements(&step.op.operands), step.declared.iter().map(element).collect::<Vec<_>>());
    let is_per_axis = operands.iter().chain(&results).flatten().any(|it| it.axis.is_some());
    ensure!(!is_per_axis, InvalidArgument, "it cannot take a tensor that is quantized per axis");

    let [first, last] = [step.op.regions.first(), step.op.regions.last()];
    let arguments = first.map_or(Vec::new(), |body| elements(&body.arguments.iter().collect::<Vec<_>>()));
    let returned =
        last.and_then(|body| body.operations.last()).map_or(Vec::new(), |op| elements(&op.operands));
    let twice = |elements: &[_]| {
        elements.iter().flat_map(|it: &Option<_>| [it.clone(), it.clone()]).collect::<Vec<_>>()
    };
    // The other bodies may take wider types, which their operands are converted to.
    let agrees = match name {
        "sort" => arguments == twice(&operands) && results == operands,
        "map" => arguments == operands && results == returned,
        "select_and_scatter" => arguments == twice(&operands[..operands.len().min(1)]) && results == returned,
        _ => results.iter().eq(returned.iter().cycle().take(results.len())),
    };
    ensure!(agrees, InvalidArgument, "its quantized types differ from those of its body");
    Ok(())
}
