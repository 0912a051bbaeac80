//! Makes each loop whose trips are small into one persistent kernel.
//!
//! A recurrent network of 100 steps and 5 small groups a step becomes 1 dispatch instead of 500.
//! It comes after bufferization, for the copies that a trip makes are part of its size.

use super::print::loop_label;
use super::schedule::{Buffer, Item, Loop, Schedule};
use super::select::{Feedback, Problem, one_workgroup_size};
use crate::ir::Element;
use crate::kernels::Anchor;
use crate::kernels::persistent::{Config, Stage};
use crate::spirv::Dialect;
use crate::target::{Cost, Family, Target};

/// A trip has at most this many stages, and each is this small.
const MOST_STAGES: usize = 48;
const MOST_FLOPS: u64 = 1 << 19;
const MOST_ELEMENTS: usize = 1 << 13;
const MOST_SERIAL_STEPS_ON_A_GPU: usize = 256;
/// A dispatch cannot be cut in slices, so it must end well before any watchdog: 20 ms.
const LONGEST_DISPATCH: Cost = Cost(20e6);

pub fn persist<'g>(mut schedule: Schedule<'g>, target: &Target, feedback: &Feedback) -> Schedule<'g> {
    Persistence { buffers: &schedule.buffers, target, feedback }.visit(&mut schedule.items);
    schedule
}

struct Persistence<'a> {
    buffers: &'a [Buffer],
    target: &'a Target,
    feedback: &'a Feedback,
}

impl Persistence<'_> {
    fn visit(&self, items: &mut [Item<'_>]) {
        for item in items {
            match item {
                Item::Case { branches, .. } => branches.iter_mut().for_each(|branch| self.visit(branch)),
                Item::Loop(it) => match self.as_persistent(it) {
                    Some(persistent) => *it = persistent,
                    None => [&mut it.condition, &mut it.body].into_iter().for_each(|items| self.visit(items)),
                },
                _ => {}
            }
        }
    }

    fn as_persistent<'g>(&self, it: &Loop<'g>) -> Option<Loop<'g>> {
        if it.condition.len() + it.body.len() > MOST_STAGES {
            return None;
        }
        let (condition, body) = (self.as_stages(&it.condition)?, self.as_stages(&it.body)?);
        let mut it = Loop { condition, body, location: it.location.clone(), ..*it };
        let (config, cost) = self.configure(&it)?;
        it.persistent = Some((config, cost));
        (!self.feedback.refused.contains(&loop_label(&it, &config))).then_some(it)
    }

    fn as_stages<'g>(&self, items: &[Item<'g>]) -> Option<Vec<Item<'g>>> {
        let stage = |item: &Item<'g>| match item {
            Item::Kernel(task, cost) => {
                let group = task.group;
                let is_small = !matches!(group.anchor, Anchor::Attention { .. })
                    && group.flops <= MOST_FLOPS
                    && group.elements() <= MOST_ELEMENTS
                    && (self.target.family == Family::Cpu
                        || group.serial_steps() <= MOST_SERIAL_STEPS_ON_A_GPU);
                let mut task = is_small.then(|| task.clone())?;
                task.config = Problem { group, target: self.target }.for_one_workgroup(task.config);
                Some(Item::Kernel(task, *cost))
            }
            &Item::Copy { from, to } => {
                (self.buffers[to.0].bytes <= 4 * MOST_ELEMENTS as u64).then_some(Item::Copy { from, to })
            }
            _ => None,
        };
        items.iter().map(stage).collect()
    }

    /// `None` where one trip alone is over the driver's limit on loops.
    fn configure(&self, it: &Loop<'_>) -> Option<(Config, Cost)> {
        let (stages, target) = (it.as_stages(self.buffers)?, self.target);
        let one_trip =
            Config { workgroup_size: one_workgroup_size(target), dialect: Dialect::usual(target), trips: 1 };
        let trip = stages.stages().map(|stage| self.cost(stage)).sum::<Cost>() + target.costs.round_trips(2);
        let mut trips = ((LONGEST_DISPATCH.0 / trip.0) as u64).max(1);
        if let Some(limit) = target.quirks.iteration_limit {
            let fitting = u64::from(limit) / stages.measure(one_trip, target).loop_trips;
            trips = trips.min(fitting.checked_sub(1)?.max(1));
        }
        Some((Config { trips: trips as u32, ..one_trip }, trip * it.trips.unwrap_or(trips).min(trips) as f64))
    }

    /// One unit does it all, and each step of a thread waits for memory that no cache may hold.
    fn cost(&self, stage: &Stage<'_>) -> Cost {
        let (costs, threads) = (&self.target.costs, one_workgroup_size(self.target));
        let (flops, element, steps) = match stage {
            Stage::Task(task) => {
                let group = task.group;
                (
                    task.flops(),
                    group.slowest_element,
                    group.serial_steps() + group.elements().div_ceil(threads),
                )
            }
            Stage::Copy { bytes, .. } => (0, Element::F32, (*bytes as usize).div_ceil(4 * threads)),
        };
        costs.operations(flops, element) * f64::from(4 * costs.compute_units)
            + costs.round_trips(1 + steps as u64)
    }
}
