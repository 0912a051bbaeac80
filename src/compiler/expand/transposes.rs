//! A product that is only read transposed is computed that way, so that what follows can fuse with it.

use crate::error::Result;
use crate::ir::{Builder, Graph, MatmulShape, Node, Op, Tensor};

/// The new graph, if there is anything to change.
pub fn fold_transposes(graph: &Graph) -> Result<Option<Graph>> {
    let readers = graph.reader_counts();
    let foldable =
        |node: &Node| transposed_product(graph, node).filter(|_| readers[node.operands[0].node.index()] == 1);
    if graph.nodes().all(|(_, node)| foldable(node).is_none()) {
        return Ok(None);
    }
    let builder = Builder::default();
    let folded = super::rebuild(&builder, graph, |node, renamed| {
        let Some(shape @ MatmulShape { batch, rows, columns, depth }) = foldable(node) else {
            return builder.node(node.op.clone(), &renamed(&node.operands), node.types.clone());
        };
        let operands: Vec<Tensor<'_>> = renamed(&graph.node(node.operands[0].node).operands);
        let turned = |side: usize, dims: [usize; 3]| operands[side].reshape(&dims)?.transpose(&[0, 2, 1]);
        let swapped = [turned(1, [batch, depth, columns])?, turned(0, [batch, rows, depth])?];
        builder.node(
            Op::Matmul(MatmulShape { rows: columns, columns: rows, ..shape }),
            &swapped,
            node.types.clone(),
        )
    });
    folded.map(Some)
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
