//! Householder reflections `I - tau v v^H`, with LAPACK's signs: QR, and the reduction to tridiagonal form.
//!
//! The column `[3, 4]` is reflected to `[-5, 0]`, by `v = [1, 0.5]` and `tau = 1.6`.

use super::crew::Crew;
use super::matrix::Matrix;
use super::number::Number;
use crate::ir::Element;
use crate::spirv::Value;

pub fn qr(crew: &Crew<'_, '_, '_>) {
    let (problem, start) = (crew.problem, crew.start());
    let (matrix, taus) = (crew.loaded(true), crew.matrix(problem.parts(), false));
    crew.steps(crew.span(problem.diagonal()), |step| {
        let (head, tau) = make_reflector(crew, &matrix, start + step, step);
        // A member keeps its rows throughout, and so need not wait.
        let rows = crew.span(problem.rows).starting(start + step);
        crew.runs(crew.span(problem.columns).starting(step + 1), |columns| {
            let load =
                |row| (matrix.get(row, step), Vec::from_iter(columns.iter().map(|&it| matrix.get(row, it))));
            let totals: Vec<_> = columns.iter().map(|_| crew.zero().register()).collect();
            crew.share(rows, |row| {
                let (vector, entries) = load(row);
                totals.iter().zip(entries).for_each(|(total, entry)| total.add_product(vector.conj(), entry));
            });
            let overlaps = crew.sums(&Vec::from_iter(totals.iter().map(|total| total.get())));
            let amounts: Vec<_> = overlaps.into_iter().map(|overlap| -(tau.conj() * overlap)).collect();
            crew.share(rows, |row| {
                let (vector, entries) = load(row);
                for ((&column, entry), &amount) in columns.iter().zip(entries).zip(&amounts) {
                    matrix.set(row, column, entry.plus_product(vector, amount));
                }
            });
        });
        crew.lead(|| {
            matrix.set(start + step, step, head);
            taus.set(step, crew.code.u32(0), tau);
        });
        crew.wait();
    });
    [matrix, taus].into_iter().for_each(Matrix::finish);
}

/// A step changes the matrix by `v w^H + w v^H`. That is put off until the next step multiplies the matrix by
/// its own `v`, so that each goes through the matrix once.
pub fn tridiagonal<'c>(crew: &Crew<'_, '_, 'c>) {
    let (all, vectors) = (crew.span(crew.problem.rows), crew.matrix(crew.problem.parts(), true));
    let [taus, subdiagonal, pending, products] = [0, 1, 2, 3].map(|line| crew.code.u32(line));
    crew.share(all, |row| crew.steps(crew.span(4), |line| vectors.set(row, line, crew.zero())));
    let matrix = crew.loaded(true);
    crew.steps(all, |step| {
        let last_step = |at| [matrix.get(at, step.max(1) - 1), vectors.get(at, pending)];
        // Unfused products keep a real matrix exactly symmetric.
        let updated = |row, [v, w]: [Number<'c>; 2], column| {
            let [column_v, column_w] = last_step(column);
            matrix.get(row, column) - (v * column_w.conj() + w * column_v.conj())
        };
        crew.emitter.when(step.gt(0), || {
            crew.share(all.starting(step), |row| matrix.set(row, step, updated(row, last_step(row), step)));
        });
        crew.wait();
        crew.emitter.when((step + 1).lt(all.to), || {
            let ((head, tau), rest) = (make_reflector(crew, &matrix, step + 1, step), all.starting(step + 1));
            let overlap = crew.zero().register();
            crew.share(rest, |row| {
                let (own, total) = (last_step(row), crew.zero().register());
                crew.runs(rest, |columns| {
                    let entries = columns.iter().map(|&it| (it, updated(row, own, it), matrix.get(it, step)));
                    for (column, entry, vector) in Vec::from_iter(entries) {
                        matrix.set(row, column, entry);
                        total.add_product(entry, vector);
                    }
                });
                vectors.set(row, products, tau * total.get());
                overlap.add_product((tau * total.get()).conj(), matrix.get(row, step));
            });
            let amount = tau * crew.sums(&[overlap.get()])[0] * crew.real(-0.5);
            crew.wait();
            crew.share(rest, |row| {
                vectors.set(
                    row,
                    pending,
                    vectors.get(row, products).plus_product(amount, matrix.get(row, step)),
                );
            });
            crew.lead(|| {
                vectors.set(step, taus, tau);
                vectors.set(step, subdiagonal, head);
            });
            crew.wait();
        });
    });
    [matrix, vectors].into_iter().for_each(Matrix::finish);
}

/// Replaces the column from this row on with the `v` that clears all but its head. Gives the new head, and `tau`.
fn make_reflector<'c>(
    crew: &Crew<'_, '_, 'c>,
    matrix: &Matrix<'_, '_, 'c>,
    first: Value<'c>,
    column: Value<'c>,
) -> (Number<'c>, Number<'c>) {
    let (tail, head) = (crew.span(crew.problem.rows).starting(first + 1), matrix.get(first, column));
    let least = if crew.element == Element::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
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

    let is_done = tail_length.max(head.imaginary().size()).value().lt(least);
    let length = head.abs().hypot(tail_length);
    let new_head = (-length).unless(head.value().is_negative(), length).unless(is_done, head.real());
    let divisor = (head - new_head).unless(is_done, crew.real(1.0));
    crew.wait();
    each_entry(&|row, entry| matrix.set(row, column, entry / divisor));
    crew.lead(|| matrix.set(first, column, crew.real(1.0)));
    crew.wait();
    (new_head, ((new_head - head) / new_head).unless(is_done, crew.zero()))
}
