//! Dot products and convolutions.

use super::precision::{Algorithm, with_stated_precision};
use super::reduction::window;
use super::step::{Results, Step, known_integers, one};
use crate::error::{Result, bail};
use crate::ir::{ConvolutionDimensions, DotDimensions, RaggedDimensions, WindowAxis};
use crate::stablehlo::attribute::{Attribute, Attributes};
use crate::stablehlo::expand::Array;

pub fn dot<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let ([left, right], dimensions, element) =
        (step.arrays()?, dot_dimensions(step)?, step.result()?.element);
    let are_floats = [left, right].iter().all(|operand| operand.ty().element.is_float());
    let algorithm = Algorithm::of(step.attributes)?.filter(|_| are_floats);
    with_stated_precision(step, || match algorithm {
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
        with_stated_precision(step, || left.ragged_dot(right, sizes, &dimensions, element))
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
        with_stated_precision(step, || input.convolution(kernel, &dimensions, &window, element))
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
