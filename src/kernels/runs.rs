//! Loads of neighbours that do not start on a quad, as the rows of a matrix of odd width do not.
//!
//! A CPU driver pays more for one element than for an aligned four. So a run is loaded as the quads that
//! cover it, and shifted into place. A GPU loads such runs well enough as they are.

use super::Window;
use super::access::{Entry, stored_entries};
use super::emitter::Emitter;
use super::index::Index;
use crate::ir::Value;
use crate::spirv::Scalar;
use crate::target::Family;

const SHORTEST_RUN: i64 = 3;

impl<'t, 'c> Emitter<'t, 'c> {
    /// Loads ahead the runs of memory that these elements are about to be computed from.
    pub fn load_runs(&self, entries: impl IntoIterator<Item = Entry<'t>>) {
        if self.target.family != Family::Cpu || self.shader.is_resident() {
            return;
        }
        let mut loads = stored_entries(self.graph, entries, &|value| self.task.inputs.contains_key(&value));
        loads.retain(|load| {
            self.graph.ty(load.value).element.bytes() <= 4
                && load.at.place_in_group(4).is_none()
                && !self.shader.writes(self.task.inputs[&load.value].buffer)
        });
        let mut loads: Vec<_> = loads
            .into_iter()
            .map(|Entry { value, at }| {
                let free = at.unconfined();
                let constant = free.sum().constant;
                (value, free.offset(-constant), constant, at)
            })
            .collect();
        loads.sort_by_key(|&(value, base, constant, _)| (value, base.id, constant));
        for run in loads.chunk_by(|a, b| (a.0, a.1.id) == (b.0, b.1.id) && b.2 - a.2 <= 1) {
            let (value, base, start, _) = run[0];
            let (first, length) = (base.offset(start), run[run.len() - 1].2 - start + 1);
            let (low, high) = first.range();
            if length >= SHORTEST_RUN && low.abs().max(high.abs()) < i32::MAX.into() {
                let ranges = run.iter().map(|load| load.3.range());
                let range = ranges.fold((i64::MAX, 0), |all, one| (all.0.min(one.0), all.1.max(one.1)));
                let scalars = self.load_run(value, self.window(value, range), first, length as usize);
                for &(_, _, constant, at) in run {
                    self.remember_element(value, at, scalars[(constant - start) as usize]);
                }
            }
        }
    }

    pub fn load_runs_of(&self, values: &[Value], positions: &[Index<'t>]) {
        self.load_runs(values.iter().flat_map(|&value| positions.iter().map(move |&at| Entry { value, at })));
    }

    /// Positions outside the window give any value. Buffers are padded to 16 bytes, so a quad must be no larger.
    fn load_run(&self, value: Value, window: Window, first: Index<'t>, length: usize) -> Vec<Scalar<'c>> {
        let (quad, shift) = first.offset(-(window.start as i64)).divide(4);
        let load_quad = |number: usize| {
            let start = (quad + number).confine(window.count.div_ceil(4)).0 * 4 + window.start;
            [0, 1, 2, 3].map(|place| self.element(value, start + place))
        };
        let mut scalars: Vec<_> = (0..(length + 3).div_ceil(4)).flat_map(load_quad).collect();
        // Where the shift is known, the choices fold away, and with them any quad that is not needed.
        for distance in [2, 1] {
            let moves = (self.number(shift) & distance as u32).not_equal(0);
            let pairs = scalars.iter().zip(&scalars[distance..]);
            scalars = pairs.map(|(&near, &far)| Scalar::select(moves, far, near)).collect();
        }
        scalars
    }
}
