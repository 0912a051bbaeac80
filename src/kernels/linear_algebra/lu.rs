//! LU with partial pivoting, in Crout's order, which stores each element once rather than once a step.
//!
//! A step finishes a column of `L` and a row of `U`. For `[[1, 2], [4, 4]]` the first exchanges the rows, and
//! gives `1 / 4` and `[4, 4]`. The second gives `2 - 4 / 4`.

use super::crew::Crew;
use super::number::Number;
use super::pivot::Best;

pub fn factor(crew: &Crew<'_, '_, '_>) {
    let (problem, start, only) = (crew.problem, crew.start(), crew.code.u32(0));
    let [rows, columns, steps] = [problem.rows, problem.columns, problem.diagonal()].map(|it| crew.span(it));
    let [pivots, order] = [0, 1].map(|result| crew.matrix(problem.parts() + result, false));
    crew.share(rows, |row| order.set(row, only, Number::index(row)));
    let matrix = crew.loaded(true);
    crew.steps(steps, |step| {
        let diagonal = start + step;
        let update = |row, column| {
            let factors = |earlier| [matrix.get(row, earlier), matrix.get(start + earlier, column)];
            let updated = crew.minus_products(matrix.get(row, column), steps.before(step), factors);
            matrix.set(row, column, updated);
            updated
        };
        let best = Best::new(crew, diagonal);
        crew.share(rows.starting(diagonal), |row| best.offer(update(row, step).abs1(), row));
        let chosen = best.of_all(crew);
        crew.barrier();
        crew.share(columns, |column| matrix.swap([diagonal, column], [chosen, column]));
        crew.lead(|| {
            order.swap([diagonal, only], [chosen, only]);
            pivots.set(step, only, Number::index(chosen));
        });
        crew.barrier();
        let pivot = matrix.get(diagonal, step);
        let divisor = pivot.replace_where(pivot.abs1().value().equal(0.0), crew.real(1.0));
        crew.share(rows.starting(diagonal + 1), |row| matrix.set(row, step, matrix.get(row, step) / divisor));
        crew.share(columns.starting(step + 1), |column| _ = update(diagonal, column));
        crew.barrier();
    });
    [matrix, pivots, order].into_iter().for_each(|result| result.finish());
}
