//! The tensor program: a small set of operations over real tensors, in graphs of typed nodes.
//!
//! [`Builder`] and [`Tensor`] offer StableHLO's operations and express each in that set. All data
//! movement becomes a strided [`View`], and a windowed reduction is a plain one over a view of
//! windows. Products and convolutions keep their operands' types. Equal nodes are shared as they are made.

mod build;
mod digest;
mod distribution;
mod fft;
mod float;
mod graph;
pub mod linear_algebra;
mod literal;
mod op;
mod packing;
mod print;
mod scalar_op;
mod signature;
mod types;
mod verify;

pub use build::{
    Builder, Convolution, ConvolutionDimensions, DotDimensions, Function, IndexDimensions, Operand, Padding,
    RaggedDimensions, Tensor, WindowAxis, elements_of, map_all, other_axes, pick, types_of,
};
pub use digest::digest_of;
pub use distribution::{Distribution, Grid, MAX_DEVICES, Piece, Routes, Tiling};
pub use fft::{FftKind, FftPass, PassForm, root_of_unity};
pub use float::{Float, FloatLayout, Specials};
pub use graph::{Graph, Location, Merge, Node, NodeId, Precision, Program, Value};
pub use literal::{Digest, Literal, little_endian};
pub use op::{Collisions, DEVICE_CHANNEL, MatmulShape, Op, SEED_CHANNEL, Shift, Softmax, View};
pub use packing::Packing;
pub use print::Commas;
pub use scalar_op::{Binary, Comparison, ScalarOp, Unary};
pub use signature::{Donation, MemoryKind, Port, Signature};
pub use types::{
    Element, MAX_ELEMENTS, MAX_STORED_ELEMENTS, Shape, TensorType, UNKNOWN_SIZE, element_count,
    row_major_strides,
};
