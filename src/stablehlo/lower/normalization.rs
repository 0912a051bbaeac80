//! Batch normalization, as sums and elementwise arithmetic in 32 bits or more.

use super::step::{Results, Step, many};
use crate::error::{Result, ensure};
use crate::ir::{Element, Tensor, Unary, element_count};

pub fn inference<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (batch, [operand, scale, offset, mean, variance]) = Batch::new(step)?;
    batch.finish([batch.normalize(operand, mean, variance)? * batch.spread(scale)? + batch.spread(offset)?])
}

pub fn training<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (batch, [operand, scale, offset]) = Batch::new(step)?;
    let mean = batch.mean(operand)?;
    let centered = operand - batch.spread(mean)?;
    let variance = batch.mean(centered * centered)?;
    let output = batch.normalize(operand, mean, variance)? * batch.spread(scale)? + batch.spread(offset)?;
    batch.finish([output, mean, variance])
}

/// The gradients of the operand, the scale and the offset.
pub fn gradient<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let (batch, [operand, scale, mean, variance, incoming]) = Batch::new(step)?;
    let normalized = batch.normalize(operand, mean, variance)?;
    let weighted = incoming * normalized;
    // The mean and the variance depend on the operand too.
    let through_statistics =
        batch.spread(batch.mean(incoming)?)? + normalized * batch.spread(batch.mean(weighted)?)?;
    let of_operand =
        (incoming - through_statistics) * batch.spread(scale * batch.inverse_deviation(variance))?;
    batch.finish([of_operand, weighted.sum(&batch.other_axes)?, incoming.sum(&batch.other_axes)?])
}

/// The first operand's shape, split into its feature axis and the rest.
struct Batch {
    element: Element,
    dims: Vec<usize>,
    feature_axis: usize,
    other_axes: Vec<usize>,
    epsilon: f64,
}

impl Batch {
    /// Also gives the operands, widened.
    fn new<'b, const N: usize>(step: &Step<'_, 'b>) -> Result<(Self, [Tensor<'b>; N])> {
        let operands = step.tensors::<N>()?;
        let (element, dims) = (operands[0].element(), operands[0].dims());
        let feature_axis = step.attributes.size("feature_index")?;
        ensure!(
            element.is_float() && feature_axis < dims.len(),
            InvalidArgument,
            "expected floats with a dimension {feature_axis}, got {}",
            operands[0].ty()
        );
        let other_axes = (0..dims.len()).filter(|&axis| axis != feature_axis).collect();

        let batch =
            Self { element, dims, feature_axis, other_axes, epsilon: step.attributes.float("epsilon")? };
        Ok((batch, operands.map(|operand| operand.convert(element.widened()))))
    }

    fn spread<'b>(&self, per_feature: Tensor<'b>) -> Result<Tensor<'b>> {
        per_feature.broadcast(&self.dims, &[self.feature_axis])
    }

    fn mean<'b>(&self, tensor: Tensor<'b>) -> Result<Tensor<'b>> {
        let count = element_count(&self.other_axes.iter().map(|&axis| self.dims[axis]).collect::<Vec<_>>());
        Ok(tensor.sum(&self.other_axes)? / count as f64)
    }

    fn inverse_deviation<'b>(&self, variance: Tensor<'b>) -> Tensor<'b> {
        (variance + self.epsilon).unary(Unary::Rsqrt)
    }

    fn normalize<'b>(
        &self,
        operand: Tensor<'b>,
        mean: Tensor<'b>,
        variance: Tensor<'b>,
    ) -> Result<Tensor<'b>> {
        Ok((operand - self.spread(mean)?) * self.spread(self.inverse_deviation(variance))?)
    }

    fn finish<'b, const N: usize>(&self, results: [Tensor<'b>; N]) -> Results<'b> {
        many(results.map(|result| result.convert(self.element)))
    }
}
