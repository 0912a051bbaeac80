//! Makes each loop whose trips are small into one persistent kernel, with its inner loops and branches.
//!
//! A recurrent network of 100 steps and 5 small groups a step becomes 1 dispatch instead of 500.
//! It comes after bufferization, for the copies that a trip makes are part of its size.

mod stages;

use super::print::loop_label;
use super::schedule::{Buffer, Item, Loop, Persistent, Role, Schedule};
use super::select::{Feedback, roomiest_subgroup_size, subgroup_sizes_dividing};
use crate::ir::{Literal, Packing};
use crate::kernels::BufferId;
use crate::kernels::persistent::{self, Config, FUEL, Frame, MOST_LOOPS};
use crate::kernels::stage::Stage;
use crate::spirv::Dialect;
use crate::target::Target;
use stages::{LONGEST_DISPATCH, Staging};

/// A larger buffer gains little from shared memory, and its loads could not be vectors there.
const LARGEST_IN_FRAME: u64 = 2048;

/// Lavapipe takes about half a second to compile each thousand.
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

    /// With what must come before it.
    fn as_persistent<'g>(&mut self, original: &Loop<'g>) -> Option<(Option<Item<'g>>, Loop<'g>)> {
        let (mut it, workgroup_size) = Staging::of(original, self.buffers, self.target)?;
        let stopped_at = self.add(4, Role::Temporary);
        let mut config = Config {
            workgroup_size,
            dialect: Dialect::usual(self.target),
            frame: Frame::default(),
            stopped_at,
            saved_frame: None,
        };
        let whole = it.as_stage(self.buffers)?;
        let (usage, loops) = (persistent::measure(&whole, &config, self.target), whole.loop_count());
        // A dispatch's fuel is half of the limit, and it may start and end with a part of a trip.
        let is_within_limit =
            self.target.quirks.iteration_limit.is_none_or(|limit| usage.loop_trips <= u64::from(limit) / 4);
        let room =
            (self.target.capabilities.shared_memory_bytes as usize).checked_sub(usage.shared_bytes + 64)?;
        let most_instructions =
            MOST_INSTRUCTIONS / if self.target.quirks.slow_to_compile_barriers { 10 } else { 1 };
        (is_within_limit && loops <= MOST_LOOPS && usage.instructions <= most_instructions).then_some(())?;
        let sizes = subgroup_sizes_dividing(self.target, workgroup_size, 1);
        config.dialect.subgroup_size = roomiest_subgroup_size(self.target, usage, &sizes);
        config.frame = self.frame(&whole, &it.state, room);

        let mut first = None;
        if loops > 1 {
            let zero = self.add(4, Role::Constant(Literal::new(vec![0; 4]), Packing::None));
            first = Some(Item::Copy { from: zero, to: stopped_at });
            let frame_bytes = 4 * config.frame.words() as u64;
            config.saved_frame = (frame_bytes > 0).then(|| self.add(frame_bytes, Role::Temporary));
        }
        let is_refused = self.feedback.refused.contains(&loop_label(&it, &config));
        let fuel = fuel_for(&it);
        let cost = LONGEST_DISPATCH * fuel.map_or(1.0, |fuel| (fuel as f64 / f64::from(FUEL)).min(1.0));
        it.persistent =
            Some(Persistent { config, cost, dispatches: fuel.map(|fuel| fuel / u64::from(FUEL) + 1) });
        (!is_refused).then_some((first, it))
    }

    /// The smallest buffers that the loop writes.
    fn frame(&self, whole: &Stage<'_>, state: &[BufferId], room: usize) -> Frame {
        let mut written: Vec<_> =
            whole.written().into_iter().map(|buffer| (self.buffers[buffer.0].bytes, buffer)).collect();
        written.sort_unstable();
        written.dedup();
        let mut frame = Frame::default();
        for (bytes, buffer) in written.into_iter().filter(|&(bytes, _)| bytes <= LARGEST_IN_FRAME) {
            frame.add(buffer, bytes, state.contains(&buffer), room);
        }
        frame
    }

    fn add(&mut self, bytes: u64, role: Role) -> BufferId {
        self.buffers.push(Buffer { bytes, role });
        BufferId(self.buffers.len() - 1)
    }
}

/// The most that the whole loop takes, if its trips and those of its inner loops are known.
fn fuel_for(it: &Loop<'_>) -> Option<u64> {
    let trip = fuel_of_inner_loops(&it.condition)?.saturating_add(fuel_of_inner_loops(&it.body)?);
    Some(trip.saturating_add(it.charge.into()).saturating_mul(it.trips?.saturating_add(1)))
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
