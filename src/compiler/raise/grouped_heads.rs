//! Small products that share an operand become one, which loads that operand once.
//!
//! Grouped heads are often written with each key head repeated. With four copies, 32 products of one query
//! become 8 products of four queries.

use super::path::Path;
use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::index::Indices;
use crate::ir::{Graph, MatmulShape, Node, NodeId, Op, Tensor, TensorType};
use crate::kernels::gemm::{LEFT, RIGHT};

/// This many lines fill a tile by themselves.
const ENOUGH_LINES: usize = 32;
const MOST_COPIES: usize = 128;

pub struct ShareOperands;

impl Rule for ShareOperands {
    /// The side that neighbours in the batch share, and how many they are.
    type Match = (MatmulShape, usize, usize);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        let Op::Matmul(shape @ MatmulShape { batch, rows, columns, depth }) = node.op else { return None };
        let sides = [(RIGHT, rows, [depth, columns]), (LEFT, columns, [rows, depth])];
        sides.into_iter().filter(|&(_, lines, _)| lines < ENOUGH_LINES).find_map(|(side, _, [slow, fast])| {
            let is_repeated = |&copies: &usize| {
                let indices = Indices::default();
                let [group, outer, inner, copy] =
                    [batch / copies, slow, fast, copies].map(|size| indices.variable(size));
                let at = ((group * copies + copy) * slow + outer) * fast + inner;
                Path::new(graph, node.operands[side], at).past(|_, _| true).at.newest_variable()
                    < copy.newest_variable()
            };
            let mut counts =
                (2..=batch.min(MOST_COPIES)).rev().filter(|&copies| batch.is_multiple_of(copies));
            counts.find(is_repeated).map(|copies| (shape, side, copies))
        })
    }

    fn apply<'b>(
        &self,
        (shape, side, copies): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (MatmulShape { rows, columns, depth, .. }, batch) = (shape, shape.batch / copies);
        let [left, right] = [LEFT, RIGHT].map(|side| new.tensor(node.operands[side]));
        let one_copy = |operand: Tensor<'b>, [slow, fast]: [usize; 2]| {
            operand.reshape(&[batch, copies, slow, fast])?.take(1, 0)
        };
        if side == RIGHT {
            let op = Op::Matmul(MatmulShape { batch, rows: copies * rows, ..shape });
            return new.builder.node(op, &[left, one_copy(right, [depth, columns])?], node.types.clone());
        }
        let right = right.reshape(&[batch, copies, depth, columns])?.transpose(&[0, 2, 1, 3])?;
        let op = Op::Matmul(MatmulShape { batch, columns: copies * columns, ..shape });
        let ty = TensorType::new(node.types[0].element, &[batch, rows, copies, columns]);
        let product = new.builder.node(op, &[one_copy(left, [rows, depth])?, right], vec![ty])?[0];
        Ok(vec![product.transpose(&[0, 2, 1, 3])?])
    }
}
