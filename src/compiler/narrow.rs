//! Rounds the operands of f32 products to the type that the setting `f32_products` allows.
//!
//! It does so only where the program left the precision open, and the product then gets the matrix units.

use std::borrow::Cow;

use super::rewrite::{NewGraph, Rule, rewrite};
use super::select::is_tiled;
use crate::error::Result;
use crate::ir::{Element, Graph, MatmulShape, Node, NodeId, Op, Precision, Tensor};
use crate::target::{Family, Target};

pub fn narrow<'g>(graph: &'g Graph, target: &Target) -> Result<Cow<'g, Graph>> {
    let has_units = target.capabilities.matrix_unit(target.f32_products).is_some()
        && target.family == Family::Gpu
        && !target.quirks.slow_matrix_units;
    let graph = Cow::Borrowed(graph);
    if has_units { rewrite(graph, &RoundOperands(target.f32_products)) } else { Ok(graph) }
}

struct RoundOperands(Element);

impl Rule for RoundOperands {
    type Match = ();

    fn find(&self, graph: &Graph, _: &[usize], id: NodeId) -> Option<()> {
        let node = graph.node(id);
        (node.precision == Precision::Default && is_tiled(shape_of(graph, node)?)).then_some(())
    }

    fn apply<'b>(&self, (): (), node: &Node, new: &NewGraph<'b>) -> Result<Vec<Tensor<'b>>> {
        let operands: Vec<_> = node.operands.iter().map(|&it| new.tensor(it).convert(self.0)).collect();
        new.builder.node(node.op.clone(), &operands, node.types.clone())
    }
}

/// For a convolution, that of the matrix product which it becomes.
fn shape_of(graph: &Graph, node: &Node) -> Option<MatmulShape> {
    match &node.op {
        Op::Matmul(shape) => Some(*shape),
        Op::Convolution(convolution) => {
            let (dimensions, kernel) = (&convolution.dimensions, graph.ty(node.operands[1]));
            let batch = dimensions.feature_groups.max(dimensions.batch_groups);
            let outputs = kernel.dims[*dimensions.kernel.last()?];
            let [rows, depth] = [&node.types[0], kernel].map(|ty| ty.count() / outputs);
            Some(MatmulShape { batch, rows, columns: outputs / batch, depth })
        }
        _ => None,
    }
}
