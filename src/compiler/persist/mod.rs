//! Makes each loop whose trips are small into one persistent kernel, with its inner loops and branches.
//!
//! A recurrent network of 100 steps and 5 small groups a step becomes 1 dispatch instead of 500.
//! It comes after bufferization, for the copies that a trip makes are part of its size.

mod parallel;
mod stages;

use super::labels::loop_label;
use super::schedule::{Buffer, Item, Loop, Persistent, Role, Schedule};
use super::select::{Feedback, pooling_subgroup_sizes, roomiest_subgroup_size};
use crate::ir::{Literal, Packing};
use crate::kernels::BufferId;
use crate::kernels::persistent::{self, Config, FUEL, Frame, MOST_LOOPS, Parallel};
use crate::spirv::{Dialect, Usage};
use crate::target::Target;
use stages::{LONGEST_DISPATCH, Staging};

/// A larger buffer gains little from shared memory, and its loads could not be vectors there.
pub const LARGEST_IN_FRAME: u64 = 2048;

/// The largest persistent kernel. Lavapipe takes about half a second to compile each thousand instructions.
const MOST_INSTRUCTIONS: usize = 30_000;

pub fn persist<'g>(mut schedule: Schedule<'g>, target: &Target, feedback: &Feedback) -> Schedule<'g> {
    Persistence { buffers: &mut schedule.buffers, target, feedback }.visit(&mut schedule.items);
    schedule
}

struct Persistence<'a> {
    buffers: &'a mut Vec<Buffer>,
    target: &'a Target,
    feedback: &'a Feedback,
}

impl Persistence<'_> {
    fn visit(&mut self, items: &mut Vec<Item<'_>>) {
        for mut item in std::mem::take(items) {
            match &mut item {
                Item::Case { branches, .. } => branches.iter_mut().for_each(|branch| self.visit(branch)),
                Item::Loop(it) => match self.as_persistent(it) {
                    Some((first, persistent)) => {
                        items.extend(first);
                        *it = persistent;
                    }
                    None => [&mut it.condition, &mut it.body].into_iter().for_each(|items| self.visit(items)),
                },
                _ => {}
            }
            items.push(item);
        }
    }

    /// The loop as one kernel, after the copy that resets its progress, if it needs one.
    fn as_persistent<'g>(&mut self, original: &Loop<'g>) -> Option<(Option<Item<'g>>, Loop<'g>)> {
        let (mut it, workgroup_size) = Staging::of(original, self.buffers, self.target)?;
        let mut parallel = if it.is_parallel { Some(parallel::of(&it, self.buffers)?) } else { None };
        let at_the_start = parallel
            .as_ref()
            .map_or_else(|| Literal::new(vec![0; 4]), |it| Parallel::at_the_start(it.workgroups));
        let progress_bytes = at_the_start.bytes().len() as u64;
        let stopped_at = self.add(progress_bytes, Role::Temporary);
        let mut config = Config {
            workgroup_size,
            dialect: Dialect::usual(self.target),
            frame: Frame::default(),
            stopped_at,
            saved_frame: None,
            parallel: parallel.clone(),
        };
        let whole = it.as_stage(self.buffers)?;
        let (usage, loops) = (persistent::measure(&whole, &config, self.target), whole.loop_count());
        self.is_small_enough(usage, loops).then_some(())?;
        let room =
            (self.target.capabilities.shared_memory_bytes as usize).checked_sub(usage.shared_bytes + 64)?;
        let sizes = pooling_subgroup_sizes(self.target, workgroup_size);
        config.dialect.subgroup_size = roomiest_subgroup_size(self.target, usage, &sizes);
        let own = self.private_buffers(&it, whole.written());
        let state = if it.is_parallel { &[][..] } else { &it.state[..] };
        config.frame = self.frame(&own, state, room);

        // A kernel that can stop inside a trip must remember where, and what its frame held.
        let mut first = None;
        if loops > 1 || it.is_parallel {
            let from = self.add(progress_bytes, Role::Constant(at_the_start, Packing::None));
            first = Some(Item::Copy { from, to: stopped_at });
            let frame_bytes = 4 * config.frame.words() as u64;
            config.saved_frame = (frame_bytes > 0).then(|| self.add(frame_bytes, Role::Temporary));
        }
        if let Some(parallel) = &mut parallel {
            let outside = own.into_iter().filter(|&buffer| !config.frame.holds(buffer));
            parallel::copy_for_each_workgroup(parallel, outside.chain(config.saved_frame), self.buffers)?;
        }
        config.parallel = parallel;
        let is_refused = self.feedback.refused.contains(&loop_label(&it, &config));
        let fuel = if it.is_parallel { fuel_of_inner_loops(&it.body) } else { fuel_for(&it) };
        let cost = LONGEST_DISPATCH * fuel.map_or(1.0, |fuel| (fuel as f64 / f64::from(FUEL)).min(1.0));
        it.persistent =
            Some(Persistent { config, cost, dispatches: fuel.map(|fuel| fuel / u64::from(FUEL) + 1) });
        (!is_refused).then_some((first, it))
    }

    fn is_small_enough(&self, usage: Usage, loops: u32) -> bool {
        let quirks = &self.target.quirks;
        let most_instructions = MOST_INSTRUCTIONS / if quirks.slow_to_compile_barriers { 10 } else { 1 };
        // A dispatch's fuel is half of the limit, and it may start and end with a part of a trip.
        let is_within_limit =
            quirks.iteration_limit.is_none_or(|limit| usage.loop_trips <= u64::from(limit) / 4);
        is_within_limit && loops <= MOST_LOOPS && usage.instructions <= most_instructions
    }

    /// Those of the written buffers that belong to one workgroup, smallest first. Workgroups share the results
    /// of a parallel loop, and nothing else.
    fn private_buffers(&self, it: &Loop<'_>, mut written: Vec<BufferId>) -> Vec<BufferId> {
        written.retain(|buffer| !(it.is_parallel && it.state[1..].contains(buffer)));
        written.sort_unstable_by_key(|&buffer| (self.buffers[buffer.0].bytes, buffer));
        written.dedup();
        written
    }

    /// Puts as many of the buffers in shared memory as `room` bytes allow, in the order given.
    fn frame(&self, written: &[BufferId], state: &[BufferId], room: usize) -> Frame {
        let mut frame = Frame::default();
        let sized = written.iter().map(|&buffer| (self.buffers[buffer.0].bytes, buffer));
        for (bytes, buffer) in sized.filter(|&(bytes, _)| bytes <= LARGEST_IN_FRAME) {
            frame.add(buffer, bytes, state.contains(&buffer), room);
        }
        frame
    }

    fn add(&mut self, bytes: u64, role: Role) -> BufferId {
        self.buffers.push(Buffer { bytes, role });
        BufferId(self.buffers.len() - 1)
    }
}

/// The most fuel that the whole loop takes, if its trips and those of its inner loops are known.
fn fuel_for(it: &Loop<'_>) -> Option<u64> {
    let trip = fuel_of_inner_loops(&it.condition)?.saturating_add(fuel_of_inner_loops(&it.body)?);
    Some(trip.saturating_add(it.trip_fuel.into()).saturating_mul(it.trips?.saturating_add(1)))
}

fn fuel_of_inner_loops(items: &[Item<'_>]) -> Option<u64> {
    items.iter().try_fold(0u64, |sum, item| {
        Some(sum.saturating_add(match item {
            Item::Loop(inner) => fuel_for(inner)?,
            Item::Case { branches, .. } => {
                branches.iter().try_fold(0, |most, branch| Some(fuel_of_inner_loops(branch)?.max(most)))?
            }
            _ => 0,
        }))
    })
}
