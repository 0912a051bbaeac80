//! Checks of an operation's arguments that many operations share. `what` names the argument in the error.

use super::{Tensor, types_of};
use crate::error::{Result, ensure};
use crate::ir::{Commas, MAX_ELEMENTS};

/// The most elements in a tensor that is never stored, which leaves room for arithmetic on positions.
const MAX_VIRTUAL_ELEMENTS: usize = 1 << 46;

pub fn check_size(dims: &[usize]) -> Result<()> {
    let extent = dims.iter().fold(1usize, |extent, &size| extent.saturating_mul(size.max(1)));
    ensure!(
        extent <= MAX_VIRTUAL_ELEMENTS,
        ResourceExhausted,
        "the shape {dims:?} is over the limit of 2^46 elements"
    );
    Ok(())
}

/// Checks that the axes are distinct and exist.
pub fn check_axes(what: &str, axes: &[usize], rank: usize) -> Result<()> {
    for (position, axis) in axes.iter().enumerate() {
        ensure!(*axis < rank, InvalidArgument, "{what}: {axes:?} is out of range for rank {rank}");
        ensure!(!axes[..position].contains(axis), InvalidArgument, "{what}: {axes:?} repeats a dimension");
    }
    Ok(())
}

pub fn check_length(what: &str, length: usize, expected: usize) -> Result<()> {
    ensure!(length == expected, InvalidArgument, "{what}: expected {expected} entries, got {length}");
    Ok(())
}

/// For an operation that computes with the positions of a tensor's elements.
pub fn check_positions(what: &str, tensor: Tensor<'_>) -> Result<()> {
    let (fits, ty) = (tensor.count() <= MAX_ELEMENTS, tensor.ty());
    ensure!(fits, ResourceExhausted, "{what} {ty} is over the limit of {MAX_ELEMENTS} elements");
    Ok(())
}

/// The one shape that all of the tensors have.
pub fn common_dims(tensors: &[Tensor<'_>]) -> Result<Vec<usize>> {
    ensure!(!tensors.is_empty(), InvalidArgument, "expected at least one operand");
    let dims = tensors[0].dims();
    let agree = tensors.iter().all(|tensor| tensor.dims() == dims);
    ensure!(agree, InvalidArgument, "operands must have one shape, got {}", Commas(&types_of(tensors)));
    Ok(dims)
}
