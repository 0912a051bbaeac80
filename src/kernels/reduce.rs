//! Reductions over rows, with what feeds and follows them: softmax and layer norm are one kernel each.
//!
//! A team sweeps its row once for each reduction, and once more when the outputs are as large as the
//! input. So a softmax sweeps for the maximum, then for the sum of `exp(x - max)`, and then to store.

use std::fmt::{self, Display, Formatter};

use super::Anchor;
use super::emitter::Emitter;
use super::sizes::Use;
use super::teams::{Member, Team};
use crate::index::{Index, Variation};
use crate::ir::{Op, Value};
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

pub(super) fn emit<'t, 'c>(emitter: &Emitter<'t, 'c>, config: &Config) {
    let &Anchor::Rows { rows, columns, ref reductions } = &emitter.group.anchor else {
        unreachable!("{:?} has no rows", emitter.group.anchor)
    };
    let full_outputs = emitter.group.output_count() != rows;
    emitter.teams(rows.div_ceil(config.rows_each), config.team, |member| {
        let (own_rows, row_tests): (Vec<_>, Vec<_>) =
            (0..config.rows_each).map(|row| (member.job * config.rows_each + row).confine(rows)).unzip();
        let mut reduced: Vec<Vec<(Value, Scalar<'c>)>> = vec![Vec::new(); own_rows.len()];
        let provide = |known: &[(Value, Scalar<'c>)]| {
            known.iter().for_each(|&(value, scalar)| emitter.provide(value, scalar))
        };

        for &id in reductions {
            let node = emitter.graph.node(id);
            let Op::Reduce { combiner, .. } = &node.op else { unreachable!("{node} is not a reduction") };
            let combine = |a: &[Scalar<'c>], b: &[Scalar<'c>]| emitter.call(combiner, &[a, b].concat());
            let (inputs, identities) = node.operands.split_at(node.types.len());
            let identities = emitter.elements(identities, emitter.indices.constant(0));
            let start =
                |_| identities.iter().map(|&identity| emitter.code.variable(identity)).collect::<Vec<_>>();
            let totals: Vec<_> = own_rows.iter().map(start).collect();
            let current = |row: usize| totals[row].iter().map(|total| total.get()).collect::<Vec<_>>();
            sweep(emitter, config, [rows, columns], member, own_rows[0], |vector, exists| {
                let in_row = |row: usize, at: Index<'t>| at + (own_rows[row] - own_rows[0]) * columns;
                if config.rows_each > 1 {
                    let cells = (0..config.rows_each).flat_map(|row| vector.iter().map(move |&at| (row, at)));
                    emitter.preload_unaligned_of(
                        inputs,
                        &cells.map(|(row, at)| in_row(row, at)).collect::<Vec<_>>(),
                    );
                }
                for (row, known) in reduced.iter().enumerate() {
                    provide(known);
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
            emitter.pool(member, &mut tuples, config.ordered, combine);
            for (known, tuple) in reduced.iter_mut().zip(tuples) {
                known.extend(
                    tuple.into_iter().enumerate().map(|(result, scalar)| (id.result(result), scalar)),
                );
            }
        }

        // Spare teams, and members past the end of a row, have read what others may now write over.
        let reads_only_its_own = full_outputs
            && member.has_job.is_none()
            && !config.columns_vary
            && columns.is_multiple_of(config.vector * config.team.size);
        if config.team.size > 1
            && !reads_only_its_own
            && emitter.task.read().any(|it| emitter.shader.writes(it))
        {
            emitter.code.memory_barrier();
        }
        if full_outputs {
            sweep(emitter, config, [rows, columns], member, own_rows[0], |vector, exists| {
                let stores = exists & emitter.all_hold(member.has_job);
                emitter.when(stores, || emitter.store_outputs(vector, |_| provide(&reduced[0])));
            });
            if !emitter.group.has_outputs_of_one_size() {
                let store = || emitter.store_outputs_of_size(rows, &own_rows, |_| provide(&reduced[0]));
                emitter.when(emitter.leads(member), store);
            }
        } else {
            emitter.when(emitter.leads(member), || {
                emitter.store_existing(&own_rows, &row_tests, |row| provide(&reduced[row]))
            });
        }
    });
}

/// Visits each of the member's vectors of positions in a row, with whether the vector exists.
fn sweep<'t, 'c>(
    emitter: &Emitter<'t, 'c>,
    config: &Config,
    [rows, columns]: [usize; 2],
    member: &Member<'t, 'c>,
    row: Index<'t>,
    visit: impl Fn(&[Index<'t>], spirv::Value<'c>),
) {
    let Config { vector, team, ordered, most_unrolled, .. } = *config;
    let (start, varies) = (row * columns, config.columns_vary && emitter.sizes_vary());
    let each_of = |count: usize, step: &dyn Fn(Index<'t>)| {
        let trips = count.div_ceil(team.size);
        let trip = |trip: Index<'t>| {
            step(match ordered {
                true if varies => member.rank.times_varying(trips) + trip,
                true => member.rank * trips + trip,
                false => trip * team.size + member.rank,
            })
        };
        if varies && count == columns / vector {
            emitter.repeat_over_tiles(trips, Variation::Any, trip);
        } else if trips <= most_unrolled {
            (0..trips).for_each(|number| trip(emitter.indices.constant(number)));
        } else {
            emitter.repeat(trips, trip);
        }
    };
    if columns.is_multiple_of(vector) {
        return each_of(columns / vector, &|place| {
            let (place, exists) = place.confine(columns / vector);
            visit(
                &(0..vector).map(|column| start + place * vector + column).collect::<Vec<_>>(),
                emitter.all_hold(exists),
            );
        });
    }

    // The row does not start on a quad. The quads wholly inside it come first, then up to three at each end.
    let length = emitter.size(varies, Use::Factor, columns);
    let start = emitter.number(row) * length;
    let end = start + length;
    let (first_quad, end_quad) = ((start + 3) / 4, end / 4);
    each_of(columns / 4, &|place| {
        let quad = first_quad + emitter.number(place);
        let first = emitter.varying_index(quad.min(end_quad - 1), rows * columns / 4) * 4;
        visit(&[0, 1, 2, 3].map(|column| first + column), quad.lt(end_quad));
    });
    each_of(6, &|place| {
        let place = emitter.number(place);
        let at = (start + place)
            .lt(first_quad * 4)
            .select(start + place, end_quad * 4 + (start + place - first_quad * 4));
        visit(&[emitter.varying_index(at.min(end - 1), rows * columns)], at.lt(end));
    });
}
