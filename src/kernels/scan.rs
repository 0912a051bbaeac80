//! Prefixes along short or numerous lines, one thread to a line. The compiler cuts long lines up first.

use super::emitter::Emitter;
use crate::ir::{Graph, Node};
use crate::spirv::Scalar;

pub fn emit(emitter: &Emitter<'_, '_>, node: &Node, length: usize, inner: usize, combiner: &Graph) {
    let run = if inner == 1 && length.is_multiple_of(4) { 4 } else { 1 };
    emitter.threads(emitter.output_count() / length, |line| {
        let (outer, inner_place) = line.divide(inner);
        let totals: Vec<_> =
            node.types.iter().map(|ty| emitter.code.variable(emitter.code.constant(ty.element, 0))).collect();
        emitter.repeat(length / run, |trip| {
            let positions: Vec<_> =
                (0..run).map(|step| (outer * length + trip * run + step) * inner + inner_place).collect();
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
