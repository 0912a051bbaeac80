//! Generates the kernels of a schedule, in parallel, and writes its items down as a plan's steps.
//!
//! Equal kernels are kept once: twelve layers of one shape give twelve dispatches of one kernel.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::barriers::with_barriers;
use super::memory::Allocation;
use super::print::{bundle_label, kernel_label, loop_label};
use super::schedule::{Item, Loop, as_stages};
use crate::error::{Result, ensure};
use crate::ir::Signature;
use crate::kernels::persistent::Stage;
use crate::kernels::{Bound, BufferId, Generated, Task, bundle, generate};
use crate::plan::{Binding, Dispatch, Kernel, Plan, Range, Step};
use crate::target::{Cost, Target};

/// A driver keeps each in the host's memory, and lavapipe crashes when that runs out.
const MOST_KERNELS: usize = 100_000;

pub fn emit(allocation: Allocation<'_>, signature: &Signature, target: &Target) -> Result<Plan> {
    let mut writer = Writer { allocation: &allocation, target, kernels: FxHashMap::default() };
    let steps = writer.steps(&allocation.schedule.items)?;
    let mut kernels: Vec<_> = writer.kernels.into_iter().collect();
    kernels.sort_unstable_by_key(|(_, number)| *number);
    Ok(Plan {
        signature: signature.clone(),
        arenas: allocation.arenas,
        constants: allocation.constants,
        kernels: kernels.into_iter().map(|(kernel, _)| kernel).collect(),
        steps,
    })
}

struct Writer<'a> {
    allocation: &'a Allocation<'a>,
    target: &'a Target,
    kernels: FxHashMap<Kernel, u32>,
}

impl Writer<'_> {
    fn steps(&mut self, items: &[Item<'_>]) -> Result<Vec<Step>> {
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
                steps.push(self.step(item, generated)?);
            }
            ensure!(
                self.kernels.len() <= MOST_KERNELS,
                ResourceExhausted,
                "the program needs more different kernels than the limit of {MOST_KERNELS}"
            );
        }
        Ok(with_barriers(steps))
    }

    fn step(&mut self, item: &Item<'_>, generated: Option<Result<Generated>>) -> Result<Step> {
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
            &Item::Receive { channel, data } => Step::Receive { channel, data: self.range(data) },
        })
    }

    fn repetition(&mut self, it: &Loop<'_>) -> Result<Step> {
        let predicate = self.range(it.predicate);
        let Some(((config, cost), stages)) =
            it.persistent.zip(it.as_stages(&self.allocation.schedule.buffers))
        else {
            return Ok(match it.trips {
                Some(count) => Step::Repeat { count, body: self.steps(&it.body)? },
                None => Step::While {
                    condition: self.steps(&it.condition)?,
                    predicate,
                    body: self.steps(&it.body)?,
                },
            });
        };
        let flops = stages.stages().map(Stage::flops).sum::<u64>() * u64::from(config.trips);
        let dispatch =
            self.dispatch(stages.generate(config, self.target), loop_label(it, &config), flops, cost)?;
        Ok(match it.trips {
            Some(trips) => Step::Repeat { count: trips.div_ceil(config.trips.into()), body: vec![dispatch] },
            None => Step::While { condition: vec![dispatch], predicate, body: Vec::new() },
        })
    }

    fn dispatch(
        &mut self,
        generated: Result<Generated>,
        label: String,
        flops: u64,
        cost: Cost,
    ) -> Result<Step> {
        let Generated { kernel, bindings, workgroups } = generated.map_err(|error| error.context(&label))?;
        let next = self.kernels.len() as u32;
        let kernel = *self.kernels.entry(kernel).or_insert(next);
        let bind = |Bound { buffer, offset, size, written }| {
            let whole = self.range(buffer);
            // A kernel copies whole words or quads, which reach into the padding.
            let size = size.min(whole.size - offset);
            Binding { range: Range { offset: whole.offset + offset, size, ..whole }, written }
        };
        let bindings = bindings.into_iter().map(bind).collect();
        Ok(Step::Dispatch(Dispatch {
            kernel,
            bindings,
            workgroups,
            label,
            flops,
            nanoseconds: cost.nanoseconds(),
        }))
    }

    fn range(&self, buffer: BufferId) -> Range {
        self.allocation.ranges[buffer.0]
    }
}
