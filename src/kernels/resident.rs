//! A whole loop in one kernel, for loops whose trips are too small to be worth a dispatch each.
//!
//! One workgroup runs the tasks in turn, with a barrier after each. It stops after a bounded number of
//! trips, to stay within the driver's limits, and leaves the predicate set when there are more.

use super::shader::{Generated, Mode, Shader};

use super::{BufferId, Task};
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::spirv::{Builder, Scalar};
use crate::target::Target;

/// What one dispatch may do, so that a single workgroup ends in tens of milliseconds.
const EFFORT_PER_DISPATCH: u64 = 1 << 27;
const EFFORT_OF_A_BARRIER: u64 = 4096;
const EFFORT_OF_A_STEP: usize = 256;

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Task(&'a Task<'a>),
    Copy { from: BufferId, to: BufferId, bytes: u64 },
}

impl Stage<'_> {
    pub fn flops(self) -> u64 {
        if let Self::Task(task) = self { task.flops } else { 0 }
    }

    /// Its time with the barrier after it, as arithmetic that the workgroup could do instead.
    pub fn effort(self) -> u64 {
        EFFORT_OF_A_BARRIER
            + match self {
                Self::Task(task) => {
                    task.flops + (task.elements() + EFFORT_OF_A_STEP * task.serial_steps()) as u64
                }
                Self::Copy { bytes, .. } => bytes / 4,
            }
    }
}

pub struct ResidentLoop<'a> {
    pub condition: Vec<Stage<'a>>,
    pub predicate: BufferId,
    pub body: Vec<Stage<'a>>,
}

/// The kernel, and the most trips that one dispatch of it makes.
pub fn generate_resident(resident: &ResidentLoop<'_>, target: &Target) -> Result<(Generated, u64)> {
    let effort: u64 = resident.stages().map(|stage| stage.effort()).sum();
    let mut trips = (EFFORT_PER_DISPATCH / effort.max(EFFORT_OF_A_BARRIER)).max(1);
    if let Some(limit) = target.quirks.iteration_limit {
        let trial = Builder::new(target);
        resident.emit(&trial, 1);
        trips = trips.min((u64::from(limit) / trial.iterations()).max(2) - 1);
    }
    Ok((resident.emit(&Builder::new(target), trips as u32).finish()?, trips))
}

impl ResidentLoop<'_> {
    pub fn stages(&self) -> impl Iterator<Item = &Stage<'_>> {
        self.condition.iter().chain(&self.body)
    }

    fn emit<'c>(&self, code: &'c Builder, most_trips: u32) -> Shader<'c> {
        let written = self.stages().flat_map(|stage| match stage {
            Stage::Task(task) => task.outputs.iter().map(|output| output.1).collect(),
            Stage::Copy { to, .. } => vec![*to],
        });

        let shader = Shader::new(code, written.collect(), Mode::Resident);
        let run = |stages: &[Stage<'_>]| {
            for stage in stages {
                match *stage {
                    Stage::Task(task) => super::emit(task, &shader),
                    Stage::Copy { from, to, bytes } => copy(&shader, from, to, bytes.div_ceil(4) as u32),
                }
                code.memory_barrier();
            }
        };
        let trips = code.variable(code.constant(Element::U32, 0));
        let goes_on = || {
            run(&self.condition);
            let predicate = shader.buffer(self.predicate, &TensorType::new(Element::Bool, &[]), false);
            let (holds, done) = (predicate.load(code.u32(0), 0, false).value(), trips.get().value());
            // Every thread has read the predicate before any goes on to overwrite it.
            code.memory_barrier();
            trips.set(Scalar::from_value(Element::U32, done + 1));
            holds & done.lt(most_trips)
        };
        code.repeat_while(most_trips + 1, goes_on, || run(&self.body));
        shader
    }
}

fn copy(shader: &Shader<'_>, from: BufferId, to: BufferId, words: u32) {
    let (code, ty, size) =
        (shader.code, TensorType::new(Element::U32, &[words as usize]), shader.workgroup_size() as u32);
    code.repeat(words.div_ceil(size), |turn| {
        let word = turn * size + code.local_index();
        code.when(word.lt(words), || {
            shader.buffer(to, &ty, true).store(word, 0, shader.buffer(from, &ty, false).load(word, 0, false))
        });
    });
}
