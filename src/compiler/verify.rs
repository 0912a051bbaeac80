//! What must hold after each pass. A debug build checks it on every program that it compiles.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::audit;
use super::memory::Allocation;
use super::nest::Nest;
use super::order::{Block, Step};
use super::schedule::{Item, Role, Schedule};
use super::select::Selection;
use super::storage::{is_given, storage};
use crate::error::{Result, ensure};
use crate::ir::{Graph, Op};
use crate::kernels::{Anchor, Group};
use crate::plan::Plan;

pub trait Verify {
    /// The error names the rule that is broken.
    fn verify(&self) -> Result<()>;
}

/// The builder has checked each node, so a graph can only have lost its order.
impl Verify for Cow<'_, Graph> {
    fn verify(&self) -> Result<()> {
        for (id, node) in self.nodes() {
            let is_ordered = node.operands.iter().all(|operand| operand.node < id);
            ensure!(is_ordered, Internal, "operands must come before their reader: {node}");
        }
        Ok(())
    }
}

impl<G: Verify> Verify for Nest<'_, G> {
    fn verify(&self) -> Result<()> {
        self.all_groups().into_iter().try_for_each(G::verify)
    }
}

impl Verify for Group<'_> {
    fn verify(&self) -> Result<()> {
        let may_differ =
            matches!(self.anchor, Anchor::Rows { .. }) || matches!(self.root_node().op, Op::LinearAlgebra(_));
        ensure!(
            may_differ || self.has_outputs_of_one_size(),
            Internal,
            "a group's outputs must have one size: {self}"
        );
        let is_apart = self.outputs.iter().all(|output| !self.inputs.contains_key(output));
        ensure!(is_apart, Internal, "a group must not load its own output: {self}");
        let root = self.root_node();
        ensure!(!root.op.needs_expanding(), Internal, "no template computes {root}");
        Ok(())
    }
}

impl Verify for Selection<'_> {
    fn verify(&self) -> Result<()> {
        for (config, cost) in &self.candidate.kernels {
            ensure!(
                config.workgroup_size.is_power_of_two(),
                Internal,
                "workgroups must be powers of two: {self}"
            );
            ensure!(cost.0.is_finite() && cost.0 >= 0.0, Internal, "a cost must be a time: {self}");
        }
        Ok(())
    }
}

impl Verify for Block<'_> {
    fn verify(&self) -> Result<()> {
        let (graph, mut written) = (self.graph, FxHashSet::default());
        for step in &self.steps {
            for value in step.needs(graph) {
                let owner = storage(graph, value);
                let is_stored =
                    is_given(graph, owner) || written.contains(&owner) || written.contains(&value);
                ensure!(
                    is_stored,
                    Internal,
                    "{value} must be stored before {} reads it",
                    step.root().result(0)
                );
            }
            match step {
                Step::Compute(selection) => written.extend(selection.group.outputs.iter().copied()),
                Step::Control(id, blocks) => {
                    blocks.iter().try_for_each(Self::verify)?;
                    written.extend((0..graph.node(*id).types.len()).map(|result| id.result(result)));
                }
            }
        }
        Ok(())
    }
}

impl Verify for Schedule<'_> {
    fn verify(&self) -> Result<()> {
        let mut waiting: Vec<_> = self.items.iter().collect();
        while let Some(item) = waiting.pop() {
            let mut written = Vec::new();
            match item {
                Item::Kernel(task, _) => written.extend(task.written()),
                Item::Copy { to, .. } | Item::Exchange { to, .. } | Item::Receive { data: to, .. } => {
                    written.push(*to)
                }
                Item::Bundle(members, _) => waiting.extend(members),
                Item::Loop(it) => waiting.extend(it.condition.iter().chain(&it.body)),
                Item::Case { branches, .. } => waiting.extend(branches.iter().flatten()),
                Item::Send { .. } => {}
            }
            for buffer in written {
                let is_given = matches!(self.buffers[buffer.0].role, Role::Argument(_) | Role::Constant(..));
                ensure!(!is_given, Internal, "an argument or a constant must not be written, as {buffer} is");
            }
        }
        Ok(())
    }
}

impl Verify for Allocation<'_> {
    fn verify(&self) -> Result<()> {
        audit::check_reuse(self.schedule, &self.ranges)
    }
}

impl Verify for Plan {
    fn verify(&self) -> Result<()> {
        Plan::verify(self)?;
        audit::check_barriers(&self.steps)
    }
}
