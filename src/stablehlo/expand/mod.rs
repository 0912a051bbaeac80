//! Operations that the IR lacks, written in terms of those that it has: complex arithmetic, CHLO,
//! Fourier transforms, linear algebra and random numbers.

mod array;
mod bitwise;
mod chlo;
mod complex;
mod elementwise;
mod fft;
mod floats;
mod linear_algebra;
mod random;
mod special;
mod top_k;
mod trigonometry;

pub use array::{Array, ArrayOperand, broadcast_dims};
pub use chlo::{broadcast_pair, chlo};
pub use elementwise::elementwise;
pub use fft::fft;
pub use linear_algebra::{Transpose, TriangularSolve, cholesky, linear_algebra_call, triangular_solve};
pub use random::{Algorithm, Distribution, derived_key, rng, rng_bit_generator};
pub use top_k::{approx_top_k, top_k};
