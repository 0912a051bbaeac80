//! Prefixes along short or numerous lines, one thread to a line. The compiler cuts long lines up first.
//!
//! A sum over the line `1 2 3 4` stores `1 3 6 10`, a quad at a time where the line lies along memory.

use super::emitter::Emitter;
use crate::ir::Op;
use crate::spirv::Scalar;

pub(super) fn emit(emitter: &Emitter<'_, '_>, vector: usize) {
    let node = emitter.group.root_node();
    let &Op::Scan { length, inner, ref combiner } = &node.op else { unreachable!("{node} is not a scan") };
    emitter.threads(emitter.group.output_count() / length, |line| {
        let (outer, inner_place) = line.divide(inner);
        let totals: Vec<_> =
            node.types.iter().map(|ty| emitter.code.variable(emitter.code.constant(ty.element, 0))).collect();
        emitter.repeat(length / vector, |trip| {
            let positions: Vec<_> = (0..vector)
                .map(|step| (outer * length + trip * vector + step) * inner + inner_place)
                .collect();
            let mut total: Vec<_> = totals.iter().map(|total| total.get()).collect();
            let mut prefixes = Vec::new();
            for (step, &at) in positions.iter().enumerate() {
                let next = emitter.elements(&node.operands, at);
                let combined = emitter.call(combiner, &[&total[..], &next].concat());
                let first = emitter.number(trip).equal(0) & emitter.code.bool(step == 0);
                total = next
                    .into_iter()
                    .zip(combined)
                    .map(|(alone, combined)| Scalar::select(first, alone, combined))
                    .collect();
                prefixes.push(total.clone());
            }
            for (output, variable) in totals.iter().enumerate() {
                variable.set(total[output]);
                emitter.store(
                    output,
                    &positions,
                    &prefixes.iter().map(|prefix| prefix[output]).collect::<Vec<_>>(),
                );
            }
        });
    });
}
