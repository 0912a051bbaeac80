//! For each operation, the dimensions along which devices can each do a part of it.
//!
//! A factor is a set of dimensions that are cut alike. The product `[i, k] x [k, j] -> [i, j]` has three, and `k` is
//! reduced: each device's result is then a term. A dimension that is in no factor must be whole on every device.

use std::sync::Arc;

use super::custom_call_target;
use super::partitioner::Shard;
use super::sharding::dims_of;
use crate::error::Result;
use crate::ir::{Element, IndexDimensions, other_axes};
use crate::stablehlo::attribute::Attributes;
use crate::stablehlo::lower::{ANNOTATIONS, GATHER, SCATTER, index_dimensions};
use crate::stablehlo::syntax::{Operation, Region, Type};

const ELEMENTWISE: &str = "abs and atan2 bitcast_convert cbrt ceil clamp compare complex cosine count_leading_zeros \
    exp2 exponential exponential_minus_one floor fma imag is_finite log log2 log_plus_one logistic map maximum minimum \
    not or popcnt power real reduce_precision remainder round_nearest_afz round_nearest_even rsqrt select shift_left \
    shift_right_arithmetic shift_right_logical sign sine sqrt tan tanh xor";
const CHLO_ELEMENTWISE: &str = "acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf \
    is_neg_inf is_pos_inf lgamma mulhi next_after polygamma sinh square tan zeta";
/// These take and give batches of matrices.
const FACTORISATIONS: &str =
    "Eigh LuDecomposition ProductOfElementaryHouseholderReflectors Qr vkpjrt.pivoted_qr vkpjrt.svd";

#[derive(Default)]
pub struct Rule {
    pub factors: Vec<Factor>,
    /// Otherwise the operation's region combines the terms of a reduced factor.
    pub reduces_by_sum: bool,
    pub linearity: Linearity,
    /// The operand that a sum starts from.
    pub adds_to: Option<usize>,
    /// An attribute that has the first operand's size along each dimension that it takes whole.
    pub sizes_attribute: Option<&'static str>,
    /// The first operand's dimensions that indices are into.
    pub indexed: Vec<usize>,
}

pub struct Factor {
    /// Tensors are numbered with the operands first, and then the results.
    pub dimensions: Vec<(usize, usize)>,
    pub is_reduced: bool,
}

/// In which operands an operation may take a sum term by term.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Linearity {
    #[default]
    None,
    InFirst,
    /// In one of two at a time, as a product is.
    InEither,
    /// In all at once, as a sum is.
    InAll,
}

impl Linearity {
    pub fn operands(self) -> usize {
        match self {
            Self::None => 0,
            Self::InFirst => 1,
            Self::InEither => 2,
            Self::InAll => usize::MAX,
        }
    }
}

/// The operation that the lowering uses for a composite in place of its decomposition, which has fixed sizes.
pub fn native_name(composite: &Operation, operands: &[Shard]) -> Option<Arc<str>> {
    let name = composite.attributes.text("name").ok()?;
    let is_real =
        |it: &Shard| matches!(&it.whole, Type::Tensor(ty) if !matches!(ty.element, Element::Complex(_)));
    let base = name.strip_prefix("chlo.")?;
    let is_native = base == "ragged_dot"
        || ((base == "top_k" || has(CHLO_ELEMENTWISE, base)) && operands.iter().all(is_real));
    is_native.then(|| name.into())
}

/// `types` are those of the operands and then of the results. An operation with no rule has no factors.
pub fn of(op: &Operation, types: &[&Type], operands: usize) -> Result<Rule> {
    let mut builder = Builder { rule: Rule::default(), types, operands, attributes: &op.attributes };
    if operands > 0 && types.len() > operands && !types.iter().any(|ty| matches!(ty, Type::Quantized(_))) {
        builder.operation(op)?;
    }
    Ok(builder.rule)
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn is_sum(op: &Operation) -> bool {
    op.regions.first().and_then(Region::as_binary) == Some("stablehlo.add")
}

struct Builder<'a> {
    rule: Rule,
    types: &'a [&'a Type],
    /// Their number, which is also that of the first result.
    operands: usize,
    attributes: &'a Attributes,
}

impl Builder<'_> {
    fn operation(&mut self, op: &Operation) -> Result<()> {
        let (attributes, rank) = (self.attributes, self.dims(0).len());
        let last = |count: usize| (rank.saturating_sub(count)..rank).collect::<Vec<_>>();
        let name = match op.name.split_once('.').unwrap_or_default() {
            ("stablehlo", name) => name,
            ("chlo", name) if has(CHLO_ELEMENTWISE, name) => "map",
            ("chlo", name @ "top_k") => name,
            _ => return Ok(()),
        };
        self.rule.linearity = match name {
            "add" | "concatenate" | "subtract" => Linearity::InAll,
            "dot_general" | "multiply" => Linearity::InEither,
            "broadcast_in_dim" | "dynamic_slice" | "negate" | "reshape" | "reverse" | "slice"
            | "transpose" => Linearity::InFirst,
            "convert" | "divide" if self.are_floats() => Linearity::InFirst,
            "reduce" if is_sum(op) => Linearity::InFirst,
            _ => Linearity::None,
        };
        match name {
            "add" | "convert" | "divide" | "multiply" | "negate" | "subtract" => self.alike(&[]),
            _ if has(ELEMENTWISE, name) => self.alike(&[]),
            "all_reduce" | "collective_broadcast" | "collective_permute" if self.operands == 1 => {
                self.alike(&[])
            }
            "broadcast_in_dim" => self.broadcast()?,
            "cholesky" | "triangular_solve" => self.alike(&last(2)),
            "concatenate" => self.alike(&[attributes.size("dimension")?]),
            "convolution" => self.convolution()?,
            "custom_call" => match custom_call_target(op).unwrap_or_default() {
                target if ANNOTATIONS.contains(&target) && self.operands == 1 => self.alike(&[]),
                target if has(FACTORISATIONS, target) => self.alike(&last(2)),
                _ => {}
            },
            "dot_general" => self.product()?,
            "dynamic_slice" => self.unchanged(Some("slice_sizes"), &[]),
            "dynamic_update_slice" => self.unchanged(None, &[]),
            "fft" => self.alike(&last(attributes.sizes("fft_length")?.len())),
            "gather" => self.gather(&index_dimensions(attributes.fields("dimension_numbers")?, GATHER)?),
            "pad" => self
                .alike(&self.differing(&["edge_padding_low", "edge_padding_high", "interior_padding"], 0)?),
            "reduce" => self.reduce(op)?,
            "reduce_window" | "select_and_scatter" => self.window()?,
            "reverse" => self.alike(&attributes.sizes("dimensions")?),
            "scatter" => {
                self.scatter(op, &index_dimensions(attributes.fields("scatter_dimension_numbers")?, SCATTER)?)
            }
            "slice" => self.unchanged(Some("limit_indices"), &self.differing(&["strides"], 1)?),
            "sort" => {
                self.alike(&[attributes.integer_or("dimension", -1)?.rem_euclid(rank.max(1) as i64) as usize])
            }
            "top_k" => self.alike(&last(1)),
            "transpose" => {
                for (to, from) in attributes.sizes("permutation")?.into_iter().enumerate() {
                    self.factor([(0, from), (1, to)], false);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn dims(&self, tensor: usize) -> &[usize] {
        self.types.get(tensor).map_or(&[], |ty| dims_of(ty))
    }

    fn are_floats(&self) -> bool {
        self.types.iter().all(|ty| matches!(ty, Type::Tensor(ty) if ty.element.is_float()))
    }

    /// One that names a dimension which is missing or taken is left out, and the lowering then finds the fault.
    fn factor(&mut self, dimensions: impl IntoIterator<Item = (usize, usize)>, is_reduced: bool) {
        let dimensions: Vec<_> = dimensions.into_iter().collect();
        let is_free = |it: &(usize, usize)| {
            it.1 < self.dims(it.0).len()
                && !self.rule.factors.iter().any(|factor| factor.dimensions.contains(it))
        };
        if dimensions.iter().all(is_free) {
            self.rule.factors.push(Factor { dimensions, is_reduced });
        }
    }

    /// Each dimension but the `whole` ones is a factor of all the tensors that are not scalars.
    fn alike(&mut self, whole: &[usize]) {
        let tensors: Vec<_> =
            (0..self.types.len()).filter(|&it| !self.dims(it).is_empty() || it >= self.operands).collect();
        let rank = tensors.iter().map(|&it| self.dims(it).len()).min().unwrap_or(0);
        for dimension in (0..rank).filter(|dimension| !whole.contains(dimension)) {
            self.factor(tensors.iter().map(|&tensor| (tensor, dimension)), false);
        }
    }

    /// For slices and updates, along the dimensions that they take all of.
    fn unchanged(&mut self, sizes_attribute: Option<&'static str>, whole: &[usize]) {
        let (first, part) =
            (self.dims(0), self.dims(if sizes_attribute.is_some() { self.operands } else { 1 }));
        let cut = (0..first.len()).filter(|&dimension| part.get(dimension) != Some(&first[dimension]));
        self.alike(&cut.chain(whole.iter().copied()).collect::<Vec<_>>());
        self.rule.sizes_attribute = sizes_attribute;
    }

    /// The dimensions along which any of these lists has something else than its neutral value.
    fn differing(&self, names: &[&str], neutral: i64) -> Result<Vec<usize>> {
        let lists = names.iter().map(|name| self.attributes.integers(name)).collect::<Result<Vec<_>>>()?;
        let of_list = |list: Vec<i64>| {
            (0..).zip(list).filter(|&(_, value)| value != neutral).map(|(dimension, _)| dimension)
        };
        Ok(lists.into_iter().flat_map(of_list).collect())
    }

    fn window(&mut self) -> Result<()> {
        let moving = self.differing(&["window_dimensions", "window_strides", "base_dilations"], 1)?;
        let padded = self.differing(&["padding"], 0)?.into_iter().map(|edge| edge / 2);
        self.alike(&padded.chain(moving).collect::<Vec<_>>());
        Ok(())
    }

    fn broadcast(&mut self) -> Result<()> {
        let targets = self.attributes.sizes("broadcast_dimensions")?;
        for to in 0..self.dims(1).len() {
            let from =
                targets.iter().position(|&it| it == to).filter(|&from| self.dims(0).get(from) != Some(&1));
            self.factor(from.map(|from| (0, from)).into_iter().chain([(1, to)]), false);
        }
        Ok(())
    }

    fn reduce(&mut self, op: &Operation) -> Result<()> {
        let (reduced, count) = (self.attributes.sizes("dimensions")?, self.operands / 2);
        let inputs = |dimension| (0..count).map(move |input| (input, dimension));
        for (to, from) in other_axes(self.dims(0).len(), &reduced).into_iter().enumerate() {
            self.factor(inputs(from).chain((2 * count..3 * count).map(|result| (result, to))), false);
        }
        reduced.into_iter().for_each(|dimension| self.factor(inputs(dimension), true));
        self.rule.reduces_by_sum = is_sum(op);
        self.rule.adds_to = is_sum(op).then_some(1);
        Ok(())
    }

    fn product(&mut self) -> Result<()> {
        let fields = self.attributes.fields("dot_dimension_numbers")?;
        let batch = [fields.sizes("lhs_batching_dimensions")?, fields.sizes("rhs_batching_dimensions")?];
        let depth =
            [fields.sizes("lhs_contracting_dimensions")?, fields.sizes("rhs_contracting_dimensions")?];
        let mut kept: Vec<_> =
            batch[0].iter().zip(&batch[1]).map(|(&left, &right)| vec![(0, left), (1, right)]).collect();
        for side in 0..2 {
            let own = other_axes(self.dims(side).len(), &[&batch[side][..], &depth[side]].concat());
            kept.extend(own.into_iter().map(|dimension| vec![(side, dimension)]));
        }
        for (to, dimensions) in kept.into_iter().enumerate() {
            self.factor(dimensions.into_iter().chain([(2, to)]), false);
        }
        depth[0].iter().zip(&depth[1]).for_each(|(&left, &right)| self.factor([(0, left), (1, right)], true));
        self.rule.reduces_by_sum = true;
        Ok(())
    }

    /// Spatial dimensions stay whole, since a device would need its neighbours' edges.
    fn convolution(&mut self) -> Result<()> {
        let fields = self.attributes.fields("dimension_numbers")?;
        let at = |tensor: usize, name| Result::Ok((tensor, fields.size_or(name, 0)?));
        let has_groups = |name| Result::Ok(self.attributes.size_or(name, 1)? > 1);
        let (batch_groups, feature_groups) =
            (has_groups("batch_group_count")?, has_groups("feature_group_count")?);
        if !batch_groups {
            self.factor([at(0, "input_batch_dimension")?, at(2, "output_batch_dimension")?], false);
        }
        if !batch_groups && !feature_groups {
            self.factor(
                [at(1, "kernel_output_feature_dimension")?, at(2, "output_feature_dimension")?],
                false,
            );
        }
        if !feature_groups {
            self.factor([at(0, "input_feature_dimension")?, at(1, "kernel_input_feature_dimension")?], true);
        }
        self.rule.reduces_by_sum = true;
        Ok(())
    }

    /// A device that has only some rows of a table gives zeros for the others, so its result is a term.
    fn gather(&mut self, dimensions: &IndexDimensions) {
        self.indexing(dimensions, &[0], 1, &[2], Some(false));
        for &dimension in dimensions.indexed.iter().filter(|it| dimensions.collapsed.contains(it)) {
            self.factor([(0, dimension)], true);
        }
        (self.rule.reduces_by_sum, self.rule.sizes_attribute) = (true, Some("slice_sizes"));
    }

    /// If it adds, devices that have different updates each give a term.
    fn scatter(&mut self, op: &Operation, dimensions: &IndexDimensions) {
        let count = self.operands / 2;
        let arrays: Vec<_> = (0..count).chain(self.operands..self.types.len()).collect();
        let updates: Vec<_> = (count + 1..self.operands).collect();
        self.indexing(dimensions, &arrays, count, &updates, is_sum(op).then_some(true));
        for &dimension in dimensions.indexed.iter().filter(|it| dimensions.collapsed.contains(it)) {
            self.factor(arrays.iter().map(|&array| (array, dimension)), false);
        }
        self.rule.reduces_by_sum = true;
        self.rule.adds_to = is_sum(op).then_some(0);
    }

    /// What gathers and scatters share. `slices` are a gather's result or a scatter's updates. `batch` says whether the
    /// dimensions that only they and the indices have are factors, and then whether those are reduced.
    fn indexing(
        &mut self,
        dimensions: &IndexDimensions,
        arrays: &[usize],
        indices: usize,
        slices: &[usize],
        batch: Option<bool>,
    ) {
        let (Some(&array), Some(&slice)) = (arrays.first(), slices.first()) else { return };
        let all = |tensors: &[usize], dimension| {
            tensors.iter().map(|&tensor| (tensor, dimension)).collect::<Vec<_>>()
        };
        let of_indices = other_axes(self.dims(indices).len(), &[dimensions.index_vector]);
        for (own, theirs) in
            of_indices.into_iter().zip(other_axes(self.dims(slice).len(), &dimensions.window))
        {
            let shared = [vec![(indices, own)], all(slices, theirs)].concat();
            let paired = dimensions
                .indices_batching
                .iter()
                .zip(&dimensions.operand_batching)
                .find(|pair| *pair.0 == own);
            match (paired, batch) {
                (Some((_, &dimension)), _) => self.factor([shared, all(arrays, dimension)].concat(), false),
                (None, Some(is_reduced)) => self.factor(shared, is_reduced),
                (None, None) => {}
            }
        }
        let rank = self.dims(array).len();
        let windowed = other_axes(rank, &[&dimensions.collapsed[..], &dimensions.operand_batching].concat());
        for (own, &theirs) in windowed.into_iter().zip(&dimensions.window) {
            if !dimensions.indexed.contains(&own)
                && self.dims(slice).get(theirs) == Some(&self.dims(array)[own])
            {
                self.factor([all(arrays, own), all(slices, theirs)].concat(), false);
            }
        }
        if dimensions.indexed.iter().all(|&dimension| dimension < rank) {
            self.rule.indexed.clone_from(&dimensions.indexed);
        }
    }
}
