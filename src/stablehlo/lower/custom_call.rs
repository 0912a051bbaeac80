//! The custom calls that JAX emits for a platform that it has no special rules for.

use super::reduction::{comparator, dynamic_reduce_window};
use super::step::{Results, Step, known_integers, known_shape, known_size, many, one, real};
use super::value::Value;
use super::{chlo, functions, numerical};
use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{TensorType, UNKNOWN_SIZE};
use crate::stablehlo::attribute::Attribute;
use crate::stablehlo::expand;
use crate::stablehlo::syntax::{Region, Type};

/// These say where or how a value is laid out, and leave it as it is.
pub const ANNOTATIONS: &[&str] = &[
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

/// Where its results have unknown sizes, some operands are only their shapes.
pub fn lower<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let Some(Attribute::Dense(positions)) = step.attributes.get("indices_of_shape_operands") else {
        return call(step);
    };
    let results: Vec<_> = step.declared.iter().flat_map(Type::leaves).collect();
    let positions = (positions.ty.count() == results.len()).then(|| positions.integers()).flatten();
    let positions =
        positions.ok_or_else(|| error!(InvalidArgument, "expected a shape operand for each result"))?;
    let mut operands: Vec<_> = step.operands.iter().cloned().map(Some).collect();
    let mut declared = Vec::new();
    for (position, result) in positions.into_iter().zip(results) {
        let (Some(shape), Type::Tensor(ty)) = (step.operands.get(position as usize), result) else {
            bail!(InvalidArgument, "operand {position} cannot be the shape of a result")
        };
        declared.push(Type::Tensor(TensorType::new(ty.element, &known_shape(shape.array()?)?).into()));
        operands[position as usize] = None;
    }
    if let [Type::Tuple(_)] = step.declared {
        declared = vec![Type::Tuple(declared)];
    }
    call(&Step { operands: operands.into_iter().flatten().collect(), declared: &declared, ..*step })
}

fn call<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let target = step.attributes.text("call_target_name")?;
    let results = match target {
        _ if is_annotation(step)? => return Ok(step.operands.clone()),
        "dce_sink" => Vec::new(),
        "shape_assertion" => assert_shape(step).map(|()| Vec::new())?,
        "ApproxTopK" | "stablehlo.dynamic_approx_top_k" => approximate_top_k(step)?,
        "stablehlo.dynamic_reduce_window" => dynamic_reduce_window(step, called_body(step)?)?,
        "stablehlo.dynamic_rng_bit_generator" => numerical::rng_bit_generator(step)?,
        "stablehlo.dynamic_top_k" => {
            let [input, count] = step.tensors()?;
            many(expand::top_k(input, known_size(count.into())?, true)?)?
        }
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

/// The operands are a condition, and the numbers that `{0}`, `{1}` and so on stand for in the message.
fn assert_shape(step: &Step<'_, '_>) -> Result<()> {
    let ([condition], numbers) = step.leading()?;
    if !known_integers(condition)?.contains(&0) {
        return Ok(());
    }
    let fill = |piece: &str| {
        let (number, rest) = piece.split_once('}')?;
        let value = known_integers(*numbers.get(number.parse::<usize>().ok()?)?).ok()?.pop()?;
        Some(format!("{value}{rest}"))
    };
    let template = format!("{:.4000}", step.attributes.text("error_message")?);
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    let message =
        pieces.fold(start, |text, piece| text + &fill(piece).unwrap_or_else(|| format!("{{{piece}")));
    // The arguments are at fault, not the line that checks them.
    step.lowering.error_has_context.set(true);
    bail!(InvalidArgument, "{message}")
}

fn called_body<'b>(step: &Step<'_, 'b>) -> Result<&'b Region> {
    let [Attribute::Symbol(name)] = step.attributes.list("called_computations")? else {
        bail!(InvalidArgument, "expected one called computation");
    };
    functions::body(step.lowering.functions.get(name)?)
}

/// The operands are the inputs and then an initial value for each. The dynamic form adds the count.
fn approximate_top_k<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let operands = step.all_arrays()?;
    let inputs = &operands[..operands.len() / 2];
    let comparator = comparator(step, called_body(step)?, inputs)?;
    let config =
        if step.attributes.has("mhlo.backend_config") { "mhlo.backend_config" } else { "backend_config" };
    let (config, dims) = (step.attributes.fields(config)?, &step.result()?.dims);
    let axis = config.size("reduction_dim")?;
    ensure!(axis < dims.len(), InvalidArgument, "there is no dimension {axis}");
    let count = match (dims[axis], operands.get(2 * inputs.len())) {
        (UNKNOWN_SIZE, Some(&count)) => known_size(count)?,
        (UNKNOWN_SIZE, None) => config.size("top_k")?,
        (count, _) => count,
    };
    many(expand::approx_top_k(step.builder, &real(inputs)?, axis, count, comparator.for_a_kernel()?)?)
}

/// Whether it belongs to another platform's library.
pub fn is_foreign(target: &str) -> bool {
    let prefixes = ["lapack_", "blas_", "cu", "hip", "tpu_", "__cudnn", "xla_ffi_python", "xla_python"];
    prefixes.iter().any(|prefix| target.starts_with(prefix))
}

fn unknown(target: &str) -> Error {
    let hint = match is_foreign(target) {
        true => ": the program was lowered for another platform, so export it with `platforms=[\"vulkan\"]`",
        false => "",
    };
    error!(Unimplemented, "the custom call `{target:.200}` is not supported{hint}")
}
