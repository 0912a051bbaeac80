//! Attention that no template suits is written out as a softmax and a product.

use crate::compiler::rewrite::{NewGraph, Rule};
use crate::compiler::select::{Feedback, suits_flash_attention};
use crate::error::Result;
use crate::ir::{Binary, Graph, MatmulShape, Node, NodeId, Op, Softmax, Tensor};
use crate::target::Target;

pub struct Unfuse<'a> {
    pub target: &'a Target,
    pub feedback: &'a Feedback,
}

impl Rule for Unfuse<'_> {
    type Match = (MatmulShape, Softmax);

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<Self::Match> {
        let Op::Attention { shape, softmax } = graph.node(id).op else { return None };
        (!suits_flash_attention(shape, self.target, self.feedback)).then_some((shape, softmax))
    }

    fn apply<'b>(
        &self,
        (shape, softmax): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let [logits, values, visible, factors] =
            [0, 1, 2, 3].map(|operand| new.tensor(node.operands[operand]));
        let logits =
            visible.select(logits, new.builder.scalar_bits(logits.element(), softmax.hidden_logit.into()));
        let (dims, keys) = (logits.dims(), logits.rank() - 1);
        let over_keys =
            |tensor: Tensor<'b>, op| tensor.reduce(op, &[keys])?.broadcast(&dims, &Vec::from_iter(0..keys));
        let largest = over_keys(logits, Binary::Max)?;
        let powers = (logits - largest).exp();
        let mut weights = powers / over_keys(powers, Binary::Add)? * factors;
        if softmax.zeroes_empty_rows {
            weights = weights.replace_where(largest.equal(f64::NEG_INFINITY), 0.0);
        }
        new.builder.node(Op::Matmul(shape), &[weights.convert(softmax.weights), values], node.types.clone())
    }
}
