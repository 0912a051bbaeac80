//! QR by Householder reflections, with or without pivoting.
//!
//! The whole crew makes each reflector. Then each team reflects four of the later columns at a time: with
//! teams of 32 in a crew of 256, a panel of 32 columns takes one turn.

use super::crew::{Crew, Span};
use super::householder::make_reflector;
use super::matrix::Matrix;
use super::number::{Number, Register};
use super::pivot::Best;
use crate::ir::linear_algebra::Routine;
use crate::spirv::Value;

pub const COLUMNS_PER_TEAM: usize = 4;

pub fn factor(crew: &Crew<'_, '_, '_>) {
    let (problem, start, only) = (crew.problem, crew.start(), crew.code.u32(0));
    let order = (problem.routine == Routine::PivotedQr).then(|| crew.matrix(2 * problem.parts(), false));
    if let Some(order) = &order {
        crew.share(crew.span(problem.columns), |column| order.set(column, only, Number::index(column)));
    }
    let (matrix, taus) = (crew.loaded(true), crew.matrix(problem.parts(), false));
    crew.steps(crew.span(problem.diagonal()), |step| {
        let rows = crew.span(problem.rows).starting(start + step);
        if let Some(order) = &order {
            let chosen = longest_column(crew, &matrix, rows, step);
            crew.barrier();
            crew.share(crew.span(problem.rows), |row| matrix.swap([row, step], [row, chosen]));
            crew.lead(|| order.swap([step, only], [chosen, only]));
            crew.barrier();
        }
        let (head, tau) = make_reflector(crew, &matrix, start + step, step);
        take_columns(crew, step + 1, |columns| {
            let totals: Vec<_> = columns.iter().map(|_| crew.zero().register()).collect();
            crew.share_in_team(rows, |row| {
                let (vector, entries) = (matrix.get(row, step).conj(), load(crew, &matrix, row, columns));
                totals.iter().zip(entries).for_each(|(total, entry)| total.add_product(vector, entry));
            });
            let overlaps: Vec<_> = totals.into_iter().map(Register::get).collect();
            let overlaps = crew.pool(&crew.teammate, &overlaps, |a, b| a + b);
            let amounts: Vec<_> = overlaps.into_iter().map(|overlap| -(tau.conj() * overlap)).collect();
            crew.share_in_team(rows, |row| {
                let (vector, entries) = (matrix.get(row, step), load(crew, &matrix, row, columns));
                for ((&column, entry), &amount) in columns.iter().zip(entries).zip(&amounts) {
                    let store = || matrix.set(row, column, entry.plus_product(vector, amount));
                    crew.emitter.when(column.lt(problem.columns as u32), store);
                }
            });
        });
        crew.barrier();
        crew.lead(|| {
            matrix.set(start + step, step, head);
            taus.set(step, only, tau);
        });
    });
    crew.barrier();
    [matrix, taus].into_iter().chain(order).for_each(Matrix::finish);
}

/// Hands out the columns from `first` on. Every team takes every turn, so some get columns past the end.
fn take_columns<'c>(crew: &Crew<'_, '_, 'c>, first: Value<'c>, body: impl Fn(&[Value<'c>])) {
    let (count, run) = (crew.problem.columns, COLUMNS_PER_TEAM as u32);
    crew.stride(crew.span(count).starting(first), crew.teams() as u32 * run, |turn| {
        let columns = (0..run).map(|place| turn + crew.team * run + place);
        body(&Vec::from_iter(columns.filter(|column| column.lt(count as u32).as_constant() != Some(0))));
    });
}

/// Past the end it reads the first column, which no team changes.
fn load<'c>(
    crew: &Crew<'_, '_, 'c>,
    matrix: &Matrix<'_, '_, 'c>,
    row: Value<'c>,
    columns: &[Value<'c>],
) -> Vec<Number<'c>> {
    columns.iter().map(|&it| matrix.get(row, it.lt(crew.problem.columns as u32).select(it, 0))).collect()
}

/// This member's part of a total for each column. `add` takes a total, the column's place and the element.
fn fold<'c>(
    crew: &Crew<'_, '_, 'c>,
    matrix: &Matrix<'_, '_, 'c>,
    rows: Span<'c>,
    columns: &[Value<'c>],
    initial: Number<'c>,
    add: impl Fn(Number<'c>, usize, Number<'c>) -> Number<'c>,
) -> Vec<Number<'c>> {
    let totals: Vec<_> = columns.iter().map(|_| initial.register()).collect();
    crew.share_in_team(rows, |row| {
        for (place, (total, entry)) in totals.iter().zip(load(crew, matrix, row, columns)).enumerate() {
            total.set(add(total.get(), place, entry));
        }
    });
    totals.into_iter().map(Register::get).collect()
}

fn longest_column<'c>(
    crew: &Crew<'_, '_, 'c>,
    matrix: &Matrix<'_, '_, 'c>,
    rows: Span<'c>,
    first: Value<'c>,
) -> Value<'c> {
    let best = Best::new(crew, first);
    take_columns(crew, first, |columns| {
        let least = crew.real(crew.smallest_normal());
        let scales =
            fold(crew, matrix, rows, columns, least, |total, _, entry| total.max(entry.largest_part()));
        let scales = crew.pool(&crew.teammate, &scales, Number::max);
        let squares = fold(crew, matrix, rows, columns, crew.real(0.0), |total, place, entry| {
            total + (entry / scales[place]).square_abs()
        });
        let squares = crew.pool(&crew.teammate, &squares, |a, b| a + b);
        for ((&column, scale), square) in columns.iter().zip(scales).zip(squares) {
            let is_past_end = column.ge(crew.problem.columns as u32);
            best.offer((square.sqrt() * scale).replace_where(is_past_end, crew.real(0.0)), column);
        }
    });
    best.of_all(crew)
}
