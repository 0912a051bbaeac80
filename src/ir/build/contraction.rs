//! General dot products and convolutions, both as one matrix product over views of their operands.

use super::{Tensor, WindowAxis, check_axes, check_length, other_axes, pick};
use crate::error::{Result, ensure};
use crate::ir::{Element, MatmulShape, Op, TensorType, element_count};

/// Each pair holds the left operand's axes and then the right's.
#[derive(Clone, Debug, Default)]
pub struct DotDimensions {
    pub batching: [Vec<usize>; 2],
    pub contracting: [Vec<usize>; 2],
}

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
    /// The operands may have any real element types. Narrow ones accumulate in 32 bits.
    pub fn dot_general(self, right: Self, dimensions: &DotDimensions, element: Element) -> Result<Self> {
        let DotDimensions { batching, contracting } = dimensions;
        let (left_dims, right_dims) = (self.dims(), right.dims());
        let free = |side: usize, rank: usize| {
            let named = [&batching[side][..], &contracting[side]].concat();
            check_axes("batching and contracting dimensions", &named, rank).map(|()| other_axes(rank, &named))
        };
        let (row_axes, column_axes) = (free(0, left_dims.len())?, free(1, right_dims.len())?);
        for [left_axes, right_axes] in [batching, contracting] {
            ensure!(
                pick(&left_dims, left_axes) == pick(&right_dims, right_axes),
                InvalidArgument,
                "dimensions {left_axes:?} of {} differ from dimensions {right_axes:?} of {}",
                self.ty(),
                right.ty()
            );
        }
        let [batch, rows, depth] =
            [&batching[0], &row_axes, &contracting[0]].map(|axes| pick(&left_dims, axes));
        let columns = pick(&right_dims, &column_axes);
        let dims = [&batch[..], &rows, &columns].concat();
        let [batch, rows, columns, depth] = [batch, rows, columns, depth].map(|dims| element_count(&dims));
        if depth == 0 || dims.contains(&0) {
            return self.builder.full(element, &dims, 0.0);
        }

        let wide = accumulator([self.element(), right.element(), element]);
        let left = self.convert(wide).transpose(&[&batching[0][..], &row_axes, &contracting[0]].concat())?;
        let right =
            right.convert(wide).transpose(&[&batching[1][..], &contracting[1], &column_axes].concat())?;
        let product = if depth == 1 {
            let spread =
                |side: Self, dims: [usize; 3]| side.reshape(&dims)?.broadcast_to(&[batch, rows, columns]);
            spread(left, [batch, rows, 1])? * spread(right, [batch, 1, columns])?
        } else if rows == 1 && columns == 1 {
            (left.reshape(&[batch, depth])? * right.reshape(&[batch, depth])?).sum(&[1])?
        } else {
            let shape = MatmulShape { batch, rows, columns, depth };
            self.builder.single(Op::Matmul(shape), &[left, right], TensorType::new(wide, &dims))?
        };
        Ok(product.reshape(&dims)?.convert(element))
    }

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
        if features >= 4 && outputs >= 16 && input.layout().strides[rank - 1] != 1 {
            // Each element is read many times, and only neighbouring features load as vectors.
            input = input.keep()?;
        }

        // [batch, places.., features, 1, taps.., 1]
        let sliding = window.iter().zip(taps).map(|(axis, &size)| WindowAxis { size, ..*axis });
        let sliding: Vec<_> =
            [WindowAxis::default()].into_iter().chain(sliding).chain([WindowAxis::default()]).collect();
        let windows = input.windows(self.builder.scalar(input.element(), 0.0), &sliding)?;
        let places = windows.dims()[1..=spatial].to_vec();
        let windows = windows
            .reshape(&[&[batch_groups, batch], &places[..], &[feature_groups, features], taps].concat())?;
        let after = |first: usize| (first..first + spatial).collect::<Vec<_>>();
        let order = [vec![0, spatial + 2, 1], after(2), after(spatial + 4), vec![spatial + 3]].concat();
        let windows = windows
            .transpose(&order)?
            .reshape(&[&[groups, batch], &places[..], taps, &[features]].concat())?;
        let reversed: Vec<_> = (0..spatial).filter(|&axis| window[axis].reversed).collect();
        let kernel = kernel.reverse(&reversed)?.reshape(&[taps, &[features, groups, outputs]].concat())?;

        // [batch, places.., groups, outputs]
        let grouped = if groups > 1 && outputs < 4 {
            // Too few columns for a matrix product: a depthwise convolution is a short sum.
            let dims = [&[batch], &places[..], &[groups, outputs], taps, &[features]].concat();
            let summed: Vec<_> = (spatial + 3..dims.len()).collect();
            let wide = accumulator([self.element(), kernel.element(), element]);
            let windows =
                windows.broadcast(&dims, &[vec![spatial + 1, 0], after(1), summed.clone()].concat())?;
            let kernel = kernel.broadcast(&dims, &[&summed[..], &[spatial + 1, spatial + 2]].concat())?;
            (windows.convert(wide) * kernel.convert(wide)).sum(&summed)?.convert(element)
        } else {
            let contracting = [(spatial + 2..windows.rank()).collect(), (0..=spatial).collect()];
            let product = windows.dot_general(
                kernel,
                &DotDimensions { batching: [vec![0], vec![spatial + 1]], contracting },
                element,
            )?;
            product.transpose(&[vec![1], after(2), vec![0, spatial + 2]].concat())?
        };
        let result = grouped.reshape(&[&[batch], &places[..], &[groups * outputs]].concat())?;
        let source_of = |axis| dimensions.output.iter().position(|&to| to == axis).unwrap_or(axis);
        result.transpose(&(0..rank).map(source_of).collect::<Vec<_>>())
    }
}

fn accumulator(elements: [Element; 3]) -> Element {
    match elements {
        _ if elements.contains(&Element::F64) => Element::F64,
        _ if elements.iter().any(|element| element.is_float()) => Element::F32,
        [.., result] if result.bits() == 64 => Element::I64,
        _ => Element::I32,
    }
}
