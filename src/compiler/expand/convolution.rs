//! Convolutions as implicit im2col: one matrix product whose left operand is a view of the input's windows.
//!
//! A 3x3 convolution of `[8, 32, 32, 16]` to 64 features is `[8 * 32 * 32, 3 * 3 * 16] x [3 * 3 * 16, 64]`.
//! The windows are never stored. A depthwise convolution has too few columns for that, and is a sum.

use std::sync::Arc;

use super::phases::{Phases, kernel_by_phase, windows_by_phase};
use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::ir::{
    Convolution, ConvolutionDimensions, DotDimensions, Element, Graph, Node, NodeId, Op, Tensor, TensorType,
    WindowAxis, element_count, pick,
};

pub struct Im2col;

impl Rule for Im2col {
    type Match = Arc<Convolution>;

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        if let Op::Convolution(convolution) = &graph.node(id).op { Some(convolution.clone()) } else { None }
    }

    fn apply<'b>(&self, found: Self::Match, node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let input = new.tensor(node.operands[0]).transpose(&found.dimensions.input)?;
        let kernel = new.tensor(node.operands[1]).transpose(&found.dimensions.kernel)?;
        Ok(vec![convolve(&found, input, kernel, &node.types[0])?])
    }
}

/// The operands are `[batch, spatial axes.., features]` and `[taps.., features, outputs]`.
fn convolve<'b>(
    convolution: &Convolution,
    mut input: Tensor<'b>,
    kernel: Tensor<'b>,
    ty: &TensorType,
) -> Result<Tensor<'b>> {
    let Convolution { dimensions, window } = convolution;
    if input.count() == 0 || kernel.count() == 0 {
        return input.builder().full(ty.element, &ty.dims, 0.0);
    }
    let (spatial, rank, input_dims, kernel_dims) =
        (window.len(), window.len() + 2, input.dims(), kernel.dims());
    let groups = dimensions.feature_groups.max(dimensions.batch_groups);
    let (taps, features, outputs) =
        (&kernel_dims[..spatial], kernel_dims[spatial], kernel_dims[spatial + 1] / groups);
    let is_depthwise = groups > 1 && outputs < 4;
    let phases: Vec<_> =
        window.iter().map(|axis| if is_depthwise { Phases::WHOLE } else { Phases::of(axis) }).collect();
    let is_split = phases.iter().any(|phases| phases.count > 1);

    // The depth takes the order that the kernel has in memory, if that is the larger operand.
    let taps_are_inner = element_count(taps) > 1 && kernel.layout().strides[spatial - 1] == 1 && features > 1;
    let pixels = element_count(&input_dims[..=spatial]) / dimensions.batch_groups;
    let follows_kernel = taps_are_inner && !is_depthwise && !is_split && pixels <= outputs;
    if features >= 4 && outputs >= 16 && input.layout().strides[rank - 1] != 1 && !follows_kernel {
        // Each element is read many times, and only neighbouring features load as vectors.
        input = input.keep()?;
    }

    let windows = match is_depthwise {
        true => convolution.windows_without_holes(input)?,
        false => convolution.windows_of(input)?,
    };
    let mut windows = by_group(windows, dimensions)?;
    let reversed: Vec<_> = (0..spatial).filter(|&axis| window[axis].reversed).collect();
    let mut kernel = kernel.reverse(&reversed)?.reshape(&[taps, &[features, groups, outputs]].concat())?;
    // For each axis of the result, its place in `[batch, places.., features]`.
    let sources: Vec<_> =
        (0..rank).filter_map(|axis| dimensions.output.iter().position(|&to| to == axis)).collect();
    if is_depthwise {
        return depthwise(windows, kernel, window, &sources, ty);
    }
    if is_split {
        (windows, kernel) = (windows_by_phase(windows, &phases)?, kernel_by_phase(kernel, &phases)?);
    }
    let mut contracting = [(spatial + 2..windows.rank()).collect::<Vec<_>>(), (0..=spatial).collect()];
    if follows_kernel {
        contracting[1].rotate_right(1);
        let mut order: Vec<_> = (0..windows.rank()).collect();
        order[spatial + 2..].rotate_right(1);
        windows = windows.transpose(&order)?.keep()?;
    }
    let batching = [vec![0], vec![spatial + 1]];
    let product = windows.dot_general(kernel, &DotDimensions { batching, contracting }, ty.element)?;
    interleaved(product, &phases, &sources, &ty.dims)
}

/// `[groups, batch, places.., taps.., features]`.
fn by_group<'b>(windows: Tensor<'b>, dimensions: &ConvolutionDimensions) -> Result<Tensor<'b>> {
    let &ConvolutionDimensions { feature_groups, batch_groups, .. } = dimensions;
    let (spatial, dims) = (dimensions.input.len() - 2, windows.dims());
    let taps = &dims[spatial + 3..2 * spatial + 3];
    let (batch, places, features) =
        (dims[0] / batch_groups, &dims[1..=spatial], dims[spatial + 1] / feature_groups);
    let after = |first: usize| (first..first + spatial).collect::<Vec<_>>();
    windows
        .reshape(&[&[batch_groups, batch], places, &[feature_groups, features], taps].concat())?
        .transpose(&[vec![0, spatial + 2, 1], after(2), after(spatial + 4), vec![spatial + 3]].concat())?
        .reshape(&[&[batch_groups * feature_groups, batch], places, taps, &[features]].concat())
}

/// A short sum over `[taps.., features]`, made in the result's own order.
fn depthwise<'b>(
    windows: Tensor<'b>,
    kernel: Tensor<'b>,
    window: &[WindowAxis],
    sources: &[usize],
    ty: &TensorType,
) -> Result<Tensor<'b>> {
    let (spatial, kernel_dims, window_dims) = (window.len(), kernel.dims(), windows.dims());
    // [batch, places.., groups, outputs, taps.., features]
    let dims =
        [&window_dims[1..spatial + 2], &kernel_dims[spatial + 1..], &window_dims[spatial + 2..]].concat();
    let summed: Vec<_> = (spatial + 3..dims.len()).collect();
    let kept = sources.iter().flat_map(|&axis| axis..=axis + usize::from(axis == spatial + 1));
    let order: Vec<_> = kept.chain(summed.iter().copied()).collect();
    let spread = |side: Tensor<'b>, axes: &[usize]| side.broadcast(&dims, axes)?.transpose(&order);
    let windows = spread(windows, &[vec![spatial + 1], (0..=spatial).collect(), summed.clone()].concat())?;
    let kernel_axes = [&(1..=spatial).collect::<Vec<_>>(), &summed[..], &[spatial + 1, spatial + 2]].concat();
    let by_place = |taps: Tensor<'b>| spread(taps.taps_by_place(window, &dims[1..=spatial])?, &kernel_axes);
    let products = windows.convert(ty.element) * by_place(kernel)?.convert(ty.element);
    // A tap past the kernel's end must not meet an infinity.
    let exists = by_place(kernel.builder().full(Element::Bool, &kernel_dims, 1.0)?)?;
    exists.select(products, products.full_like(0.0)).sum(&summed)
}

/// Makes `[groups and phases, batch, places.., outputs]` into the result, by one permutation.
fn interleaved<'b>(
    product: Tensor<'b>,
    phases: &[Phases],
    sources: &[usize],
    result_dims: &[usize],
) -> Result<Tensor<'b>> {
    let (spatial, dims) = (phases.len(), product.dims());
    let counts: Vec<_> = phases.iter().map(|phases| phases.count).collect();
    let split = [&[dims[0] / element_count(&counts)], &counts[..], &dims[1..]].concat();
    let parts = sources.iter().map(|&axis| match axis {
        0 => vec![spatial + 1],
        _ if axis <= spatial => vec![spatial + 1 + axis, axis],
        _ => vec![0, 2 * spatial + 2],
    });
    let parts: Vec<_> = parts.collect();
    let padded: Vec<_> = parts.iter().map(|axes| element_count(&pick(&split, axes))).collect();
    let whole = product.reshape(&split)?.transpose(&parts.concat())?.reshape(&padded)?;
    whole.slice(&vec![0; padded.len()], result_dims, &vec![1; padded.len()])
}
