//! Makes each loop whose trips are small into one persistent kernel.
//!
//! A recurrent network of 100 steps and 5 small groups a step becomes 1 dispatch instead of 500.
//! It comes after bufferization, for the copies that a trip makes are part of its size.

use super::print::loop_label;
use super::schedule::{Buffer, Item, Loop, Schedule};
use super::select::{Feedback, for_one_workgroup, one_workgroup_size};
use crate::kernels::Anchor;
use crate::kernels::persistent::{Config, Stage};
use crate::spirv::Dialect;
use crate::target::{Cost, Family, Target};

/// A trip has at most this many stages, and each is this small.
const MOST_STAGES: usize = 48;
const MOST_FLOPS: u64 = 1 << 19;
const MOST_ELEMENTS: usize = 1 << 13;
const MOST_SERIAL_STEPS_ON_A_GPU: usize = 256;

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
                let is_small = !matches!(group.anchor, Anchor::Attention(_))
                    && group.flops <= MOST_FLOPS
                    && group.elements() <= MOST_ELEMENTS
                    && (self.target.family == Family::Cpu
                        || group.serial_steps() <= MOST_SERIAL_STEPS_ON_A_GPU);
                let mut task = is_small.then(|| task.clone())?;
                task.config = for_one_workgroup(group, task.config, self.target);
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
        let stages = it.as_stages(self.buffers)?;
        let effort = |stage: &Stage<'_>| {
            4096 + match stage {
                Stage::Task(task) => {
                    task.group.flops + (task.group.elements() + 256 * task.group.serial_steps()) as u64
                }
                Stage::Copy { bytes, .. } => bytes / 4,
            }
        };
        let effort: u64 = stages.stages().map(effort).sum();
        let mut trips = ((1 << 27) / effort.max(4096)).max(1);
        let one_trip = Config {
            workgroup_size: one_workgroup_size(self.target),
            dialect: Dialect::usual(self.target),
            trips: 1,
        };
        if let Some(limit) = self.target.quirks.iteration_limit {
            let fitting = u64::from(limit) / stages.measure(one_trip, self.target).loop_trips;
            trips = trips.min(fitting.checked_sub(1)?.max(1));
        }
        let cost = self.target.costs.operations(effort * trips * 256, crate::ir::Element::F32);
        Some((Config { trips: trips as u32, ..one_trip }, cost))
    }
}
