//! Generates the kernels of a schedule, in parallel, and writes its items down as a plan's steps.
//!
//! Equal kernels are kept once: twelve layers of one shape give twelve dispatches of one kernel.

mod gating;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::barriers::with_barriers;
use super::gates::with_gates;
use super::labels::{bundle_label, kernel_label, loop_label};
use super::memory::Allocation;
use super::schedule::{Item, Loop, Persistent, as_stages};
use super::work;
use crate::error::{Result, ensure};
use crate::ir::Signature;
use crate::kernels::{Bound, BufferId, Generated, Task, bundle, generate, persistent};
use crate::plan::{Binding, Dispatch, Kernel, Plan, Range, Step};
use crate::target::{Cost, Target};

/// A driver keeps each pipeline in the host's memory, and lavapipe was seen to crash when that ran out.
const MOST_KERNELS: usize = 100_000;

pub fn emit(allocation: Allocation<'_>, signature: &Signature, target: &Target) -> Result<Plan> {
    let mut writer = Writer {
        allocation: &allocation,
        target,
        kernels: FxHashMap::default(),
        scalar_writers: FxHashMap::default(),
    };
    let steps = writer.steps(&allocation.schedule.items)?;
    let work = work::count(&allocation.schedule.items, &steps);
    let (steps, gate_bytes) = with_gates(steps, target, &mut writer)?;
    let mut steps = with_barriers(steps);
    let mut numbers = FxHashMap::default();
    renumber_kernels(&mut steps, &mut numbers);
    let mut kernels: Vec<_> =
        writer.kernels.into_iter().filter(|(_, old)| numbers.contains_key(old)).collect();
    kernels.sort_unstable_by_key(|(_, old)| numbers[old]);
    Ok(Plan {
        signature: signature.clone(),
        arenas: allocation.arenas,
        gate_bytes,
        constants: allocation.constants,
        kernels: kernels.into_iter().map(|(kernel, _)| kernel).collect(),
        steps,
        work,
    })
}

/// Numbers the kernels in the order of their first use. One that gating replaced may have no use left.
fn renumber_kernels(steps: &mut [Step], numbers: &mut FxHashMap<u32, u32>) {
    for step in steps {
        if let Step::Dispatch(dispatch) = step {
            let next = numbers.len() as u32;
            dispatch.kernel = *numbers.entry(dispatch.kernel).or_insert(next);
        }
        step.blocks_mut().into_iter().for_each(|block| renumber_kernels(block, numbers));
    }
}

struct Writer<'a> {
    allocation: &'a Allocation<'a>,
    target: &'a Target,
    kernels: FxHashMap<Kernel, u32>,
    /// The items that store a word or less, and so may compute a predicate or an index, by the kernel and
    /// bindings of their dispatch. Gating generates such an item again, with a decision.
    scalar_writers: FxHashMap<(u32, Vec<Binding>), &'a Item<'a>>,
}

impl<'a> Writer<'a> {
    fn steps(&mut self, items: &'a [Item<'a>]) -> Result<Vec<Step>> {
        let mut steps = Vec::with_capacity(items.len());
        // In batches, so that a long program holds few duplicate kernels at a time.
        for batch in items.chunks(256) {
            let kernel_of = |item: &Item<'_>| match item {
                Item::Bundle(members, config) => as_stages(members, &self.allocation.schedule.buffers)
                    .map(|members| bundle::generate(&members, *config, self.target)),
                _ => item.task().map(|task| generate(task, self.target)),
            };
            let generated: Vec<_> = batch.par_iter().with_min_len(4).map(kernel_of).collect();
            for (item, generated) in batch.iter().zip(generated) {
                let step = self.step(item, generated)?;
                if let Step::Dispatch(Dispatch { kernel, bindings, .. }) = &step
                    && bindings.iter().any(|binding| binding.written && binding.range.size <= 4)
                {
                    self.scalar_writers.insert((*kernel, bindings.clone()), item);
                }
                steps.push(step);
            }
            ensure!(
                self.kernels.len() <= MOST_KERNELS,
                ResourceExhausted,
                "the program needs more different kernels than the limit of {MOST_KERNELS}"
            );
        }
        Ok(steps)
    }

    fn step(&mut self, item: &'a Item<'a>, generated: Option<Result<Generated>>) -> Result<Step> {
        let generated = || generated.unwrap_or_else(|| unreachable!("a kernel was not generated"));
        Ok(match item {
            Item::Kernel(task, cost) => {
                self.dispatch(generated(), kernel_label(task.group, &task.config), task.flops(), *cost)?
            }
            Item::Bundle(members, _) => {
                let flops = members.iter().filter_map(Item::task).map(Task::flops).sum();
                let costs =
                    members.iter().map(|it| if let Item::Kernel(_, cost) = it { *cost } else { Cost(0.0) });
                self.dispatch(generated(), bundle_label(members), flops, costs.sum())?
            }
            &Item::Copy { from, to } => Step::Copy { from: self.range(from), to: self.range(to) },
            Item::Loop(it) => self.repetition(it)?,
            Item::Case { index, branches } => Step::Case {
                index: self.range(*index),
                branches: branches.iter().map(|branch| self.steps(branch)).collect::<Result<_>>()?,
            },
            &Item::Send { channel, data } => Step::Send { channel, data: self.range(data) },
            Item::Exchange { routes, from, to } => {
                Step::Exchange { routes: routes.clone(), from: self.range(*from), to: self.range(*to) }
            }
            &Item::Receive { channel, data } => Step::Receive { channel, data: self.range(data) },
        })
    }

    fn repetition(&mut self, it: &'a Loop<'a>) -> Result<Step> {
        let Some((Persistent { config, cost, dispatches }, whole)) = it
            .persistent
            .as_ref()
            .and_then(|kernel| Some((kernel, it.as_stage(&self.allocation.schedule.buffers)?)))
        else {
            return Ok(match it.trips {
                Some(count) => Step::Repeat { count, body: self.steps(&it.body)? },
                None => Step::While {
                    condition: self.steps(&it.condition)?,
                    predicate: self.range(it.predicate),
                    body: self.steps(&it.body)?,
                },
            });
        };
        let flops = whole
            .flops()
            .saturating_mul(it.trips.zip(*dispatches).map_or(1, |(trips, count)| trips.div_ceil(count)));
        let generated = persistent::generate(&whole, config, self.target);
        let dispatch = vec![self.dispatch(generated, loop_label(it, config), flops, *cost)?];
        Ok(match *dispatches {
            Some(count) => Step::Repeat { count, body: dispatch },
            None => Step::While {
                condition: dispatch,
                predicate: Range { size: 1, ..self.range(config.stopped_at) },
                body: Vec::new(),
            },
        })
    }

    fn dispatch(
        &mut self,
        generated: Result<Generated>,
        label: String,
        flops: u64,
        cost: Cost,
    ) -> Result<Step> {
        let ranges = &self.allocation.ranges;
        self.bind(generated, |buffer| ranges[buffer.0], label, flops, cost).map(Step::Dispatch)
    }

    fn bind(
        &mut self,
        generated: Result<Generated>,
        range_of: impl Fn(BufferId) -> Range,
        label: String,
        flops: u64,
        cost: Cost,
    ) -> Result<Dispatch> {
        let Generated { kernel, bindings, workgroups, sizes } =
            generated.map_err(|error| error.context(&label))?;
        let next = self.kernels.len() as u32;
        let kernel = *self.kernels.entry(kernel).or_insert(next);
        let bind = |Bound { buffer, offset, size, written }| {
            let whole = range_of(buffer);
            // A kernel copies whole words or quads, which reach into the padding.
            let size = size.min(whole.size - offset);
            Binding { range: Range { offset: whole.offset + offset, size, ..whole }, written }
        };
        let bindings = bindings.into_iter().map(bind).collect();
        Ok(Dispatch {
            gate: None,
            kernel,
            bindings,
            workgroups,
            sizes,
            label,
            flops,
            nanoseconds: cost.nanoseconds(),
        })
    }

    fn range(&self, buffer: BufferId) -> Range {
        self.allocation.ranges[buffer.0]
    }
}
