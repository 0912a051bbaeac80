//! Triangular solves. A large one is two of half the size, with a matrix product between them:
//!
//! ```text
//! x1 = solve(a11, b1); x2 = solve(a22, b2 - a21 x1)
//! ```

use super::Array;
use super::matrices::{COLUMNS, ROWS};
use super::routines::split_point;
use crate::error::Result;
use crate::ir::linear_algebra::Routine;

/// The most rows of one kernel. With many right-hand sides, products are faster sooner.
const MOST_ROWS: usize = 1024;
const MOST_ROWS_FOR_MANY: usize = 128;
const MANY_SIDES: usize = 32;

pub fn solve_lower<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    let [_, size, columns] = sides.shape();
    if sides.re.count() == 0 {
        return Ok(sides);
    }
    if size <= if columns < MANY_SIDES { MOST_ROWS } else { MOST_ROWS_FOR_MANY } {
        return Ok(sides.run(Routine::Solve { unit_diagonal }, &Array::flatten(&[matrix, sides]))?[0]);
    }
    let half = split_point(size);
    let left = matrix.slice_axis(COLUMNS, 0..half)?;
    let first =
        solve_lower(left.slice_axis(ROWS, 0..half)?, sides.slice_axis(ROWS, 0..half)?, unit_diagonal)?;
    let rest = sides.slice_axis(ROWS, half..size)? - left.slice_axis(ROWS, half..size)?.matmul(first)?;
    first.join(solve_lower(matrix.corner(half)?, rest, unit_diagonal)?, ROWS)?.map_parts(|part| part.keep())
}

pub fn solve_upper<'b>(matrix: Array<'b>, sides: Array<'b>, unit_diagonal: bool) -> Result<Array<'b>> {
    solve_lower(matrix.reverse(&[ROWS, COLUMNS])?, sides.reverse(&[ROWS])?, unit_diagonal)?.reverse(&[ROWS])
}
