//! Reductions over rows, with what feeds and follows them: softmax and layer norm are one kernel each.
//!
//! A team sweeps its row once for each reduction, and once more when the outputs are as large as the
//! input. Where memory runs across the rows instead of along them, a thread takes four rows at once.

use super::emitter::Emitter;
use super::index::Index;
use super::shader::Mode;
use super::teams::{Member, Team, pooling_bytes};
use super::threads::{cpu_lanes, widest_workgroup};
use crate::ir::{MAX_ELEMENTS, NodeId, Op, Value};
use crate::spirv::{self, Scalar};
use crate::target::Family;

#[derive(Clone, Copy)]
struct Schedule {
    rows: usize,
    columns: usize,
    rows_each: usize,
    /// Neighbouring columns that a thread takes at once.
    run: usize,
    team: Team,
    /// Whether a combiner may not commute, so that each member must take consecutive columns.
    ordered: bool,
}

pub fn emit<'t, 'c>(emitter: &Emitter<'t, 'c>, rows: usize, columns: usize, reductions: &[NodeId]) {
    let full_outputs = emitter.output_count() != rows;
    let schedule = choose(emitter, rows, columns, reductions, full_outputs);
    emitter.teams(rows.div_ceil(schedule.rows_each), schedule.team, |member| {
        let (own_rows, row_tests): (Vec<_>, Vec<_>) =
            (0..schedule.rows_each).map(|row| (member.job * schedule.rows_each + row).confine(rows)).unzip();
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
            sweep(emitter, schedule, member, own_rows[0], |run, exists| {
                let in_row = |row: usize, at: Index<'t>| at + (own_rows[row] - own_rows[0]) * columns;
                if schedule.rows_each > 1 {
                    let cells = (0..schedule.rows_each).flat_map(|row| run.iter().map(move |&at| (row, at)));
                    emitter.load_runs_of(inputs, &cells.map(|(row, at)| in_row(row, at)).collect::<Vec<_>>());
                }
                for (row, known) in reduced.iter().enumerate() {
                    provide(known);
                    let before = current(row);
                    let take = |total: Vec<_>, &at: &Index<'t>| {
                        combine(&total, &emitter.elements(inputs, in_row(row, at)))
                    };
                    let after = run.iter().fold(before.clone(), take);
                    for (total, (new, old)) in totals[row].iter().zip(after.into_iter().zip(before)) {
                        total.set(Scalar::select(exists, new, old));
                    }
                }
            });
            let mut tuples: Vec<_> = (0..own_rows.len()).map(current).collect();
            emitter.pool(member, &mut tuples, schedule.ordered, combine);
            for (known, tuple) in reduced.iter_mut().zip(tuples) {
                known.extend(
                    tuple.into_iter().enumerate().map(|(result, scalar)| (id.result(result), scalar)),
                );
            }
        }

        if full_outputs {
            sweep(emitter, schedule, member, own_rows[0], |run, exists| {
                let stores = exists & emitter.all_hold(member.has_job);
                emitter.when(stores, || emitter.store_outputs(run, |_| provide(&reduced[0])));
            });
        } else {
            emitter.when(emitter.leads(member), || {
                emitter.store_existing(&own_rows, &row_tests, |row| provide(&reduced[row]))
            });
        }
    });
}

/// Visits each of the member's runs of positions in a row, with whether the run exists.
fn sweep<'t, 'c>(
    emitter: &Emitter<'t, 'c>,
    schedule: Schedule,
    member: &Member<'t, 'c>,
    row: Index<'t>,
    visit: impl Fn(&[Index<'t>], spirv::Value<'c>),
) {
    let Schedule { rows, columns, run, team, ordered, .. } = schedule;
    let start = row * columns;
    let each_of = |count: usize, step: &dyn Fn(Index<'t>)| {
        let trips = count.div_ceil(team.size);
        let trip = |trip: Index<'t>| {
            step(if ordered { member.rank * trips + trip } else { trip * team.size + member.rank })
        };
        if emitter.target.family == Family::Gpu && trips <= 4 {
            // Unrolled, the row stays in registers from one sweep to the next.
            (0..trips).for_each(|number| trip(emitter.indices.constant(number)));
        } else {
            emitter.repeat(trips, trip);
        }
    };
    if columns.is_multiple_of(run) {
        return each_of(columns / run, &|place| {
            let (place, exists) = place.confine(columns / run);
            visit(
                &(0..run).map(|column| start + place * run + column).collect::<Vec<_>>(),
                emitter.all_hold(exists),
            );
        });
    }

    // The row does not start on a quad. The quads wholly inside it come first, then up to three at each end.
    let (start, end) = (emitter.number(start), emitter.number(start + columns));
    let (first_quad, end_quad) = ((start + 3) / 4, end / 4);
    each_of(columns / 4, &|place| {
        let quad = first_quad + emitter.number(place);
        let first = emitter.index(quad.min(end_quad - 1), rows * columns / 4) * 4;
        visit(&[0, 1, 2, 3].map(|column| first + column), quad.lt(end_quad));
    });
    each_of(6, &|place| {
        let place = emitter.number(place);
        let at = (start + place)
            .lt(first_quad * 4)
            .select(start + place, end_quad * 4 + (start + place - first_quad * 4));
        visit(&[emitter.index(at.min(end - 1), rows * columns)], at.lt(end));
    });
}

fn choose(
    emitter: &Emitter<'_, '_>,
    rows: usize,
    columns: usize,
    reductions: &[NodeId],
    full_outputs: bool,
) -> Schedule {
    let (target, first) = (emitter.target, emitter.graph.node(reductions[0]));
    let [down, along] = emitter.load_costs(first.operands[0], [rows, columns]);
    let adjacent = full_outputs || along <= down;
    let vectors = rows * columns >= 2048;
    let rows_each =
        if vectors && !adjacent && (rows.is_multiple_of(4) || target.family == Family::Cpu) { 4 } else { 1 };
    let commutes = |&id: &NodeId| emitter.graph.node(id).op.graphs()[0].as_commutative_op().is_some();
    let ordered = !reductions.iter().all(commutes);
    let ragged_quads = !ordered && columns >= 256 && along <= 4 && rows * columns <= MAX_ELEMENTS;
    let run = if vectors && adjacent && (columns.is_multiple_of(4) || ragged_quads) { 4 } else { 1 };
    let steps = columns / run;
    let mut team = match target.family {
        Family::Gpu if adjacent => {
            let team = Team::filling(target, rows, steps, true);
            Team {
                size: team.size.max((steps / 4).next_power_of_two().min(widest_workgroup(target))),
                ..team
            }
        }
        Family::Gpu => Team::filling(target, rows / rows_each, steps / 4, false),
        Family::Cpu
            if adjacent && steps >= cpu_lanes(target) && target.capabilities.subgroup_size().is_some() =>
        {
            Team { size: cpu_lanes(target), adjacent }
        }
        Family::Cpu => Team::SOLO,
    };
    if emitter.shader.mode == Mode::FewestTrips {
        team = Team { size: widest_workgroup(target), adjacent: true };
    }
    let tuples = reductions.iter().map(|&id| &emitter.graph.node(id).types[..]);
    let too_wide =
        pooling_bytes(target, tuples, rows_each) > target.capabilities.shared_memory_bytes as usize;
    if emitter.shader.is_resident() || columns <= 16 || too_wide {
        team = Team::SOLO;
    }
    Schedule { rows, columns, rows_each, run, team, ordered }
}
