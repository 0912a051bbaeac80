//! A product that is only read transposed is computed that way, so that what follows can fuse with it.
//!
//! `(a @ b).T` becomes `b.T @ a.T`.

use crate::compiler::rewrite::{NewGraph, Rule};
use crate::error::Result;
use crate::ir::{Graph, MatmulShape, Node, NodeId, Op, Tensor, Value};

pub struct FoldTransposes;

impl Rule for FoldTransposes {
    /// The product's shape and operands.
    type Match = (MatmulShape, Vec<Value>);

    fn find(&self, graph: &Graph, readers: &[usize], id: NodeId) -> Option<Self::Match> {
        let node = graph.node(id);
        let (shape, product) = (transposed_product(graph, node)?, node.operands[0].node);
        (readers[product.index()] == 1).then(|| (shape, graph.node(product).operands.clone()))
    }

    fn apply<'b>(
        &self,
        (shape, operands): Self::Match,
        node: &Node,
        new: &NewGraph<'b>,
    ) -> Result<Vec<Tensor<'b>>> {
        let MatmulShape { batch, rows, columns, depth } = shape;
        let turned =
            |side: usize, dims: [usize; 3]| new.tensor(operands[side]).reshape(&dims)?.transpose(&[0, 2, 1]);
        let swapped = [turned(1, [batch, depth, columns])?, turned(0, [batch, rows, depth])?];
        let op = Op::Matmul(MatmulShape { rows: columns, columns: rows, ..shape });
        new.builder.node(op, &swapped, node.types.clone())
    }
}

/// The shape of the product that the node swaps the rows and columns of.
fn transposed_product(graph: &Graph, node: &Node) -> Option<MatmulShape> {
    let (Op::View(view), &[source]) = (&node.op, &node.operands[..]) else { return None };
    let &Op::Matmul(shape @ MatmulShape { batch, rows, columns, .. }) = graph.op(source) else { return None };
    let expected = [(batch, rows * columns), (columns, 1), (rows, columns)];
    let axes = node.types[0].dims.iter().zip(&view.strides).map(|(&size, &stride)| (size, stride as usize));
    let long = |axis: &(usize, usize)| axis.0 > 1;
    (view.offset == 0 && rows > 1 && columns > 1 && axes.filter(long).eq(expected.into_iter().filter(long)))
        .then_some(shape)
}
