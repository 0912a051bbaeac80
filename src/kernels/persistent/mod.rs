//! A persistent kernel: a whole loop in one dispatch, for trips too small to be worth a dispatch each.
//!
//! One workgroup does the stages in turn, with a barrier after each. For `while i < n: x = f(x); i += 1`:
//!
//! ```text
//! loop { if out of fuel { stop }; predicate = i < n; barrier; if !predicate { break }; x = f(x); barrier; i += 1; barrier }
//! ```
//!
//! Each trip of each loop takes fuel, so that a dispatch ends well before any watchdog. The kernel then notes
//! the loop at whose head it stopped, and the next dispatch goes on from there.

mod control;
mod frame;
mod parallel;

use std::fmt::{self, Display, Formatter};

pub use frame::Frame;
pub use parallel::Parallel;

use super::shader::{Generated, Shader};
use super::stage::Stage;
use super::{BufferId, Task};
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::spirv::{Builder, Dialect, Scalar, Usage};
use crate::target::Target;
use control::Control;

/// The fuel that one dispatch starts with.
pub const FUEL: u32 = 1 << 24;
/// The host reads a loop's number as a byte.
pub const MOST_LOOPS: u32 = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub workgroup_size: usize,
    pub dialect: Dialect,
    pub frame: Frame,
    /// A word that gets the number of the loop at which it stopped, or zero once it is done. With inner loops,
    /// it must be zero before the first dispatch.
    pub stopped_at: BufferId,
    /// With inner loops, where the frame waits between dispatches.
    pub saved_frame: Option<BufferId>,
    /// Set where each trip has a workgroup of its own.
    pub parallel: Option<Parallel>,
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (bytes, threads) = (4 * self.frame.words(), self.workgroup_size);
        write!(f, "persistent kernel, {bytes} bytes shared, {threads} threads")?;
        self.parallel.iter().try_for_each(|it| write!(f, ", {} workgroups", it.workgroups))
    }
}

pub fn generate(whole: &Stage<'_>, config: &Config, target: &Target) -> Result<Generated> {
    write(whole, config, &Builder::with_dialect(target, config.dialect)).finish()
}

/// A dry run of the kernel, which counts one trip of each of the program's loops.
pub fn measure(whole: &Stage<'_>, config: &Config, target: &Target) -> Usage {
    let code = Builder::with_dialect(target, config.dialect);
    write(whole, config, &code);
    code.usage()
}

/// A dry run of one task as a stage.
pub fn measure_stage(task: &Task<'_>, target: &Target) -> Usage {
    let code = Builder::with_dialect(target, task.config.dialect);
    let mut shader = Shader::new(&code, task.written().collect(), task.config.workgroup_size);
    shader.is_persistent = true;
    shader.begin_stage();
    super::write_template(task, &shader);
    code.usage()
}

fn write<'c>(whole: &Stage<'_>, config: &Config, code: &'c Builder) -> Shader<'c> {
    let written = whole.written().into_iter().chain([config.stopped_at]).chain(config.saved_frame);
    let mut shader = Shader::new(code, written.collect(), config.workgroup_size);
    shader.is_persistent = true;
    if let (Some(parallel), Stage::Loop(it)) = (&config.parallel, whole) {
        parallel.write(&mut shader, &it.body, config);
        return shader;
    }
    let (stopped_at, frame) = (shader.buffer(config.stopped_at, &words(1), true), config.frame.open(&shader));
    let resumes_at =
        if whole.loop_count() > 1 { stopped_at.load(code.u32(0), 0, false).value() } else { code.u32(0) };
    frame.load(&shader, config.saved_frame);
    code.memory_barrier();

    frame.take_over(&shader);
    let stop = Control::write(&shader, &config.frame, std::slice::from_ref(whole), resumes_at);
    shader.begin_stage();
    frame.save(&shader, config.saved_frame);
    code.when(code.local_index().equal(0), || {
        stopped_at.store(code.u32(0), 0, Scalar::from_value(Element::U32, stop))
    });
    shader
}

fn words(count: usize) -> TensorType {
    TensorType::new(Element::U32, &[count])
}
