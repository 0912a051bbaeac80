//! Every operation that is supported, and the function that lowers it.

use super::step::{Results, Step};
use super::value::Value;
use super::{
    arithmetic, chlo, collective, contraction, control, custom_call, einsum, elementwise, indexing, movement,
    normalization, numerical, reduction, shapes, transfer,
};
use crate::error::{Error, error};

pub fn lower<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    match step.op.name.split_once('.').unwrap_or_default() {
        ("stablehlo", name) => stablehlo(name, step),
        ("chlo", name) => chlo::lower(name, step),
        ("func", "call") => control::call(step, "callee"),
        ("builtin", "unrealized_conversion_cast") => Ok(step.operands.clone()),
        ("sdy", name) => sharding(name, step),
        ("vkpjrt", "reshard") => collective::reshard(step),
        ("arith" | "math", name) => arithmetic::lower(name, step),
        ("cf", "assert") => shapes::require(step).map(|()| Vec::new()),
        ("shape", name) => shapes::shape(name, step),
        ("tensor", name) => shapes::tensor(name, step),
        ("mhlo", "add_dependency" | "copy" | "domain") => Ok(step.operands.iter().take(1).cloned().collect()),
        ("mhlo", "topk") => chlo::lower("top_k", step),
        // The rest of what MHLO has and StableHLO lacks is in CHLO, if anywhere.
        ("mhlo", name) => chlo::lower(name, step),
        _ => Err(unknown_operation()),
    }
}

pub fn unknown_operation() -> Error {
    error!(Unimplemented, "this operation is not supported")
}

fn stablehlo<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    match name {
        "after_all" | "create_token" => Ok(vec![Value::Token]),
        "all_gather" => collective::all_gather(step),
        "all_reduce" | "cross-replica-sum" => collective::all_reduce(step),
        "all_to_all" => collective::all_to_all(step),
        "batch_norm_grad" => normalization::gradient(step),
        "batch_norm_inference" => normalization::inference(step),
        "batch_norm_training" => normalization::training(step),
        "broadcast" => movement::broadcast(step),
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => movement::broadcast_in_dim(step),
        "case" => control::case(step),
        "cholesky" => numerical::cholesky(step),
        "collective_broadcast" => collective::broadcast(step),
        "collective_permute" => collective::permute(step),
        "collective_reduce" => collective::reduce_to_root(step),
        "composite" => chlo::composite(step),
        "concatenate" => movement::concatenate(step),
        "constant" => movement::constant(step),
        "convolution" | "dynamic_conv" => contraction::convolution(step),
        "custom_call" => custom_call::lower(step),
        "dot" | "dot_general" => contraction::dot(step),
        "dynamic_gather" => indexing::dynamic_gather(step),
        "dynamic_pad" => movement::dynamic_pad(step),
        "dynamic_slice" => indexing::dynamic_slice(step),
        "dynamic_update_slice" => indexing::dynamic_update_slice(step),
        "einsum" => einsum::einsum(step),
        "fft" => numerical::fft(step),
        "gather" => indexing::gather(step),
        "get_dimension_size" => movement::dimension_size(step),
        "get_tuple_element" => control::tuple_element(step),
        "if" => control::if_else(step),
        "iota" | "dynamic_iota" => movement::iota(step),
        "map" => reduction::map(step),
        "optimization_barrier" => control::barrier(step),
        "pad" => movement::pad(step),
        "partition_id" => collective::partition_id(step),
        "real_dynamic_slice" => indexing::real_dynamic_slice(step),
        "recv" => transfer::receive(step),
        "reduce" => reduction::reduce(step),
        "reduce_scatter" => collective::reduce_scatter(step),
        "reduce_window" => reduction::reduce_window(step),
        "replica_id" => collective::replica_id(step),
        "reshape" | "dynamic_reshape" => movement::reshape(step),
        "reverse" => movement::reverse(step),
        "rng" => numerical::rng(step),
        "rng_bit_generator" => numerical::rng_bit_generator(step),
        "scatter" => indexing::scatter(step),
        "select_and_scatter" => reduction::select_and_scatter(step),
        "send" => transfer::send(step),
        "set_dimension_size" => movement::set_dimension_size(step),
        "slice" => movement::slice(step),
        "sort" => reduction::sort(step),
        "torch_index_select" => indexing::index_select(step),
        "transpose" => movement::transpose(step),
        "triangular_solve" => numerical::triangular_solve(step),
        "tuple" => Ok(vec![Value::Tuple(step.operands.as_slice().into())]),
        "unary_einsum" => einsum::unary_einsum(step),
        "while" => control::while_loop(step),
        _ => elementwise::lower(name, step),
    }
}

/// On one device every shard is the whole.
fn sharding<'b>(name: &str, step: &Step<'_, 'b>) -> Results<'b> {
    match name {
        "constant" => movement::constant(step),
        "manual_computation" | "named_computation" => {
            let [body] = step.regions()?;
            step.lowering.region(body, step.operands.clone())
        }
        "sharding_group" => Ok(Vec::new()),
        "all_gather"
        | "all_reduce"
        | "all_slice"
        | "all_to_all"
        | "collective_permute"
        | "data_flow_edge"
        | "func_data_flow_edge"
        | "propagation_barrier"
        | "reduce_scatter"
        | "replicated_to_unreduced"
        | "reshard"
        | "sharded_to_unreduced"
        | "sharding_constraint" => Ok(step.operands.clone()),
        _ => Err(unknown_operation()),
    }
}
