//! Reductions over rows, with what feeds and follows them: softmax and layer norm are one kernel each.
//!
//! A team sweeps its row once for each reduction, and once more when the outputs are as large as the
//! input. Where memory runs across the rows instead of along them, a thread takes four rows at once.

use super::emitter::Emitter;
use super::index::{Index, Within};
use super::shader::Mode;
use super::threads::{MAX_EXCHANGED, Member, Team, cpu_lanes, widest_workgroup};
use crate::ir::{NodeId, Op, Value};
use crate::spirv::Scalar;
use crate::target::Family;

#[derive(Clone, Copy)]
struct Schedule {
    columns: usize,
    rows_each: usize,
    /// Neighbouring columns that a thread takes at once.
    run: usize,
    team: Team,
}

pub fn emit<'t, 'c>(emitter: &Emitter<'t, 'c>, rows: usize, columns: usize, reductions: &[NodeId]) {
    let full_outputs = emitter.output_count() != rows;
    let schedule = choose(emitter, rows, columns, reductions, full_outputs);
    emitter.teams(rows / schedule.rows_each, schedule.team, |member| {
        let own_rows: Vec<_> =
            (0..schedule.rows_each).map(|row| member.job * schedule.rows_each + row).collect();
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
            sweep(emitter, schedule, member, |run, exists| {
                for (row, &first) in own_rows.iter().enumerate() {
                    provide(&reduced[row]);
                    let before = current(row);
                    let take = |total: Vec<_>, &column: &Index<'t>| {
                        combine(&total, &emitter.elements(inputs, first * columns + column))
                    };
                    let after = run.iter().fold(before.clone(), take);
                    for (total, (new, old)) in totals[row].iter().zip(after.into_iter().zip(before)) {
                        total.set(Scalar::select(emitter.all_hold(exists), new, old));
                    }
                }
            });
            let mut tuples: Vec<_> = (0..own_rows.len()).map(current).collect();
            emitter.pool(member, &mut tuples, combine);
            for (known, tuple) in reduced.iter_mut().zip(tuples) {
                known.extend(
                    tuple.into_iter().enumerate().map(|(result, scalar)| (id.result(result), scalar)),
                );
            }
        }

        if full_outputs {
            sweep(emitter, schedule, member, |run, exists| {
                let positions: Vec<_> = run.iter().map(|&column| own_rows[0] * columns + column).collect();
                let stores = emitter.all_hold(exists.into_iter().chain(member.has_job));
                emitter.when(stores, || emitter.store_outputs(&positions, |_| provide(&reduced[0])));
            });
        } else {
            emitter.when(emitter.leads(member), || {
                emitter.store_outputs(&own_rows, |row| provide(&reduced[row]))
            });
        }
    });
}

/// Visits each of the member's runs of columns, with the test for whether the run exists.
fn sweep<'t, 'c>(
    emitter: &Emitter<'t, 'c>,
    schedule: Schedule,
    member: &Member<'t, 'c>,
    visit: impl Fn(&[Index<'t>], Option<Within<'t>>),
) {
    let Schedule { columns, run, team, .. } = schedule;
    let trips = (columns / run).div_ceil(team.size);
    let trip = |trip: Index<'t>| {
        let (place, exists) = (trip * team.size + member.rank).confine(columns / run);
        visit(&(0..run).map(|column| place * run + column).collect::<Vec<_>>(), exists);
    };
    if emitter.target.family == Family::Gpu && trips <= 4 {
        // Unrolled, the row stays in registers from one sweep to the next.
        (0..trips).for_each(|number| trip(emitter.indices.constant(number)));
    } else {
        emitter.repeat(trips, trip);
    }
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
    let rows_each = if vectors && !adjacent && rows.is_multiple_of(4) { 4 } else { 1 };
    let run = if vectors && adjacent && columns.is_multiple_of(4) { 4 } else { 1 };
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
        Family::Cpu if adjacent && steps >= cpu_lanes(target) && target.subgroup_size.is_some() => {
            Team { size: cpu_lanes(target), adjacent }
        }
        Family::Cpu => Team::SOLO,
    };
    if emitter.shader.mode == Mode::FewestTrips {
        team = Team { size: widest_workgroup(target), adjacent: true };
    }
    let too_wide = reductions.iter().any(|&id| emitter.graph.node(id).types.len() > 2 * MAX_EXCHANGED);
    if emitter.shader.is_resident() || columns <= 16 || too_wide {
        team = Team::SOLO;
    }
    Schedule { columns, rows_each, run, team }
}
