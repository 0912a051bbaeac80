//! Operations that the IR lacks, written in terms of those that it has.
#![allow(unused_variables)]

mod array;
mod complex;

use std::sync::Arc;

pub use array::{Array, ArrayOperand};

use crate::error::{Result, bail};
use crate::ir::{Builder, Graph, ScalarOp, Tensor, TensorType};

/// Any StableHLO elementwise operation, on real or complex operands.
pub fn elementwise<'b>(builder: &'b Builder, op: ScalarOp, operands: &[Array<'b>]) -> Result<Array<'b>> {
    Ok(builder.map(op, &Array::flatten(operands))?.into())
}

/// An elementwise CHLO operation that has no attributes, named without `chlo.`; `None` for other names.
pub fn chlo<'b>(name: &str, operands: &[Array<'b>]) -> Option<Result<Array<'b>>> {
    None
}

/// Gives the operands of a `chlo.broadcast_*` operation one shape.
pub fn broadcast_pair<'b>(pair: [Array<'b>; 2], axes: Option<&[usize]>) -> Result<[Array<'b>; 2]> {
    bail!(Unimplemented, "not built yet")
}

/// The largest elements along the last axis, and their `i32` indices.
pub fn top_k(input: Tensor<'_>, count: usize) -> Result<[Tensor<'_>; 2]> {
    bail!(Unimplemented, "not built yet")
}

/// `count` is the result's size along the axis.
pub fn approx_top_k<'b>(
    builder: &'b Builder,
    inputs: &[Tensor<'b>],
    axis: usize,
    count: usize,
    comparator: &Arc<Graph>,
) -> Result<Vec<Tensor<'b>>> {
    bail!(Unimplemented, "not built yet")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FftKind {
    Fft,
    Ifft,
    Rfft,
    Irfft,
}
pub fn fft<'b>(input: Array<'b>, kind: FftKind, lengths: &[usize]) -> Result<Array<'b>> {
    bail!(Unimplemented, "not built yet")
}

pub fn cholesky(matrix: Array<'_>, lower: bool) -> Result<Array<'_>> {
    bail!(Unimplemented, "not built yet")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transpose {
    None,
    Transpose,
    Adjoint,
}
#[derive(Clone, Copy, Debug)]
pub struct TriangularSolve {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transpose: Transpose,
}
pub fn triangular_solve<'b>(a: Array<'b>, b: Array<'b>, options: TriangularSolve) -> Result<Array<'b>> {
    bail!(Unimplemented, "not built yet")
}

/// A linear algebra custom call with its `backend_config` text; `None` for other targets.
pub fn linear_algebra_call<'b>(
    target: &str,
    config: &str,
    operands: &[Array<'b>],
) -> Option<Result<Vec<Array<'b>>>> {
    None
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Uniform,
    Normal,
}
/// `stream` tells one `rng` operation of a program from the others.
pub fn rng<'b>(
    a: Tensor<'b>,
    b: Tensor<'b>,
    dims: &[usize],
    distribution: Distribution,
    stream: u32,
) -> Result<Tensor<'b>> {
    bail!(Unimplemented, "not built yet")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Default,
    Threefry,
    Philox,
}
/// Gives the new state and the bits.
pub fn rng_bit_generator<'b>(
    algorithm: Algorithm,
    state: Tensor<'b>,
    output: &TensorType,
) -> Result<[Tensor<'b>; 2]> {
    bail!(Unimplemented, "not built yet")
}
