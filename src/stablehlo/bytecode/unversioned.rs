//! The operations and attributes of bytecode that an exporter wrote without going through VHLO.
//!
//! Nothing promises that this encoding stays as it is. An operation stores its attributes without their names,
//! so their number must fit a layout that we know, and a record must end where we expect.

use super::Reader;
use super::attributes::enumeration;
use super::cursor::Cursor;
use super::tables::Dialect;
use super::vhlo::record_fields;
use crate::error::{Error, Result, error};
use crate::stablehlo::attribute::{Attribute, Attributes};

/// The names of an operation's attributes in their stored order, which is alphabetical. `?` marks one that may
/// be absent, `..` stands for any more, and `|` separates the layouts that releases have had.
pub fn layouts(name: &str) -> Option<&'static str> {
    let (dialect, base) = name.split_once('.')?;
    Some(match (dialect, base) {
        ("arith", "cmpf") => "fastmath? predicate | predicate",
        ("arith", "cmpi") => "predicate",
        ("arith" | "chlo" | "stablehlo", "constant")
        | ("chlo", "constant_like")
        | ("shape", "const_size") => "value",
        ("cf", "assert") | ("shape", "cstr_require") => "msg",
        ("chlo", "broadcast_compare") => "broadcast_dimensions? compare_type? comparison_direction",
        ("chlo", "ragged_dot") => "precision_config? ragged_dot_dimension_numbers",
        ("chlo", "top_k") => "is_stable? k | k",
        ("chlo", _) if base.starts_with("broadcast_") => "broadcast_dimensions?",
        ("func", "call") => "arg_attrs? callee no_inline? res_attrs? | arg_attrs? callee res_attrs? | callee",
        ("func", "func") => {
            "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility? | \
             arg_attrs? function_type res_attrs? sym_name sym_visibility?"
        }
        ("mhlo", "topk") => "is_stable? k largest? | k largest?",
        ("sdy", "constant") => "value",
        ("sdy", "mesh") => "mesh sym_name ..",
        ("sdy", "manual_computation") => "in_shardings manual_axes out_shardings ..",
        // A collective's `out_sharding` is read as a reshard's `sharding`.
        ("sdy", "all_gather" | "replicated_to_unreduced" | "sharded_to_unreduced") => "axes sharding ..",
        ("sdy", "all_reduce" | "all_slice" | "all_to_all" | "collective_permute" | "reduce_scatter")
        | ("sdy", "reshard" | "sharding_constraint") => "sharding ..",
        ("shape", "const_shape") => "shape",
        ("shape", "const_witness") => "passing",
        ("tensor", "collapse_shape" | "expand_shape") => "reassociation ..",
        ("stablehlo", _) => return stablehlo_layouts(base),
        _ => return None,
    })
}

fn stablehlo_layouts(name: &str) -> Option<&'static str> {
    Some(match name {
        "all_gather" => "all_gather_dim channel_handle? replica_groups use_global_device_ids?",
        "all_reduce" => "channel_handle? replica_groups use_global_device_ids?",
        "all_to_all" => "channel_handle? concat_dimension replica_groups split_count split_dimension",
        "batch_norm_grad" | "batch_norm_inference" | "batch_norm_training" => "epsilon feature_index",
        "broadcast" => "broadcast_sizes",
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => "broadcast_dimensions ..",
        "cholesky" => "lower?",
        "collective_broadcast" => {
            "channel_handle? has_dynamic_root? replica_groups | channel_handle? replica_groups"
        }
        "collective_permute" => "channel_handle? source_target_pairs",
        "collective_reduce" => "channel_handle? has_dynamic_root? replica_groups use_global_device_ids?",
        "compare" => "compare_type? comparison_direction",
        "composite" => "composite_attributes? decomposition name version?",
        "concatenate" | "get_dimension_size" | "set_dimension_size" => "dimension",
        "convolution" => {
            "batch_group_count dimension_numbers feature_group_count lhs_dilation? padding? precision_config? \
             rhs_dilation? window_reversal? window_strides?"
        }
        "cross-replica-sum" => "replica_groups",
        "custom_call" => "api_version? backend_config? call_target_name called_computations? ..",
        "dot" => "precision_config?",
        "dot_general" => {
            "algorithm? dot_dimension_numbers precision_config? | dot_dimension_numbers precision_config?"
        }
        "dynamic_conv" => {
            "batch_group_count dimension_numbers feature_group_count lhs_dilation? precision_config? \
             rhs_dilation? window_reversal? window_strides?"
        }
        "dynamic_gather" => "dimension_numbers indices_are_sorted?",
        "dynamic_iota" | "iota" => "iota_dimension",
        "dynamic_slice" => "slice_sizes",
        "einsum" | "unary_einsum" => "einsum_config",
        "fft" => "fft_length fft_type",
        "gather" => "dimension_numbers indices_are_sorted? slice_sizes",
        "get_tuple_element" => "index",
        "map" | "reduce" | "reverse" => "dimensions",
        "pad" => "edge_padding_high edge_padding_low interior_padding",
        "recv" | "send" => "channel_handle is_host_transfer? ..",
        "reduce_precision" => "exponent_bits mantissa_bits",
        "reduce_scatter" => "channel_handle? replica_groups scatter_dimension use_global_device_ids?",
        "reduce_window" => "base_dilations? padding? window_dilations? window_dimensions window_strides?",
        "rng" => "rng_distribution",
        "rng_bit_generator" => "rng_algorithm",
        "scatter" => "indices_are_sorted? scatter_dimension_numbers unique_indices?",
        "select_and_scatter" => "padding? window_dimensions? window_strides?",
        "slice" => "limit_indices start_indices strides",
        "sort" => "dimension? is_stable?",
        "torch_index_select" => "batch_dims dim",
        "transpose" => "permutation",
        "triangular_solve" => "left_side lower transpose_a unit_diagonal",
        _ => return None,
    })
}

pub fn unknown_encoding(what: &str) -> Error {
    error!(
        Unimplemented,
        "the bytecode is unversioned, and holds `{what}` in a form that is not known: pass text, or a portable \
         artifact (`stablehlo.serialize_portable_artifact`)"
    )
}

impl Reader<'_> {
    pub(super) fn unversioned_properties(
        &mut self,
        mut data: Cursor<'_>,
        name: &str,
        layouts: &str,
    ) -> Result<Attributes> {
        /// More than any layout has.
        const ENOUGH: usize = 16;
        let mut ahead = data;
        let count = (0..ENOUGH).map_while(|_| ahead.number().ok()).count();
        let layout = layouts.split('|').find_map(|layout| {
            let open = layout.strip_suffix("..");
            let names: Vec<_> = open.unwrap_or(layout).split_ascii_whitespace().collect();
            (names.len() == count || open.is_some() && names.len() < count).then_some(names)
        });
        let mut attributes = Attributes::default();
        for name in layout.ok_or_else(|| unknown_encoding(name))? {
            let (index, is_present) =
                if name.ends_with('?') { data.flagged()? } else { (data.number()?, true) };
            if is_present {
                attributes.push(name.trim_end_matches('?').to_owned(), self.attribute_at(&data, index)?);
            }
        }
        Ok(attributes)
    }

    /// An attribute of the StableHLO or the CHLO dialect.
    pub(super) fn unversioned_attribute(
        &mut self,
        dialect: Dialect,
        code: u64,
        data: &mut Cursor<'_>,
    ) -> Result<Attribute> {
        use Dialect::{Chlo, Stablehlo};
        let kind = match (dialect, code) {
            (Stablehlo, 2) | (Chlo, 0) => return enumeration("comparison_direction", data),
            (Stablehlo, 3) | (Chlo, 1) => return enumeration("comparison_type", data),
            (Stablehlo, 6) => return enumeration("fft_type", data),
            (Stablehlo, 8) => return enumeration("precision", data),
            (Stablehlo, 9) => return enumeration("rng_algorithm", data),
            (Stablehlo, 10) => return enumeration("rng_distribution", data),
            (Stablehlo, 12) => return enumeration("transpose", data),
            (Stablehlo, 1) => "channel_handle",
            (Stablehlo, 4) => "conv",
            (Stablehlo, 5) => "dot",
            (Stablehlo, 7) => "gather",
            (Stablehlo, 11) => "scatter",
            (Stablehlo, 15) => "dot_algorithm",
            _ => return Ok(Attribute::Ignored),
        };
        let mut fields = Attributes::default();
        for name in record_fields(kind).unwrap_or("handle type").split_ascii_whitespace() {
            self.meter.spend(data.rest().len() * size_of::<Attribute>())?;
            fields.push(name, self.field(name, data).map_err(|_| unknown_encoding(kind))?);
        }
        if data.is_empty() {
            Ok(Attribute::Record { kind: kind.into(), fields })
        } else {
            Err(unknown_encoding(kind))
        }
    }

    /// Its name tells its form.
    fn field(&mut self, name: &str, data: &mut Cursor<'_>) -> Result<Attribute> {
        Ok(match name.rsplit_once('_').unwrap_or_default().1 {
            "type" => Attribute::Type(self.ty(data)?),
            "dimensions" | "dims" | "map" => Attribute::integer_list(data.list(Cursor::signed)?),
            "accumulation" => Attribute::Bool(data.byte()? != 0),
            _ => Attribute::integer(data.signed()?),
        })
    }
}
