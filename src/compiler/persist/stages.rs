//! Configures a loop's kernels for one workgroup, and decides whether that beats a dispatch for each.

use super::LARGEST_IN_FRAME;
use crate::compiler::schedule::{Buffer, Item, Loop};
use crate::compiler::select::{CACHE_SPEEDUP, Problem, one_workgroup_size};
use crate::kernels::persistent::{FUEL, measure_stage};
use crate::kernels::{Anchor, Task, Template};
use crate::target::{Cost, Family, Target};

/// A dispatch cannot be cut in slices, so it must end well before any watchdog: 20 ms.
pub const LONGEST_DISPATCH: Cost = Cost(20e6);
/// More would be too many instructions, so they are not measured.
const MOST_STAGES: usize = 1500;
/// No larger stage could be worth it, so it is not measured.
const MOST_FLOPS: u64 = 1 << 21;
const MOST_ELEMENTS: usize = 1 << 15;
/// In a parallel loop, a stage may move all that a cohort's scan has stacked.
const MOST_ELEMENTS_IN_PARALLEL: usize = 1 << 22;

pub struct Staging<'a> {
    buffers: &'a [Buffer],
    target: &'a Target,
    workgroup_size: usize,
    /// How many workgroups do the stages at once, each on its own data.
    workgroups: f64,
}

/// What some items take, with all their branches and without their inner loops.
#[derive(Clone, Copy, Default)]
struct Work {
    as_stages: Cost,
    as_dispatches: Cost,
    /// The trips that one thread makes in the templates' own loops.
    loop_trips: u64,
}

impl<'a> Staging<'a> {
    /// The loop as its kernel would run it, and the size of that kernel's workgroup.
    pub fn of<'g>(it: &Loop<'g>, buffers: &'a [Buffer], target: &'a Target) -> Option<(Loop<'g>, usize)> {
        let (mut waiting, mut count, mut most_elements) =
            (Vec::from_iter(it.condition.iter().chain(&it.body)), 0, 1);
        let limit = if it.is_parallel { MOST_ELEMENTS_IN_PARALLEL } else { MOST_ELEMENTS };
        while let Some(item) = waiting.pop() {
            count += 1;
            match item {
                Item::Kernel(task, _) if is_small(task, limit) => {
                    most_elements = task.group.elements().max(most_elements)
                }
                Item::Copy { to, .. } if buffers[to.0].bytes <= 4 * limit as u64 => {}
                Item::Loop(inner) if !inner.is_parallel => {
                    waiting.extend(inner.condition.iter().chain(&inner.body))
                }
                Item::Case { branches, .. } => waiting.extend(branches.iter().flatten()),
                _ => return None,
            }
        }
        // A barrier is nearly free in a workgroup of one subgroup.
        let least = target.capabilities.subgroup_size().map_or(32, |size| size as usize);
        let wanted = if target.family == Family::Gpu {
            most_elements.next_power_of_two().max(least)
        } else {
            usize::MAX
        };
        let workgroups = it.trips.filter(|_| it.is_parallel).unwrap_or(1) as f64;
        let staging =
            Self { buffers, target, workgroup_size: wanted.min(one_workgroup_size(target)), workgroups };
        (count <= MOST_STAGES).then(|| staging.repetition(it))?.map(|it| (it, staging.workgroup_size))
    }

    fn repetition<'g>(&self, it: &Loop<'g>) -> Option<Loop<'g>> {
        // The test of the predicate, and the loop's own trip.
        let mut work = Work { as_stages: self.target.costs.round_trips(1), loop_trips: 2, ..Work::default() };
        let (condition, body) = (self.items(&it.condition, &mut work)?, self.items(&it.body, &mut work)?);
        let limit = self.target.quirks.iteration_limit;
        let share = (work.as_stages.0 / LONGEST_DISPATCH.0)
            .max(limit.map_or(0.0, |limit| 2.0 * work.loop_trips as f64 / f64::from(limit)));
        let trip_fuel = (share * f64::from(FUEL)).ceil() as u32;
        let (state, location) = (it.state.clone(), it.location.clone());
        let (trip_cost, dispatched) = (work.as_stages, work.as_dispatches + self.target.costs.dispatch());
        (trip_cost <= dispatched * self.workgroups && share <= 0.5).then_some(Loop {
            condition,
            body,
            state,
            location,
            trip_cost,
            trip_fuel,
            persistent: None,
            ..*it
        })
    }

    fn items<'g>(&self, items: &[Item<'g>], work: &mut Work) -> Option<Vec<Item<'g>>> {
        let costs = &self.target.costs;
        let stage = |item: &Item<'g>| match item {
            Item::Kernel(task, cost) => {
                let (group, mut task) = (task.group, task.clone());
                task.config = Problem { group, target: self.target, sizes_vary: false }
                    .for_one_workgroup(task.config, self.workgroup_size);
                let arithmetic = costs.operations(4 * task.flops(), group.slowest_element);
                let (trips, bytes) = (measure_stage(&task, self.target).loop_trips, group.bytes());
                let is_shared = matches!(task.config.template, Template::Sort(_));
                self.add(work, *cost, arithmetic, bytes, trips, is_shared);
                Some(Item::Kernel(task, *cost))
            }
            &Item::Copy { from, to } => {
                let bytes = self.buffers[to.0].bytes;
                let trips = bytes.div_ceil(4 * self.workgroup_size as u64);
                self.add(work, costs.bytes(2 * bytes), Cost(0.0), 2 * bytes, trips + 1, false);
                Some(Item::Copy { from, to })
            }
            Item::Loop(inner) => self.repetition(inner).map(Item::Loop),
            Item::Case { index, branches } => {
                let branches = branches.iter().map(|branch| self.items(branch, work));
                Some(Item::Case { index: *index, branches: branches.collect::<Option<_>>()? })
            }
            _ => None,
        };
        items.iter().map(stage).collect()
    }

    /// One unit does all of a stage, and each trip of a thread waits for memory: for the cache that the units
    /// share, or for shared memory if the stage works there or is small enough for the frame.
    fn add(
        &self,
        work: &mut Work,
        alone: Cost,
        arithmetic: Cost,
        bytes: u64,
        loop_trips: u64,
        is_shared: bool,
    ) {
        let costs = &self.target.costs;
        let units = f64::from(costs.compute_units);
        let busy =
            arithmetic.max(costs.bytes(bytes / CACHE_SPEEDUP)) * units * (self.workgroups / units).ceil();
        let nearness = if is_shared || bytes <= 3 * LARGEST_IN_FRAME { 0.1 } else { 0.5 };
        work.as_stages = work.as_stages + busy.max(costs.round_trips(1 + loop_trips) * nearness);
        work.as_dispatches = work.as_dispatches + alone + costs.dispatch();
        work.loop_trips += loop_trips;
    }
}

fn is_small(task: &Task<'_>, most_elements: usize) -> bool {
    let group = task.group;
    !matches!(group.anchor, Anchor::Attention { .. })
        && group.flops <= MOST_FLOPS
        && group.elements() <= most_elements
}
