//! The first few elements of each line.
//!
//! A long line is cut into groups. Its first `k` elements lie in the `k` groups whose leaders come first,
//! so only the leaders and those groups are sorted.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ir::{Builder, Comparison, Element, Graph, ScalarOp, Tensor, other_axes, pick};

/// Below these, the extra passes cost more than the smaller sorts save.
const FEWEST_ELEMENTS: usize = 1 << 14;
const SMALLEST_GROUP: usize = 4;

/// The largest or the smallest elements along the last axis, and their `i32` indices. Of equals, the first comes first.
pub fn top_k(input: Tensor<'_>, count: usize, largest: bool) -> Result<[Tensor<'_>; 2]> {
    ensure!(input.rank() > 0, InvalidArgument, "cannot take the top of the scalar {}", input.ty());
    let (builder, element, axis) = (input.builder(), input.element(), input.rank() - 1);
    let comparison = if largest { Comparison::Gt } else { Comparison::Lt };
    let precedes = ScalarOp::Compare { comparison, total_order: element.is_float() };
    let comparator = builder.scalar_function(&[element, element, Element::I32, Element::I32], |scalars| {
        Ok(vec![builder.map(precedes, &scalars[..2])?])
    })?;
    let indices = builder.iota(Element::I32, &input.dims(), axis)?;
    let top = approx_top_k(builder, &[input, indices], axis, count, &comparator)?;
    Ok([top[0], top[1]])
}

/// The first `count` elements along the axis in the comparator's order. The answer is exact.
pub fn approx_top_k<'b>(
    builder: &'b Builder,
    inputs: &[Tensor<'b>],
    axis: usize,
    count: usize,
    comparator: &Arc<Graph>,
) -> Result<Vec<Tensor<'b>>> {
    // This checks the arguments for both ways, and is dropped if nothing reads it.
    let sorted = builder.sort(inputs, axis, comparator)?;
    let mut dims = sorted[0].dims();
    let (length, elements) = (dims[axis], sorted[0].count());
    let group = (length / count.max(1)).isqrt().next_power_of_two();
    if count == 0 || elements < FEWEST_ELEMENTS || group < SMALLEST_GROUP {
        return sorted.iter().map(|sorted| sorted.slice_axis(axis, 0..count)).collect();
    }
    let order = [other_axes(dims.len(), &[axis]), vec![axis]].concat();
    let as_lines = |input: &Tensor<'b>| input.transpose(&order)?.reshape(&[elements / length, length]);
    let lines = inputs.iter().map(as_lines).collect::<Result<Vec<_>>>()?;
    let top = first_by_groups(builder, lines, group, count, comparator)?;
    dims[axis] = count;
    top.iter().map(|top| top.reshape(&pick(&dims, &order))?.broadcast(&dims, &order)).collect()
}

/// `lines` are matrices, and their rows hold at least `count` whole groups.
fn first_by_groups<'b>(
    builder: &'b Builder,
    mut lines: Vec<Tensor<'b>>,
    group: usize,
    count: usize,
    comparator: &Graph,
) -> Result<Vec<Tensor<'b>>> {
    let (dims, columns) = (lines[0].dims(), lines.len());
    let (rows, length, groups) = (dims[0], dims[1], dims[1] / group);
    lines.push(builder.iota(Element::I32, &dims, 1)?);
    let elements: Vec<_> = lines.iter().map(|line| line.element()).collect();
    // Each element carries its column, which decides between equals.
    let precedes = |a: &[Tensor<'b>], b: &[Tensor<'b>]| -> Result<Tensor<'b>> {
        let compare = |a: &[Tensor<'b>], b: &[Tensor<'b>]| {
            let pairs: Vec<_> = a.iter().zip(b).take(columns).flat_map(|(&a, &b)| [a, b]).collect();
            builder.map_graph(comparator, &pairs).map(|results| results[0])
        };
        Ok(compare(a, b)? | (!compare(b, a)? & a[columns].lt(b[columns])))
    };
    let paired: Vec<_> = elements.iter().flat_map(|&element| [element; 2]).collect();
    let order = builder.scalar_function(&paired, |scalars| {
        let (a, b): (Vec<_>, Vec<_>) = scalars.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
        Ok(vec![precedes(&a, &b)?])
    })?;
    let first_of = |tensors: &[Tensor<'b>]| -> Result<Vec<_>> {
        builder.sort(tensors, 1, &order)?.iter().map(|sorted| sorted.slice_axis(1, 0..count)).collect()
    };

    // The column -1 marks the reduction's identity, which never leads.
    let nothing: Vec<_> = (0..=columns)
        .map(|index| builder.scalar(elements[index], if index == columns { -1.0 } else { 0.0 }))
        .collect();
    let leader = builder.scalar_function(&elements.repeat(2), |scalars| {
        let (a, b) = scalars.split_at(elements.len());
        let b_leads = a[columns].lt(0.0) | (b[columns].ge(0.0) & precedes(b, a)?);
        Ok(a.iter().zip(b).map(|(&a, &b)| b_leads.select(b, a)).collect())
    })?;
    let grouped =
        lines.iter().map(|line| line.slice_axis(1, 0..groups * group)?.reshape(&[rows, groups, group]));
    let leaders = builder.reduce(&grouped.collect::<Result<Vec<_>>>()?, &nothing, &[2], &leader)?;

    let chosen = [rows, count, group];
    let starts = (first_of(&leaders)?[columns] & -(group as f64)).broadcast(&chosen, &[0, 1])?;
    let iota = |axis| builder.iota(Element::I32, &chosen, axis);
    let positions = (iota(0)? * length as f64 + starts + iota(2)?).reshape(&[rows, count * group])?;
    let candidates = lines.iter().map(|line| {
        builder.concatenate(&[line.at_positions(positions)?, line.slice_axis(1, groups * group..length)?], 1)
    });
    Ok(first_of(&candidates.collect::<Result<Vec<_>>>()?)?[..columns].to_vec())
}
