//! Jacobi's method on the rows of a matrix whose largest element is near one.
//!
//! A round pairs off the rows, and gives each pair to a team. That finds the pair's 2 by 2 problem by three
//! dot products, and rotates the two rows so that it is diagonal. Four rows take the rounds
//! `(0 3)(1 2)`, `(1 3)(2 0)` and `(2 3)(0 1)`.

use super::crew::Crew;
use super::matrix::Matrix;
use super::number::Number;
use crate::ir::linear_algebra::{Jacobi, MOST_SWEEPS, Sweeps, epsilon};
use crate::spirv::Value;

struct Rotator<'a, 't, 'c> {
    crew: &'a Crew<'a, 't, 'c>,
    matrix: &'a Matrix<'a, 't, 'c>,
    jacobi: Jacobi,
    negligible: Number<'c>,
}

pub fn rotate<'c>(crew: &Crew<'_, '_, 'c>, jacobi: Jacobi) {
    let (rows, matrix, first) = (crew.problem.rows, crew.loaded(false), crew.code.u32(0));
    let (pairs, ring) = (rows.div_ceil(2), (rows - 1) | 1);
    let (teams, last) = (crew.teams(), crew.emitter.group.root_node().operands[crew.problem.parts()]);
    let negligible = crew.emitter.element(last, crew.member.job).into();
    let rotator = Rotator { crew, matrix: &matrix, jacobi, negligible };
    let partners = |round: Value<'c>, pair| match jacobi.sweeps {
        Sweeps::AcrossHalves => [pair, (round + pair) % pairs as u32 + pairs as u32],
        _ => {
            let opposite = (round + ring as u32 - pair) % ring as u32;
            [(round + pair) % ring as u32, pair.not_equal(0).select(opposite, ring as u32)]
        }
    };

    // A count, since a flag would hold one of NVIDIA's seven predicate registers through every rotation.
    let (unsettled, sweeps) = (crew.real(0.0).register(), Number::index(first).register());
    let sweep = || {
        unsettled.set(crew.real(0.0));
        crew.steps(crew.span(if jacobi.sweeps == Sweeps::AcrossHalves { pairs } else { ring }), |round| {
            crew.steps(crew.span(pairs.div_ceil(teams)), |turn| {
                let pair = turn * teams as u32 + crew.team;
                let two = partners(round, pair);
                let has_gaps = !rows.is_multiple_of(2 * teams);
                let exists = crew.code.bool(!has_gaps) | pair.lt(pairs as u32) & two[1].lt(rows as u32);
                if exists.as_constant() != Some(0) {
                    let is_far = rotator.rotate(two, exists);
                    unsettled.set(unsettled.get() + crew.real(0.0).replace_where(is_far, crew.real(1.0)));
                }
            });
            crew.barrier();
        });
        unsettled.set(crew.sums(&[unsettled.get()])[0]);
        sweeps.set(Number::index(sweeps.get().value() + 1));
        unsettled.get().value().gt(0.0) & sweeps.get().value().lt(MOST_SWEEPS as u32)
    };
    match jacobi.sweeps {
        Sweeps::UntilSettled => crew.repeat_while(MOST_SWEEPS, sweep),
        _ => _ = sweep(),
    }
    matrix.finish();
    let flag = crew.matrix(crew.problem.parts(), false);
    // Repeating the loop's own test would let a driver keep its outcome in such a register too.
    crew.lead(|| flag.set(first, first, Number::index(unsettled.get().value().ge(1.0).to_u32())));
    crew.barrier();
    flag.finish();
}

impl<'c> Rotator<'_, '_, 'c> {
    /// Gives whether the pair was far from settled.
    fn rotate(&self, rows: [Value<'c>; 2], exists: Value<'c>) -> Value<'c> {
        let crew = self.crew;
        let [mine, theirs, coupling, noise] = self.pair_problem(rows, exists);
        let (epsilon, size) = (epsilon(crew.element), coupling.abs());
        let least = if self.jacobi.is_two_sided {
            self.negligible
        } else {
            self.negligible * mine.max(theirs).sqrt()
        };
        let exceeds = |roundings: f64, share: f64| {
            exists
                & size.value().gt(noise.value() * (epsilon * roundings))
                & size.value().gt(least.value() * share)
        };
        crew.emitter.when(exceeds(1.0, 0.5), || {
            let (gap, one) = ((mine - theirs) * crew.real(0.5), crew.real(1.0));
            let reach = gap.abs1() + gap.hypot(size);
            let tangent = coupling / reach.replace_where(gap.value().lt(0.0), -reach);
            let secant = (tangent.square_abs() + one).sqrt();
            // Holding `cosine - 1` keeps the many small rotations from stretching the vectors.
            let (cosine_less_one, sine) =
                (-tangent.square_abs() / (secant * (secant + one)), tangent / secant);
            self.each_place(crew.problem.columns, |places| {
                let entries =
                    places.iter().map(|&place| (place, rows.map(|row| self.matrix.get(row, place))));
                for (place, [a, b]) in Vec::from_iter(entries) {
                    self.matrix.set(rows[0], place, a + (a * cosine_less_one).plus_product(b, sine));
                    self.matrix.set(rows[1], place, b + (b * cosine_less_one).plus_product(a, -sine.conj()));
                }
            });
        });
        exceeds(self.jacobi.tolerance(), 1.0)
    }

    /// The two diagonal elements, the one between them, and the size that its rounding error is relative to.
    fn pair_problem(&self, rows: [Value<'c>; 2], exists: Value<'c>) -> [Number<'c>; 4] {
        let (crew, Jacobi { length, is_two_sided, .. }) = (self.crew, self.jacobi);
        let totals = [crew.real(0.0), crew.real(0.0), crew.zero(), crew.real(0.0)].map(Number::register);
        let [mine, theirs, coupling, noise] = totals;
        let add_terms = |&place: &Value<'c>| {
            let w = rows.map(|row| self.matrix.get(row, place));
            let v =
                if is_two_sided { rows.map(|row| self.matrix.get(row, place + length as u32)) } else { w };
            mine.add_product(v[0].conj(), w[0]);
            theirs.add_product(v[1].conj(), w[1]);
            coupling.add_product(v[1].conj(), w[0]);
            if is_two_sided {
                coupling.add_product(w[1].conj(), v[0]);
                noise.add_product(v[1].abs1(), w[0].abs1());
                noise.add_product(w[1].abs1(), v[0].abs1());
            }
        };
        crew.emitter.when(exists, || self.each_place(length, |places| places.iter().for_each(add_terms)));
        let totals = totals.map(|total| total.get());
        let sums = crew.pool(&crew.teammate, &totals[..3 + usize::from(is_two_sided)], |a, b| a + b);
        match is_two_sided {
            true => [sums[0], sums[1], sums[2] * crew.real(0.5), sums[3] * crew.real(0.5)],
            false => [sums[0], sums[1], sums[2], sums[0].sqrt() * sums[1].sqrt()],
        }
    }

    /// A member has the same places in `w` and in `v`, so that it alone reads what it changes.
    fn each_place(&self, count: usize, body: impl Fn(&[Value<'c>])) {
        let (crew, length, team) = (self.crew, self.jacobi.length, self.crew.config.team);
        let rank = crew.emitter.number(crew.teammate.rank);
        let halves = if length.is_multiple_of(team) { [0..count, 0..0] } else { [0..length, length..count] };
        for half in halves {
            // Every member makes the same trips, which leaves one test where a GPU would hold several.
            let (trips, rest) = (half.len() / team, (half.len() % team) as u32);
            let place = |trip: Value<'c>| trip * team as u32 + rank + half.start as u32;
            crew.runs(crew.span(trips), |run| body(&Vec::from_iter(run.iter().map(|&trip| place(trip)))));
            if rest > 0 {
                crew.emitter.when(rank.lt(rest), || body(&[place(crew.code.u32(trips as u32))]));
            }
        }
    }
}
