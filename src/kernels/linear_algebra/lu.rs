//! LU with partial pivoting, in Crout's order, which stores each element once rather than once a step.
//!
//! A step finishes a column of `L` and a row of `U`. For `[[1, 2], [4, 4]]` the first exchanges the rows, and
//! gives `1 / 4` and `[4, 4]`. The second gives `2 - 4 / 4`.

use super::crew::Crew;
use super::number::Number;
use crate::spirv::{Scalar, Value};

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
            let updated = crew.less_products(matrix.get(row, column), steps.before(step), factors);
            matrix.set(row, column, updated);
            updated
        };
        // NaN is never larger, so it counts as zero.
        let (largest, place) = (crew.real(0.0).register(), Number::index(diagonal).register());
        crew.share(rows.starting(diagonal), |row| {
            let size = update(row, step).size();
            let is_larger = size.value().gt(largest.get().value());
            largest.set(largest.get().unless(is_larger, size));
            place.set(place.get().unless(is_larger, Number::index(row)));
        });
        let chosen = first_largest(crew, largest.get(), place.get());
        crew.wait();
        crew.share(columns, |column| matrix.swap([diagonal, chosen], column));
        crew.lead(|| {
            order.swap([diagonal, chosen], only);
            pivots.set(step, only, Number::index(chosen));
        });
        crew.wait();
        let pivot = matrix.get(diagonal, step);
        let divisor = pivot.unless(pivot.size().value().equal(0.0), crew.real(1.0));
        crew.share(rows.starting(diagonal + 1), |row| matrix.set(row, step, matrix.get(row, step) / divisor));
        crew.share(columns.starting(step + 1), |column| _ = update(diagonal, column));
        crew.wait();
    });
    [matrix, pivots, order].into_iter().for_each(|result| result.finish());
}

fn first_largest<'c>(crew: &Crew<'_, '_, 'c>, size: Number<'c>, row: Number<'c>) -> Value<'c> {
    let mut best = [size.parts().chain(row.parts()).collect()];
    crew.emitter.pool(crew.member, &mut best, false, |a, b| {
        let (own, other) = (a[0].value(), b[0].value());
        let wins = own.gt(other) | own.equal(other) & a[1].value().lt(b[1].value());
        vec![Scalar::select(wins, a[0], b[0]), Scalar::select(wins, a[1], b[1])]
    });
    best[0][1].value()
}
