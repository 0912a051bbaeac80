//! From VHLO's operations and attributes to StableHLO's.
//!
//! VHLO numbers each revision of an operation, stores all of its attributes without their names, and
//! flattens the records that StableHLO groups them in.

use std::sync::Arc;

use super::unversioned;
use crate::ir::Element;
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::syntax::{Region, Type, without_mhlo};

/// An entry of the file's table of operation names.
pub struct Opcode {
    pub name: Arc<str>,
    pub properties: Properties,
}

/// How an operation's attributes are stored.
pub enum Properties {
    /// Their names in order, with spaces between them.
    Vhlo(&'static str),
    /// In one of its [`unversioned::layouts`].
    Unversioned(&'static str),
    /// It has none that matter, or is not supported at all.
    Ignored,
    /// In MHLO's way, which differs from that of StableHLO's operation.
    Unknown,
}

impl Opcode {
    pub fn new(dialect: &str, name: &str) -> Self {
        let known = name.rsplit_once("_v").filter(|_| dialect == "vhlo").and_then(|(base, revision)| {
            let dialect = if matches!(base, "func" | "call") { "func" } else { "stablehlo" };
            let properties = Properties::Vhlo(properties(base, revision)?);
            Some(Self { name: format!("{dialect}.{base}").into(), properties })
        });
        known.unwrap_or_else(|| {
            let name = without_mhlo(format!("{dialect}.{name}"));
            let properties = match unversioned::layouts(&name) {
                Some(_) if !name.starts_with(dialect) => Properties::Unknown,
                Some(layouts) => Properties::Unversioned(layouts),
                None => Properties::Ignored,
            };
            Self { name: name.into(), properties }
        })
    }
}

/// They are stored in alphabetical order. `None` for a revision that we do not know.
fn properties(base: &str, revision: &str) -> Option<&'static str> {
    Some(match (base, revision.parse::<u32>().ok()?) {
        ("all_gather", 1 | 2) => "all_gather_dim channel_id replica_groups use_global_device_ids",
        ("all_reduce", 1 | 2) => "channel_id replica_groups use_global_device_ids",
        ("all_to_all", 1 | 2) => "channel_id concat_dimension replica_groups split_count split_dimension",
        ("batch_norm_grad" | "batch_norm_inference" | "batch_norm_training", 1) => "epsilon feature_index",
        ("broadcast", 1) => "broadcast_sizes",
        ("broadcast_in_dim", 1) => "broadcast_dimensions",
        ("call", 1) => "callee",
        ("cholesky", 1) => "lower",
        ("collective_broadcast", 1) => "channel_id replica_groups",
        ("collective_broadcast", 2) => "channel_id has_dynamic_root replica_groups",
        ("collective_permute", 1) => "channel_id source_target_pairs",
        ("collective_reduce", 1) => "channel_id has_dynamic_root replica_groups use_global_device_ids",
        ("compare", 1) => "compare_type comparison_direction",
        ("composite", 1 | 2) => "composite_attributes decomposition name version",
        ("concatenate" | "get_dimension_size" | "set_dimension_size", 1) => "dimension",
        ("constant", 1) => "value",
        ("convolution" | "dynamic_conv", 1) => {
            "batch_group_count feature_group_count input_batch_dimension input_feature_dimension \
             input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension \
             kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension \
             output_spatial_dimensions padding precision_config rhs_dilation window_reversal window_strides"
        }
        ("dynamic_conv", 2) => {
            "batch_group_count feature_group_count input_batch_dimension input_feature_dimension \
             input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension \
             kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension \
             output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides"
        }
        // The layouts, aliases and tilings that follow these do not matter here.
        ("custom_call", 1 | 2) => {
            "api_version backend_config call_target_name called_computations has_side_effect"
        }
        ("dot", 1) => "precision_config",
        ("dot_general", 1) => {
            "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions \
             rhs_contracting_dimensions"
        }
        ("dot_general", 2) => {
            "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count \
             lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config \
             rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type"
        }
        ("dynamic_broadcast_in_dim", 1) => {
            "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"
        }
        ("dynamic_gather", 1) => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
        }
        ("dynamic_gather", 2) => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims \
             start_index_map start_indices_batching_dims"
        }
        ("dynamic_iota" | "iota", 1) => "iota_dimension",
        ("dynamic_slice", 1) => "slice_sizes",
        ("einsum" | "unary_einsum", 1) => "einsum_config",
        ("fft", 1) => "fft_length fft_type",
        ("func", 1) => "arg_attrs function_type res_attrs sym_name sym_visibility",
        ("gather", 1) => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map"
        }
        ("gather", 2) => {
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims \
             slice_sizes start_index_map start_indices_batching_dims"
        }
        ("get_tuple_element", 1) => "index",
        ("infeed", 1) => "infeed_config layout",
        ("map" | "reduce" | "reverse", 1) => "dimensions",
        ("outfeed", 1) => "outfeed_config",
        ("pad", 1) => "edge_padding_high edge_padding_low interior_padding",
        ("recv" | "send", 1) => "channel_id channel_type is_host_transfer",
        ("recv" | "send", 2) => "channel_id channel_type is_host_transfer source_target_pairs",
        ("reduce_precision", 1) => "exponent_bits mantissa_bits",
        ("reduce_scatter", 1) => "channel_id replica_groups scatter_dimension use_global_device_ids",
        ("reduce_window", 1) => "base_dilations padding window_dilations window_dimensions window_strides",
        ("rng", 1) => "rng_distribution",
        ("rng_bit_generator", 1) => "rng_algorithm",
        ("scatter", 1) => {
            "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims \
             unique_indices update_window_dims"
        }
        ("scatter", 2) => {
            "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims \
             scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims"
        }
        ("select_and_scatter", 1) => "padding window_dimensions window_strides",
        ("slice", 1) => "limit_indices start_indices strides",
        ("sort", 1) => "dimension is_stable",
        ("torch_index_select", 1) => "batch_dims dim",
        ("transpose", 1) => "permutation",
        ("triangular_solve", 1) => "left_side lower transpose_a unit_diagonal",
        // These ask for an accuracy, and we have one implementation of each.
        ("cbrt" | "cosine" | "exponential" | "exponential_minus_one" | "log" | "log_plus_one", 2) => "",
        ("logistic" | "rsqrt" | "sine" | "sqrt" | "tan" | "tanh", 2) => "",
        (_, 1) => "",
        _ => return None,
    })
}

/// A record attribute of StableHLO, with its fields in the order that its syntax has them.
struct Record {
    operations: &'static [&'static str],
    name: &'static str,
    kind: &'static str,
    fields: &'static str,
}

const RECORDS: &[Record] = &[
    Record {
        operations: &["stablehlo.convolution", "stablehlo.dynamic_conv"],
        name: "dimension_numbers",
        kind: "conv",
        fields: "input_batch_dimension input_feature_dimension input_spatial_dimensions \
                 kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions \
                 output_batch_dimension output_feature_dimension output_spatial_dimensions",
    },
    Record {
        operations: &["stablehlo.dot_general"],
        name: "dot_dimension_numbers",
        kind: "dot",
        fields: "lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions \
                 rhs_contracting_dimensions",
    },
    Record {
        operations: &["stablehlo.dot_general"],
        name: "algorithm",
        kind: "dot_algorithm",
        fields: "lhs_precision_type rhs_precision_type accumulation_type lhs_component_count \
                 rhs_component_count num_primitive_operations allow_imprecise_accumulation",
    },
    Record {
        operations: &["stablehlo.gather", "stablehlo.dynamic_gather"],
        name: "dimension_numbers",
        kind: "gather",
        fields: "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims \
                 start_index_map index_vector_dim",
    },
    Record {
        operations: &["stablehlo.scatter"],
        name: "scatter_dimension_numbers",
        kind: "scatter",
        fields: "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims \
                 scatter_dims_to_operand_dims index_vector_dim",
    },
];

pub fn record_fields(kind: &str) -> Option<&'static str> {
    RECORDS.iter().find(|record| record.kind == kind).map(|record| record.fields)
}

/// Gives an operation's stored attributes the form that they have in StableHLO.
pub fn to_stablehlo(opcode: &Opcode, stored: Attributes) -> Attributes {
    let converted = stored.0.into_iter().filter_map(|(name, value)| Some((convert(&name, value)?, name)));
    let mut attributes = Attributes(converted.map(|(value, name)| (name, value)).collect());
    for record in RECORDS.iter().filter(|record| record.operations.contains(&&*opcode.name)) {
        let mut fields = Attributes::default();
        for name in record.fields.split_ascii_whitespace() {
            match attributes.take(name) {
                Some(Attribute::Array(values, _)) => fields.push(name, Attribute::integer_list(values)),
                Some(value) => fields.push(name, value),
                None => {}
            }
        }
        if !fields.0.is_empty() {
            attributes.push(record.name, Attribute::Record { kind: record.kind.into(), fields });
        }
    }
    if let Some(handle) = attributes.take("channel_id") {
        let kind = attributes.take("channel_type");
        // A collective without a channel stores zero.
        if kind.is_some() || handle.as_integer() != Some(0) {
            let kind = kind.unwrap_or(Attribute::integer(0));
            let fields = Attributes(vec![("handle".into(), handle), ("type".into(), kind)]);
            attributes.push("channel_handle", Attribute::Record { kind: "channel_handle".into(), fields });
        }
    }
    attributes
}

/// `None` for the values that VHLO stores in place of an absent attribute.
fn convert(name: &str, value: Attribute) -> Option<Attribute> {
    let symbol = |value| match value {
        Attribute::String(name) => Attribute::Symbol(name),
        other => other,
    };
    Some(match (name, value) {
        (_, Attribute::Type(Type::Other(ty))) if &*ty == "none" => return None,
        (_, Attribute::List(items)) if items.is_empty() => return None,
        ("sym_visibility", Attribute::String(text)) if text.is_empty() => return None,
        ("use_global_device_ids" | "has_dynamic_root", Attribute::Bool(set)) => {
            set.then_some(Attribute::Unit)?
        }
        ("callee" | "decomposition", value) => symbol(value),
        ("called_computations", Attribute::List(items)) => {
            Attribute::List(items.into_iter().map(symbol).collect())
        }
        ("value" | "source_target_pairs", value) => value,
        ("version" | "index" | "exponent_bits" | "mantissa_bits", Attribute::Integer(value, _)) => {
            Attribute::Integer(value, Element::I32)
        }
        (_, Attribute::Dense(dense)) if dense.ty.dims.len() == 1 => {
            let element = if dense.ty.element == Element::Bool { Element::Bool } else { Element::I64 };
            let value = Attribute::Dense(dense);
            value.as_integers().map_or(value, |values| Attribute::Array(values, element))
        }
        (_, value) => value,
    })
}

/// VHLO has one return for functions and for other regions.
pub fn name_function_return(opcode: &Opcode, regions: &mut [Region]) {
    if let ("func.func", [body]) = (&*opcode.name, regions)
        && let Some(last) = body.operations.last_mut().filter(|last| &*last.name == "stablehlo.return")
    {
        last.name = "func.return".into();
    }
}
