//! Reads the attributes of the operations that [`expand`] has algorithms for.

use super::step::{Results, Step, many, one};
use crate::ir::{FftKind, TensorType};
use crate::stablehlo::expand::{self, Algorithm, Distribution, Transpose, TriangularSolve};

pub fn fft<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let kinds =
        [("FFT", FftKind::Fft), ("IFFT", FftKind::Ifft), ("RFFT", FftKind::Rfft), ("IRFFT", FftKind::Irfft)];
    let [input] = step.arrays()?;
    one(expand::fft(
        input,
        step.attributes.choice("fft_type", &kinds)?,
        &step.attributes.sizes("fft_length")?,
    )?)
}

pub fn cholesky<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let [matrix] = step.arrays()?;
    one(expand::cholesky(matrix, step.attributes.flag("lower")?)?)
}

pub fn triangular_solve<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let transposes = [
        ("NO_TRANSPOSE", Transpose::None),
        ("TRANSPOSE", Transpose::Transpose),
        ("ADJOINT", Transpose::Adjoint),
    ];
    let options = TriangularSolve {
        left_side: step.attributes.flag("left_side")?,
        lower: step.attributes.flag("lower")?,
        unit_diagonal: step.attributes.flag("unit_diagonal")?,
        transpose: step.attributes.choice("transpose_a", &transposes)?,
    };
    let [matrix, right_side] = step.arrays()?;
    one(expand::triangular_solve(matrix, right_side, options)?)
}

pub fn rng<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let distributions = [("UNIFORM", Distribution::Uniform), ("NORMAL", Distribution::Normal)];
    let distribution = step.attributes.choice("rng_distribution", &distributions)?;
    let [first, second, shape] = step.tensors()?;
    let dims = step.result_dims(0, Some(shape.into()))?;
    one(expand::rng(first, second, &dims, distribution, step.lowering.fresh_key()?)?)
}

/// Its dynamic form has the shape of the bits as a second operand.
pub fn rng_bit_generator<'b>(step: &Step<'_, 'b>) -> Results<'b> {
    let algorithms =
        [("DEFAULT", Algorithm::Default), ("THREE_FRY", Algorithm::Threefry), ("PHILOX", Algorithm::Philox)];
    let (state, shape) = match &*step.op.name {
        "stablehlo.custom_call" => step.tensors().map(|[state, shape]| (state, Some(shape.into())))?,
        _ => (step.tensors::<1>()?[0], None),
    };
    many(expand::rng_bit_generator(
        step.attributes.choice("rng_algorithm", &algorithms)?,
        state,
        &TensorType { element: step.result_at(1)?.element, dims: step.result_dims(1, shape)? },
    )?)
}
