//! Convolutions. They stay one operation until the compiler knows the target.

use std::sync::Arc;

use super::contraction::accumulator;
use super::{Tensor, WindowAxis, check_axes, check_length};
use crate::error::{Result, ensure};
use crate::ir::{Element, Op, TensorType};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub dimensions: ConvolutionDimensions,
    /// One for each spatial axis, with the kernel's sizes.
    pub window: Vec<WindowAxis>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl Convolution {
    /// `[batch, places.., features, 1, taps.., 1]` of an input that is `[batch, spatial axes.., features]`.
    pub fn windows_of<'b>(&self, input: Tensor<'b>) -> Result<Tensor<'b>> {
        input.windows(input.builder.scalar(input.element(), 0.0), &self.sliding())
    }

    /// The same with just the taps that may meet elements of a dilated input, as [`Tensor::taps_by_place`] has.
    pub fn windows_without_holes<'b>(&self, input: Tensor<'b>) -> Result<Tensor<'b>> {
        input.windows_without_holes(input.builder.scalar(input.element(), 0.0), &self.sliding())
    }

    fn sliding(&self) -> Vec<WindowAxis> {
        [&[WindowAxis::default()], &self.window[..], &[WindowAxis::default()]].concat()
    }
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
        let (input, kernel_dims) =
            (self.transpose(&dimensions.input)?, kernel.transpose(&dimensions.kernel)?.dims());
        let (input_dims, features, outputs) = (input.dims(), kernel_dims[spatial], kernel_dims[spatial + 1]);
        ensure!(
            feature_groups.min(batch_groups) == 1
                && features.checked_mul(feature_groups) == Some(input_dims[rank - 1])
                && input_dims[0].is_multiple_of(batch_groups)
                && outputs.is_multiple_of(feature_groups.max(batch_groups)),
            InvalidArgument,
            "{} and its kernel {kernel_dims:?} do not divide into {feature_groups} feature groups and {batch_groups} batch groups",
            self.ty()
        );
        let window =
            window.iter().zip(&kernel_dims).map(|(axis, &size)| WindowAxis { size, ..*axis }).collect();
        let convolution = Convolution { dimensions: dimensions.clone(), window };

        let places = convolution.windows_of(input)?.dims();
        let sizes = [&[input_dims[0] / batch_groups], &places[1..=spatial], &[outputs]].concat();
        let mut dims = vec![0; rank];
        dimensions.output.iter().zip(sizes).for_each(|(&axis, size)| dims[axis] = size);
        let sum = accumulator([self.element(), kernel.element(), element]);
        let operands = [self.before_widening_to(sum)?, kernel.before_widening_to(sum)?];
        let op = Op::Convolution(Arc::new(convolution));
        Ok(self.builder.single(op, &operands, TensorType::new(sum, &dims))?.convert(element))
    }
}
