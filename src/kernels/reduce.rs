//! Reductions over rows, with what feeds and follows them: softmax and layer norm are one kernel each.
//!
//! A team sweeps its row once for each reduction, and once more when the outputs are as large as the
//! input. So a softmax sweeps for the maximum, then for the sum of `exp(x - max)`, and then to store.

use std::fmt::{self, Display, Formatter};

use super::Anchor;
use super::emitter::Emitter;
use super::sizes::Use;
use super::teams::{Member, Team};
use crate::index::{Index, Variation, Within};
use crate::ir::{NodeId, Op, Value};
use crate::spirv::{self, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Four where memory lies across the rows instead of along them.
    pub rows_each: usize,
    /// Neighbouring columns that a thread takes at once.
    pub vector: usize,
    pub team: Team,
    /// Whether a combiner may not commute, so that each member must take consecutive columns.
    pub ordered: bool,
    /// A sweep of up to this many trips is unrolled, which keeps the row in registers for the next.
    pub most_unrolled: usize,
    /// Whether the length of a row is one of the sizes that vary.
    pub columns_vary: bool,
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "reduce {}x{}{}", self.rows_each, self.vector, self.team)?;
        f.write_str(if self.most_unrolled > 1 { ", unrolled" } else { "" })
    }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let &Anchor::Rows { rows, columns, ref reductions } = &emitter.group.anchor else {
        unreachable!("{:?} has no rows", emitter.group.anchor)
    };
    emitter.teams(rows.div_ceil(config.rows_each), config.team, |member| {
        let (own_rows, row_tests) =
            (0..config.rows_each).map(|row| (member.job * config.rows_each + row).confine(rows)).unzip();
        let worker = Worker { emitter, config, member, rows, columns, own_rows, row_tests };
        let mut reduced = vec![Reduced::new(); config.rows_each];
        for &id in reductions {
            let tuples = worker.reduce(id, &reduced);
            for (known, tuple) in reduced.iter_mut().zip(tuples) {
                known.extend(
                    tuple.into_iter().enumerate().map(|(result, scalar)| (id.result(result), scalar)),
                );
            }
        }
        worker.wait_before_overwriting();
        worker.store(&reduced);
    });
}

/// For one row, the results of the reductions so far.
type Reduced<'c> = Vec<(Value, Scalar<'c>)>;

/// One thread's place in the work.
struct Worker<'a, 't, 'c> {
    emitter: &'a Emitter<'t, 'c>,
    config: &'a Config,
    member: &'a Member<'t, 'c>,
    rows: usize,
    columns: usize,
    /// The rows of its team, and the tests that they exist.
    own_rows: Vec<Index<'t>>,
    row_tests: Vec<Option<Within<'t>>>,
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    /// For each of the team's rows, the results of this reduction.
    fn reduce(&self, id: NodeId, reduced: &[Reduced<'c>]) -> Vec<Vec<Scalar<'c>>> {
        let (emitter, own_rows, node) = (self.emitter, &self.own_rows, self.emitter.graph.node(id));
        let Op::Reduce { combiner, .. } = &node.op else { unreachable!("{node} is not a reduction") };
        let combine = |a: &[Scalar<'c>], b: &[Scalar<'c>]| emitter.call(combiner, &[a, b].concat());
        let (inputs, identities) = node.operands.split_at(node.types.len());
        let identities = emitter.elements(identities, emitter.indices.constant(0));
        let start =
            |_| identities.iter().map(|&identity| emitter.code.variable(identity)).collect::<Vec<_>>();
        let totals: Vec<_> = own_rows.iter().map(start).collect();
        let current = |row: usize| totals[row].iter().map(|total| total.get()).collect::<Vec<_>>();
        let in_row = |row: usize, at: Index<'t>| at + (own_rows[row] - own_rows[0]) * self.columns;

        self.sweep(|vector, exists| {
            if own_rows.len() > 1 {
                let cells = (0..own_rows.len()).flat_map(|row| vector.iter().map(move |&at| (row, at)));
                let positions: Vec<_> = cells.map(|(row, at)| in_row(row, at)).collect();
                emitter.preload_unaligned_of(inputs, &positions);
            }
            for (row, known) in reduced.iter().enumerate() {
                self.provide(known);
                let before = current(row);
                let take = |total: Vec<_>, &at: &Index<'t>| {
                    combine(&total, &emitter.elements(inputs, in_row(row, at)))
                };
                let after = vector.iter().fold(before.clone(), take);
                for (total, (new, old)) in totals[row].iter().zip(after.into_iter().zip(before)) {
                    total.set(Scalar::select(exists, new, old));
                }
            }
        });
        let mut tuples: Vec<_> = (0..own_rows.len()).map(current).collect();
        emitter.pool(self.member, &mut tuples, self.config.ordered, combine);
        tuples
    }

    /// An output may be written over an input. Spare teams, and members past the end of a row, read elements
    /// that belong to others, and so must be done before those store.
    fn wait_before_overwriting(&self) {
        let (emitter, config) = (self.emitter, self.config);
        let reads_only_its_own = self.has_full_outputs()
            && self.member.has_job.is_none()
            && !config.columns_vary
            && self.columns.is_multiple_of(config.vector * config.team.size);
        let is_in_place = emitter.task.read().any(|buffer| emitter.shader.writes(buffer));
        if config.team.size > 1 && !reads_only_its_own && is_in_place {
            emitter.code.memory_barrier();
        }
    }

    fn store(&self, reduced: &[Reduced<'c>]) {
        let Self { emitter, member, ref own_rows, .. } = *self;
        if !self.has_full_outputs() {
            let store =
                || emitter.store_existing(own_rows, &self.row_tests, |row| self.provide(&reduced[row]));
            return emitter.when(emitter.leads(member), store);
        }
        self.sweep(|vector, exists| {
            let stores = exists & emitter.all_hold(member.has_job);
            emitter.when(stores, || emitter.store_outputs(vector, |_| self.provide(&reduced[0])));
        });
        if !emitter.group.has_outputs_of_one_size() {
            let store = || emitter.store_outputs_of_size(self.rows, own_rows, |_| self.provide(&reduced[0]));
            emitter.when(emitter.leads(member), store);
        }
    }

    /// Visits each of the member's vectors of positions in its first row, with whether the vector exists.
    fn sweep(&self, visit: impl Fn(&[Index<'t>], spirv::Value<'c>)) {
        let (vector, start) = (self.config.vector, self.own_rows[0] * self.columns);
        if !self.columns.is_multiple_of(vector) {
            return self.sweep_unaligned(visit);
        }
        self.share_out(self.columns / vector, |place| {
            let (place, exists) = place.confine(self.columns / vector);
            let positions: Vec<_> = (0..vector).map(|column| start + place * vector + column).collect();
            visit(&positions, self.emitter.all_hold(exists));
        });
    }

    /// For a row that need not start on a quad. The quads wholly inside it come first, and then single
    /// elements, up to three at each end: positions 5 to 14 are the quad `8..12`, and then `5 6 7 12 13 14`.
    fn sweep_unaligned(&self, visit: impl Fn(&[Index<'t>], spirv::Value<'c>)) {
        let Self { emitter, rows, columns, .. } = *self;
        let length = emitter.size(self.columns_vary(), Use::Factor, columns);
        let start = emitter.number(self.own_rows[0]) * length;
        let end = start + length;
        let (first_quad, end_quad) = ((start + 3) / 4, end / 4);
        self.share_out(columns / 4, |place| {
            let quad = first_quad + emitter.number(place);
            let first = emitter.varying_index(quad.min(end_quad - 1), rows * columns / 4) * 4;
            visit(&[0, 1, 2, 3].map(|column| first + column), quad.lt(end_quad));
        });
        self.share_out(6, |place| {
            let at = start + emitter.number(place);
            let at = at.lt(first_quad * 4).select(at, end_quad * 4 + (at - first_quad * 4));
            visit(&[emitter.varying_index(at.min(end - 1), rows * columns)], at.lt(end));
        });
    }

    /// Shares out `0..count` among the team. Some members may get a number past the end.
    fn share_out(&self, count: usize, step: impl Fn(Index<'t>)) {
        let Config { vector, team, ordered, most_unrolled, .. } = *self.config;
        let (emitter, rank, trips) = (self.emitter, self.member.rank, count.div_ceil(team.size));
        let trip = |trip: Index<'t>| {
            step(match ordered {
                true if self.columns_vary() => rank.times_varying(trips) + trip,
                true => rank * trips + trip,
                false => trip * team.size + rank,
            })
        };
        if self.columns_vary() && count == self.columns / vector {
            emitter.repeat_over_tiles(trips, Variation::Any, trip);
        } else if trips <= most_unrolled {
            (0..trips).for_each(|number| trip(emitter.indices.constant(number)));
        } else {
            emitter.repeat(trips, trip);
        }
    }

    fn provide(&self, known: &Reduced<'c>) {
        known.iter().for_each(|&(value, scalar)| self.emitter.provide(value, scalar));
    }

    /// Whether some output has an element for each column, as a softmax's has.
    fn has_full_outputs(&self) -> bool {
        self.emitter.group.output_count() != self.rows
    }

    fn columns_vary(&self) -> bool {
        self.config.columns_vary && self.emitter.sizes_vary()
    }
}
