//! LU factorisation with partial pivoting, in LAPACK's form.

use super::Array;
use super::matrices::{COLUMNS, ROWS, first_largest, panels, repeat};
use super::triangular::solve_lower;
use crate::error::Result;
use crate::ir::Tensor;
use crate::stablehlo::expand::complex::is_zero;

/// Gives both factors in one matrix, the row that each step exchanged, and the rows' final order.
pub fn lu(matrix: Array<'_>) -> Result<Vec<Array<'_>>> {
    let [batch, rows, columns] = matrix.shape();
    let steps = rows.min(columns);
    let (count, width) = panels(steps);
    // Rows and columns of zeros fill the last panel. They never win a pivot.
    let padded = matrix.pad_to(ROWS, count * width)?.pad_to(COLUMNS, count * width)?;
    let in_order = |size| matrix.zeros(&[batch, size, 1])?.indices(ROWS).map(Array::from);
    let unmoved = in_order(padded.shape()[ROWS])?;

    let initial = [padded, in_order(count * width)?, unmoved];
    let [factors, pivots, order] = match count {
        1 => eliminate(initial, matrix.builder().scalar(unmoved.element(), 0.0), steps)?,
        _ => repeat(count, initial, |number, [matrix, pivots, order]| {
            let start = number * width as f64;
            let [panel, pivots, moves] =
                eliminate([matrix.band(COLUMNS, start, width)?, pivots, unmoved], start, width)?;
            let matrix = update_rest(matrix.pick(ROWS, moves.re)?, panel, start)?;
            Ok([matrix.with_band(COLUMNS, start, panel)?, pivots, order.pick(ROWS, moves.re)?])
        })?,
    };
    Ok(vec![
        factors.slice_axis(ROWS, 0..rows)?.slice_axis(COLUMNS, 0..columns)?,
        pivots.slice_axis(ROWS, 0..steps)?.reshape(&[batch, steps])?,
        order.slice_axis(ROWS, 0..rows)?.reshape(&[batch, rows])?,
    ])
}

/// Factors a panel whose diagonal begins in row `start`.
fn eliminate<'b>(state: [Array<'b>; 3], start: Tensor<'b>, steps: usize) -> Result<[Array<'b>; 3]> {
    repeat(steps, state, |step, [panel, pivots, order]| {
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
            pivots.replace_where(pivots.indices(ROWS)?.equal(diagonal), chosen),
            order.swapped(ROWS, diagonal, chosen)?,
        ])
    })
}

/// Applies a factored panel to the columns after it.
fn update_rest<'b>(matrix: Array<'b>, panel: Array<'b>, start: Tensor<'b>) -> Result<Array<'b>> {
    let width = panel.shape()[COLUMNS];
    let (end, band) = (start + width as f64, matrix.band(ROWS, start, width)?);
    let upper = solve_lower(panel.band(ROWS, start, width)?, band, true)?;
    let rest = matrix.indices(ROWS)?.min(matrix.indices(COLUMNS)?).ge(end);
    let updated = matrix.replace_where(rest, matrix - panel.matmul(upper)?);
    updated.with_band(ROWS, start, band.replace_where(band.indices(COLUMNS)?.ge(end), upper))
}
