//! LU factorisation with partial pivoting, in LAPACK's form.
//!
//! A kernel factors a panel, and a solve and a product bring the rest of its block up to date. The same follows
//! each block, for the rest of the matrix. So 512 by 512 takes three blocks of four panels, and then one kernel.

use super::Array;
use super::matrices::{COLUMNS, ROWS, first_largest, repeat};
use super::routines::PANEL;
use super::triangular::solve_lower;
use crate::error::Result;
use crate::ir::linear_algebra::Routine;
use crate::ir::{Element, Tensor};
use crate::stablehlo::expand::complex::is_zero;

/// Gives both factors in one matrix, the row that each step exchanged, and the rows' final order.
pub fn lu(matrix: Array<'_>) -> Result<Vec<Array<'_>>> {
    let [batch, rows, columns] = matrix.shape();
    let [factors, pivots, order] = match matrix.re.count() {
        0 => [matrix, in_order(matrix, rows.min(columns))?, in_order(matrix, rows)?],
        _ => factor(matrix, matrix.block_width())?,
    };
    Ok(vec![factors, pivots.reshape(&[batch, rows.min(columns)])?, order.reshape(&[batch, rows])?])
}

fn factor(matrix: Array<'_>, width: usize) -> Result<[Array<'_>; 3]> {
    let Some(block) = matrix.first_block(width) else { return factor_panel(matrix, None) };
    let ([_, rows, columns], done) = (matrix.shape(), block.panels * PANEL);
    let initial =
        [matrix.slice_axis(COLUMNS, 0..block.columns)?, in_order(matrix, done)?, in_order(matrix, rows)?];
    let [left, pivots, order] = repeat(block.panels, initial, |number, [matrix, all_pivots, order]| {
        let start = number * PANEL as f64;
        let [panel, pivots, moves] = factor_panel(matrix.band(COLUMNS, start, PANEL)?, Some(start))?;
        let matrix = update_rest(matrix.pick(ROWS, moves.re)?, panel, start)?;
        Ok([
            matrix.with_band(COLUMNS, start, panel)?,
            all_pivots.with_band(ROWS, start, pivots)?,
            order.pick(ROWS, moves.re)?,
        ])
    })?;
    let (top, first_rows) = (left.slice_axis(ROWS, 0..done)?, order.slice_axis(ROWS, 0..done)?);
    let (top, rest) = if block.columns == columns {
        (top, left.corner(done)?)
    } else {
        let right = matrix.slice_axis(COLUMNS, done..columns)?;
        let upper = solve_lower(top, right.pick(ROWS, first_rows.re)?, true)?;
        let rest = right.pick(ROWS, order.slice_axis(ROWS, done..rows)?.re)?;
        (top.join(upper, COLUMNS)?, rest - left.slice_axis(ROWS, done..rows)?.matmul(upper)?)
    };
    let [corner, later_pivots, moves] = factor(rest, width)?;
    let moves = moves + done as f64;
    let bottom = left.slice_axis(COLUMNS, 0..done)?.pick(ROWS, moves.re)?.join(corner, COLUMNS)?;
    Ok([
        top.join(bottom, ROWS)?.map_parts(Tensor::keep)?,
        pivots.join(later_pivots + done as f64, ROWS)?,
        first_rows.join(order.pick(ROWS, moves.re)?, ROWS)?.map_parts(Tensor::keep)?,
    ])
}

/// A column of `0..size` for each matrix.
fn in_order(matrix: Array<'_>, size: usize) -> Result<Array<'_>> {
    matrix.zeros(&[matrix.shape()[0], size, 1])?.indices(ROWS).map(Array::from)
}

/// Its diagonal begins in row `start`, or else at the top.
fn factor_panel<'b>(panel: Array<'b>, start: Option<Tensor<'b>>) -> Result<[Array<'b>; 3]> {
    if !panel.is_too_long_for_a_workgroup() {
        return panel.factored(Routine::Lu { is_panel: start.is_some() }, start);
    }
    let ([_, rows, columns], start) =
        (panel.shape(), start.unwrap_or(panel.builder().scalar(Element::I32, 0.0)));
    let initial = [panel, in_order(panel, rows.min(columns))?, in_order(panel, rows)?];
    repeat(rows.min(columns), initial, |step, [panel, pivots, order]| {
        let (diagonal, column) = (start + step, panel.column(step)?);
        let chosen = first_largest(column.re.abs() + column.imag().abs(), ROWS, diagonal)?;
        let (pivot_row, pivot) = (panel.pick(ROWS, chosen)?, column.pick(ROWS, chosen)?);
        let multipliers = column.swapped(ROWS, diagonal, chosen)? / pivot.replace_where(is_zero(pivot), 1.0);
        let panel = panel.swapped(ROWS, diagonal, chosen)?;
        let (below, columns) = (panel.indices(ROWS)?.gt(diagonal), panel.indices(COLUMNS)?);
        Ok([
            panel
                .replace_where(below & columns.gt(step), panel - multipliers * pivot_row)
                .replace_where(below & columns.equal(step), multipliers),
            pivots.replace_where(pivots.indices(ROWS)?.equal(step), chosen),
            order.swapped(ROWS, diagonal, chosen)?,
        ])
    })
}

/// Applies a factored panel to the columns after it.
fn update_rest<'b>(matrix: Array<'b>, panel: Array<'b>, start: Tensor<'b>) -> Result<Array<'b>> {
    let (end, band) = (start + PANEL as f64, matrix.band(ROWS, start, PANEL)?);
    let upper = solve_lower(panel.band(ROWS, start, PANEL)?, band, true)?;
    let rest = matrix.indices(ROWS)?.min(matrix.indices(COLUMNS)?).ge(end);
    let updated = matrix.replace_where(rest, matrix - panel.matmul(upper)?);
    updated.with_band(ROWS, start, band.replace_where(band.indices(COLUMNS)?.ge(end), upper))
}
