//! Copies an operand whose neighbours lie apart, such as `a[::4, ::4]`, so that the product loads it as
//! quads. The copy keeps the operand's type, and pads the depth with zeros.

use super::{Arrangement, Product};
use crate::index::Index;
use crate::ir::{Graph, TensorType};
use crate::kernels::Scratch;
use crate::kernels::emitter::Emitter;

pub(super) fn padded_depth(depth: usize) -> usize {
    depth.next_multiple_of(4)
}

pub fn packed_type(graph: &Graph, arrangement: Arrangement, side: usize) -> TensorType {
    let (shape, operand) = (arrangement.product.shape(graph), arrangement.product.operands(graph)[side]);
    let (lines, depth) = (shape.lines()[side], padded_depth(shape.depth));
    let [slow, fast] = if arrangement.operands[side].along_depth { [lines, depth] } else { [depth, lines] };
    TensorType::new(graph.ty(operand).element, &[shape.batch, slow, fast])
}

pub(in crate::kernels) fn emit<'t>(emitter: &Emitter<'t, '_>, mut arrangement: Arrangement, side: usize) {
    let (ty, along_depth) =
        (packed_type(emitter.graph, arrangement, side), arrangement.operands[side].along_depth);
    arrangement.operands[side].packed = false;
    let product = Product::new(emitter, arrangement).unsplit();
    emitter.vectors(ty.count(), 4, |positions| {
        let load = |at: &Index<'t>| {
            let (rest, fast) = at.divide(ty.dims[2]);
            let (batch, slow) = rest.divide(ty.dims[1]);
            if along_depth {
                product.load(side, batch, slow, fast)
            } else {
                product.load(side, batch, fast, slow)
            }
        };
        let scalars: Vec<_> = positions.iter().map(load).collect();
        emitter.store_to(emitter.scratch(Scratch::Packed(side)), positions, &scalars);
    });
}
