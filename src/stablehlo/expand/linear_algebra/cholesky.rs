//! Cholesky factors. One matrix product brings a panel up to date, and its diagonal block finishes it.
//!
//! The last panel ends where the matrix does, so it may redo some of the one before.

use super::Array;
use super::matrices::{COLUMNS, ROWS, panels, repeat};
use super::triangular::{MOST_SUBSTITUTED, solve_block};
use crate::error::Result;
use crate::ir::Tensor;

pub fn cholesky(matrix: Array<'_>) -> Result<Array<'_>> {
    if matrix.re.count() == 0 {
        return Ok(matrix);
    }
    let size = matrix.shape()[ROWS];
    let (count, width) = panels(size);
    let [factor] = repeat(count, [matrix.zeros(&matrix.dims())?], |number, [factor]| {
        let start = (number * width as f64).min((size - width) as f64);
        let mut panel = matrix.band(COLUMNS, start, width)?;
        if count > 1 {
            let beside = factor.band(ROWS, start, width)?;
            panel =
                panel - factor.matmul(beside.only_where(beside.indices(COLUMNS)?.lt(start)).adjoint()?)?;
        }
        let panel = if size > MOST_SUBSTITUTED {
            let block = factor_panel(panel.band(ROWS, start, width)?, start.full_like(0.0))?;
            let rest = solve_block(block, panel.adjoint()?, false)?.adjoint()?;
            rest.only_where(rest.indices(ROWS)?.ge(start)).with_band(ROWS, start, block)?
        } else {
            factor_panel(panel, start)?
        };
        Ok([factor.with_band(COLUMNS, start, panel)?])
    })?;
    // A failure anywhere spreads to the last diagonal element.
    let failed = factor.slice_axis(ROWS, size - 1..size)?.slice_axis(COLUMNS, size - 1..size)?.re.is_nan();
    Ok(factor.replace_where(failed, factor * f64::NAN))
}

/// Finishes the columns of a Cholesky factor whose diagonal begins in row `start`.
fn factor_panel<'b>(panel: Array<'b>, start: Tensor<'b>) -> Result<Array<'b>> {
    let width = panel.shape()[COLUMNS];
    let [panel] = repeat(width, [panel], |step, [panel]| {
        let (column, diagonal) = (panel.column(step)?, start + step);
        let (pivot, rows) = (column.row(diagonal)?.re, column.indices(ROWS)?);
        let root = pivot.sqrt().replace_where(pivot.le(0.0), f64::NAN);
        let column = (column / root).replace_where(rows.equal(diagonal), root).only_where(rows.ge(diagonal));
        let (columns, outer) =
            (panel.indices(COLUMNS)?, column * column.band(ROWS, start, width)?.adjoint()?);
        Ok([panel.replace_where(columns.gt(step), panel - outer).replace_where(columns.equal(step), column)])
    })?;
    Ok(panel)
}
