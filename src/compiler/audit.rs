//! Proves a plan's barriers and memory reuse from its reads and writes alone.
//!
//! CPU drivers run dispatches one at a time, so no test there would miss a barrier. This shares no
//! logic with the passes that it checks, and runs on every program that a debug build compiles.

use super::schedule::{Item, Loop, Role, Schedule};
use crate::error::{Result, ensure};
use crate::kernels::BufferId;
use crate::plan::{ALIGNMENT, Range, Space, Step};

/// Checks that of any two steps with no barrier between them, neither writes what the other touches.
pub fn check_barriers(steps: &[Step]) -> Result<()> {
    let mut unordered: Vec<(Range, bool)> = Vec::new();
    for step in steps {
        let accesses = match step {
            Step::Dispatch(dispatch) => {
                let bindings = dispatch.bindings.iter().map(|binding| (binding.range, binding.written));
                bindings.chain(dispatch.gate.map(|gate| (gate, false))).collect()
            }
            Step::Copy { from, to } => vec![(*from, false), (*to, true)],
            _ => {
                step.blocks().into_iter().try_for_each(check_barriers)?;
                unordered.clear();
                continue;
            }
        };
        for &(range, written) in &accesses {
            let read_only = matches!(range.space, Space::Argument(_) | Space::Constant(_));
            ensure!(!(written && read_only), Internal, "{range} is written");
            let races =
                unordered.iter().any(|&(earlier, wrote)| (wrote || written) && overlap(earlier, range));
            ensure!(!races, Internal, "a barrier is missing before the use of {range}");
        }
        // Nothing can race with a read of what is never written.
        unordered.extend(
            accesses.into_iter().filter(|(range, _)| {
                matches!(range.space, Space::Result(_) | Space::Arena(_) | Space::Gates)
            }),
        );
    }
    Ok(())
}

/// Checks that a temporary or a result, whenever it is read, has been written and not overwritten by another.
pub fn check_reuse(schedule: &Schedule<'_>, ranges: &[Range]) -> Result<()> {
    let results = |spare: bool| {
        let roles = schedule.buffers.iter().map(|buffer| &buffer.role).enumerate();
        let chosen =
            roles.filter(|(_, role)| matches!(role, Role::Result { is_spare, .. } if *is_spare == spare));
        chosen.map(|(number, _)| BufferId(number)).collect::<Vec<_>>()
    };
    let mut memory = Memory { schedule, ranges, intact: results(false) };
    memory.replay(&schedule.items, true)?;
    memory.access([results(false), results(true)].concat(), Vec::new())
}

#[derive(Clone)]
struct Memory<'a> {
    schedule: &'a Schedule<'a>,
    ranges: &'a [Range],
    intact: Vec<BufferId>,
}

impl Memory<'_> {
    /// A second trip of a loop sees all that the first destroyed, and so stands for every later one.
    fn replay(&mut self, items: &[Item<'_>], repeat_loops: bool) -> Result<()> {
        for item in items {
            match item {
                Item::Kernel(..) | Item::Copy { .. } | Item::Bundle(..) => {
                    let [reads, writes] = item.accesses().unwrap_or_default();
                    self.access(reads, writes)?;
                }
                Item::Send { data, .. } => self.access(vec![*data], Vec::new())?,
                Item::Exchange { from, to, .. } => self.access(vec![*from], vec![*to])?,
                Item::Receive { data, .. } => self.access(Vec::new(), vec![*data])?,
                Item::Loop(Loop { condition, predicate, body, persistent, .. }) => {
                    let own: Vec<_> = persistent.iter().flat_map(|it| it.own_buffers()).collect();
                    self.access(Vec::new(), own.clone())?;
                    for trip in 0..1 + usize::from(repeat_loops) {
                        self.replay(condition, repeat_loops && trip == 0)?;
                        self.access(vec![*predicate], Vec::new())?;
                        self.replay(body, repeat_loops && trip == 0)?;
                    }
                    self.access(own, Vec::new())?;
                }
                Item::Case { index, branches } => {
                    self.access(vec![*index], Vec::new())?;
                    let before = self.clone();
                    for (number, branch) in branches.iter().enumerate() {
                        let mut after = before.clone();
                        after.replay(branch, repeat_loops)?;
                        after.intact.retain(|buffer| number == 0 || self.intact.contains(buffer));
                        self.intact = after.intact;
                    }
                }
            }
        }
        Ok(())
    }

    /// The reads may come after the writes, so they must survive them.
    fn access(&mut self, reads: Vec<BufferId>, writes: Vec<BufferId>) -> Result<()> {
        let is_tracked = |buffer: &&BufferId| {
            matches!(self.schedule.buffers[buffer.0].role, Role::Temporary | Role::Result { .. })
                && self.ranges[buffer.0].size > 0
        };
        let destroy = |intact: &mut Vec<BufferId>, written: BufferId| {
            intact
                .retain(|&other| other == written || !overlap(self.ranges[other.0], self.ranges[written.0]));
        };
        writes.iter().filter(is_tracked).for_each(|&written| destroy(&mut self.intact, written));
        for read in reads.iter().filter(is_tracked) {
            ensure!(
                self.intact.contains(read),
                Internal,
                "{} is read after its content was lost",
                self.ranges[read.0]
            );
        }
        for &written in writes.iter().filter(is_tracked) {
            destroy(&mut self.intact, written);
            if !self.intact.contains(&written) {
                self.intact.push(written);
            }
        }
        Ok(())
    }
}

/// Kernels may touch a range up to the next alignment.
fn overlap(a: Range, b: Range) -> bool {
    let end = |range: Range| (range.offset + range.size).next_multiple_of(ALIGNMENT);
    a.space == b.space && a.offset < end(b) && b.offset < end(a)
}

#[cfg(test)]
mod tests {
    use super::super::{Feedback, bufferize, compile, fuse, memory, order, select};
    use super::*;
    use crate::ir::{Builder, Element, Graph, MemoryKind, Port, Program, Signature, TensorType};
    use crate::target::{Family, Target};

    /// A stored value that a loop reads on every trip, and a temporary inside the loop.
    fn program() -> (Graph, Signature) {
        let (builder, ty) = (Builder::default(), TensorType::new(Element::F32, &[100_000]));
        let x = builder.parameter(0, ty.clone()).unwrap();
        let before = x.exp().keep().unwrap();
        let results = builder.repeat(3, &[x], |_, state| {
            let first = (state[0] * before).keep()?.reverse(&[0])?.sin().keep()?;
            Ok(vec![first.reverse(&[0])?.cos()])
        });
        let ports = vec![Port { ty, memory: MemoryKind::Device }];
        let signature = Signature { parameters: ports.clone(), results: ports, ..Signature::default() };
        (builder.finish(&results.unwrap()).unwrap(), signature)
    }

    #[test]
    fn each_removed_barrier_is_caught() {
        let (graph, signature) = program();
        let (program, target) = (
            Program { name: String::new(), signature, graph, is_specialization: false, warnings: Vec::new() },
            Target::baseline(Family::Gpu),
        );
        let steps = compile(&program, &target, &Feedback::default(), &mut |_, _| Ok(())).unwrap().steps;
        let body = steps.last().unwrap().blocks()[0];
        let barriers: Vec<_> = (0..body.len()).filter(|&index| body[index] == Step::Barrier).collect();
        assert_eq!(barriers.len(), 2);
        for index in barriers {
            let body = [&body[..index], &body[index + 1..]].concat();
            let error = check_barriers(&[Step::Repeat { count: 3, body }]).unwrap_err();
            assert!(error.message.contains("a barrier is missing"));
        }
    }

    #[test]
    fn reusing_what_the_next_trip_needs_is_caught() {
        let (graph, signature) = program();
        let target = Target::baseline(Family::Gpu);
        let selections = select::select(fuse::fuse(&graph), &target, &Feedback::default());
        let schedule = bufferize::bufferize(&order::order(&selections), &signature, &target).unwrap();
        let mut ranges = memory::allocate(&schedule, &target).ranges;
        check_reuse(&schedule, &ranges).unwrap();
        let large: Vec<_> = (0..ranges.len())
            .filter(|&index| matches!(ranges[index].space, Space::Arena(_)) && ranges[index].size > 4)
            .collect();
        ranges[large[2]] = ranges[large[0]];
        assert!(check_reuse(&schedule, &ranges).unwrap_err().message.contains("content was lost"));
    }
}
