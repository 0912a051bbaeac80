//! Combines updates into targets that the outputs already hold.

use super::elementwise::for_each_run;
use super::emitter::Emitter;
use super::index::Index;
use crate::ir::{Binary, Collisions, Graph, Node, Op};
use crate::spirv::Scalar;
use crate::target::Family;

/// With [`Collisions::Any`] there is one target, of at most 32 bits.
pub fn emit<'t>(emitter: &Emitter<'t, '_>, node: &Node, collisions: Collisions, combiner: &Graph) {
    if let Collisions::Rows(length) = collisions {
        return by_columns(emitter, node, length, combiner);
    }
    let count = node.types.len();
    let (places, updates) = (node.operands[count], &node.operands[count + 1..]);
    let outputs: Vec<_> = (0..count).map(|output| emitter.output(output)).collect();
    let replaces_a_word =
        *combiner.op(combiner.results()[0]) == Op::Parameter(1) && node.types[0].element.bits() == 32;
    let scatter = |positions: &[Index<'t>]| {
        let load = |&at| (emitter.element(places, at).value(), emitter.elements(updates, at));
        for (place, updates) in positions.iter().map(load).collect::<Vec<_>>() {
            emitter.when_below(place, emitter.output_count(), |place| {
                let place = emitter.number(place);
                if collisions == Collisions::None || replaces_a_word {
                    let old = outputs.iter().map(|output| output.load(place, 0, false));
                    let new = emitter.call(combiner, &old.chain(updates).collect::<Vec<_>>());
                    outputs.iter().zip(new).for_each(|(output, scalar)| output.store(place, 0, scalar));
                } else if combiner.as_commutative_op() == Some(Binary::Add) {
                    outputs[0].atomic_add(place, updates[0]);
                } else {
                    outputs[0].atomic_update(place, |old| emitter.call(combiner, &[old, updates[0]])[0]);
                }
            });
        }
    };
    let total = emitter.graph.ty(places).count();
    if collisions == Collisions::Any && emitter.target.family == Family::Gpu {
        // Atomics have no vector form, so neighbouring threads take neighbouring updates.
        emitter.threads(total, |at| scatter(&[at]));
    } else {
        for_each_run(emitter, total, scatter);
    }
}

/// Each thread owns a few columns, and takes them through every row of updates in order.
fn by_columns<'c>(emitter: &Emitter<'_, 'c>, node: &Node, length: usize, combiner: &Graph) {
    let count = node.types.len();
    let (places, updates) = (node.operands[count], &node.operands[count + 1..]);
    let (run, target_rows) = (if length.is_multiple_of(4) { 4 } else { 1 }, emitter.output_count() / length);
    emitter.threads(length / run, |thread| {
        emitter.repeat(emitter.graph.ty(places).count() / length, |row| {
            let target_row = emitter.element(places, row * length).value() / length as u32;
            emitter.when_below(target_row, target_rows, |target_row| {
                let first = target_row * length + thread * run;
                let combine = |place: usize| -> Vec<Scalar<'c>> {
                    let old = (0..count).map(|output| {
                        emitter.output(output).load(emitter.number(first), place as u32, run == 4)
                    });
                    let new = emitter.elements(updates, row * length + thread * run + place);
                    emitter.call(combiner, &old.chain(new).collect::<Vec<_>>())
                };
                let (positions, combined): (Vec<_>, Vec<_>) =
                    (0..run).map(|place| (first + place, combine(place))).unzip();
                for output in 0..count {
                    emitter.store(
                        output,
                        &positions,
                        &combined.iter().map(|tuple| tuple[output]).collect::<Vec<_>>(),
                    );
                }
            });
        });
    });
}
