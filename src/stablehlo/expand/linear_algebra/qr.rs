//! QR factorisation by Householder reflections, in LAPACK's form.
//!
//! A kernel factors a panel, and three products and a solve reflect the rest of its block. The same follows each
//! block, for the rest of the matrix. So 1024 by 256 takes two blocks of four panels.

use super::Array;
use super::matrices::{COLUMNS, ROWS, first_largest, repeat};
use super::routines::PANEL;
use super::triangular::{solve_lower, solve_upper};
use crate::error::Result;
use crate::ir::linear_algebra::Routine;
use crate::ir::{Binary, Element, Tensor};
use crate::stablehlo::expand::complex::hypot;

/// Rows times columns times steps, for one workgroup. Pivoting has no use for panels.
const LARGEST_PIVOTED: usize = 1 << 24;

/// `Q` is the product of the reflections `I - tau v v^H`.
#[derive(Clone, Copy)]
pub struct Reflectors<'b> {
    /// `R`, with each `v` below the diagonal. The ones that begin the `v` are left out.
    pub factors: Array<'b>,
    /// A column.
    pub taus: Array<'b>,
}

/// One reflection, which clears a column below some row.
pub struct Reflection<'b> {
    pub vector: Array<'b>,
    pub tau: Array<'b>,
    /// What that row then holds.
    pub head: Tensor<'b>,
}

pub fn qr(matrix: Array<'_>) -> Result<Reflectors<'_>> {
    let [factors, taus] = factor(matrix, matrix.block_width())?;
    Ok(Reflectors { factors, taus })
}

fn factor<'b>(matrix: Array<'b>, width: usize) -> Result<[Array<'b>; 2]> {
    let Some(block) = matrix.first_block(width) else { return factor_panel(matrix, None) };
    let ([batch, _, columns], done) = (matrix.shape(), block.panels * PANEL);
    let reflected = |matrix: Array<'b>, vectors: Array<'b>, taus| -> Result<Array<'b>> {
        Ok(matrix - reflection(vectors, taus, vectors.adjoint()?.matmul(matrix)?, true)?)
    };
    let initial = [matrix.slice_axis(COLUMNS, 0..block.columns)?, matrix.zeros(&[batch, done, 1])?];
    let [mut factors, taus] = repeat(block.panels, initial, |number, [matrix, all_taus]| {
        let start = number * PANEL as f64;
        let [panel, taus] = factor_panel(matrix.band(COLUMNS, start, PANEL)?, Some(start))?;
        let later = matrix.indices(COLUMNS)?.ge(start);
        let matrix = matrix.replace_where(later, reflected(matrix, vectors(panel, start)?, taus)?);
        Ok([matrix.with_band(COLUMNS, start, panel)?, all_taus.with_band(ROWS, start, taus)?])
    })?;
    let rest = if block.columns == columns {
        factors.corner(done)?
    } else {
        let right = reflected(
            matrix.slice_axis(COLUMNS, done..columns)?,
            Reflectors { factors, taus }.vectors(0)?,
            taus,
        )?;
        factors = factors.join(right, COLUMNS)?;
        right.slice_axis(ROWS, done..matrix.shape()[ROWS])?
    };
    let [corner, later_taus] = factor(rest, width)?;
    Ok([factors.with_corner(corner)?, taus.join(later_taus, ROWS)?])
}

/// Its diagonal begins in row `start`, or else at the top.
fn factor_panel<'b>(panel: Array<'b>, start: Option<Tensor<'b>>) -> Result<[Array<'b>; 2]> {
    let [batch, rows, columns] = panel.shape();
    if panel.re.count() > 0 && !panel.is_too_long_for_a_workgroup() {
        return panel.factored(Routine::Qr { is_panel: start.is_some() }, start);
    }
    repeat(rows.min(columns), [panel, panel.zeros(&[batch, rows.min(columns), 1])?], |step, state| {
        reflect_column(state, step, start.map_or(step, |start| start + step))
    })
}

/// Takes the longest column that is left at each step. Gives the factors, the taus and the columns' order.
pub fn pivoted_qr(matrix: Array<'_>) -> Result<Vec<Array<'_>>> {
    let [batch, rows, columns] = matrix.shape();
    let volume = (rows * columns).saturating_mul(rows.min(columns));
    if matrix.re.count() > 0 && volume <= LARGEST_PIVOTED && !matrix.is_too_long_for_a_workgroup() {
        let [factors, taus, order] = matrix.factored(Routine::PivotedQr, None)?;
        return Ok(
            [Reflectors { factors, taus }.results()?, vec![order.reshape(&[batch, columns])?]].concat()
        );
    }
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
        let vectors = self.vectors(0)?;
        let overlaps = vectors.slice_axis(ROWS, 0..columns)?.adjoint()?;
        Ok(vectors.identity(vectors.shape()[ROWS], columns)?
            - reflection(vectors, self.taus, overlaps, false)?)
    }

    /// `Q` times the matrix, where the first `v` begins in this row.
    pub fn times(self, matrix: Array<'b>, start: usize) -> Result<Array<'b>> {
        let vectors = self.vectors(start)?;
        Ok(matrix - reflection(vectors, self.taus, vectors.adjoint()?.matmul(matrix)?, false)?)
    }

    fn vectors(self, start: usize) -> Result<Array<'b>> {
        let used = self.factors.slice_axis(COLUMNS, 0..self.taus.shape()[ROWS])?;
        vectors(used, used.builder().scalar(Element::I32, start as f64))
    }
}

impl<'b> Reflection<'b> {
    pub fn of(column: Array<'b>, row: Tensor<'b>) -> Result<Self> {
        let (head, rows) = (column.row(row)?, column.indices(ROWS)?);
        let tail = column.only_where(rows.gt(row));
        let tail_length = tail.norm(ROWS)?;
        let done = tail_length.max(head.imag().abs()).lt(tail_length.smallest_normal());
        let new_head = (-hypot(head.abs(), tail_length).copy_sign(head.re)).replace_where(done, head.re);
        Ok(Self {
            vector: (tail / (head - new_head).replace_where(done, 1.0)).replace_where(rows.equal(row), 1.0),
            tau: ((-head + new_head) / new_head).only_where(!done),
            head: new_head,
        })
    }
}

/// Clears the column `step` below the row `diagonal`, and reflects the columns after it likewise.
fn reflect_column<'b>(
    [panel, taus]: [Array<'b>; 2],
    step: Tensor<'b>,
    diagonal: Tensor<'b>,
) -> Result<[Array<'b>; 2]> {
    let column = panel.column(step)?;
    let (Reflection { vector, tau, head }, rows) = (Reflection::of(column, diagonal)?, column.indices(ROWS)?);
    let overlaps = (vector.conj() * panel).fold(Binary::Add, &[ROWS])?;
    let stored = column.replace_where(rows.gt(diagonal), vector).replace_where(rows.equal(diagonal), head);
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

/// What `Q`, or its adjoint, takes away from a matrix, given `V^H` times that. It does so all at once:
/// `Q = I - V (I + diag(tau) U)^-1 diag(tau) V^H`, where `U` is the part of `V^H V` above the diagonal.
fn reflection<'b>(
    vectors: Array<'b>,
    taus: Array<'b>,
    overlaps: Array<'b>,
    adjoint: bool,
) -> Result<Array<'b>> {
    let (taus, gram) = (if adjoint { taus.conj() } else { taus }, vectors.adjoint()?.matmul(vectors)?);
    let solve = if adjoint { solve_lower } else { solve_upper };
    vectors.matmul(solve(taus * gram, taus * overlaps, true)?)
}
