//! Quantised weights whose scale is applied once to a block's sum, rather than to each weight.
//!
//! `x0 * (q0 * s) + x1 * (q1 * s)` is `(x0 * q0 + x1 * q1) * s`. That also spares the rounding of each weight
//! to 16 bits, which takes more instructions than all the rest.

use super::Product;
use crate::index::Index;
use crate::index::access::{Entry, behind_static_views};
use crate::ir::{Binary, Op, ScalarOp};
use crate::kernels::Group;
use crate::spirv::Scalar;

/// If the group computes the element as something times a broadcast value, those two.
pub fn as_scaled<'a>(group: &Group<'_>, mut entry: Entry<'a>) -> Option<[Entry<'a>; 2]> {
    let graph = group.graph;
    while !group.inputs.contains_key(&entry.value) && graph.ty(entry.value).element.is_float() {
        let node = graph.node(entry.value.node);
        let operand = |number: usize| Entry { value: node.operands[number], ..entry };
        entry = match &node.op {
            Op::View(view) if view.shifts.is_empty() => behind_static_views(graph, entry),
            Op::Map(ScalarOp::Convert(_)) => operand(0),
            Op::Map(ScalarOp::Binary(Binary::Multiply)) => {
                let source_count =
                    |number| graph.ty(behind_static_views(graph, operand(number)).value).count();
                let scale = usize::from(source_count(1) < source_count(0));
                return Some([operand(1 - scale), operand(scale)]);
            }
            _ => break,
        };
    }
    None
}

impl<'t, 'c> Product<'_, 't, 'c> {
    /// What [`Self::load`] would multiply together, in the type of the totals.
    fn factors(&self, side: usize, batch: Index<'t>, [line, depth]: [Index<'t>; 2]) -> [Scalar<'c>; 2] {
        let (emitter, (entry, exists)) = (self.emitter, self.entry(side, batch, line, depth, false));
        let Some(factors) = as_scaled(emitter.group, entry) else {
            unreachable!("{} has no scale", entry.value)
        };
        let [unscaled, scale] = factors.map(|Entry { value, at }| self.widen(emitter.element(value, at)));
        [Scalar::select(emitter.all_hold(exists), unscaled, self.zero()), scale]
    }

    pub(super) fn load_unscaled(
        &self,
        side: usize,
        batch: Index<'t>,
        places: &[[Index<'t>; 2]],
    ) -> Vec<Scalar<'c>> {
        places.iter().map(|&place| self.factors(side, batch, place)[0]).collect()
    }

    pub(super) fn load_scale(&self, side: usize, batch: Index<'t>, place: [Index<'t>; 2]) -> Scalar<'c> {
        self.factors(side, batch, place)[1]
    }
}
