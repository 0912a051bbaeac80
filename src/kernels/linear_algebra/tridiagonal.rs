//! The reduction of a Hermitian matrix to tridiagonal form, by reflections from both sides.
//!
//! Step 0 clears column 0 below row 1, which changes the rest by `v w^H + w v^H`. That change is put off until
//! step 1 multiplies the rest by its own `v`, so that each step goes through the matrix once.

use super::crew::{Crew, Span};
use super::householder::make_reflector;
use super::matrix::Matrix;
use super::number::{Number, Register};
use crate::spirv::Value;

pub fn reduce(crew: &Crew<'_, '_, '_>) {
    let (all, vectors) = (crew.span(crew.problem.rows), crew.matrix(crew.problem.parts(), true));
    let [taus, subdiagonal, pending, products] = [0, 1, 2, 3].map(|line| crew.code.u32(line));
    crew.share(all, |row| crew.steps(crew.span(4), |line| vectors.set(row, line, crew.zero())));
    let matrix = crew.loaded(true);
    crew.steps(all, |number| {
        let step = Step { crew, matrix: &matrix, vectors: &vectors, number, pending, products };
        crew.emitter.when(number.gt(0), || step.update_own_column(all.starting(number)));
        crew.barrier();
        crew.emitter.when((number + 1).lt(all.to), || {
            let (head, tau) = make_reflector(crew, &matrix, number + 1, number);
            step.find_w(all.starting(number + 1), tau);
            crew.lead(|| {
                vectors.set(number, taus, tau);
                vectors.set(number, subdiagonal, head);
            });
            crew.barrier();
        });
    });
    [matrix, vectors].into_iter().for_each(Matrix::finish);
}

/// One reflection. Its `v` takes the place of the column that it clears.
struct Step<'a, 't, 'c> {
    crew: &'a Crew<'a, 't, 'c>,
    matrix: &'a Matrix<'a, 't, 'c>,
    vectors: &'a Matrix<'a, 't, 'c>,
    number: Value<'c>,
    /// The columns of `vectors` that hold the `w` whose change is put off, and `tau A v`.
    pending: Value<'c>,
    products: Value<'c>,
}

impl<'c> Step<'_, '_, 'c> {
    /// Makes the previous step's change in just the column that this one clears.
    fn update_own_column(&self, rows: Span<'c>) {
        let column = self.number;
        self.crew.share(rows, |row| {
            let entry = updated(self.matrix.get(row, column), self.previous(row), self.previous(column));
            self.matrix.set(row, column, entry);
        });
    }

    /// `w = p - tau (p^H v) v / 2`, with `p = tau A v`.
    fn find_w(&self, rest: Span<'c>, tau: Number<'c>) {
        let Self { crew, matrix, vectors, number, pending, products } = *self;
        let overlap = crew.zero().register();
        crew.share_runs(rest, |rows| {
            for (&row, total) in rows.iter().zip(self.update_and_multiply(rows, rest)) {
                vectors.set(row, products, tau * total.get());
                overlap.add_product((tau * total.get()).conj(), matrix.get(row, number));
            }
        });
        let amount = tau * crew.sums(&[overlap.get()])[0] * crew.real(-0.5);
        crew.barrier();
        crew.share(rest, |row| {
            let w = vectors.get(row, products).plus_product(amount, matrix.get(row, number));
            vectors.set(row, pending, w);
        });
    }

    /// Makes the previous step's change in these rows, and gives the product of each with `v`.
    fn update_and_multiply(&self, rows: &[Value<'c>], columns: Span<'c>) -> Vec<Register<'c>> {
        let (crew, matrix) = (self.crew, self.matrix);
        let rows = Vec::from_iter(rows.iter().map(|&row| (row, self.previous(row), crew.zero().register())));
        crew.runs(columns, |columns| {
            let mut entries = Vec::new();
            for &column in columns {
                let (of_column, v) = (self.previous(column), matrix.get(column, self.number));
                for &(row, of_row, total) in &rows {
                    let entry = updated(matrix.get(row, column), of_row, of_column);
                    total.add_product(entry, v);
                    entries.push((row, column, entry));
                }
            }
            entries.into_iter().for_each(|(row, column, entry)| matrix.set(row, column, entry));
        });
        rows.into_iter().map(|(.., total)| total).collect()
    }

    /// An element of the previous step's `v`, and of its `w`.
    fn previous(&self, at: Value<'c>) -> [Number<'c>; 2] {
        [self.matrix.get(at, self.number.max(1) - 1), self.vectors.get(at, self.pending)]
    }
}

/// An element of `A - v w^H - w v^H`. Unfused products keep a real matrix exactly symmetric.
fn updated<'c>(
    entry: Number<'c>,
    [v, w]: [Number<'c>; 2],
    [column_v, column_w]: [Number<'c>; 2],
) -> Number<'c> {
    entry - (v * column_w.conj() + w * column_v.conj())
}
