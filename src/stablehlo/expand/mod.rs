//! Operations that the IR lacks, written in terms of those that it has: complex arithmetic, CHLO,
//! Fourier transforms, linear algebra and random numbers.

mod array;
mod chlo;
mod complex;
mod elementwise;
mod fft;
mod floats;
mod linear_algebra;
mod random;
mod special;
mod trigonometry;

pub use array::{Array, ArrayOperand};
pub use chlo::{approx_top_k, broadcast_pair, chlo, top_k};
pub use elementwise::elementwise;
pub use fft::{FftKind, fft};
pub use linear_algebra::{Transpose, TriangularSolve, cholesky, linear_algebra_call, triangular_solve};
pub use random::{Algorithm, Distribution, rng, rng_bit_generator};
