//! Winograd's convolution, which trades multiplications for passes over memory.
//!
//! A 3x3 kernel makes a tile of 4x4 results from 6x6 inputs. Both are transformed to their values at 6x6
//! points, where the convolution is 36 independent matrix products, and the products are transformed back.
//! That is 36 multiplications for the tile in place of 144, and a few times the rounding error.

mod toom_cook;

use std::sync::Arc;

use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::ir::{
    Convolution, DotDimensions, Element, Graph, MAX_ELEMENTS, Node, NodeId, Op, Precision, ScalarOp, Tensor,
    TensorType, WindowAxis, pick,
};
use crate::target::{Architecture, Cost, Target};
use toom_cook::{Algorithm, Matrix};

/// The share of the plain form's time that the estimate must be under, since the error is larger.
const WORTH_THE_ERROR: f64 = 0.8;
/// A product takes as long as if it had this many more rows, for loading its right operand.
const ROWS_TO_LOAD: usize = 8;
/// With fewer features or outputs, the transforms take as long as the products save.
const LEAST_FEATURES: usize = 48;

pub struct Winograd<'t>(pub &'t Target);

impl Rule for Winograd<'_> {
    type Match = (Arc<Convolution>, Algorithm);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        // Only an f32 product has this precision.
        let (Op::Convolution(convolution), Precision::Default) = (&node.op, node.precision) else {
            return None;
        };
        let Convolution { dimensions, window } = &**convolution;
        let [batch, height, width, outputs] = pick(&node.types[0].dims, &dimensions.output)[..] else {
            return None;
        };
        let (taps, features) = (window[0].size, graph.ty(node.operands[1]).dims[dimensions.kernel[2]]);
        let is_plain = |axis: &WindowAxis| {
            [axis.size, axis.stride, axis.base_dilation, axis.window_dilation] == [taps, 1, 1, 1]
        };
        if !window.iter().all(is_plain)
            || dimensions.feature_groups * dimensions.batch_groups > 1
            || features.min(outputs) < LEAST_FEATURES
            || graph.ty(node.operands[0]).count() == 0
            || taps < 3
        {
            return None;
        }

        let best = self.cheapest([batch, height, width, outputs], features, taps)?;
        Some((convolution.clone(), best))
    }

    fn apply<'b>(
        &self,
        (convolution, algorithm): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (Convolution { dimensions, window }, tile) = (&*convolution, algorithm.tile());
        let dims = pick(&node.types[0].dims, &dimensions.output);
        let mut input = new.tensor(node.operands[0]).transpose(&dimensions.input)?;
        if input.layout().strides[3] != 1 {
            // Only neighbouring features load as vectors.
            input = input.keep()?;
        }
        let by_tiles = |(axis, &places): (&WindowAxis, &usize)| {
            let high = axis.high + (places.next_multiple_of(tile) - places) as i64;
            WindowAxis { size: algorithm.span(), stride: tile, high, ..*axis }
        };
        let tiling = Convolution {
            window: window.iter().zip(&dims[1..]).map(by_tiles).collect(),
            dimensions: dimensions.clone(),
        };
        // [span, span, batch, tiles down, tiles across, features]
        let tiles = tiling.windows_of(input)?.take(7, 0)?.take(4, 0)?.transpose(&[4, 5, 0, 1, 2, 3])?;
        let reversed: Vec<_> = (0..2).filter(|&axis| window[axis].reversed).collect();
        let kernel = new.tensor(node.operands[1]).transpose(&dimensions.kernel)?.reverse(&reversed)?;

        let by_points = DotDimensions { batching: [vec![0, 1], vec![0, 1]], contracting: [vec![5], vec![2]] };
        let (tiles, kernel) =
            (transform(tiles, &algorithm.of_input())?, transform(kernel, &algorithm.of_kernel())?);
        let results =
            transform(tiles.dot_general(kernel, &by_points, Element::F32)?, &algorithm.of_result())?;
        let whole = [dims[0], dims[1].next_multiple_of(tile), dims[2].next_multiple_of(tile), dims[3]];
        let results =
            results.transpose(&[2, 3, 0, 4, 1, 5])?.reshape(&whole)?.slice(&[0; 4], &dims, &[1; 4])?;
        Ok(vec![results.broadcast(&node.types[0].dims, &dimensions.output)?])
    }
}

impl Winograd<'_> {
    /// For a result of these dimensions. `None` where the plain form is nearly as fast.
    fn cheapest(
        &self,
        [batch, height, width, outputs]: [usize; 4],
        features: usize,
        taps: usize,
    ) -> Option<Algorithm> {
        let costs = &self.0.costs;
        // A CPU driver's products of these shapes reach half of its best rate.
        let operations = if costs.architecture == Architecture::Cpu { 4 } else { 2 };
        let multiplying = |count: usize, rows: usize| {
            costs.operations(operations, Element::F32)
                * (count as f64 * (rows + ROWS_TO_LOAD) as f64 * (features * outputs) as f64)
        };
        let pixels = batch * height * width;
        let cost = |algorithm: Algorithm| -> Option<Cost> {
            let (points, tile) = (algorithm.span().pow(2), algorithm.tile());
            let tiles = batch * height.div_ceil(tile) * width.div_ceil(tile);
            let transformed =
                (tiles * (features + outputs)).checked_add(features * outputs)?.checked_mul(points)?;
            // Each is written and read, and so is the result once more, to put it in order.
            let moved = 2 * transformed + taps * taps * features * outputs + 2 * pixels * outputs;
            (transformed <= MAX_ELEMENTS / 8)
                .then(|| multiplying(points, tiles) + costs.bytes(4 * moved as u64) + costs.dispatch() * 3.0)
        };
        // A thread transforms a whole tile in its registers.
        let algorithms =
            Algorithm::all_for(taps).filter(|it| 2 * it.span().pow(2) <= costs.thread_registers as usize);
        let (best, cost) =
            algorithms.filter_map(|it| Some((it, cost(it)?))).min_by_key(|it| it.1.nanoseconds())?;
        (cost < multiplying(taps * taps, pixels) * WORTH_THE_ERROR).then_some(best)
    }
}

/// Multiplies each of the first two axes by the matrix.
fn transform<'b>(tensor: Tensor<'b>, matrix: &Matrix) -> Result<Tensor<'b>> {
    let (builder, size) = (tensor.builder(), matrix[0].len());
    let dot = |weights: &[f64], values: &[Tensor<'b>]| {
        let mut terms: Vec<_> = weights.iter().zip(values).filter(|term| *term.0 != 0.0).collect();
        // A first weight of one needs no multiplication.
        terms.sort_by_key(|term| *term.0 != 1.0);
        terms[1..].iter().try_fold(*terms[0].1 * *terms[0].0, |total, &(&weight, &value)| {
            builder.map(ScalarOp::Fma, &[value, builder.scalar(Element::F32, weight), total])
        })
    };
    // Multiplies each row, and transposes.
    let pass = |values: &[Tensor<'b>]| -> Result<Vec<_>> {
        matrix.iter().flat_map(|weights| values.chunks(size).map(|row| dot(weights, row))).collect()
    };
    let function =
        builder.scalar_function(&vec![Element::F32; size * size], |square| pass(&pass(square)?))?;
    let ty = TensorType::new(Element::F32, &[&[matrix.len(); 2], &tensor.dims()[2..]].concat());
    Ok(builder.node(
        Op::MapColumns { rows: size * size, function },
        &[tensor.convert(Element::F32)],
        vec![ty],
    )?[0])
}
