//! A persistent kernel for a parallel loop: workgroup `n` makes trip `n`, with its own copy of every temporary.
//!
//! Each workgroup stops and resumes by itself. The words of `stopped_at` are
//!
//! ```text
//! whether any is unfinished, how many have finished, where workgroup 0 stopped, where workgroup 1 stopped, ...
//! ```

use std::collections::BTreeMap;

use super::control::{Control, NOWHERE, RUNNING};
use super::{Config, words};
use crate::ir::{Element, Literal, TensorType};
use crate::kernels::shader::Shader;
use crate::kernels::stage::Stage;
use crate::kernels::{BufferId, Copies};
use crate::spirv::Scalar;

const IS_UNFINISHED: u32 = 0;
const FINISHED: u32 = 1;
const STOPS: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parallel {
    pub workgroups: u32,
    /// The trip's number.
    pub counter: BufferId,
    /// The workgroups' copies of each temporary that is not in the frame.
    pub copies: BTreeMap<BufferId, Copies>,
}

impl Parallel {
    /// What `stopped_at` must hold before the first dispatch.
    pub fn at_the_start(workgroups: u32) -> Literal {
        let words = (0..STOPS + workgroups).map(|word| u32::from(word == IS_UNFINISHED));
        Literal::new(words.flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    pub(super) fn write(&self, shader: &mut Shader<'_>, trip: &[Stage<'_>], config: &Config) {
        shader.copies = self.copies.clone();
        shader.launch([self.workgroups, 1, 1]);
        let (shader, code) = (&*shader, shader.code);
        let (workgroup, leads) = (code.workgroup_id(0), code.local_index().equal(0));
        let word = |value| Scalar::from_value(Element::U32, value);
        let progress = shader.buffer(config.stopped_at, &words((STOPS + self.workgroups) as usize), true);
        let (resumes_at, frame) = (progress.load(workgroup, STOPS, false).value(), config.frame.open(shader));

        code.when(resumes_at.not_equal(NOWHERE), || {
            frame.load(shader, config.saved_frame);
            frame.take_over(shader);
            let counter = shader.buffer(self.counter, &TensorType::new(Element::U32, &[]), true);
            code.when(leads & resumes_at.equal(RUNNING), || counter.store(code.u32(0), 0, word(workgroup)));
            code.memory_barrier();

            let stop = Control::write(shader, &config.frame, trip, resumes_at);
            shader.begin_stage();
            let is_done = stop.equal(RUNNING);
            code.when(!is_done, || frame.save(shader, config.saved_frame));
            code.when(leads, || {
                progress.store(workgroup, STOPS, word(is_done.select(code.u32(NOWHERE), stop)))
            });
            code.when(leads & is_done, || {
                let is_last = progress.count_up(code.u32(FINISHED)).equal(self.workgroups - 1);
                code.when(is_last, || progress.store(code.u32(IS_UNFINISHED), 0, word(code.u32(0))));
            });
        });
    }
}
