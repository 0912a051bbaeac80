//! QR factorisation by Householder reflections, in LAPACK's form.

use super::Array;
use super::matrices::{COLUMNS, ROWS, first_largest, panels, repeat};
use super::triangular::{solve_lower, solve_upper};
use crate::error::Result;
use crate::ir::{Binary, Element, Tensor};
use crate::stablehlo::expand::complex::hypot;

/// `Q` is the product of the reflections `I - tau v v^H`.
#[derive(Clone, Copy)]
pub struct Reflectors<'b> {
    /// `R`, with each `v` below the diagonal. The ones that begin the `v` are left out.
    pub factors: Array<'b>,
    /// A column.
    pub taus: Array<'b>,
}

pub fn qr(matrix: Array<'_>) -> Result<Reflectors<'_>> {
    let [batch, rows, columns] = matrix.shape();
    let steps = rows.min(columns);
    let (count, width) = panels(steps);
    // Rows and columns of zeros fill the last panel. Their reflections do nothing.
    let padded = matrix.pad_to(ROWS, count * width)?.pad_to(COLUMNS, count * width)?;
    let initial = [padded, matrix.zeros(&[batch, count * width, 1])?];
    let [factors, taus] = match count {
        1 => repeat(steps, initial, |step, state| reflect_column(state, step, step))?,
        _ => repeat(count, initial, |number, [matrix, all_taus]| {
            let start = number * width as f64;
            let initial = [matrix.band(COLUMNS, start, width)?, matrix.zeros(&[batch, width, 1])?];
            let [panel, taus] =
                repeat(width, initial, |step, state| reflect_column(state, step, start + step))?;
            let reflected = reflect(vectors(panel, start)?, taus, matrix, true)?;
            let matrix = matrix.replace_where(matrix.indices(COLUMNS)?.ge(start), reflected);
            Ok([matrix.with_band(COLUMNS, start, panel)?, all_taus.with_band(ROWS, start, taus)?])
        })?,
    };
    let factors = factors.slice_axis(ROWS, 0..rows)?.slice_axis(COLUMNS, 0..columns)?;
    Ok(Reflectors { factors, taus: taus.slice_axis(ROWS, 0..steps)? })
}

/// Takes the longest column that is left at each step. Gives the factors, the taus and the columns' order.
pub fn pivoted_qr(matrix: Array<'_>) -> Result<Vec<Array<'_>>> {
    let [batch, rows, columns] = matrix.shape();
    let order = matrix.zeros(&[batch, 1, columns])?.indices(COLUMNS)?;
    let initial = [matrix, matrix.zeros(&[batch, rows.min(columns), 1])?, order.into()];
    let [factors, taus, order] = repeat(rows.min(columns), initial, |step, [matrix, taus, order]| {
        let lengths = matrix.only_where(matrix.indices(ROWS)?.ge(step)).norm(ROWS)?;
        let chosen = first_largest(lengths, COLUMNS, step)?;
        let [matrix, taus] = reflect_column([matrix.swapped(COLUMNS, step, chosen)?, taus], step, step)?;
        Ok([matrix, taus, order.swapped(COLUMNS, step, chosen)?])
    })?;
    Ok([Reflectors { factors, taus }.results()?, vec![order.reshape(&[batch, columns])?]].concat())
}

impl<'b> Reflectors<'b> {
    pub fn results(self) -> Result<Vec<Array<'b>>> {
        Ok(vec![self.factors, self.taus.reshape(&self.taus.shape()[..2])?])
    }

    /// The first columns of `Q`.
    pub fn product(self, columns: usize) -> Result<Array<'b>> {
        self.times(self.factors.identity(self.factors.shape()[ROWS], columns)?)
    }

    /// `Q` times the matrix.
    pub fn times(self, matrix: Array<'b>) -> Result<Array<'b>> {
        let used = self.factors.slice_axis(COLUMNS, 0..self.taus.shape()[ROWS])?;
        reflect(vectors(used, matrix.builder().scalar(Element::I32, 0.0))?, self.taus, matrix, false)
    }
}

/// Clears the column `step` below the row `diagonal`, and reflects the columns after it likewise.
fn reflect_column<'b>(
    [panel, taus]: [Array<'b>; 2],
    step: Tensor<'b>,
    diagonal: Tensor<'b>,
) -> Result<[Array<'b>; 2]> {
    let column = panel.column(step)?;
    let (head, rows) = (column.row(diagonal)?, column.indices(ROWS)?);
    let tail = column.only_where(rows.gt(diagonal));
    let tail_length = tail.norm(ROWS)?;
    let done = tail_length.max(head.imag().abs()).lt(tail_length.smallest_normal());
    let new_head = (-hypot(head.abs(), tail_length).copy_sign(head.re)).replace_where(done, head.re);
    let tau = ((-head + new_head) / new_head).only_where(!done);
    let vector = (tail / (head - new_head).replace_where(done, 1.0)).replace_where(rows.equal(diagonal), 1.0);

    let overlaps = (vector.conj() * panel).fold(Binary::Add, &[ROWS])?;
    let stored =
        column.replace_where(rows.gt(diagonal), vector).replace_where(rows.equal(diagonal), new_head);
    let columns = panel.indices(COLUMNS)?;
    Ok([
        panel
            .replace_where(columns.gt(step), panel - vector * (tau.conj() * overlaps))
            .replace_where(columns.equal(step), stored),
        taus.replace_where(taus.indices(ROWS)?.equal(step), tau),
    ])
}

/// The whole `v` of a panel whose diagonal begins in row `start`.
fn vectors<'b>(panel: Array<'b>, start: Tensor<'b>) -> Result<Array<'b>> {
    let depth = panel.indices(ROWS)? - panel.indices(COLUMNS)?;
    panel.only_where(depth.gt(start)).replace_where(depth.equal(start), 1.0).map_parts(Tensor::keep)
}

/// Applies `Q`, or its adjoint, all at once: `Q = I - V (I + diag(tau) U)^-1 diag(tau) V^H`, where `U` is
/// the part of `V^H V` above the diagonal.
fn reflect<'b>(vectors: Array<'b>, taus: Array<'b>, matrix: Array<'b>, adjoint: bool) -> Result<Array<'b>> {
    let rows = if adjoint { taus.conj() } else { taus } * vectors.adjoint()?;
    let solve = if adjoint { solve_lower } else { solve_upper };
    Ok(matrix - vectors.matmul(solve(rows.matmul(vectors)?, rows.matmul(matrix)?, true)?)?)
}
