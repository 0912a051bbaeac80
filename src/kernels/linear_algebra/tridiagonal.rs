//! The reduction of a Hermitian matrix to tridiagonal form, by reflections from both sides.
//!
//! Step 0 clears column 0 below row 1, which changes the rest by `v w^H + w v^H`. That change is put off until
//! step 1 multiplies the rest by its own `v`, so that each step goes through the matrix once.

use super::crew::Crew;
use super::householder::make_reflector;
use super::matrix::Matrix;
use super::number::Number;
use crate::spirv::Value;

pub fn reduce<'c>(crew: &Crew<'_, '_, 'c>) {
    let (all, vectors) = (crew.span(crew.problem.rows), crew.matrix(crew.problem.parts(), true));
    let [taus, subdiagonal, pending, products] = [0, 1, 2, 3].map(|line| crew.code.u32(line));
    crew.share(all, |row| crew.steps(crew.span(4), |line| vectors.set(row, line, crew.zero())));
    let matrix = crew.loaded(true);
    crew.steps(all, |step| {
        let last_step = |at| [matrix.get(at, step.max(1) - 1), vectors.get(at, pending)];
        // Unfused products keep a real matrix exactly symmetric.
        let updated = |entry: Number<'c>, [v, w]: [Number<'c>; 2], [column_v, column_w]: [Number<'c>; 2]| {
            entry - (v * column_w.conj() + w * column_v.conj())
        };
        crew.emitter.when(step.gt(0), || {
            crew.share(all.starting(step), |row| {
                matrix.set(row, step, updated(matrix.get(row, step), last_step(row), last_step(step)));
            });
        });
        crew.wait();
        crew.emitter.when((step + 1).lt(all.to), || {
            let ((head, tau), rest) = (make_reflector(crew, &matrix, step + 1, step), all.starting(step + 1));
            let overlap = crew.zero().register();
            crew.share_runs(rest, |rows| {
                let owns =
                    Vec::from_iter(rows.iter().map(|&row| (row, last_step(row), crew.zero().register())));
                let multiply = |columns: &[Value<'c>]| {
                    let mut entries = Vec::new();
                    for &column in columns {
                        let (theirs, vector) = (last_step(column), matrix.get(column, step));
                        for &(row, own, total) in &owns {
                            let entry = updated(matrix.get(row, column), own, theirs);
                            total.add_product(entry, vector);
                            entries.push((row, column, entry));
                        }
                    }
                    entries.into_iter().for_each(|(row, column, entry)| matrix.set(row, column, entry));
                };
                crew.runs(rest, multiply);
                for (row, _, total) in owns {
                    vectors.set(row, products, tau * total.get());
                    overlap.add_product((tau * total.get()).conj(), matrix.get(row, step));
                }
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
