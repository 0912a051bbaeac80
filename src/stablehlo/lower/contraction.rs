//! Dot products and convolutions.

use super::precision::{Algorithm, as_asked};
use super::reduction::window;
use super::step::{Results, Step, known_integers, one};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{ConvolutionDimensions, DotDimensions, RaggedDimensions, WindowAxis};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::expand::Array;

pub fn dot<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([left, right], dimensions, element) =
        (step.arrays()?, dot_dimensions(step)?, step.result()?.element);
    let are_floats = [left, right].iter().all(|operand| operand.ty().element.is_float());
    as_asked(step, || match Algorithm::of(step.attributes).filter(|_| are_floats) {
        Some(algorithm) => {
            one(Array::from(algorithm.multiply([left.re, right.re], &dimensions)?).convert(element))
        }
        None => one(left.dot_general(right, &dimensions, element)?),
    })
}

/// Of a `dot` or a `dot_general`.
pub fn dot_dimensions(step: &Step<'_, '_>) -> Result<DotDimensions> {
    let ([left, _], fields) = (step.arrays()?, step.attributes.fields("dot_dimension_numbers")?);
    if &*step.op.name == "stablehlo.dot" {
        let contracting = [vec![left.re.rank().saturating_sub(1)], vec![0]];
        return Ok(DotDimensions { contracting, ..Default::default() });
    }
    Ok(DotDimensions {
        batching: [fields.sizes("lhs_batching_dimensions")?, fields.sizes("rhs_batching_dimensions")?],
        contracting: [
            fields.sizes("lhs_contracting_dimensions")?,
            fields.sizes("rhs_contracting_dimensions")?,
        ],
    })
}

pub fn ragged_dot<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([left, right, sizes], dimensions) = (step.arrays()?, ragged_dimensions(step.attributes)?);
    let sizes = sizes.expect_real()?;
    one(left.bilinear(right, step.result()?.element, |left, right, element| {
        as_asked(step, || left.ragged_dot(right, sizes, &dimensions, element))
    })?)
}

fn ragged_dimensions(attributes: &Attributes) -> Result<RaggedDimensions> {
    const NAME: &str = "ragged_dot_dimension_numbers";
    let names = [
        "lhs_batching_dimensions",
        "rhs_batching_dimensions",
        "lhs_contracting_dimensions",
        "rhs_contracting_dimensions",
        "lhs_ragged_dimensions",
        "rhs_group_dimensions",
    ];
    // A composite has the lists in that order, without their names.
    let fields = match attributes.get(NAME) {
        Some(Attribute::List(lists)) => {
            &Attributes(names.map(Into::into).into_iter().zip(lists.clone()).collect())
        }
        _ => attributes.fields(NAME)?,
    };
    let list = |number: usize| fields.sizes(names[number]);
    let (&[ragged], group @ ([] | [_])) = (&list(4)?[..], &list(5)?[..]) else {
        bail!(InvalidArgument, "expected one ragged dimension, and at most one group dimension")
    };
    let dot = DotDimensions { batching: [list(0)?, list(1)?], contracting: [list(2)?, list(3)?] };
    Ok(RaggedDimensions { dot, ragged, group: group.first().copied() })
}

pub fn convolution<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ((dimensions, window), ([input, kernel], _)) = (convolution_geometry(step)?, step.leading()?);
    one(input.bilinear(kernel, step.result()?.element, |input, kernel, element| {
        as_asked(step, || input.convolution(kernel, &dimensions, &window, element))
    })?)
}

/// Of a `convolution` or a `dynamic_conv`.
pub fn convolution_geometry(step: &Step<'_, '_>) -> Result<(ConvolutionDimensions, Vec<WindowAxis>)> {
    let padding = match &*step.op.name {
        "stablehlo.dynamic_conv" => known_integers(step.arrays::<3>()?[2])?,
        _ => step.arrays::<2>().and_then(|_| step.attributes.integers("padding"))?,
    };
    let fields = step.attributes.fields("dimension_numbers")?;
    let (axis, axes) = (|name| fields.size_or(name, 0).map(|axis| vec![axis]), |name| fields.sizes(name));
    let spatial = axes("kernel_spatial_dimensions")?;
    let window =
        window(step.attributes, &vec![1; spatial.len()], ["lhs_dilation", "rhs_dilation"], &padding)?;
    let dimensions = ConvolutionDimensions {
        input: [
            axis("input_batch_dimension")?,
            axes("input_spatial_dimensions")?,
            axis("input_feature_dimension")?,
        ]
        .concat(),
        kernel: [spatial, axis("kernel_input_feature_dimension")?, axis("kernel_output_feature_dimension")?]
            .concat(),
        output: [
            axis("output_batch_dimension")?,
            axes("output_spatial_dimensions")?,
            axis("output_feature_dimension")?,
        ]
        .concat(),
        feature_groups: step.attributes.size_or("feature_group_count", 1)?,
        batch_groups: step.attributes.size_or("batch_group_count", 1)?,
    };
    Ok((dimensions, window))
}

pub fn einsum<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([left, right], (inputs, output)) = (step.arrays()?, einsum_labels(step)?);
    let [left_labels, right_labels] = &inputs[..] else {
        bail!(InvalidArgument, "the formula must have two inputs")
    };
    let (left, left_labels) = sum_others(left, left_labels, &[&right_labels[..], &output].concat())?;
    let (right, right_labels) = sum_others(right, right_labels, &[&left_labels[..], &output].concat())?;
    let (shared, left_only): (Vec<_>, Vec<_>) =
        left_labels.iter().partition(|label| right_labels.contains(label));
    let (batch, summed): (Vec<_>, Vec<_>) = shared.iter().partition(|label| output.contains(label));
    let right_only = right_labels.iter().copied().filter(|label| !shared.contains(label)).collect();
    let dimensions = DotDimensions {
        batching: [axes_of(&left_labels, &batch)?, axes_of(&right_labels, &batch)?],
        contracting: [axes_of(&left_labels, &summed)?, axes_of(&right_labels, &summed)?],
    };
    let product = as_asked(step, || left.dot_general(right, &dimensions, step.result()?.element))?;
    let order = axes_of(&[batch, left_only, right_only].concat(), &output)?;
    one(product.map_parts(|part| part.transpose(&order))?)
}

pub fn unary_einsum<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([operand], (inputs, output)) = (step.arrays()?, einsum_labels(step)?);
    let [labels] = &inputs[..] else { bail!(InvalidArgument, "the formula must have one input") };
    let (summed, labels) = sum_others(operand, labels, &output)?;
    let order = axes_of(&labels, &output)?;
    one(summed.map_parts(|part| part.transpose(&order))?)
}

/// The labels of each input and of the output, from a formula such as `ij,jk->ik`.
fn einsum_labels(step: &Step<'_, '_>) -> Result<(Vec<Vec<char>>, Vec<char>)> {
    let formula = step.attributes.text("einsum_config")?;
    let labels = |term: &str| {
        let labels: Vec<_> = term.trim().chars().collect();
        let is_new =
            |(index, label): (usize, &char)| label.is_ascii_alphabetic() && !labels[..index].contains(label);
        let simple = labels.iter().enumerate().all(is_new);
        ensure!(simple, Unimplemented, "each term of `{formula:.100}` must be distinct letters");
        Ok(labels)
    };
    let Some((inputs, output)) = formula.split_once("->") else {
        bail!(Unimplemented, "the formula needs a `->`")
    };
    Ok((inputs.split(',').map(labels).collect::<Result<_>>()?, labels(output)?))
}

/// Sums over the axes whose labels are not needed, and gives the labels that are left.
fn sum_others<'b>(operand: Array<'b>, labels: &[char], needed: &[char]) -> Result<(Array<'b>, Vec<char>)> {
    ensure!(labels.len() == operand.re.rank(), InvalidArgument, "the formula does not fit {}", operand.ty());
    let (kept, others): (Vec<_>, Vec<_>) = labels.iter().partition(|label| needed.contains(label));
    Ok((if others.is_empty() { operand } else { operand.sum(&axes_of(labels, &others)?)? }, kept))
}

fn axes_of(labels: &[char], wanted: &[char]) -> Result<Vec<usize>> {
    let axis = |wanted| {
        let found = labels.iter().position(|label| label == wanted);
        found.ok_or_else(|| error!(InvalidArgument, "no input has the label `{wanted}`"))
    };
    wanted.iter().map(axis).collect()
}
