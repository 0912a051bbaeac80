//! What changes in the choices when a program's sizes vary: which axes a kernel takes at run time, and the
//! rounded sizes that it is chosen for. A product of 65 rows gets the tile and the split of one with 128.

use super::Problem;
use super::product::split;
use crate::index::Variation;
use crate::ir::MatmulShape;
use crate::kernels::gemm::{DEPTH, LEFT, OperandLayout, Oriented, RIGHT, Split};
use crate::kernels::{Anchor, is_round};

impl Problem<'_> {
    /// The size that the choices are made for, of an axis that may be any input's length or batch.
    pub fn planned(self, size: usize) -> usize {
        if self.sizes_vary { size.next_power_of_two() } else { size }
    }

    /// The shape that the choices are made for.
    pub fn planned_shape(self, product: Oriented) -> MatmulShape {
        let (shape, varying) = (product.shape(self.group.graph), self.varying_axes(product));
        let [rows, columns, depth] = [(LEFT, shape.rows), (RIGHT, shape.columns), (DEPTH, shape.depth)]
            .map(|(axis, size)| if varying[axis] { self.planned(size) } else { size });
        MatmulShape { batch: self.planned(shape.batch), rows, columns, depth }
    }

    /// The same with each part of a split as one more of the batch.
    pub fn planned_parts(self, product: Oriented, split: Split) -> MatmulShape {
        let shape = self.planned_shape(product);
        let depth =
            if self.varying_axes(product)[DEPTH] { shape.depth.div_ceil(split.parts) } else { split.depth };
        Split { depth, ..split }.of(shape)
    }

    /// About this many parts of the depth, each a multiple of `step`. If it varies, their number does not.
    pub fn split(self, product: Oriented, parts: usize, step: usize) -> Split {
        let depth = product.shape(self.group.graph).depth;
        if !self.varying_axes(product)[DEPTH] {
            return split(depth, parts, step);
        }
        match split(self.planned(depth), parts.next_power_of_two(), step).parts {
            1 => Split::whole(depth),
            parts => Split { parts, depth: depth.div_ceil(parts).next_multiple_of(step) },
        }
    }

    /// An axis keeps its quads only where loads or stores run along it.
    pub fn variations(self, product: Oriented, operands: [OperandLayout; 2]) -> [Variation; 3] {
        let has_quads = match self.group.anchor {
            Anchor::Attention { node, scores: Some(scores) } if node == product.node => {
                let [queries, keys] = self.arrangement(scores).operands.map(|it| !it.along_depth);
                [queries, true, keys || operands[RIGHT].along_depth]
            }
            _ => [!operands[LEFT].along_depth, true, true],
        };
        let varying = self.varying_axes(product);
        [LEFT, RIGHT, DEPTH].map(|axis| match (varying[axis], has_quads[axis]) {
            (false, _) => Variation::None,
            (true, true) => Variation::InQuads,
            (true, false) => Variation::Any,
        })
    }

    /// Whether the rows, the columns and the depth vary. An axis of one does not, so decoding loses nothing.
    fn varying_axes(self, product: Oriented) -> [bool; 3] {
        let MatmulShape { rows, columns, depth, .. } = product.shape(self.group.graph);
        let varying = match self.group.anchor {
            // Queries and keys vary, and the width of a head does not.
            Anchor::Attention { node, .. } if node == product.node => [rows > 1, false, depth > 1],
            Anchor::Attention { .. } => [rows > 1, columns > 1, false],
            _ if product.transposed => [!is_round(rows), columns > 1, !is_round(depth)],
            _ => [rows > 1, !is_round(columns), !is_round(depth)],
        };
        varying.map(|varies| varies && self.sizes_vary)
    }
}
