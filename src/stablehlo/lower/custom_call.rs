//! The custom calls that JAX emits for a platform that it has no special rules for.

use super::reduction::comparator;
use super::step::{Results, Step, many, one, real};
use super::value::Value;
use super::{chlo, functions};
use crate::error::{Error, Result, bail, error};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::expand;
use crate::stablehlo::syntax::Type;

/// These say where or how a value is laid out, and leave it as it is.
const ANNOTATIONS: &[&str] = &[
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "SPMDFullToShardShape",
    "SPMDShardToFullShape",
    "Sharding",
    "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
    "xla.sdy.GlobalToLocalShape",
    "xla.sdy.LocalToGlobalShape",
];

pub fn is_annotation(step: &Step<'_, '_>) -> Result<bool> {
    Ok(ANNOTATIONS.contains(&step.attributes.text("call_target_name")?))
}

pub fn lower<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let target = step.attributes.text("call_target_name")?;
    let results = match target {
        _ if is_annotation(step)? => return Ok(step.operands.clone()),
        "dce_sink" => Vec::new(),
        "ApproxTopK" => approximate_top_k(step)?,
        // Older exports carry these CHLO operations as custom calls.
        "mhlo.erf" | "mhlo.tan" | "mhlo.topk" => {
            let name = if target == "mhlo.topk" { "top_k" } else { target.trim_start_matches("mhlo.") };
            chlo::expansion(name, step, step.attributes.fields("mhlo.attributes")?)?
                .ok_or_else(|| unknown(target))?
        }
        _ => {
            let config =
                step.attributes.get("backend_config").and_then(Attribute::as_text).unwrap_or_default();
            let operands = step.all_arrays().map_err(|_| unknown(target))?;
            many(expand::linear_algebra_call(target, config, &operands).ok_or_else(|| unknown(target))??)?
        }
    };
    if let [Type::Tuple(_)] = step.declared { one(Value::Tuple(results.into())) } else { Ok(results) }
}

/// The operands are the inputs and then an initial value for each.
fn approximate_top_k<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let operands = step.all_arrays()?;
    let inputs = &operands[..operands.len() / 2];
    let [Attribute::Symbol(name)] = step.attributes.list("called_computations")? else {
        bail!(InvalidArgument, "ApproxTopK needs one comparator");
    };
    let comparator = comparator(step, functions::body(step.lowering.functions.get(name)?)?, inputs)?;
    let config = if step.attributes.get("mhlo.backend_config").is_some() {
        "mhlo.backend_config"
    } else {
        "backend_config"
    };
    let axis = step.attributes.fields(config)?.size("reduction_dim")?;
    let Some(&count) = step.result()?.dims.get(axis) else {
        bail!(InvalidArgument, "there is no dimension {axis}")
    };
    many(expand::approx_top_k(step.builder, &real(inputs)?, axis, count, comparator.for_a_kernel()?)?)
}

fn unknown(target: &str) -> Error {
    let foreign = ["lapack_", "blas_", "cu", "hip", "tpu_", "__cudnn", "xla_ffi_python", "xla_python"];
    let hint = match foreign.iter().any(|prefix| target.starts_with(prefix)) {
        true => ": the program was lowered for another platform, so export it with `platforms=[\"vulkan\"]`",
        false => "",
    };
    error!(Unimplemented, "the custom call `{target:.200}` is not supported{hint}")
}
