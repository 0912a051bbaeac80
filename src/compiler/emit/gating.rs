//! Generates the kernels that `gates` asks for: those that open and close gates, and copies that can be skipped.

use super::Writer;
use crate::compiler::gates::Kernels;
use crate::compiler::schedule::{Item, as_stages};
use crate::error::Result;
use crate::ir::Element;
use crate::kernels::decision::{Decision, GATES};
use crate::kernels::stage::Stage;
use crate::kernels::{BufferId, Template, bundle, generate};
use crate::plan::{Dispatch, Range};
use crate::spirv::Dialect;
use crate::target::Cost;

impl Kernels for Writer<'_> {
    fn also_deciding(
        &mut self,
        writer: &Dispatch,
        value: Range,
        decision: &Decision,
        gates: Range,
    ) -> Result<Option<Dispatch>> {
        let Some(&item) = self.scalar_writers.get(&(writer.kernel, writer.bindings.clone())) else {
            return Ok(None);
        };
        let members = if let Item::Bundle(members, _) = item { members } else { std::slice::from_ref(item) };
        let deciding = members.iter().enumerate().find_map(|(place, member)| {
            // These templates store each element of their outputs, whatever the data.
            let task = member
                .task()
                .filter(|it| matches!(it.config.template, Template::Map { .. } | Template::Reduce(_)))?;
            let output = task.outputs.iter().position(|&output| self.range(output) == value)?;
            let ty = task.group.graph.ty(task.group.outputs[output]);
            let mut task = (ty.element == element_of(value)).then(|| task.clone())?;
            task.decision = Some((output, Box::new(decision.clone())));
            Some((place, task))
        });
        let Some((place, task)) = deciding else { return Ok(None) };
        let generated = match (item, as_stages(members, &self.allocation.schedule.buffers)) {
            (Item::Bundle(_, config), Some(mut stages)) => {
                stages[place] = Stage::Task(&task);
                bundle::generate(&stages, *config, self.target)?
            }
            _ => generate(&task, self.target)?,
        };
        if generated.bindings.iter().all(|bound| bound.buffer != GATES) {
            return Ok(None);
        }
        let (ranges, cost) = (&self.allocation.ranges, Cost(writer.nanoseconds as f64));
        let range_of = |buffer: BufferId| if buffer == GATES { gates } else { ranges[buffer.0] };
        self.bind(Ok(generated), range_of, writer.label.clone(), writer.flops, cost).map(Some)
    }

    fn only_deciding(&mut self, value: Range, decision: &Decision, gates: Range) -> Result<Dispatch> {
        let generated = decision.generate(BufferId(0), element_of(value), self.target);
        let range_of = |buffer| if buffer == GATES { gates } else { value };
        self.bind(generated, range_of, "decision".into(), 0, self.target.costs.dispatch())
    }

    fn copying(&mut self, copies: &[(Range, Range)]) -> Result<Dispatch> {
        let ranges: Vec<_> = copies.iter().flat_map(|&(from, to)| [from, to]).collect();
        let stages: Vec<_> = (0..copies.len())
            .map(|at| Stage::Copy {
                from: BufferId(2 * at),
                to: BufferId(2 * at + 1),
                bytes: copies[at].0.size,
            })
            .collect();
        let workgroup_size = self.target.capabilities.max_workgroup_size.min(256) as usize;
        let config = bundle::Config { workgroup_size, dialect: Dialect::usual(self.target) };
        let cost = self.target.costs.bytes(ranges.iter().map(|range| range.size).sum());
        self.bind(
            bundle::generate(&stages, config, self.target),
            |buffer| ranges[buffer.0],
            "copy".into(),
            0,
            cost,
        )
    }
}

/// A predicate is one byte, and a branch's index is an `i32`.
fn element_of(value: Range) -> Element {
    if value.size == 1 { Element::Bool } else { Element::I32 }
}
