//! A function of each column of a short, wide matrix, which one thread computes in its registers.
//!
//! For Winograd's transform of `[36, 12544]`, a thread loads 36 quads of the same four columns, and stores 36.

use super::emitter::Emitter;
use crate::ir::Op;

pub(super) fn emit(emitter: &Emitter<'_, '_>, vector: usize) {
    let node = emitter.group.root_node();
    let Op::MapColumns { rows, function } = &node.op else { unreachable!("{node} does not map columns") };
    let columns = emitter.group.output_count() / function.results().len();
    emitter.threads(columns / vector, |thread| {
        let at = |row: usize, place: usize| thread * vector + (row * columns + place);
        let compute = |place: usize| {
            let column = (0..*rows).map(|row| emitter.element(node.operands[0], at(row, place)));
            emitter.call(function, &column.collect::<Vec<_>>())
        };
        let results: Vec<_> = (0..vector).map(compute).collect();
        for row in 0..function.results().len() {
            let (positions, scalars): (Vec<_>, Vec<_>) =
                results.iter().enumerate().map(|(place, column)| (at(row, place), column[row])).unzip();
            emitter.store(0, &positions, &scalars);
        }
    });
}
