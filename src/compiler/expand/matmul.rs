//! Matrix products get operands that load as vectors, and a depth that leaves no part of the device idle.

use super::{Rules, cut_into_parts};
use crate::compiler::select::is_tiled;
use crate::error::Result;
use crate::index::access::load_costs;
use crate::ir::{Graph, MatmulShape, Node, Op, Tensor, TensorType, Value};
use crate::target::Family;

/// Keeps a thread's loop under the strictest driver's limit.
const DEEPEST: usize = 1 << 16;
/// How often an element must be used before copying it to a better layout pays.
const REUSE_TO_REPACK: usize = 48;

impl<'b> Rules<'b> {
    pub fn matmul(
        &self,
        graph: &Graph,
        node: &Node,
        operands: &[Tensor<'b>],
        shape: MatmulShape,
    ) -> Result<Tensor<'b>> {
        let MatmulShape { batch, rows, columns, depth } = shape;
        let (parts, piece) = match self.depth_parts(shape) {
            1 => (1, depth),
            parts => cut_into_parts(depth, parts),
        };
        let awkward = |side: usize, dims: [usize; 2], reuse: usize| {
            is_tiled(shape) && reuse >= REUSE_TO_REPACK && loads_as_scalars(graph, node.operands[side], dims)
        };
        let repack = [awkward(0, [rows, depth], columns), awkward(1, [depth, columns], rows)];
        if parts == 1 && repack == [false; 2] {
            return Ok(self.builder.node(node.op.clone(), operands, node.types.clone())?[0]);
        }

        // Whole quads along the depth; the right operand needs them only when its columns are odd.
        let right_along_depth = repack[1] && !columns.is_multiple_of(4);
        let piece = if repack[0] || right_along_depth { piece.next_multiple_of(4) } else { piece };
        let zero = self.builder.scalar(node.types[0].element, 0.0);
        let padded = |side: usize, dims: &[usize], axis: usize| {
            operands[side].reshape(dims)?.pad_axis(zero, axis, 0, (parts * piece - depth) as i64)
        };
        let mut left = padded(0, &[batch, rows, depth], 2)?;
        let mut right = padded(1, &[batch, depth, columns], 1)?;
        if repack[0] {
            left = left.keep()?;
        }
        if repack[1] {
            let order = if right_along_depth { [0, 2, 1] } else { [0, 1, 2] };
            right = right.transpose(&order)?.keep()?.transpose(&order)?;
        }
        let left = left.reshape(&[batch, rows, parts, piece])?.transpose(&[0, 2, 1, 3])?;
        let op = Op::Matmul(MatmulShape { batch: batch * parts, depth: piece, ..shape });
        let ty = TensorType::new(zero.element(), &[batch, parts, rows * columns]);
        let partial = self.builder.node(op, &[left, right], vec![ty])?[0];
        if parts == 1 { Ok(partial) } else { partial.sum(&[1]) }
    }

    fn depth_parts(&self, shape: MatmulShape) -> usize {
        let outputs = shape.batch * shape.rows * shape.columns;
        let (threads, least_piece) = match (self.target.family, is_tiled(shape)) {
            (Family::Gpu, true) => (outputs / 16, 256),
            // A team already shares out the depth.
            (Family::Gpu, false) => (outputs * 8, 2048),
            (Family::Cpu, true) => (outputs / 128, 1024),
            (Family::Cpu, false) => (outputs / 4, 4096),
        };
        let to_fill = (self.threads_to_fill() / (2 * threads.max(1))).min(shape.depth / least_piece).min(64);
        to_fill.max(shape.depth.div_ceil(DEEPEST))
    }
}

/// Whether no four neighbours load as one vector, though a copy would be no larger than what they load from.
fn loads_as_scalars(graph: &Graph, operand: Value, dims: [usize; 2]) -> bool {
    let moves = |value: Value| matches!(graph.op(value), Op::View(_) | Op::Pad { .. });
    let mut source = operand;
    while moves(source) {
        source = graph.node(source.node).operands[0];
    }
    let costs = load_costs(graph, operand, dims, &|value| value == source);
    costs.iter().all(|&cost| cost > 2) && graph.ty(operand).count() <= graph.ty(source).count()
}
