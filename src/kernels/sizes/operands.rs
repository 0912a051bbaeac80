//! Takes out the program's own constants that may be sizes, as the 17 of `x.sum(0) / 17` may.

use super::{Use, is_round};
use crate::index::Index;
use crate::index::access::{Entry, behind_static_views};
use crate::ir::{Binary, Element, MAX_ELEMENTS, Op, ScalarOp, Value};
use crate::kernels::emitter::Emitter;
use crate::spirv::Scalar;

impl<'t, 'c> Emitter<'t, 'c> {
    /// An operand of a scalar operation. A constant there may be a size too: a mean divides by its number of
    /// terms, and an index is wrapped round its axis or kept inside it.
    pub(in crate::kernels) fn operand(
        &self,
        op: ScalarOp,
        place: usize,
        value: Value,
        at: Index<'t>,
    ) -> Scalar<'c> {
        let scalar = self.element(value, at);
        let size = match (op, scalar.element()) {
            _ if !self.sizes_vary() => None,
            (ScalarOp::Binary(Binary::Divide), Element::F32) if place == 1 => self.as_count_of_terms(scalar),
            (
                ScalarOp::Binary(Binary::Add | Binary::Min) | ScalarOp::Compare { .. },
                Element::I32 | Element::I64,
            ) => self.as_end_of_axis(Entry { value, at }).map(|end| end.convert(scalar.element())),
            _ => None,
        };
        size.unwrap_or(scalar)
    }

    fn as_count_of_terms(&self, divisor: Scalar<'c>) -> Option<Scalar<'c>> {
        let bits = Scalar::apply(ScalarOp::Bitcast(Element::U32), &[divisor]).value().as_constant()?;
        let count = f32::from_bits(bits);
        (count >= 2.0 && count.fract() == 0.0 && !is_round(count as usize)).then(|| {
            let bits = Scalar::from_value(Element::U32, self.size(true, Use::Operand, bits as usize));
            Scalar::apply(ScalarOp::Bitcast(Element::F32), &[bits])
        })
    }

    /// If it is the size of an axis that the group reads or writes, or the last position there.
    fn as_end_of_axis(&self, entry: Entry<'t>) -> Option<Scalar<'c>> {
        let &Op::Splat(end) = self.graph.op(behind_static_views(self.graph, entry).value) else {
            return None;
        };
        let end = usize::try_from(end).ok().filter(|end| (2..=MAX_ELEMENTS).contains(end))?;
        let mut sizes =
            self.group.inputs.keys().chain(&self.group.outputs).flat_map(|&it| &self.graph.ty(it).dims);
        let is_end = sizes.any(|&size| size == end || size == end + 1);
        is_end.then(|| Scalar::from_value(Element::I32, self.size(true, Use::Operand, end)))
    }
}
