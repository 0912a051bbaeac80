//! Combines updates into destinations that the outputs already hold.
//!
//! For `x.at[[2, 0, 2]].add(u)`, three threads each take one update, and two of them meet at `x[2]`.

use std::fmt::{self, Display, Formatter};

use super::emitter::Emitter;
use super::sizes::Use;
use crate::index::{Index, Variation};
use crate::ir::{Binary, Collisions, Element, Graph, Merge, Op, Value};
use crate::spirv::{self, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each thread takes this many updates, atomically if they may collide.
    Direct { vector: usize },
    /// Each thread owns `vector` columns of rows of `length`, and takes one in `period` of the rows, in order.
    ByColumns { length: usize, period: usize, vector: usize },
    /// The thread of the first update of a position takes those that follow it too, which are `length` apart.
    BySegments { length: usize },
    /// Each thread takes `rounds` updates, and a workgroup merges those of one position before it applies them.
    Merged { merge: Merge, rounds: usize },
}

/// The slots of a workgroup's table, for each of its threads.
const SLOTS_EACH: usize = 4;

impl Display for Method {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct { vector } => write!(f, "x{vector}"),
            Self::ByColumns { vector, .. } => write!(f, "by columns x{vector}"),
            Self::BySegments { .. } => write!(f, "by segments"),
            Self::Merged { rounds, .. } => write!(f, "merged in shared memory, {rounds} rounds"),
        }
    }
}

/// With [`Collisions::Any`] there is one destination, of at most 32 bits.
struct Scatter<'e, 't, 'c> {
    emitter: &'e Emitter<'t, 'c>,
    collisions: Collisions,
    combiner: &'e Graph,
    positions: Value,
    updates: &'e [Value],
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, method: Method) {
    let node = emitter.group.root_node();
    let &Op::Scatter { collisions, ref combiner } = &node.op else { unreachable!("{node} is not a scatter") };
    let (positions, updates) = (node.operands[node.types.len()], &node.operands[node.types.len() + 1..]);
    let scatter = Scatter { emitter, collisions, combiner, positions, updates };
    match method {
        Method::Direct { vector } => scatter.direct(vector),
        Method::ByColumns { length, period, vector } => scatter.by_columns(length, period, vector),
        Method::BySegments { length } => scatter.by_segments(length),
        Method::Merged { merge, rounds } => scatter.merged(merge, rounds),
    }
}

/// Whether one store does all that the combiner asks.
pub fn replaces_a_word(combiner: &Graph, element: Element) -> bool {
    *combiner.op(combiner.results()[0]) == Op::Parameter(1) && element.bits() == 32
}

impl<'t, 'c> Scatter<'_, 't, 'c> {
    fn direct(&self, vector: usize) {
        let emitter = self.emitter;
        emitter.vectors(emitter.group.elements(), vector, |own| {
            for (position, updates) in own.iter().map(|&at| self.load(at)).collect::<Vec<_>>() {
                self.apply(position, &updates);
            }
        });
    }

    /// A compare-and-swap lets one thread through at a time, so a million updates of ten bins would wait for
    /// each other. Here a table in shared memory merges them, and a workgroup applies ten.
    fn merged(&self, merge: Merge, rounds: usize) {
        let (emitter, code, threads) = (self.emitter, self.emitter.code, self.emitter.shader.workgroup_size);
        let (count, element) = (emitter.group.elements(), emitter.graph.ty(self.updates[0]).element);
        let wide = if merge == Merge::KeepLater { element } else { element.widened() };
        let slots = (SLOTS_EACH * threads) as u32;
        let (keys, values, free) =
            (code.shared(Element::U32, slots), code.shared_atomic(wide, slots), u32::MAX);
        let own_slot = |turn: Index<'t>| emitter.number(turn * threads) + code.local_index();

        emitter.workgroups(count.div_ceil(rounds * threads), |workgroup| {
            emitter.repeat(SLOTS_EACH, |turn| {
                keys.store(own_slot(turn), code.constant(Element::U32, free.into()))
            });
            code.barrier();
            let thread = emitter.index(code.local_index(), threads);
            emitter.repeat(rounds, |round| {
                let (at, exists) = ((workgroup * rounds + round) * threads + thread).confine(count);
                let (position, updates) = self.load(at);
                let counts = emitter.all_hold(exists)
                    & position.lt(emitter.size(true, Use::Places, emitter.group.output_count()));
                // A dropped update writes the mark of a free slot, which changes nothing.
                let (key, slot, update) =
                    (counts.select(position, code.u32(free)), position % slots, updates[0].convert(wide));
                let owner = keys.compare_exchange(slot, code.u32(free), key);
                emitter.when(counts & owner.equal(free), || values.store(slot, update));
                code.barrier();
                if let Merge::With(op) = merge {
                    emitter.when(counts & owner.equal(key), || {
                        values.atomic_update(slot, |old| old.binary(op, update))
                    });
                }
                emitter.when(counts & owner.not_equal(free) & owner.not_equal(key), || {
                    self.apply(position, &updates)
                });
            });
            code.barrier();
            emitter.repeat(SLOTS_EACH, |turn| {
                self.apply(keys.load(own_slot(turn)).value(), &[values.load(own_slot(turn)).convert(element)])
            });
        });
    }

    fn by_columns(&self, length: usize, period: usize, vector: usize) {
        let (emitter, count) = (self.emitter, self.updates.len());
        let rows = emitter.group.elements() / length;
        emitter.threads(period * length / vector, |thread| {
            let (first_row, thread) = thread.divide(length / vector);
            emitter.repeat_over_tiles(rows.div_ceil(period), Variation::Any, |trip| {
                let (row, exists) = (trip * period + first_row).confine(rows);
                let position = emitter.element(self.positions, row * length).value();
                let destination_row =
                    emitter.all_hold(exists).select(position, emitter.code.u32(u32::MAX)) / length as u32;
                emitter.when_below(
                    destination_row,
                    emitter.group.output_count() / length,
                    |destination_row| {
                        let first = destination_row * length + thread * vector;
                        let combine = |place: usize| {
                            let old = |output| {
                                emitter.output(output).load(emitter.number(first), place as u32, vector == 4)
                            };
                            let new = emitter.elements(self.updates, row * length + thread * vector + place);
                            emitter.call(self.combiner, &(0..count).map(old).chain(new).collect::<Vec<_>>())
                        };
                        let (positions, combined): (Vec<_>, Vec<_>) =
                            (0..vector).map(|place| (first + place, combine(place))).unzip();
                        for output in 0..count {
                            let scalars: Vec<_> = combined.iter().map(|tuple| tuple[output]).collect();
                            emitter.store(output, &positions, &scalars);
                        }
                    },
                );
            });
        });
    }

    fn by_segments(&self, length: usize) {
        let (emitter, code, count) = (self.emitter, self.emitter.code, self.emitter.group.elements());
        let position_at = |at| emitter.element(self.positions, at).value();
        emitter.threads(count, |first| {
            let (before, exists) = first.offset(-(length as i64)).confine(count);
            let position = position_at(first);
            let continues = emitter.all_hold(exists) & position_at(before).equal(position);
            emitter.when_below(
                continues.select(code.u32(u32::MAX), position),
                emitter.group.output_count(),
                |place| {
                    let (place, outputs) =
                        (emitter.number(place), (0..self.updates.len()).map(|it| emitter.output(it)));
                    let totals: Vec<_> =
                        outputs.clone().map(|it| code.variable(it.load(place, 0, false))).collect();
                    let cursor = code.variable(Scalar::from_value(Element::U32, emitter.number(first)));
                    let index = |number: spirv::Value<'c>| emitter.index(number.min(count as u32 - 1), count);
                    let trip = || {
                        let at = cursor.get().value();
                        let arguments = totals
                            .iter()
                            .map(|total| total.get())
                            .chain(emitter.elements(self.updates, index(at)));
                        let combined = emitter.call(self.combiner, &arguments.collect::<Vec<_>>());
                        totals.iter().zip(combined).for_each(|(total, scalar)| total.set(scalar));
                        let next = at + length as u32;
                        cursor.set(Scalar::from_value(Element::U32, next));
                        next.lt(count as u32) & position_at(index(next)).equal(position)
                    };
                    code.repeat_while((count / length) as u32, || emitter.scoped(trip), || ());
                    outputs.zip(&totals).for_each(|(output, total)| output.store(place, 0, total.get()));
                },
            );
        });
    }

    fn load(&self, at: Index<'t>) -> (spirv::Value<'c>, Vec<Scalar<'c>>) {
        (self.emitter.element(self.positions, at).value(), self.emitter.elements(self.updates, at))
    }

    /// Combines one update into the outputs, unless its position is outside them.
    fn apply(&self, position: spirv::Value<'c>, updates: &[Scalar<'c>]) {
        let (emitter, combiner) = (self.emitter, self.combiner);
        let outputs: Vec<_> = (0..updates.len()).map(|output| emitter.output(output)).collect();
        emitter.when_below(position, emitter.group.output_count(), |position| {
            let position = emitter.number(position);
            if self.collisions == Collisions::None {
                let old = outputs.iter().map(|output| output.load(position, 0, false));
                let new = emitter.call(combiner, &old.chain(updates.iter().copied()).collect::<Vec<_>>());
                outputs.iter().zip(new).for_each(|(output, scalar)| output.store(position, 0, scalar));
            } else if replaces_a_word(combiner, updates[0].element()) {
                outputs[0].atomic_store(position, updates[0]);
            } else if combiner.as_commutative_op() == Some(Binary::Add) {
                outputs[0].atomic_add(position, updates[0]);
            } else {
                outputs[0].atomic_update(position, |old| emitter.call(combiner, &[old, updates[0]])[0]);
            }
        });
    }
}
