//! Triangular solves. One matrix product brings a panel up to date, and its diagonal block finishes it.
//!
//! The last panel ends where the matrix does, so it may redo some of the one before.

use super::Array;
use super::matrices::{COLUMNS, ROWS, panels, repeat};
use crate::error::Result;
use crate::ir::Comparison;

/// A panel with this many right-hand sides is the largest whose steps one workgroup runs in one dispatch.
pub const MOST_SUBSTITUTED: usize = 256;

pub fn solve_lower<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    if sides.re.count() == 0 {
        return Ok(sides);
    }
    let [_, size, columns] = sides.shape();
    // With few right-hand sides a step reads little more than its column of the matrix.
    let (count, width) = if columns < 8 { (1, size) } else { panels(size) };
    let [solution] = repeat(count, [sides.zeros(&sides.dims())?], |number, [solution]| {
        let start = (number * width as f64).min((size - width) as f64);
        let (band, mut panel) = (matrix.band(ROWS, start, width)?, sides.band(ROWS, start, width)?);
        if count > 1 {
            panel = panel - band.only_where(band.indices(COLUMNS)?.lt(start)).matmul(solution)?;
        }
        let panel = solve_block(band.band(COLUMNS, start, width)?, panel, unit_diagonal)?;
        Ok([solution.with_band(ROWS, start, panel)?])
    })?;
    Ok(solution)
}

pub fn solve_upper<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    solve_lower(matrix.reverse(&[ROWS, COLUMNS])?, sides.reverse(&[ROWS])?, unit_diagonal)?.reverse(&[ROWS])
}

/// Solves with the lower triangle of a small matrix. Many right-hand sides are multiplied by its inverse,
/// which takes a few dispatches in place of a few for each row.
pub fn solve_block<'b>(block: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    let [_, size, columns] = sides.shape();
    if columns <= MOST_SUBSTITUTED || size < 8 {
        return substitute(block, sides, unit_diagonal);
    }
    let mut lower = block.only_where(block.triangle(Comparison::Ge)?);
    if unit_diagonal {
        lower = lower.replace_where(block.triangle(Comparison::Eq)?, 1.0);
    }
    let inverse = substitute(lower, block.identity(size, size)?, unit_diagonal)?;
    let guess = inverse.matmul(sides)?;
    // Without this correction the residual would grow with the block's condition number.
    Ok(guess + inverse.matmul(sides - lower.matmul(guess)?)?)
}

fn substitute<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    let [solution] = repeat(sides.shape()[ROWS], [sides], |step, [sides]| {
        let (column, rows) = (matrix.column(step)?, sides.indices(ROWS)?);
        let solved = if unit_diagonal { sides.row(step)? } else { sides.row(step)? / column.row(step)? };
        Ok([sides
            .replace_where(rows.gt(step), sides - column * solved)
            .replace_where(rows.equal(step), solved)])
    })?;
    Ok(solution)
}
