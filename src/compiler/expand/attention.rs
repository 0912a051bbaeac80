//! Attention that no template suits is written out as a softmax and a product.

use crate::compiler::rewrite::{NewGraph, Rule};
use crate::compiler::select::{Feedback, suits_flash_attention};
use crate::error::Result;
use crate::ir::{Binary, DotDimensions, Element, Graph, MatmulShape, Node, NodeId, Op, Tensor};
use crate::target::Target;

pub struct Unfuse<'a> {
    pub target: &'a Target,
    pub feedback: &'a Feedback,
}

impl Rule for Unfuse<'_> {
    type Match = (MatmulShape, Element);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let Op::Attention { shape, weights } = graph.node(id).op else { return None };
        (!suits_flash_attention(shape, self.target, self.feedback)).then_some((shape, weights))
    }

    fn apply<'b>(
        &self,
        (shape, element): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (MatmulShape { batch, rows, columns, depth }, builder) = (shape, new.builder);
        let dims = [batch, rows, depth];
        let logits = new.tensor(node.operands[0]).reshape(&dims)?;
        let lowest = builder.scalar(Element::F32, f64::NEG_INFINITY);
        let largest = builder.reduce(
            &[logits],
            &[lowest],
            &[2],
            &builder.binary_combiner(Binary::Max, Element::F32)?,
        )?;
        let powers = (logits - largest[0].broadcast(&dims, &[0, 1])?).exp();
        let weights = (powers / powers.sum(&[2])?.broadcast(&dims, &[0, 1])?).convert(element);
        let values = new.tensor(node.operands[1]).reshape(&[batch, depth, columns])?;
        let dimensions = DotDimensions { batching: [vec![0], vec![0]], contracting: [vec![2], vec![1]] };
        Ok(vec![weights.dot_general(values, &dimensions, Element::F32)?])
    }
}
