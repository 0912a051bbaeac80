//! Prefixes along short or numerous lines, one thread to a line. The compiler cuts long lines up first.
//!
//! A sum over the line `1 2 3 4` stores `1 3 6 10`. A thread takes a quad at a time: four steps where the line
//! lies along memory, and otherwise one step of four neighbouring lines.

use super::emitter::Emitter;
use crate::ir::Op;
use crate::spirv::Scalar;

pub(super) fn emit(emitter: &Emitter<'_, '_>, vector: usize) {
    let node = emitter.group.root_node();
    let &Op::Scan { length, inner, ref combiner } = &node.op else { unreachable!("{node} is not a scan") };
    let (steps, lines) = if inner == 1 { (vector, 1) } else { (1, vector) };
    emitter.threads(emitter.group.output_count() / (length * lines), |thread| {
        let (outer, inner_place) = thread.divide(inner / lines);
        let start =
            |_| node.types.iter().map(|ty| emitter.code.variable(emitter.code.constant(ty.element, 0)));
        let totals: Vec<Vec<_>> = (0..lines).map(start).map(Iterator::collect).collect();
        emitter.repeat_varying(length / steps, |trip| {
            let first = (outer * length + trip * steps) * inner + inner_place * lines;
            let positions: Vec<_> = (0..vector).map(|place| first + place).collect();
            let prefix = |(place, &at): (usize, _)| {
                let (totals, next) = (&totals[place % lines], emitter.elements(&node.operands, at));
                let before = totals.iter().map(|total| total.get());
                let combined =
                    emitter.call(combiner, &before.chain(next.iter().copied()).collect::<Vec<_>>());
                let starts = emitter.number(trip).equal(0) & emitter.code.bool(place < lines);
                let prefix: Vec<_> = next
                    .into_iter()
                    .zip(combined)
                    .map(|(alone, both)| Scalar::select(starts, alone, both))
                    .collect();
                totals.iter().zip(&prefix).for_each(|(total, &scalar)| total.set(scalar));
                prefix
            };
            let prefixes: Vec<_> = positions.iter().enumerate().map(prefix).collect();
            for output in 0..node.types.len() {
                emitter.store(output, &positions, &prefixes.iter().map(|it| it[output]).collect::<Vec<_>>());
            }
        });
    });
}
