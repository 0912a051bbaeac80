//! The loops and branches of a persistent kernel, which can stop at the head of any loop and resume there.
//!
//! Loops are numbered from one, outer before inner. To resume in loop 3, the kernel seeks it: it skips every
//! stage, and enters only the loops and branches that hold loop 3. To stop, it seeks a loop that there is not.

use std::cell::Cell;
use std::ops::Range;

use super::frame::{Frame, copy};
use super::{FUEL, words};
use crate::ir::{Element, TensorType};
use crate::kernels::shader::Shader;
use crate::kernels::stage::{Loop, Stage};
use crate::kernels::{BufferId, write_template};
use crate::spirv::{Scalar, Value, Variable};

pub(super) const RUNNING: u32 = 0;
pub(super) const NOWHERE: u32 = u32::MAX;

pub(super) struct Control<'s, 'c> {
    shader: &'s Shader<'c>,
    frame: &'s Frame,
    seeks: Word<'c>,
    stopped_at: Word<'c>,
    fuel: Word<'c>,
    next_loop: Cell<u32>,
}

/// A variable that every thread has the same value in.
struct Word<'c>(Variable<'c>);

impl<'c> Word<'c> {
    fn new(initial: Value<'c>) -> Self {
        Self(initial.builder().variable(Scalar::from_value(Element::U32, initial)))
    }

    fn get(&self) -> Value<'c> {
        self.0.get().value()
    }

    fn set(&self, value: Value<'c>) {
        self.0.set(Scalar::from_value(Element::U32, value));
    }
}

impl<'s, 'c> Control<'s, 'c> {
    /// Gives the loop at which the kernel has stopped, or zero.
    pub fn write(
        shader: &'s Shader<'c>,
        frame: &'s Frame,
        whole: &[Stage<'_>],
        resumes_at: Value<'c>,
    ) -> Value<'c> {
        let [seeks, stopped_at, fuel] =
            [resumes_at, shader.code.u32(0), shader.code.u32(FUEL)].map(Word::new);
        let control = Self { shader, frame, seeks, stopped_at, fuel, next_loop: Cell::new(1) };
        control.stages(whole, false);
        control.stopped_at.get()
    }

    /// Writes the stages. Those outside loops are skipped while the kernel seeks, which it may be doing if
    /// any of them holds a loop, or if `may_seek`.
    fn stages(&self, stages: &[Stage<'_>], may_seek: bool) {
        let may_seek = may_seek || loop_count(stages) > 0;
        for stretch in stages.chunk_by(|first, second| first.loop_count() + second.loop_count() == 0) {
            let is_skipped = may_seek && stretch[0].loop_count() == 0;
            let is_taken = if is_skipped { self.is_running() } else { self.shader.code.bool(true) };
            self.shader.code.when(is_taken, || stretch.iter().for_each(|stage| self.stage(stage)));
        }
    }

    fn stage(&self, stage: &Stage<'_>) {
        let shader = self.shader;
        shader.begin_stage();
        match *stage {
            Stage::Task(task) => {
                write_template(task, shader);
                self.barrier_after(task.read().chain(task.written()));
            }
            Stage::Copy { from, to, bytes } => {
                let ty = words(bytes.div_ceil(4) as usize);
                copy(shader, shader.buffer(from, &ty, false), shader.buffer(to, &ty, true), ty.count());
                self.barrier_after([from, to]);
            }
            Stage::Loop(ref it) => self.repeat(it, self.next_loops(stage.loop_count())),
            Stage::Case { index, ref branches } => self.branch(index, branches),
        }
    }

    /// `loops` are its own number and those of its inner loops.
    fn repeat(&self, it: &Loop<'_>, loops: Range<u32>) {
        let (code, number) = (self.shader.code, self.next_loop.replace(loops.start + 1));
        let goes_on = || {
            let seeks = self.seeks.get().not_equal(number).select(self.seeks.get(), RUNNING);
            let stops = seeks.equal(RUNNING) & self.fuel.get().signed_le(0);
            self.stopped_at.set(stops.select(code.u32(number), self.stopped_at.get()));
            self.seeks.set(stops.select(code.u32(NOWHERE), seeks));
            self.fuel.set(self.fuel.get() - self.is_running().select(code.u32(it.trip_fuel), 0));
            self.stages(&it.condition, true);
            let holds = Word::new(self.seeks_one_of(self.next_loop.get()..loops.end).to_u32());
            code.when(self.is_running(), || holds.set(self.read(it.predicate, Element::Bool).to_u32()));
            holds.get().not_equal(0)
        };
        let is_entered = self.is_running() | self.seeks_one_of(loops.clone());
        // This test always holds. Lavapipe was seen to go through a loop's body once more with no lane
        // active, and after no trips to crash on an address that it never computed. It does skip an idle
        // branch.
        let body = || code.when(self.seeks.get().not_equal(NOWHERE), || self.stages(&it.body, false));
        code.when(is_entered, || code.repeat_while(1, goes_on, body));
    }

    fn branch(&self, index: BufferId, branches: &[Vec<Stage<'_>>]) {
        let (code, chosen) = (self.shader.code, Word::new(self.shader.code.u32(NOWHERE)));
        let last = branches.len() as u32 - 1;
        code.when(self.is_running(), || chosen.set(self.read(index, Element::U32).min(last)));
        for (number, stages) in (0u32..).zip(branches) {
            let is_taken =
                chosen.get().equal(number) | self.seeks_one_of(self.next_loops(loop_count(stages)));
            code.when(is_taken, || self.stages(stages, false));
        }
    }

    /// Loads a predicate or an index, and waits, so that every thread has it before any overwrites it.
    fn read(&self, buffer: BufferId, element: Element) -> Value<'c> {
        let code = self.shader.code;
        let value =
            self.shader.buffer(buffer, &TensorType::new(element, &[]), true).load(code.u32(0), 0, false);
        self.barrier_after([buffer]);
        value.value()
    }

    fn barrier_after(&self, used: impl IntoIterator<Item = BufferId>) {
        match used.into_iter().any(|buffer| self.shader.writes(buffer) && !self.frame.holds(buffer)) {
            true => self.shader.code.memory_barrier(),
            false => self.shader.code.barrier(),
        }
    }

    fn is_running(&self) -> Value<'c> {
        self.seeks.get().equal(RUNNING)
    }

    fn seeks_one_of(&self, loops: Range<u32>) -> Value<'c> {
        (self.seeks.get() - loops.start).lt(loops.len() as u32)
    }

    fn next_loops(&self, count: u32) -> Range<u32> {
        self.next_loop.get()..self.next_loop.get() + count
    }
}

fn loop_count(stages: &[Stage<'_>]) -> u32 {
    stages.iter().map(Stage::loop_count).sum()
}
