//! Operations on quantized tensors, which are lowered to ones on their stored integers.
//!
//! Most dequantize their operands, compute in floats and quantize their results. Those that only move
//! elements work on the integers, and so do products.

mod conversion;
mod movement;
mod product;

use self::conversion::{dequantize, quantize};
use super::step::{Results, Step, one};
use super::value::{Value, as_declared, check_types};
use super::{collective, control, custom_call, dispatch};
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, TensorType};
use crate::stablehlo::syntax::Type;

pub fn applies(step: &Step<'_, '_>) -> bool {
    step.op.name.starts_with("stablehlo.uniform_")
        || step.operands.iter().any(|operand| matches!(operand, Value::Quantized(..)))
        || step.declared.iter().any(|ty| matches!(ty, Type::Quantized(_)))
}

pub fn lower<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let name = match step.op.name.split_once('.').unwrap_or_default() {
        ("stablehlo", name) | ("sdy", name @ "constant") => name,
        ("builtin", _) => return on_storage(step),
        ("chlo", _) => return on_floats(step),
        _ => return dispatch::lower(step),
    };
    match name {
        "uniform_quantize" => match (&step.operands[..], step.declared) {
            ([operand], [ty @ Type::Quantized(_)]) if is_real_number(operand) => one(convert(operand, ty)?),
            _ => bail!(InvalidArgument, "expected a float or quantized operand, and a quantized result"),
        },
        "uniform_dequantize" => match &step.operands[..] {
            [Value::Quantized(stored, quantization)] => one(dequantize(*stored, quantization)?),
            _ => bail!(InvalidArgument, "expected one quantized operand"),
        },
        "constant" => constant(step),
        "bitcast_convert" | "get_dimension_size" => on_storage(step),
        "broadcast"
        | "broadcast_in_dim"
        | "concatenate"
        | "dynamic_broadcast_in_dim"
        | "dynamic_gather"
        | "dynamic_pad"
        | "dynamic_reshape"
        | "dynamic_slice"
        | "dynamic_update_slice"
        | "gather"
        | "pad"
        | "real_dynamic_slice"
        | "reshape"
        | "reverse"
        | "set_dimension_size"
        | "slice"
        | "torch_index_select"
        | "transpose" => {
            let results = on_storage(step)?;
            movement::check(name, step, &results).map(|()| results)
        }
        "all_reduce" | "collective_reduce" | "map" | "reduce" | "reduce_scatter" | "reduce_window"
        | "scatter" | "select_and_scatter" | "sort" => {
            movement::check_body(name, step)?;
            on_storage(step)
        }
        "convolution" | "dot" | "dot_general" | "dynamic_conv" => match product::of_integers(name, step)? {
            Some(result) => one(result),
            None => on_floats(step),
        },
        "composite" => control::call(step, "decomposition"),
        // A device that receives nothing gets real zeros, whose stored integers need not be 0.
        "collective_broadcast" | "collective_permute" if collective::all_receive(step)? => {
            dispatch::lower(step)
        }
        "custom_call" if custom_call::is_annotation(step)? => Ok(step.operands.clone()),
        // These pass whole values along.
        "all_gather"
        | "all_to_all"
        | "case"
        | "get_tuple_element"
        | "if"
        | "optimization_barrier"
        | "recv"
        | "send"
        | "tuple"
        | "while" => dispatch::lower(step),
        _ => on_floats(step),
    }
}

/// Converts a value to the element type of `ty`. Either may be quantized.
pub fn convert<'b>(value: &Value<'b>, ty: &Type) -> Result<Value<'b>> {
    match (value, ty) {
        (Value::Quantized(_, from), Type::Quantized(to)) if *from == to.quantization => Ok(value.clone()),
        (_, Type::Quantized(to)) => {
            let real = expressed(value)?.array()?.expect_real()?;
            Ok(Value::Quantized(quantize(real, &to.quantization)?, to.quantization.clone()))
        }
        (_, Type::Tensor(to)) => Ok(expressed(value)?.array()?.convert(to.element).into()),
        _ => bail!(InvalidArgument, "expected a tensor type"),
    }
}

fn is_real_number(value: &Value<'_>) -> bool {
    match value {
        Value::Array(array) => matches!(array.ty().element, Element::Float(_)),
        other => matches!(other, Value::Quantized(..)),
    }
}

fn expressed<'b>(value: &Value<'b>) -> Result<Value<'b>> {
    match value {
        Value::Quantized(stored, quantization) => Ok(dequantize(*stored, quantization)?.into()),
        _ => Ok(value.clone()),
    }
}

/// Dequantizes, lowers the operation on floats, and quantizes. It covers weight-only products too.
fn on_floats<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let plain = |ty: &Type| match ty {
        Type::Quantized(ty) => Type::Tensor(ty.expressed().into()),
        _ => ty.clone(),
    };
    let declared: Vec<_> = step.declared.iter().map(plain).collect();
    let operands = step.operands.iter().map(expressed).collect::<Result<_>>()?;
    let results = dispatch::lower(&Step { operands, declared: &declared, ..*step })?;
    check_types("result", &results, &declared)?;
    let requantize = |(result, ty): (Value<'b>, &Type)| match ty {
        Type::Quantized(_) => convert(&result, ty),
        _ => Ok(result),
    };
    results.into_iter().zip(step.declared).map(requantize).collect()
}

/// Lowers the operation on the stored integers.
fn on_storage<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let declared: Vec<_> = step.declared.iter().map(Type::stored).collect();
    let results = dispatch::lower(&Step { operands: step.operands.clone(), declared: &declared, ..*step })?;
    Ok(as_declared(results, step.declared))
}

/// Its attribute has the storage type, in which MLIR may leave the sign unsaid.
fn constant<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [Type::Quantized(ty)] = step.declared else { bail!(InvalidArgument, "expected one result") };
    let (given, stored) = (&step.attributes.dense("value")?.ty, &ty.stored);
    ensure!(
        given.element.is_integer() && given.element.bits() == stored.element.bits(),
        InvalidArgument,
        "a quantized constant must hold its storage type, {stored}, not {given}"
    );
    let data = step.attributes.dense("value")?.data.clone();
    let integers = step.builder.constant(TensorType::new(stored.element, &given.dims), data)?;
    one(Value::Quantized(integers, ty.quantization.clone()))
}
