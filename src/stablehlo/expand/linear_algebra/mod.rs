//! Factorisations and solves of batches of real or complex matrices.
//!
//! A small matrix takes one of the IR's [`routines`]. A large one is cut into panels or halves, with matrix
//! products between them. The modules below work on `[batch, rows, columns]`.

mod cholesky;
mod eigh;
mod jacobi;
mod lu;
mod matrices;
mod qr;
mod routines;
mod svd;
mod triangular;
mod tridiagonal;

use super::Array;
use crate::error::{Result, bail, ensure};
use crate::ir::{Element, element_count};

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

/// Reads one triangle. A matrix that is not positive definite gives NaN.
pub fn cholesky(matrix: Array<'_>, lower: bool) -> Result<Array<'_>> {
    let batch = Batch::of(matrix)?;
    let factor = cholesky::cholesky(square(batch.enter(matrix, 2)?)?.transposed_if(!lower)?)?;
    batch.leave(factor.transposed_if(!lower)?)
}

pub fn triangular_solve<'b>(a: Array<'b>, b: Array<'b>, options: TriangularSolve) -> Result<Array<'b>> {
    let batch = Batch::of(a)?;
    let a = if options.transpose == Transpose::Adjoint { a.conj() } else { a };
    // x a = b is the transpose of a problem on the left side.
    let flip = (options.transpose != Transpose::None) == options.left_side;
    let matrix = square(batch.enter(a, 2)?)?.transposed_if(flip)?;
    let sides = batch.enter(b, 2)?.transposed_if(!options.left_side)?;
    ensure!(matrix.shape()[1] == sides.shape()[1], InvalidArgument, "cannot solve {} for {}", a.ty(), b.ty());
    let solve = if options.lower == flip { triangular::solve_upper } else { triangular::solve_lower };
    batch.leave(solve(matrix, sides, options.unit_diagonal)?.transposed_if(!options.left_side)?)
}

/// A custom call with its `backend_config` text; `None` for a target that is not linear algebra.
/// docs/linear-algebra.md lists the operands and results.
pub fn linear_algebra_call<'b>(
    target: &str,
    config: &str,
    operands: &[Array<'b>],
) -> Option<Result<Vec<Array<'b>>>> {
    let flag = |index: usize| config.split(',').nth(index).is_none_or(|field| field.trim() != "0");
    Some(match target {
        "Eigh" => factor(operands, |matrix| eigh::eigh(square(matrix)?.transposed_if(!flag(0))?, !flag(0))),
        "LuDecomposition" => factor(operands, lu::lu),
        "ProductOfElementaryHouseholderReflectors" => householder_product(operands),
        "Qr" => factor(operands, |matrix| qr::qr(matrix)?.results()),
        "vkpjrt.pivoted_qr" => factor(operands, qr::pivoted_qr),
        "vkpjrt.svd" => factor(operands, |matrix| svd::svd(matrix, flag(0), flag(1))),
        _ => return None,
    })
}

fn factor<'b>(
    operands: &[Array<'b>],
    factorise: impl FnOnce(Array<'b>) -> Result<Vec<Array<'b>>>,
) -> Result<Vec<Array<'b>>> {
    let &[matrix] = operands else { bail!(InvalidArgument, "expected one operand, got {}", operands.len()) };
    let batch = Batch::of(matrix)?;
    factorise(batch.enter(matrix, 2)?)?.into_iter().map(|result| batch.leave(result)).collect()
}

fn householder_product<'b>(operands: &[Array<'b>]) -> Result<Vec<Array<'b>>> {
    let &[a, taus] = operands else {
        bail!(InvalidArgument, "expected two operands, got {}", operands.len())
    };
    let batch = Batch::of(a)?;
    let (factors, taus) = (batch.enter(a, 2)?, batch.enter(taus, 1)?);
    let ([size, rows, columns], count) = (factors.shape(), taus.dims()[1]);
    ensure!(
        rows >= columns && columns >= count,
        InvalidArgument,
        "{} cannot hold {count} reflectors",
        a.ty()
    );
    let reflectors = qr::Reflectors { factors, taus: taus.reshape(&[size, count, 1])? };
    Ok(vec![batch.leave(reflectors.product(columns)?)?])
}

fn square(matrices: Array<'_>) -> Result<Array<'_>> {
    let [_, rows, columns] = matrices.shape();
    ensure!(rows == columns, InvalidArgument, "expected square matrices, got {rows} by {columns}");
    Ok(matrices)
}

/// The leading dimensions and the element type that an operation's operands share.
struct Batch {
    dims: Vec<usize>,
    element: Element,
}

impl Batch {
    fn of(matrices: Array<'_>) -> Result<Self> {
        let dims = matrices.dims();
        ensure!(dims.len() >= 2, InvalidArgument, "expected matrices, got {}", matrices.ty());
        Ok(Self { dims: dims[..dims.len() - 2].to_vec(), element: matrices.element() })
    }

    /// Gives vectors or matrices one batch axis, and at least 32 bits.
    fn enter<'b>(&self, operand: Array<'b>, rank: usize) -> Result<Array<'b>> {
        let dims = operand.dims();
        match dims.strip_prefix(&self.dims[..]) {
            Some(own) if own.len() == rank && operand.element() == self.element => {
                operand.widened()?.reshape(&[&[element_count(&self.dims)], own].concat())
            }
            _ => bail!(
                InvalidArgument,
                "{} is not a batch of {:?} in {}",
                operand.ty(),
                self.dims,
                self.element
            ),
        }
    }

    fn leave<'b>(&self, result: Array<'b>) -> Result<Array<'b>> {
        let narrowed = self.element.is_float() && result.element().is_float();
        let result = if narrowed { result.convert(self.element) } else { result };
        result.reshape(&[&self.dims[..], &result.dims()[1..]].concat())
    }
}
