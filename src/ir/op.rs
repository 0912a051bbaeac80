//! The operations of a graph.
//!
//! Most are defined on row-major positions alone, so they accept any operand shape of the right size.
//! A combiner is a graph of scalar operations from `n` accumulated values and `n` new ones to `n`.

use std::sync::Arc;

use super::linear_algebra::LinearAlgebra;
use super::{Convolution, Element, FftKind, FftPass, Graph, Literal, Routes, ScalarOp, row_major_strides};

/// The runtime itself answers a receive on this channel, with random bytes.
pub const SEED_CHANNEL: i64 = i64::MIN;
/// And on this one, with the device's number in the grid, a `u32`.
pub const DEVICE_CHANNEL: i64 = i64::MIN + 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Parameter(usize),
    /// Every element has these bits. Empty tensors are splats too.
    Splat(u64),
    Constant(Literal),
    /// Each `i32` element is its own position.
    Iota,
    Map(ScalarOp),
    /// `(source, one index tensor of the result's shape per shift)`.
    View(View),
    /// `(source, scalar)`. Element `i` of an axis goes to `low + i * step`; the scalar fills the rest.
    Pad {
        low: Vec<usize>,
        step: Vec<usize>,
    },
    Concatenate {
        axis: usize,
    },
    /// Its operand, held in memory rather than computed where it is read.
    Keep,
    /// `(destination, update, index tensors)`: the destination, with the update written through the view.
    Update(View),
    /// `(n inputs, n scalar identities)`: combines each row of `columns` elements, in any grouping.
    Reduce {
        columns: usize,
        combiner: Arc<Graph>,
    },
    /// `n` inputs of `[_, length, inner]`: inclusive prefixes along the middle axis, in order.
    Scan {
        length: usize,
        inner: usize,
        combiner: Arc<Graph>,
    },
    /// `(left, right)` of any types, each converted to the result's as it is read.
    Matmul(MatmulShape),
    /// `(n destinations, i32 positions, n updates)`. A position outside them drops its update.
    Scatter {
        collisions: Collisions,
        combiner: Arc<Graph>,
    },
    /// Stably sorts each row of `length`. The comparator takes a pair per operand, and means "less".
    Sort {
        length: usize,
        comparator: Arc<Graph>,
    },
    /// `(n inputs, u32 width)`: one pass of a sort, which merges neighbouring sorted sequences of that width.
    /// One thread makes `tile` elements, a power of two of at most twice the width.
    Merge {
        length: usize,
        tile: usize,
        comparator: Arc<Graph>,
    },
    /// `(initial state, captured values)`, which are the parameters of both graphs.
    While {
        condition: Arc<Graph>,
        body: Arc<Graph>,
    },
    /// `(i32 index, captured values)`; the captured values are each branch's parameters.
    Case {
        branches: Vec<Arc<Graph>>,
    },
    Send {
        channel: i64,
    },
    Receive {
        channel: i64,
    },
    /// `(input, kernel)` of any types, each converted to the result's as it is read.
    Convolution(Arc<Convolution>),
    /// `(f32 logits, values, visible, f32 factors)`: the softmax of the logits along the depth, times its
    /// factors, times the values. The last two have an element for each logit.
    Attention {
        shape: MatmulShape,
        softmax: Softmax,
    },
    LinearAlgebra(LinearAlgebra),
    /// Transforms the middle axis of `[_, length, inner]`. Complex data is its real and its imaginary parts.
    Fft {
        kind: FftKind,
        length: usize,
        inner: usize,
    },
    /// `(real parts, imaginary parts unless it is real, its table in pairs)`, which gives both parts.
    FftPass(FftPass),
    /// The start of a sort: sorts each `block` of each row by itself. A row's last block may be shorter.
    SortBlocks {
        length: usize,
        block: usize,
        comparator: Arc<Graph>,
    },
    /// From `[rows, columns]`: the function takes a column's scalars, and gives those of the result's column.
    MapColumns {
        rows: usize,
        function: Arc<Graph>,
    },
    /// `(i32 zero, initial state, captured values)`: a counted loop whose trips may run at once. The first part
    /// counts them. They only update the others, and two that write one element write the same value.
    Parallel {
        trips: usize,
        body: Arc<Graph>,
    },
    /// Trades pieces with the other devices of the grid, each of which has this node too.
    Exchange(Arc<Routes>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    /// The type that its weights may be rounded to.
    pub weights: Element,
    /// The bits of the f32 that takes the place of each logit that is not visible, such as -1e9.
    pub hidden_logit: u32,
    /// Whether a row whose logits are all minus infinity gives zeros, rather than NaN.
    pub zeroes_empty_rows: bool,
}

/// Maps coordinates to the position `offset + coordinates . strides + the shifts` in another tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub offset: i64,
    /// Zero for an axis of size one.
    pub strides: Vec<i64>,
    pub shifts: Vec<Shift>,
}

/// Adds `stride` times an index that is read at run time and clamped to `0..=max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    pub stride: i64,
    pub max: usize,
}

/// Which updates of a scatter may have the same position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collisions {
    None,
    /// The updates are whole rows, and go to whole rows of the destination. Those that meet there are a
    /// multiple of `period` rows apart.
    Rows {
        length: usize,
        period: usize,
    },
    Any,
    /// Whole rows too, and those that meet are next to each other.
    Neighbours {
        length: usize,
    },
}

/// `[batch, rows, depth] x [batch, depth, columns]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatmulShape {
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

impl Collisions {
    pub fn row_length(self) -> usize {
        match self {
            Self::Rows { length, .. } | Self::Neighbours { length } => length,
            Self::None | Self::Any => 1,
        }
    }

    /// The most of this many updates that one thread takes in turn.
    pub fn serial_steps(self, updates: usize) -> usize {
        match self {
            Self::Rows { length, period } => (updates / length).div_ceil(period),
            Self::Neighbours { length } => updates / length,
            Self::None | Self::Any => 1,
        }
    }
}

impl MatmulShape {
    pub fn multiplications(self) -> usize {
        (self.batch * self.rows * self.columns).saturating_mul(self.depth)
    }

    /// The rows of the left operand and the columns of the right one.
    pub fn lines(self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// How many tiles of these rows and columns cover the result.
    pub fn tile_count(self, [rows, columns]: [usize; 2]) -> usize {
        self.batch * self.rows.div_ceil(rows) * self.columns.div_ceil(columns)
    }
}

impl View {
    /// Whether it reads consecutive elements, in order.
    pub fn is_contiguous(&self, dims: &[usize]) -> bool {
        let dense = row_major_strides(dims);
        self.shifts.is_empty()
            && (0..dims.len()).all(|axis| dims[axis] == 1 || self.strides[axis] == dense[axis])
    }
}

impl Op {
    pub fn graphs(&self) -> Vec<&Arc<Graph>> {
        match self {
            Self::Reduce { combiner, .. } | Self::Scan { combiner, .. } | Self::Scatter { combiner, .. } => {
                vec![combiner]
            }
            Self::Sort { comparator, .. }
            | Self::SortBlocks { comparator, .. }
            | Self::Merge { comparator, .. } => vec![comparator],
            Self::MapColumns { function, .. } => vec![function],
            Self::While { condition, body } => vec![condition, body],
            Self::Parallel { body, .. } => vec![body],
            Self::Case { branches } => branches.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it is a step of a plan rather than part of a kernel.
    pub fn is_control(&self) -> bool {
        use Op::{Case, Exchange, Parallel, Receive, Send, While};
        matches!(
            self,
            While { .. } | Parallel { .. } | Case { .. } | Send { .. } | Receive { .. } | Exchange(_)
        )
    }

    /// Whether a kernel can compute any one element by itself, from a few of its operands' elements.
    pub fn can_be_inlined(&self) -> bool {
        use Op::{Concatenate, Iota, Map, Pad, Splat, View};
        matches!(self, Splat(_) | Iota | Map(_) | View(_) | Pad { .. } | Concatenate { .. })
    }

    /// Whether no template computes it, so that the compiler must write it in other operations.
    pub fn needs_expanding(&self) -> bool {
        matches!(self, Self::Sort { .. } | Self::Convolution(_) | Self::Fft { .. })
    }

    /// Whether it talks to the host or to other devices, and so must stay, and stay in order.
    pub fn has_effects(&self) -> bool {
        matches!(self, Self::Send { .. } | Self::Receive { .. } | Self::Exchange(_))
            || self.graphs().iter().any(|graph| graph.has_effects())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Parameter(_) => "parameter",
            Self::Splat(_) => "splat",
            Self::Constant(_) => "constant",
            Self::Iota => "iota",
            Self::Map(_) => "map",
            Self::View(_) => "view",
            Self::Pad { .. } => "pad",
            Self::Concatenate { .. } => "concatenate",
            Self::Keep => "keep",
            Self::LinearAlgebra(it) => it.routine.name(),
            Self::Update(_) => "update",
            Self::Reduce { .. } => "reduce",
            Self::Scan { .. } => "scan",
            Self::MapColumns { .. } => "map columns",
            Self::Matmul(_) => "matmul",
            Self::Scatter { .. } => "scatter",
            Self::Sort { .. } => "sort",
            Self::Merge { .. } => "merge",
            Self::While { .. } => "while",
            Self::Parallel { .. } => "parallel",
            Self::Case { .. } => "case",
            Self::Send { .. } => "send",
            Self::Receive { .. } => "receive",
            Self::Exchange(_) => "exchange",
            Self::Convolution(_) => "convolution",
            Self::Attention { .. } => "attention",
            Self::Fft { .. } => "fft",
            Self::FftPass(_) => "fft pass",
            Self::SortBlocks { .. } => "sort blocks",
        }
    }
}
