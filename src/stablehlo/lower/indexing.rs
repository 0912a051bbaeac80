//! Reads and writes at indices that are known only at run time.

use super::collective::ShardIndices;
use super::reduction::{combiner, promote};
use super::step::{Results, Step, known_sizes, many, one, real, size_depends_on_data};
use crate::error::{Result, ensure, error};
use crate::ir::{IndexDimensions, Tensor, UNKNOWN_SIZE};
use crate::stablehlo::attribute::Attributes;
use crate::stablehlo::expand::Array;

// The names of the lists in an `IndexDimensions`.
pub const GATHER: [&str; 5] = [
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
];
pub const SCATTER: [&str; 5] = [
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
];

pub fn dynamic_slice<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([operand], starts) = step.leading()?;
    let (starts, sizes) = (real(&starts)?, step.attributes.sizes("slice_sizes")?);
    one(operand.map_parts(|part| part.dynamic_slice(&starts, &sizes))?)
}

pub fn dynamic_update_slice<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (operand_and_update, starts) = step.leading::<2>()?;
    let starts = real(&starts)?;
    one(Array::zip_parts(&operand_and_update, |parts| parts[0].dynamic_update_slice(parts[1], &starts))?)
}

/// It may start anywhere, as long as the distance to its limit is known.
pub fn real_dynamic_slice<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand, starts, limits, strides] = step.arrays()?;
    let (starts, limits, strides) = (starts.expect_real()?, limits.expect_real()?, known_sizes(strides)?);
    let mut dims = step.result()?.dims.clone();
    let are_lists = [starts.dims(), limits.dims(), vec![strides.len()]].iter().all(|it| *it == [dims.len()]);
    ensure!(
        are_lists && !strides.contains(&0),
        InvalidArgument,
        "expected {} starts, limits and positive strides",
        dims.len()
    );
    for (axis, size) in dims.iter_mut().enumerate().filter(|(_, size)| **size == UNKNOWN_SIZE) {
        *size = slice_span(operand, [starts, limits], axis)?.div_ceil(strides[axis]);
    }
    let starts = (0..dims.len()).map(|axis| starts.take(0, axis)).collect::<Result<Vec<_>>>()?;
    let span = |(&size, &stride): (&usize, &usize)| {
        size.checked_sub(1).map_or(0, |gaps| gaps.saturating_mul(stride).saturating_add(1))
    };
    let spans: Vec<_> = dims.iter().zip(&strides).map(span).collect();
    one(operand.map_parts(|part| {
        part.dynamic_slice(&starts, &spans)?.slice(&vec![0; dims.len()], &spans, &strides)
    })?)
}

fn slice_span(operand: Array<'_>, [starts, limits]: [Tensor<'_>; 2], axis: usize) -> Result<usize> {
    let span = limits.excess_over(starts, axis).ok_or_else(size_depends_on_data)?;
    // A start that is known only at run time is clamped then.
    let start = starts.take(0, axis)?.as_integers().map_or(0, |start| start[0]);
    let size = operand.dims().get(axis).map_or(0, |&size| size as i128);
    usize::try_from(span).ok().filter(|_| start >= 0 && start + span <= size).ok_or_else(|| {
        error!(
            InvalidArgument,
            "cannot slice [{start}:{}] from dimension {axis} of {}",
            start + span,
            operand.ty()
        )
    })
}

pub fn gather<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dimensions = index_dimensions(step.attributes.fields("dimension_numbers")?, GATHER)?;
    let ([operand, indices], sizes) = (step.arrays()?, step.attributes.sizes("slice_sizes")?);
    let Some(shard) = ShardIndices::of(step, &operand.dims(), indices.expect_real()?, &dimensions)? else {
        return gathered([operand, indices], &dimensions, &sizes);
    };
    one(operand.map_parts(|part| shard.gather(part, &dimensions, &sizes))?)
}

pub fn dynamic_gather<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let dimensions = index_dimensions(step.attributes.fields("dimension_numbers")?, GATHER)?;
    let [operand, indices, sizes] = step.arrays()?;
    gathered([operand, indices], &dimensions, &known_sizes(sizes)?)
}

/// Replaces one axis by the axes of the indices, less the batch axes that both have in front.
pub fn index_select<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [operand, indices] = step.arrays()?;
    let (mut sizes, index_rank) = (operand.dims(), indices.re.rank());
    let axis = wrapped_axis(step.attributes.integer("dim")?, sizes.len());
    let batch = wrapped_axis(step.attributes.integer("batch_dims")?, index_rank);
    ensure!(
        axis < sizes.len() && batch <= axis.min(index_rank),
        InvalidArgument,
        "`dim` or `batch_dims` is out of range for {}",
        operand.ty()
    );
    let after = axis + index_rank - batch;
    let dimensions = IndexDimensions {
        window: (batch..axis).chain(after..after + sizes.len() - axis - 1).collect(),
        collapsed: vec![axis],
        operand_batching: (0..batch).collect(),
        indices_batching: (0..batch).collect(),
        indexed: vec![axis],
        index_vector: index_rank,
    };
    sizes[..batch].fill(1);
    sizes[axis] = 1;
    gathered([operand, indices], &dimensions, &sizes)
}

/// A negative axis counts from the end. One that is still out of range stays so.
pub fn wrapped_axis(axis: i64, rank: usize) -> usize {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).unwrap_or(usize::MAX)
}

fn gathered<'b>(
    [operand, indices]: [Array<'b>; 2],
    dimensions: &IndexDimensions,
    sizes: &[usize],
) -> Results<'b> {
    let indices = indices.expect_real()?;
    one(operand.map_parts(|part| part.gather(indices, dimensions, sizes))?)
}

pub fn scatter<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (operands, [body]) = (step.all_arrays()?, step.regions()?);
    let count = operands.len() / 2;
    ensure!(
        operands.len() % 2 == 1,
        InvalidArgument,
        "expected inputs, indices and as many updates as inputs"
    );
    let (targets, updates) =
        (promote(step, body, &step.operands[..count])?, promote(step, body, &step.operands[count + 1..])?);
    let dimensions = index_dimensions(step.attributes.fields("scatter_dimension_numbers")?, SCATTER)?;
    let indices = operands[count].expect_real()?;
    let shard = ShardIndices::of(step, &operands[0].dims(), indices, &dimensions)?;
    let results = step.builder.scatter(
        &Array::flatten(&targets),
        shard.map_or(indices, |shard| shard.for_scatter()),
        &Array::flatten(&updates),
        &dimensions,
        step.attributes.flag("unique_indices")?,
        &combiner(step, body, &targets)?,
    )?;
    many(Array::regroup(&results, &targets))
}

pub fn index_dimensions(fields: &Attributes, names: [&str; 5]) -> Result<IndexDimensions> {
    let [window, collapsed, operand_batching, indices_batching, indexed] =
        names.map(|name| fields.sizes(name));
    Ok(IndexDimensions {
        window: window?,
        collapsed: collapsed?,
        operand_batching: operand_batching?,
        indices_batching: indices_batching?,
        indexed: indexed?,
        index_vector: fields.size_or("index_vector_dim", 0)?,
    })
}
