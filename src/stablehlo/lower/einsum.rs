//! `einsum` and `unary_einsum`, as sums, one `dot_general` and a transpose.

use super::precision::with_stated_precision;
use super::step::{Results, Step, one};
use crate::error::{Result, bail, ensure, error};
use crate::ir::DotDimensions;
use crate::stablehlo::expand::Array;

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
    let product =
        with_stated_precision(step, || left.dot_general(right, &dimensions, step.result()?.element))?;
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
