//! Generates the kernels of a schedule, in parallel, and writes its items down as a plan's steps.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::audit;
use super::barriers::with_barriers;
use super::memory::{Placement, lay_out};
use super::schedule::{Item, Schedule};
use crate::error::{Result, ensure};
use crate::ir::{Element, Location, Signature};
use crate::kernels::{
    Bound, BufferId, Form, Generated, ResidentLoop, Stage, Task, generate, generate_resident,
};
use crate::plan::{Binding, Dispatch, Kernel, Plan, Range, Step};
use crate::target::{Family, Target};

/// A loop runs inside one workgroup when a trip has at most this many stages, and each is this small.
const RESIDENT_STAGES: usize = 48;
const RESIDENT_STAGE_FLOPS: u64 = 1 << 19;
const RESIDENT_STAGE_ELEMENTS: usize = 1 << 13;

const RESIDENT_STEPS_ON_A_GPU: usize = 256;
/// How much slower than the whole device one workgroup is.
const RESIDENT_SLOWNESS: u64 = 256;

/// A driver keeps each in the host's memory, and lavapipe crashes when that runs out.
const MOST_KERNELS: usize = 100_000;

pub fn assemble(schedule: &Schedule<'_>, signature: &Signature, target: &Target) -> Result<Plan> {
    let mut assembly = Assembly {
        placement: lay_out(schedule, target.capabilities.max_allocation_bytes),
        target,
        kernels: FxHashMap::default(),
    };
    let steps = assembly.steps(&schedule.items)?;
    if cfg!(debug_assertions) {
        audit::check_barriers(&steps)?;
        audit::check_reuse(schedule, &assembly.placement.ranges)?;
    }
    let mut kernels: Vec<_> = assembly.kernels.into_iter().collect();
    kernels.sort_unstable_by_key(|(_, number)| *number);
    let Placement { arenas, constants, .. } = assembly.placement;
    Ok(Plan {
        signature: signature.clone(),
        arenas,
        constants,
        kernels: kernels.into_iter().map(|(kernel, _)| kernel).collect(),
        steps,
    })
}

struct Assembly<'a> {
    placement: Placement,
    target: &'a Target,
    kernels: FxHashMap<Kernel, u32>,
}

impl Assembly<'_> {
    fn steps(&mut self, items: &[Item<'_>]) -> Result<Vec<Step>> {
        let mut steps = Vec::with_capacity(items.len());
        // In batches, so that a long program holds few duplicate kernels at a time.
        for batch in items.chunks(256) {
            let tasks: Vec<_> = batch.iter().filter_map(Item::task).collect();
            let generated: Vec<_> =
                tasks.par_iter().with_min_len(4).map(|task| generate(task, self.target)).collect();
            let mut generated = generated.into_iter();
            for item in batch {
                steps.push(self.step(item, &mut generated)?);
            }
            ensure!(
                self.kernels.len() <= MOST_KERNELS,
                ResourceExhausted,
                "the program needs more different kernels than the limit of {MOST_KERNELS}"
            );
        }
        Ok(with_barriers(steps))
    }

    /// `generated` has the kernels of this item and those after it.
    fn step(
        &mut self,
        item: &Item<'_>,
        generated: &mut impl Iterator<Item = Result<Generated>>,
    ) -> Result<Step> {
        Ok(match item {
            Item::Kernel(task, location) => {
                let label = label(&describe(task), location);
                let Some(generated) = generated.next() else { unreachable!("{label} was not generated") };
                let generated = generated.map_err(|error| error.context(&label))?;
                let mut values = task.inputs.keys().chain(task.outputs.iter().map(|(value, _)| value));
                let has_f64 = values.any(|&value| task.graph.ty(value).element == Element::F64);
                let element = if has_f64 { Element::F64 } else { Element::F32 };
                let arithmetic = self.target.costs.operations(task.flops, element).nanoseconds();
                let dispatch = self.dispatch(generated, label, task.flops);
                Step::Dispatch(Dispatch { nanoseconds: dispatch.nanoseconds.max(arithmetic), ..dispatch })
            }
            &Item::Copy { from, to } => Step::Copy { from: self.range(from), to: self.range(to) },
            Item::Loop { trips, condition, predicate, body, location } => {
                match (self.resident(condition, *predicate, body, location), *trips) {
                    (Some((dispatch, each)), Some(trips)) => {
                        Step::Repeat { count: trips.div_ceil(each), body: vec![dispatch] }
                    }
                    (Some((dispatch, _)), None) => Step::While {
                        condition: vec![dispatch],
                        predicate: self.range(*predicate),
                        body: Vec::new(),
                    },
                    (None, Some(count)) => Step::Repeat { count, body: self.steps(body)? },
                    (None, None) => Step::While {
                        condition: self.steps(condition)?,
                        predicate: self.range(*predicate),
                        body: self.steps(body)?,
                    },
                }
            }
            Item::Case { index, branches } => Step::Case {
                index: self.range(*index),
                branches: branches.iter().map(|branch| self.steps(branch)).collect::<Result<_>>()?,
            },
            &Item::Send { channel, data } => Step::Send { channel, data: self.range(data) },
            &Item::Receive { channel, data } => Step::Receive { channel, data: self.range(data) },
        })
    }

    /// The loop as one dispatch with the most trips that it makes, if the loop is small enough.
    fn resident(
        &mut self,
        condition: &[Item<'_>],
        predicate: BufferId,
        body: &[Item<'_>],
        location: &Location,
    ) -> Option<(Step, u64)> {
        let resident =
            ResidentLoop { condition: self.stages(condition)?, predicate, body: self.stages(body)? };
        if resident.stages().count() > RESIDENT_STAGES {
            return None;
        }
        // It fails where one trip alone is over the driver's limit on loops; separate kernels then serve.
        let (generated, trips) = generate_resident(&resident, self.target).ok()?;
        let total = |of: fn(&Stage<'_>) -> u64| resident.stages().map(of).sum::<u64>() * trips;
        let dispatch = self.dispatch(generated, label("loop", location), total(|stage| stage.flops()));
        let effort = total(|stage| stage.effort()) * RESIDENT_SLOWNESS;
        let nanoseconds = self.target.costs.operations(effort, Element::F32).nanoseconds();
        Some((Step::Dispatch(Dispatch { nanoseconds, ..dispatch }), trips))
    }

    fn stages<'a>(&self, items: &'a [Item<'a>]) -> Option<Vec<Stage<'a>>> {
        let stage = |item: &'a Item<'a>| match item {
            Item::Kernel(task, _) => {
                let small = !matches!(task.form, Form::Attention(_))
                    && task.flops <= RESIDENT_STAGE_FLOPS
                    && task.elements() <= RESIDENT_STAGE_ELEMENTS;
                let parallel =
                    self.target.family == Family::Cpu || task.serial_steps() <= RESIDENT_STEPS_ON_A_GPU;
                (small && parallel).then_some(Stage::Task(task))
            }
            &Item::Copy { from, to } => {
                let bytes = self.range(to).size;
                (bytes <= 4 * RESIDENT_STAGE_ELEMENTS as u64).then_some(Stage::Copy { from, to, bytes })
            }
            _ => None,
        };
        items.iter().map(stage).collect()
    }

    fn dispatch(
        &mut self,
        Generated { kernel, bindings, workgroups }: Generated,
        label: String,
        flops: u64,
    ) -> Dispatch {
        let next = self.kernels.len() as u32;
        let kernel = *self.kernels.entry(kernel).or_insert(next);
        let bindings: Vec<_> = bindings
            .into_iter()
            .map(|Bound { buffer, offset, size, written }| {
                let whole = self.range(buffer);
                // A resident loop copies whole words, which reach into the padding.
                let size = size.min(whole.size - offset);
                Binding { range: Range { offset: whole.offset + offset, size, ..whole }, written }
            })
            .collect();
        let bytes: u64 = bindings.iter().map(|binding| binding.range.size).sum();
        let costs = &self.target.costs;
        let nanoseconds = costs.operations(flops, Element::F32).max(costs.bytes(bytes)).nanoseconds();
        Dispatch { kernel, bindings, workgroups, label, flops, nanoseconds }
    }

    fn range(&self, buffer: BufferId) -> Range {
        self.placement.ranges[buffer.0]
    }
}

fn describe(task: &Task<'_>) -> String {
    let name = match &task.form {
        Form::Loop => "map",
        Form::Attention(_) => "attention",
        Form::Rows { .. } => "reduce",
        Form::Matmul(node) | Form::Single(node) => task.graph.node(*node).op.name(),
    };
    format!("{name} {}", task.graph.ty(task.outputs[0].0))
}

fn label(work: &str, location: &Location) -> String {
    location.as_ref().map_or_else(|| work.to_owned(), |location| format!("{work} at {location}"))
}
