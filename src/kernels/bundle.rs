//! A bundle: several independent kernels in one dispatch. Each workgroup belongs to one of them.
//!
//! ```text
//! if workgroup < 18 { q = x @ wq } else if workgroup < 24 { k = x @ wk } else { v = x @ wv }
//! ```

use super::shader::{Generated, Shader};
use super::sizes::Use;
use super::stage::Stage;
use super::{BufferId, write_template};
use crate::error::Result;
use crate::ir::{Element, TensorType};
use crate::spirv::{Builder, Dialect, Usage};
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub workgroup_size: usize,
    pub dialect: Dialect,
}

pub fn generate(members: &[Stage<'_>], config: Config, target: &Target) -> Result<Generated> {
    write(members, config, &Builder::with_dialect(target, config.dialect)).finish()
}

pub fn measure(members: &[Stage<'_>], config: Config, target: &Target) -> Usage {
    let code = Builder::with_dialect(target, config.dialect);
    write(members, config, &code);
    code.usage()
}

fn write<'c>(members: &[Stage<'_>], config: Config, code: &'c Builder) -> Shader<'c> {
    let mut shader =
        Shader::new(code, members.iter().flat_map(Stage::written).collect(), config.workgroup_size);
    shader.is_bundle = true;
    shader.sizes.vary = members.iter().any(|it| matches!(it, Stage::Task(task) if task.config.sizes_vary));
    for member in members {
        match *member {
            Stage::Task(task) => write_template(task, &shader),
            Stage::Copy { from, to, bytes } => copy(&shader, from, to, bytes.div_ceil(16) as usize),
            Stage::Loop(_) | Stage::Case { .. } => unreachable!("a bundle has no control flow"),
        }
    }
    shader
}

/// Buffers are padded to whole quads.
fn copy(shader: &Shader<'_>, from: BufferId, to: BufferId, quads: usize) {
    let (code, ty, size) = (shader.code, TensorType::new(Element::U32, &[4 * quads]), shader.workgroup_size);
    let workgroup = shader.next_workgroups(quads.div_ceil(size));
    code.when(workgroup.lt(shader.sizes.get(Use::Workgroups, quads.div_ceil(size))), || {
        let quad = workgroup * size as u32 + code.local_index();
        let first = quad.min(shader.sizes.get(Use::Last, quads - 1)) * 4;
        let words = [0, 1, 2, 3].map(|place| shader.buffer(from, &ty, false).load(first, place, true));
        code.when(quad.lt(shader.sizes.get(Use::Limit, quads)), || {
            shader.buffer(to, &ty, true).store4(first, 0, words)
        });
    });
}
