//! GEMM: matrix products, and so convolutions, whose left operand is a view of windows.
//!
//! Four tilings share one [`Product`], which loads operands of any layout and applies the epilogue.
//! A group may take more kernels than the tiling's own. For a deep `a[::4, ::4] @ b` they are
//!
//! ```text
//! repack left  ->  gemm, split-K 8  ->  sum 8 parts, with the epilogue
//! ```

pub mod cooperative;
mod epilogue;
pub mod gemv;
mod padding;
pub mod panel;
mod product;
pub mod repack;
pub mod scales;
pub mod shared_tile;
pub mod split_k;
pub mod subgroup_tile;
mod words;

use std::fmt::{self, Display, Formatter};

pub(super) use product::{Product, current};

use super::emitter::Emitter;
use crate::index::Variation;
use crate::ir::{Graph, MatmulShape, NodeId, Op, Value};

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
/// The axis that comes after the lines of both sides.
pub const DEPTH: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub arrangement: Arrangement,
    pub tiling: Tiling,
    /// The most quads whose epilogue is written out. A thread with more takes them in a loop.
    pub epilogue_quads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiling {
    Gemv(gemv::Tile),
    Shared(shared_tile::Tile),
    Cooperative(cooperative::Tile),
    Subgroup(subgroup_tile::Tile),
}

/// How all the kernels of one product see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrangement {
    pub product: Oriented,
    pub operands: [OperandLayout; 2],
    pub split: Split,
    /// Of the rows, the columns and the depth, in a kernel whose sizes vary.
    pub variations: [Variation; 3],
}

/// A product or its transpose, in which the operands swap sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oriented {
    pub node: NodeId,
    pub transposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandLayout {
    /// Whether neighbours in memory lie along the depth, rather than along the rows or columns.
    pub along_depth: bool,
    /// Whether four such neighbours are one load.
    pub aligned: bool,
    /// How many fill a load of 16 bytes, and at least four.
    pub vector: usize,
    /// Whether it is read from a copy that an earlier kernel made.
    pub packed: bool,
}

/// Split-K: the depth in parts, each multiplied by workgroups of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub parts: usize,
    /// Of one part. The last may reach past the end, and where the depth varies several may.
    pub depth: usize,
}

impl Oriented {
    pub fn as_written(node: NodeId) -> Self {
        Self { node, transposed: false }
    }

    /// Whether the operand on this side is `[batch, lines, depth]`, rather than `[batch, depth, lines]`.
    pub fn has_depth_last(self, side: usize) -> bool {
        (side == LEFT) != self.transposed
    }

    pub fn operands(self, graph: &Graph) -> [Value; 2] {
        [LEFT, RIGHT].map(|side| graph.node(self.node).operands[side ^ usize::from(self.transposed)])
    }

    pub fn shape(self, graph: &Graph) -> MatmulShape {
        let (Op::Matmul(shape) | Op::Attention { shape, .. }) = graph.node(self.node).op else {
            unreachable!("{self:?} is not a product")
        };
        if self.transposed {
            MatmulShape { rows: shape.columns, columns: shape.rows, ..shape }
        } else {
            shape
        }
    }
}

impl Split {
    pub fn whole(depth: usize) -> Self {
        Self { parts: 1, depth }
    }

    /// The product in which each part is one more of the batch.
    pub fn of(self, shape: MatmulShape) -> MatmulShape {
        MatmulShape { batch: shape.batch * self.parts, depth: self.depth, ..shape }
    }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let product = &Product::new(emitter, config.arrangement);
    match config.tiling {
        Tiling::Gemv(tile) => gemv::emit(product, tile, config.epilogue_quads),
        Tiling::Shared(tile) => shared_tile::emit(product, tile, config.epilogue_quads),
        Tiling::Cooperative(tile) => cooperative::emit(product, tile),
        Tiling::Subgroup(tile) => subgroup_tile::emit(product, tile, config.epilogue_quads),
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gemv(tile) => write!(f, "gemv {tile}"),
            Self::Shared(tile) => write!(f, "gemm shared-tile {tile}"),
            Self::Cooperative(tile) => write!(f, "gemm cooperative {tile}"),
            Self::Subgroup(tile) => write!(f, "gemm subgroup-tile {tile}"),
        }
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Arrangement { product, split, .. } = self.arrangement;
        write!(f, "{}{}", self.tiling, if product.transposed { ", transposed" } else { "" })?;
        match split.parts {
            1 => write!(f, ", epilogue x{}", 4 * self.epilogue_quads),
            parts => write!(f, ", split-K {parts}"),
        }
    }
}
