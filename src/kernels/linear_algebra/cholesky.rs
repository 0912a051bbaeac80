//! A Cholesky factor, a column at a time. Each is brought up to date by the columns before it.
//!
//! For `[[4, .], [2, 10]]` the first column is `[4, 2] / 2`, and the second has `sqrt(10 - 1 * 1)`.

use super::crew::Crew;

pub fn factor(crew: &Crew<'_, '_, '_>) {
    let (matrix, all) = (crew.loaded(true), crew.span(crew.problem.rows));
    crew.steps(all, |column| {
        crew.share(all.starting(column), |row| {
            let factors = |earlier| [matrix.get(row, earlier), matrix.get(column, earlier).conj()];
            matrix.set(
                row,
                column,
                crew.minus_products(matrix.get(row, column), all.before(column), factors),
            );
        });
        crew.barrier();
        let pivot = matrix.get(column, column).real();
        let root = pivot.sqrt().replace_where(pivot.value().le(0.0), crew.real(f64::NAN));
        crew.barrier();
        crew.share(all, |row| {
            let below = matrix.get(row, column) / root;
            matrix.set(
                row,
                column,
                below.replace_where(row.equal(column), root).replace_where(row.lt(column), crew.zero()),
            );
        });
        crew.barrier();
    });
    matrix.finish();
}
