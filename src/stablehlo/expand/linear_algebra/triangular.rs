//! Cholesky factors and triangular solves.
//!
//! Both bring a panel up to date with one matrix product, and then finish it a step at a time. The last
//! panel ends where the matrix does, so it may redo some of the one before.

use super::Array;
use super::matrices::{COLUMNS, ROWS, panels, repeat};
use crate::error::Result;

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
        let [panel] = repeat(width, [panel], |step, [panel]| {
            let (column, diagonal) = (panel.column(step)?, start + step);
            let (pivot, rows) = (column.row(diagonal)?.re, column.indices(ROWS)?);
            let root = pivot.sqrt().replace_where(pivot.le(0.0), f64::NAN);
            let column =
                (column / root).replace_where(rows.equal(diagonal), root).only_where(rows.ge(diagonal));
            let (columns, outer) =
                (panel.indices(COLUMNS)?, column * column.band(ROWS, start, width)?.adjoint()?);
            Ok([panel
                .replace_where(columns.gt(step), panel - outer)
                .replace_where(columns.equal(step), column)])
        })?;
        Ok([factor.with_band(COLUMNS, start, panel)?])
    })?;
    // A failure anywhere spreads to the last diagonal element.
    let failed = factor.slice_axis(ROWS, size - 1..size)?.slice_axis(COLUMNS, size - 1..size)?.re.is_nan();
    Ok(factor.replace_where(failed, factor * f64::NAN))
}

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
        let [panel] = repeat(width, [panel], |step, [panel]| {
            let (column, rows) = (band.column(start + step)?, panel.indices(ROWS)?);
            let solved =
                if unit_diagonal { panel.row(step)? } else { panel.row(step)? / column.row(step)? };
            Ok([panel
                .replace_where(rows.gt(step), panel - column * solved)
                .replace_where(rows.equal(step), solved)])
        })?;
        Ok([solution.with_band(ROWS, start, panel)?])
    })?;
    Ok(solution)
}

pub fn solve_upper<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    let reversed = |array: Array<'b>, axes: &[usize]| array.map_parts(|part| part.reverse(axes));
    let solution =
        solve_lower(reversed(matrix, &[ROWS, COLUMNS])?, reversed(sides, &[ROWS])?, unit_diagonal)?;
    reversed(solution, &[ROWS])
}
