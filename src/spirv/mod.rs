//! A typed, structured builder of compute kernels. It knows elements and memory, never tensors.
//!
//! [`Builder`] records a small scalar program (`code`), which is simplified as it grows (`fold`).
//! [`Builder::finish`] drops what has no effect (`liveness`) and writes SPIR-V 1.5 (`emit`).
//! A [`Value`] is one register, and a [`Scalar`] is one element of any type, with StableHLO's arithmetic.

mod buffer;
mod builder;
mod code;
mod emit;
mod evaluate;
mod fold;
mod liveness;
mod math;
mod matrix;
mod real;
mod scalar;
mod shared;
#[cfg(test)]
mod tests;
mod value;

pub use buffer::{Access, Buffer};
pub use builder::{Builder, Dialect, Variable};
pub use matrix::{Layout, MatrixAccumulator, MatrixMemory, MatrixOperand};
pub use scalar::Scalar;
pub use shared::{Shared, SharedQuads};
pub use value::{Operand, Value};
