//! Convolutions, as one matrix product over a view of the input's windows.

use super::contraction::accumulator;
use super::phases::Phases;
use super::{DotDimensions, Tensor, WindowAxis, check_axes, check_length, pick};
use crate::error::{Result, ensure};
use crate::ir::{Element, element_count};

#[derive(Clone, Debug)]
pub struct ConvolutionDimensions {
    /// The batch axis, the spatial axes, and the feature axis.
    pub input: Vec<usize>,
    /// The spatial axes, the input feature axis, and the output feature axis.
    pub kernel: Vec<usize>,
    /// The batch axis, the spatial axes, and the feature axis.
    pub output: Vec<usize>,
    pub feature_groups: usize,
    pub batch_groups: usize,
}

impl Tensor<'_> {
    /// `window` has an entry for each spatial axis; the sizes are the kernel's, whatever it says.
    pub fn convolution(
        self,
        kernel: Self,
        dimensions: &ConvolutionDimensions,
        window: &[WindowAxis],
        element: Element,
    ) -> Result<Self> {
        let &ConvolutionDimensions { feature_groups, batch_groups, .. } = dimensions;
        let (spatial, rank) = (window.len(), window.len() + 2);
        check_length("input dimensions", self.rank(), rank)?;
        check_length("kernel dimensions", kernel.rank(), rank)?;
        check_length("output dimensions", dimensions.output.len(), rank)?;
        check_axes("output dimensions", &dimensions.output, rank)?;
        let (mut input, kernel) = (self.transpose(&dimensions.input)?, kernel.transpose(&dimensions.kernel)?);
        let (input_dims, kernel_dims) = (input.dims(), kernel.dims());
        let (taps, features, outputs) =
            (&kernel_dims[..spatial], kernel_dims[spatial], kernel_dims[spatial + 1]);
        let groups = feature_groups.max(batch_groups);
        ensure!(
            feature_groups.min(batch_groups) == 1
                && features.checked_mul(feature_groups) == Some(input_dims[rank - 1])
                && input_dims[0].is_multiple_of(batch_groups)
                && outputs.is_multiple_of(groups),
            InvalidArgument,
            "{} and its kernel {kernel_dims:?} do not divide into {feature_groups} feature groups and {batch_groups} batch groups",
            self.ty()
        );
        let (batch, outputs) = (input_dims[0] / batch_groups, outputs / groups);
        let is_depthwise = groups > 1 && outputs < 4;
        let window: Vec<_> =
            window.iter().zip(taps).map(|(axis, &size)| WindowAxis { size, ..*axis }).collect();
        let phases: Vec<_> =
            window.iter().map(|axis| if is_depthwise { Phases::WHOLE } else { Phases::of(axis) }).collect();
        let is_split = phases.iter().any(|phases| phases.count > 1);
        // The depth takes the order that the kernel has in memory, if that is the larger operand.
        let strides = kernel.layout().strides;
        let taps_are_inner = !is_depthwise
            && !is_split
            && element_count(taps) > 1
            && strides[spatial - 1] == 1
            && features > 1;
        let follows_kernel = taps_are_inner && batch * element_count(&input_dims[1..=spatial]) <= outputs;
        if features >= 4 && outputs >= 16 && input.layout().strides[rank - 1] != 1 && !follows_kernel {
            // Each element is read many times, and only neighbouring features load as vectors.
            input = input.keep()?;
        }

        // [batch, places.., features, 1, taps.., 1]
        let sliding = [&[WindowAxis::default()], &window[..], &[WindowAxis::default()]].concat();
        let windows = input.windows(self.builder.scalar(input.element(), 0.0), &sliding)?;
        let places = windows.dims()[1..=spatial].to_vec();
        let windows = windows
            .reshape(&[&[batch_groups, batch], &places[..], &[feature_groups, features], taps].concat())?;
        let after = |first: usize| (first..first + spatial).collect::<Vec<_>>();
        let order = [vec![0, spatial + 2, 1], after(2), after(spatial + 4), vec![spatial + 3]].concat();
        let mut windows = windows
            .transpose(&order)?
            .reshape(&[&[groups, batch], &places[..], taps, &[features]].concat())?;
        let reversed: Vec<_> = (0..spatial).filter(|&axis| window[axis].reversed).collect();
        let mut kernel =
            kernel.reverse(&reversed)?.reshape(&[taps, &[features, groups, outputs]].concat())?;

        let sources: Vec<_> =
            (0..rank).filter_map(|axis| dimensions.output.iter().position(|&to| to == axis)).collect();
        let result_dims = [&[batch], &places[..], &[groups * outputs]].concat();
        if is_depthwise {
            // Too few columns for a matrix product: it is a short sum, made in the result's own order.
            let dims = [&[batch], &places[..], &[groups, outputs], taps, &[features]].concat();
            let summed: Vec<_> = (spatial + 3..dims.len()).collect();
            let kept = sources.iter().flat_map(|&axis| axis..=axis + usize::from(axis == rank - 1));
            let order: Vec<_> = kept.chain(summed.iter().copied()).collect();
            let wide = accumulator([self.element(), kernel.element(), element]);
            let spread = |side: Self, axes: &[usize]| {
                Ok(side.broadcast(&dims, axes)?.transpose(&order)?.convert(wide))
            };
            let windows: Result<Self> =
                spread(windows, &[vec![spatial + 1, 0], after(1), summed.clone()].concat());
            let kernel = spread(kernel, &[&summed[..], &[spatial + 1, spatial + 2]].concat());
            return (windows? * kernel?)
                .sum(&summed)?
                .convert(element)
                .reshape(&pick(&result_dims, &sources));
        }

        if is_split {
            (windows, kernel) = (windows.windows_by_phase(&phases)?, kernel.kernel_by_phase(&phases)?);
        }
        let mut contracting = [(spatial + 2..windows.rank()).collect::<Vec<_>>(), (0..=spatial).collect()];
        if follows_kernel {
            contracting[1].rotate_right(1);
            let mut order: Vec<_> = (0..windows.rank()).collect();
            order[spatial + 2..].rotate_right(1);
            windows = windows.transpose(&order)?.keep()?;
        }
        let batching = [vec![0], vec![spatial + 1]];
        let product = windows.dot_general(kernel, &DotDimensions { batching, contracting }, element)?;
        product.interleaved(&phases, &sources, &pick(&result_dims, &sources))
    }

    /// Makes `[groups and phases, batch, places.., outputs]` into the result, by one permutation.
    fn interleaved(self, phases: &[Phases], sources: &[usize], result_dims: &[usize]) -> Result<Self> {
        let (spatial, dims) = (phases.len(), self.dims());
        let counts: Vec<_> = phases.iter().map(|phases| phases.count).collect();
        let split = [&[dims[0] / element_count(&counts)], &counts[..], &dims[1..]].concat();
        let parts = sources.iter().map(|&axis| match axis {
            0 => vec![spatial + 1],
            _ if axis <= spatial => vec![spatial + 1 + axis, axis],
            _ => vec![0, 2 * spatial + 2],
        });
        let parts: Vec<_> = parts.collect();
        let padded: Vec<_> = parts.iter().map(|axes| element_count(&pick(&split, axes))).collect();
        let whole = self.reshape(&split)?.transpose(&parts.concat())?.reshape(&padded)?;
        whole.slice(&vec![0; padded.len()], result_dims, &vec![1; padded.len()])
    }
}
