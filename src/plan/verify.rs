//! Checks that a plan names only kernels and memory that it has, and writes no argument or constant.
//! Kernels use raw addresses, so nothing later would notice. What the kernels themselves do is not checked.

use super::{Constant, GATE_BYTES, MAX_SIZES, Plan, Range, Space, Step};
use crate::error::{Result, ensure};

impl Plan {
    pub fn verify(&self) -> Result<()> {
        self.steps.iter().try_for_each(|step| self.verify_step(step))
    }

    fn verify_step(&self, step: &Step) -> Result<()> {
        step.blocks().into_iter().flatten().try_for_each(|step| self.verify_step(step))?;
        match step {
            Step::Dispatch(dispatch) => {
                let kernel = self.kernels.get(dispatch.kernel as usize);
                let is_bound = |&binding: &u32| (binding as usize) < dispatch.bindings.len();
                let is_whole = kernel.is_some_and(|kernel| kernel.texel_bindings.iter().all(is_bound));
                ensure!(is_whole, Internal, "the plan lacks a kernel or a binding for {}", dispatch.label);
                let count = dispatch.sizes.len();
                let has_sizes =
                    count <= MAX_SIZES && kernel.is_some_and(|it| it.size_count as usize == count);
                ensure!(has_sizes, Internal, "the plan has the wrong number of sizes for {}", dispatch.label);
                dispatch.gate.map_or(Ok(()), |gate| self.verify_gate(gate))?;
                dispatch.bindings.iter().try_for_each(|it| self.verify_range(it.range, it.written))
            }
            &Step::Copy { from, to } => {
                self.verify_range(from, false)?;
                self.verify_range(Range { size: from.size, ..to }, true)
            }
            Step::While { predicate, .. } => self.verify_range(Range { size: 1, ..*predicate }, false),
            Step::Batches { running, body } => {
                ensure!(is_gated(body), Internal, "the plan has batches of steps that cannot be skipped");
                self.verify_gate(*running)
            }
            Step::Case { index, branches } => {
                ensure!(!branches.is_empty(), Internal, "the plan has a case with no branch");
                self.verify_range(Range { size: 4, ..*index }, false)
            }
            Step::Send { data, .. } | Step::Receive { data, .. } if data.size == 0 => Ok(()),
            Step::Send { data, .. } => self.verify_range(*data, false),
            Step::Receive { data, .. } => self.verify_range(*data, true),
            Step::Exchange { routes, from, to } => {
                let fits =
                    routes.sources.len() == self.signature.grid().devices() && routes.fit(from.size, to.size);
                ensure!(fits, Internal, "the plan has an exchange whose routes do not fit");
                self.verify_range(*from, false)?;
                self.verify_range(*to, true)
            }
            Step::Barrier | Step::Repeat { .. } => Ok(()),
        }
    }

    fn verify_gate(&self, gate: Range) -> Result<()> {
        let is_gate = gate.space == Space::Gates && gate.offset.is_multiple_of(GATE_BYTES);
        ensure!(is_gate, Internal, "the plan may not use {gate} as a gate");
        self.verify_range(Range { size: GATE_BYTES, ..gate }, false)
    }

    fn verify_range(&self, range: Range, written: bool) -> Result<()> {
        let Self { signature, arenas, constants, .. } = self;
        let size = match range.space {
            Space::Argument(_) | Space::Constant(_) if written => None,
            Space::Argument(index) => {
                signature.parameters.get(index as usize).map(|port| port.ty.device_bytes())
            }
            Space::Result(index) => signature.results.get(index as usize).map(|port| port.ty.device_bytes()),
            Space::Arena(index) => arenas.get(index as usize).copied(),
            Space::Constant(index) => constants.get(index as usize).map(Constant::size),
            Space::Gates => Some(self.gate_bytes),
        };
        let fits = size.is_some_and(|size| range.offset.saturating_add(range.size) <= size);
        ensure!(fits, Internal, "the plan may not {} {range:?}", if written { "write" } else { "read" });
        Ok(())
    }
}

fn is_gated(steps: &[Step]) -> bool {
    steps.iter().all(|step| match step {
        Step::Dispatch(dispatch) => dispatch.gate.is_some(),
        Step::Repeat { body, .. } => is_gated(body),
        step => *step == Step::Barrier,
    })
}
