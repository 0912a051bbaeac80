//! The tensor program.

mod float;
mod literal;
mod scalar_op;
mod signature;
mod types;

pub use float::{Float, FloatLayout, Specials};
pub use literal::{Digest, Literal};
pub use scalar_op::{Binary, Comparison, ScalarOp, Unary};
pub use signature::{Donation, MemoryKind, Port, Signature};
pub use types::{Element, MAX_ELEMENTS, TensorType, element_count, row_major_strides};
