//! A persistent kernel: a whole loop in one dispatch, for trips too small to be worth a dispatch each.
//!
//! One workgroup does the stages in turn, with a barrier after each. For `while i < n: x = f(x); i += 1`:
//!
//! ```text
//! loop { predicate = i < n; barrier; if !predicate or out of trips { break }; x = f(x); barrier; i += 1; barrier }
//! ```
//!
//! It stops after a bounded number of trips, and leaves the predicate set when there are more.

use std::fmt::{self, Display, Formatter};

use super::shader::{Generated, Shader};
use super::{BufferId, Task};
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::spirv::{Builder, Dialect, Scalar, Usage};
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub workgroup_size: usize,
    pub dialect: Dialect,
    /// The most that one dispatch makes.
    pub trips: u32,
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "persistent kernel, up to {} trips, {} threads", self.trips, self.workgroup_size)
    }
}

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Task(&'a Task<'a>),
    Copy { from: BufferId, to: BufferId, bytes: u64 },
}

impl Stage<'_> {
    pub(super) fn written(&self) -> Vec<BufferId> {
        match *self {
            Self::Task(task) => task.written().collect(),
            Self::Copy { to, .. } => vec![to],
        }
    }

    pub fn flops(&self) -> u64 {
        if let Self::Task(task) = self { task.flops() } else { 0 }
    }
}

pub struct Loop<'a> {
    pub condition: Vec<Stage<'a>>,
    pub predicate: BufferId,
    pub body: Vec<Stage<'a>>,
}

impl Loop<'_> {
    pub fn stages(&self) -> impl Iterator<Item = &Stage<'_>> {
        self.condition.iter().chain(&self.body)
    }

    pub fn generate(&self, config: Config, target: &Target) -> Result<Generated> {
        self.write(&Builder::with_dialect(target, config.dialect), config).finish()
    }

    pub fn measure(&self, config: Config, target: &Target) -> Usage {
        let code = Builder::with_dialect(target, config.dialect);
        self.write(&code, config);
        code.usage()
    }

    fn write<'c>(&self, code: &'c Builder, config: Config) -> Shader<'c> {
        let written = self.stages().flat_map(Stage::written);
        let mut shader = Shader::new(code, written.collect(), config.workgroup_size);
        shader.is_persistent = true;
        let write_stages = |stages: &[Stage<'_>]| {
            for stage in stages {
                match *stage {
                    Stage::Task(task) => super::write_template(task, &shader),
                    Stage::Copy { from, to, bytes } => copy(&shader, from, to, bytes.div_ceil(4) as u32),
                }
                code.memory_barrier();
            }
        };
        let trips = code.variable(code.constant(Element::U32, 0));
        let goes_on = || {
            write_stages(&self.condition);
            let predicate = shader.buffer(self.predicate, &TensorType::new(Element::Bool, &[]), false);
            let (holds, done) = (predicate.load(code.u32(0), 0, false).value(), trips.get().value());
            // Every thread has read the predicate before any goes on to overwrite it.
            code.memory_barrier();
            trips.set(Scalar::from_value(Element::U32, done + 1));
            holds & done.lt(config.trips)
        };
        code.repeat_while(config.trips + 1, goes_on, || write_stages(&self.body));
        shader
    }
}

fn copy(shader: &Shader<'_>, from: BufferId, to: BufferId, words: u32) {
    let (code, ty, size) =
        (shader.code, TensorType::new(Element::U32, &[words as usize]), shader.workgroup_size as u32);
    code.repeat(words.div_ceil(size), |turn| {
        let word = turn * size + code.local_index();
        code.when(word.lt(words), || {
            shader.buffer(to, &ty, true).store(word, 0, shader.buffer(from, &ty, false).load(word, 0, false))
        });
    });
}
