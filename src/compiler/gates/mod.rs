//! Lets the device decide loops and branches, by making their dispatches indirect.
//!
//! Such a dispatch reads its workgroup count from a gate, which holds zero while it is closed. The kernel that
//! computes a predicate or an index also opens and closes the gates, so deciding takes no dispatch:
//!
//! ```text
//! i = f(x); case i { y = g(x) } { y = h(x) }   =>   i = f(x) and decide; [gate 0] y = g(x); [gate 1] y = h(x)
//! while p = c(x) { x = b(x) }                  =>   p = c(x) and decide; batches { [0] x = b(x); [1] p = c(x) and decide }
//! ```
//!
//! `survey` says which loops and branches suit this. Each outermost one is a `region`, with gates of its own.

mod region;
mod survey;

use crate::error::Result;
use crate::kernels::decision::Decision;
use crate::plan::{Dispatch, Range, Space, Step};
use crate::target::Target;
use region::Region;

/// Makes the kernels that gating needs. `value` is a byte of a predicate or the four of an index.
pub trait Kernels {
    /// The dispatch with the decision added, if it can take one on this value.
    fn also_deciding(
        &mut self,
        writer: &Dispatch,
        value: Range,
        decision: &Decision,
        gates: Range,
    ) -> Result<Option<Dispatch>>;

    fn only_deciding(&mut self, value: Range, decision: &Decision, gates: Range) -> Result<Dispatch>;

    /// A copy command cannot be skipped. These are pairs of source and destination, and do not depend on each other.
    fn copying(&mut self, copies: &[(Range, Range)]) -> Result<Dispatch>;
}

/// The steps have no barriers yet. Also gives the size of their gates.
pub fn with_gates(steps: Vec<Step>, target: &Target, kernels: &mut dyn Kernels) -> Result<(Vec<Step>, u64)> {
    let mut gating = Gating { gate_bytes: 0, target, kernels };
    Ok((gating.block(steps)?, gating.gate_bytes))
}

struct Gating<'a> {
    /// The size of the gates of the regions so far.
    gate_bytes: u64,
    target: &'a Target,
    kernels: &'a mut dyn Kernels,
}

impl Gating<'_> {
    fn block(&mut self, steps: Vec<Step>) -> Result<Vec<Step>> {
        let mut done = Vec::with_capacity(steps.len());
        for mut step in steps {
            if !survey::suits_a_region(&step, self.target) {
                for block in step.blocks_mut() {
                    *block = self.block(std::mem::take(block))?;
                }
                done.push(step);
                continue;
            }
            if let Step::While { condition, .. } = &step {
                done.extend(self.block(condition.clone())?);
            }
            // The step that computes the first decision's value may be among these.
            let plain = done.iter().rev().take_while(|step| is_plain(step)).count();
            let before = done.split_off(done.len() - plain);
            let start = Range { space: Space::Gates, offset: self.gate_bytes, size: 0 };
            let (steps, gates) = Region::gate(before, &step, start, self.target, self.kernels)?;
            self.gate_bytes += gates.size;
            done.extend(steps);
        }
        Ok(done)
    }
}

/// Whether it is a copy or a dispatch that has nothing to do with gates.
fn is_plain(step: &Step) -> bool {
    step.accesses().is_some_and(|accesses| accesses.iter().all(|access| access.range.space != Space::Gates))
}
