//! Combines updates into destinations that the outputs already hold.
//!
//! For `x.at[[2, 0, 2]].add(u)`, three threads each take one update, and two of them meet at `x[2]`.

use std::fmt::{self, Display, Formatter};

use super::emitter::Emitter;
use crate::index::Index;
use crate::ir::{Binary, Collisions, Graph, Node, Op};
use crate::spirv::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each thread takes this many updates, atomically if they may collide.
    Direct { vector: usize },
    /// Each thread owns this many columns of rows of `length`, and takes every row of updates in order.
    ByColumns { length: usize, vector: usize },
}

impl Display for Method {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct { vector } => write!(f, "x{vector}"),
            Self::ByColumns { vector, .. } => write!(f, "by columns x{vector}"),
        }
    }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, method: Method) {
    let node = emitter.group.root_node();
    let Op::Scatter { collisions, combiner } = &node.op else { unreachable!("{node} is not a scatter") };
    match method {
        Method::Direct { vector } => direct(emitter, node, *collisions, combiner, vector),
        Method::ByColumns { length, vector } => by_columns(emitter, node, combiner, length, vector),
    }
}

/// With [`Collisions::Any`] there is one destination, of at most 32 bits.
fn direct<'t>(
    emitter: &Emitter<'t, '_>,
    node: &Node,
    collisions: Collisions,
    combiner: &Graph,
    vector: usize,
) {
    let count = node.types.len();
    let (places, updates) = (node.operands[count], &node.operands[count + 1..]);
    let outputs: Vec<_> = (0..count).map(|output| emitter.output(output)).collect();
    let replaces_a_word =
        *combiner.op(combiner.results()[0]) == Op::Parameter(1) && node.types[0].element.bits() == 32;
    let scatter = |positions: &[Index<'t>]| {
        let load = |&at| (emitter.element(places, at).value(), emitter.elements(updates, at));
        for (place, updates) in positions.iter().map(load).collect::<Vec<_>>() {
            emitter.when_below(place, emitter.group.output_count(), |place| {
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
    emitter.vectors(emitter.graph.ty(places).count(), vector, scatter);
}

fn by_columns<'c>(emitter: &Emitter<'_, 'c>, node: &Node, combiner: &Graph, length: usize, vector: usize) {
    let count = node.types.len();
    let (places, updates) = (node.operands[count], &node.operands[count + 1..]);
    let destination_rows = emitter.group.output_count() / length;
    emitter.threads(length / vector, |thread| {
        emitter.repeat(emitter.graph.ty(places).count() / length, |row| {
            let destination_row = emitter.element(places, row * length).value() / length as u32;
            emitter.when_below(destination_row, destination_rows, |destination_row| {
                let first = destination_row * length + thread * vector;
                let combine = |place: usize| -> Vec<Scalar<'c>> {
                    let old = (0..count).map(|output| {
                        emitter.output(output).load(emitter.number(first), place as u32, vector == 4)
                    });
                    let new = emitter.elements(updates, row * length + thread * vector + place);
                    emitter.call(combiner, &old.chain(new).collect::<Vec<_>>())
                };
                let (positions, combined): (Vec<_>, Vec<_>) =
                    (0..vector).map(|place| (first + place, combine(place))).unzip();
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
