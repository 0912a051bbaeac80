//! Loads of neighbours that do not start on a quad, as the rows of a matrix of odd width do not.
//!
//! A CPU driver pays more for one element than for an aligned four. So a span is loaded as the quads that
//! cover it, and shifted into place. A GPU loads such spans well enough as they are.
//! Elements 5 to 8 come from the quads at 4 and at 8, shifted by one.

use super::Subrange;
use super::emitter::Emitter;
use crate::index::Index;
use crate::index::access::{Entry, stored_entries};
use crate::ir::Value;
use crate::spirv::Scalar;

const SHORTEST_SPAN: i64 = 3;

impl<'t, 'c> Emitter<'t, 'c> {
    /// Loads ahead the spans of memory that these elements are about to be computed from.
    pub fn preload_unaligned(&self, entries: impl IntoIterator<Item = Entry<'t>>) {
        if !self.code.dialect().cpu_idioms || self.shader.is_persistent {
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
        for span in loads.chunk_by(|a, b| (a.0, a.1.id) == (b.0, b.1.id) && b.2 - a.2 <= 1) {
            let (value, base, start, _) = span[0];
            let (first, length) = (base.offset(start), span[span.len() - 1].2 - start + 1);
            let (low, high) = first.range();
            if length >= SHORTEST_SPAN && low.abs().max(high.abs()) < i32::MAX.into() {
                let ranges = span.iter().map(|load| load.3.range());
                let range = ranges.fold((i64::MAX, 0), |all, one| (all.0.min(one.0), all.1.max(one.1)));
                let scalars = self.load_span(value, self.subrange(value, range), first, length as usize);
                for &(_, _, constant, at) in span {
                    self.remember_element(value, at, scalars[(constant - start) as usize]);
                }
            }
        }
    }

    pub fn preload_unaligned_of(&self, values: &[Value], positions: &[Index<'t>]) {
        self.preload_unaligned(
            values.iter().flat_map(|&value| positions.iter().map(move |&at| Entry { value, at })),
        );
    }

    /// Positions outside the subrange give any value. Buffers are padded to 16 bytes, so a quad must be no larger.
    fn load_span(
        &self,
        value: Value,
        subrange: Subrange,
        first: Index<'t>,
        length: usize,
    ) -> Vec<Scalar<'c>> {
        let (quad, shift) = first.offset(-(subrange.start as i64)).divide(4);
        let load_quad = |number: usize| {
            let start = (quad + number).confine(subrange.count.div_ceil(4)).0 * 4 + subrange.start;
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
