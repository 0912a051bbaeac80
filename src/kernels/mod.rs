//! Kernel templates. Each writes the SPIR-V for a [`Group`] as a [`Config`] says, and decides nothing.
//!
//! A template gives elements to threads. It asks the [`emitter`] for its operands' elements by symbolic
//! position, and the emitter computes them from whatever is in memory. So in `relu(x.T @ w)` the GEMM
//! template knows nothing of the transpose or of `relu`. Templates write scalar code for several
//! neighbours at once; loads that fall in one aligned quad become one vector.

pub mod attention;
pub mod bundle;
mod columns;
mod config;
pub mod decision;
mod emitter;
pub mod fft;
pub mod gemm;
mod group;
pub mod linear_algebra;
pub mod map;
mod merge;
pub mod persistent;
pub mod reduce;
mod scan;
pub mod scatter;
mod shader;
mod sizes;
pub mod sort;
pub mod stage;
mod subrange;
mod task;
pub mod teams;
mod threads;
mod unaligned;

pub use config::{Config, Scratch, Template};
pub use group::{Anchor, Group, Reads};
pub use shader::{Bound, Copies, Generated};
pub use sizes::is_round;
pub use subrange::Subrange;
pub use task::{BufferId, Task};

use crate::error::Result;
use crate::index::Indices;
use crate::spirv::{Builder, Usage};
use crate::target::Target;
use emitter::Emitter;
use shader::Shader;

pub fn generate(task: &Task<'_>, target: &Target) -> Result<Generated> {
    write_kernel(task, &Builder::with_dialect(target, task.config.dialect)).finish()
}

/// What the kernel would need of the device, by a dry run of its template.
pub fn measure(task: &Task<'_>, target: &Target) -> Usage {
    let code = Builder::with_dialect(target, task.config.dialect);
    write_kernel(task, &code);
    code.usage()
}

fn write_kernel<'c>(task: &Task<'_>, code: &'c Builder) -> Shader<'c> {
    let mut shader = Shader::new(code, task.written().collect(), task.config.workgroup_size);
    shader.sizes.vary = task.config.sizes_vary;
    write_template(task, &shader);
    shader
}

fn write_template(task: &Task<'_>, shader: &Shader<'_>) {
    let indices = Indices::default();
    let emitter = &Emitter::new(task, shader, &indices);
    match &task.config.template {
        &Template::Map { vector } => map::map(emitter, vector),
        Template::Transpose(blocks) => map::transpose(emitter, blocks),
        &Template::Update { vector } => map::update(emitter, vector),
        &Template::Scatter(method) => scatter::emit(emitter, method),
        &Template::MapColumns { vector } => columns::emit(emitter, vector),
        &Template::Scan { vector } => scan::emit(emitter, vector),
        Template::Sort(config) => sort::emit(emitter, config),
        Template::Merge => merge::emit(emitter),
        &Template::LinearAlgebra(config) => linear_algebra::emit(emitter, config),
        Template::Fft(config) => fft::emit(emitter, config),
        Template::Reduce(config) => reduce::emit(emitter, config),
        &Template::Repack(arrangement, side) => gemm::repack::emit(emitter, arrangement, side),
        Template::Gemm(config) => gemm::emit(emitter, config),
        &Template::SumParts(arrangement) => gemm::split_k::sum_parts(emitter, arrangement),
        Template::Attention(config) => attention::emit(emitter, config),
        Template::MergeAttention(config) => attention::merge_parts(emitter, config),
    }
}
