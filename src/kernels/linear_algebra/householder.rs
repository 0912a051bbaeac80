//! A Householder reflection `I - tau v v^H`, with LAPACK's signs.
//!
//! The column `[3, 4]` is reflected to `[-5, 0]`, by `v = [1, 0.5]` and `tau = 1.6`.

use super::crew::Crew;
use super::matrix::Matrix;
use super::number::Number;
use crate::spirv::Value;

/// Replaces the column from this row on with the `v` that clears all but its head. Gives the new head, and `tau`.
pub fn make_reflector<'c>(
    crew: &Crew<'_, '_, 'c>,
    matrix: &Matrix<'_, '_, 'c>,
    first: Value<'c>,
    column: Value<'c>,
) -> (Number<'c>, Number<'c>) {
    let (tail, head) = (crew.span(crew.problem.rows).starting(first + 1), matrix.get(first, column));
    let least = crew.smallest_normal();
    let each_entry = |take: &dyn Fn(Value<'c>, Number<'c>)| {
        crew.share_runs(tail, |rows| {
            let entries: Vec<_> = rows.iter().map(|&row| (row, matrix.get(row, column))).collect();
            entries.into_iter().for_each(|(row, entry)| take(row, entry));
        });
    };
    // Scaled, the squares neither overflow nor vanish.
    let (largest, squares) = (crew.real(least).register(), crew.real(0.0).register());
    each_entry(&|_, entry| largest.set(largest.get().max(entry.largest_part())));
    let scale = crew.pool(crew.member, &[largest.get()], Number::max)[0];
    each_entry(&|_, entry| squares.set(squares.get() + (entry / scale).square_abs()));
    let tail_length = crew.sums(&[squares.get()])[0].sqrt() * scale;

    let is_done = tail_length.max(head.imaginary().abs1()).value().lt(least);
    let length = head.abs().hypot(tail_length);
    let new_head =
        (-length).replace_where(head.value().is_negative(), length).replace_where(is_done, head.real());
    let divisor = (head - new_head).replace_where(is_done, crew.real(1.0));
    crew.barrier();
    each_entry(&|row, entry| matrix.set(row, column, entry / divisor));
    crew.lead(|| matrix.set(first, column, crew.real(1.0)));
    crew.barrier();
    (new_head, ((new_head - head) / new_head).replace_where(is_done, crew.zero()))
}
