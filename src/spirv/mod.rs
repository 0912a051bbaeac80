//! A typed, structured builder of compute kernels. It knows elements and memory, never tensors.
//!
//! This kernel doubles 1,000 f16 numbers, one in each invocation:
//!
//! ```
//! use vkpjrt::ir::{Binary, Element};
//! use vkpjrt::spirv::{Access, Builder};
//! use vkpjrt::target::{Family, Target};
//!
//! let b = Builder::new(&Target::baseline(Family::Gpu));
//! let input = b.buffer(Element::F16, 1000, Access::Read);
//! let output = b.buffer(Element::F16, 1000, Access::Write);
//! let index = b.workgroup_id(0) * 64 + b.local_index();
//! b.when(index.lt(1000), || {
//!     let x = input.load(index, 0, false);
//!     output.store(index, 0, x.binary(Binary::Add, x));
//! });
//! assert_eq!(b.finish(64).unwrap().spirv[0], 0x0723_0203); // SPIR-V's magic number
//! ```
//!
//! The product by 64 becomes a shift. This target has no 16-bit types, so the load takes half of a word and
//! widens it with integer instructions, the sum is rounded back to f16, and the store is a pair of atomics.
//!
//! [`Builder`] records a small scalar program (`code`), which is simplified as it grows (`fold`).
//! [`Builder::finish`] drops what has no effect (`liveness`) and writes SPIR-V 1.5 (`emit`), or 1.6
//! for a kernel with a [`Matrix`].
//! A [`Value`] is one register, and a [`Scalar`] is one element of any type, with StableHLO's arithmetic.

mod bounds;
mod buffer;
mod builder;
mod code;
mod emit;
mod evaluate;
mod fold;
mod liveness;
mod math;
mod matrix;
mod matrix_operations;
mod only_fma;
mod real;
mod scalar;
mod shared;
mod skew;
#[cfg(test)]
mod tests;
mod usage;
mod value;
mod variable;

pub use buffer::{Access, Buffer};
pub use builder::{Builder, Dialect};
pub use matrix::{Layout, MatrixAccumulator, MatrixMemory, MatrixOperand};
pub use matrix_operations::{Line, Matrix};
pub use scalar::Scalar;
pub use shared::{Shared, SharedPairs, SharedQuads};
pub use skew::with_skewed_texels;
pub use usage::Usage;
pub use value::{Operand, Value};
pub use variable::Variable;
