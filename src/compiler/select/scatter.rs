//! Candidates for scatters, whose cost is in the updates that collide.

use super::simple::LEAST_FOR_QUADS;
use super::{Candidate, Problem};
use crate::ir::{Binary, Collisions, Element, Graph};
use crate::kernels::Template;
use crate::kernels::scatter::{Method, replaces_a_word};

/// More rounds merge more updates, and leave fewer workgroups.
const MOST_ROUNDS: usize = 16;

impl Problem<'_> {
    pub fn scatter_candidates(self, collisions: Collisions, combiner: &Graph) -> Vec<Candidate> {
        let count = self.group.elements();
        let in_turn = |method, threads| {
            let mut candidate = self.streaming(Template::Scatter(method), self.workgroup_size(threads));
            let waiting = self.target.costs.round_trips(collisions.serial_steps(count) as u64);
            candidate.kernels[0].1 = candidate.kernels[0].1 + waiting;
            vec![candidate]
        };
        match collisions {
            Collisions::Rows { length, period } => {
                let vector = if length.is_multiple_of(4) { 4 } else { 1 };
                in_turn(Method::ByColumns { length, period, vector }, period * length / vector)
            }
            Collisions::Neighbours { length } => in_turn(Method::BySegments { length }, count),
            Collisions::Any if !self.on_cpu() => self.colliding_candidates(combiner),
            _ => self.by_vectors(|vector| Template::Scatter(Method::Direct { vector })),
        }
    }

    /// Atomics have no vector form, so neighbouring threads take neighbouring updates.
    fn colliding_candidates(self, combiner: &Graph) -> Vec<Candidate> {
        let (count, costs) = (self.group.elements(), &self.target.costs);
        let size = self.workgroup_size(count);
        let mut direct = self.streaming(Template::Scatter(Method::Direct { vector: 1 }), size);
        if self.is_one_atomic(combiner) {
            return vec![direct];
        }
        // At worst all have one position, and each compare-and-swap waits for the one before.
        let contended = |mut candidate: Candidate, swaps: usize| {
            candidate.kernels[0].1 = candidate.kernels[0].1 + costs.round_trips(swaps as u64);
            candidate
        };
        direct = contended(direct, count);
        let merged = combiner.as_merges().filter(|_| count >= LEAST_FOR_QUADS).map(|merges| {
            let rounds = count.div_ceil(costs.threads_to_fill()).min(MOST_ROUNDS);
            let template = Template::Scatter(Method::Merged { merge: merges[0], rounds });
            contended(self.streaming(template, size), count.div_ceil(rounds * size))
        });
        merged.into_iter().chain([direct]).collect()
    }

    /// Whether the device applies an update in one instruction, with no loop of compare-and-swap.
    fn is_one_atomic(self, combiner: &Graph) -> bool {
        let element = self.group.root_node().types[0].element;
        let can_add = match element {
            Element::F32 => self.target.capabilities.float32_atomic_add,
            _ => matches!(element, Element::I32 | Element::U32),
        };
        replaces_a_word(combiner, element) || (can_add && combiner.as_commutative_op() == Some(Binary::Add))
    }
}
