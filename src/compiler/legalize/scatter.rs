//! Colliding updates that no single atomic covers are sorted by position and combined beforehand.

use std::sync::Arc;

use super::{Rules, each};
use crate::error::Result;
use crate::ir::{Collisions, Element, Graph, Tensor};
use crate::target::Family;

/// Keeps a thread's loop under the strictest driver's limit.
const MOST_ROWS: usize = 1 << 15;

impl<'b> Rules<'b> {
    pub fn scatter(
        &self,
        operands: &[Tensor<'b>],
        collisions: Collisions,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (builder, count) = (self.builder, operands.len() / 2);
        let (targets, positions, updates) = (&operands[..count], operands[count], &operands[count + 1..]);
        let length = positions.count();
        let collisions = match collisions {
            // Atomics are slow on a CPU, and a few threads that each own some columns are enough to fill it.
            Collisions::Rows(row)
                if self.target.family == Family::Cpu && row >= 16 && length / row <= MOST_ROWS =>
            {
                collisions
            }
            Collisions::Rows(_) | Collisions::Any if length > 1 => Collisions::Any,
            _ => Collisions::None,
        };
        if collisions != Collisions::Any || (count == 1 && targets[0].element().bits() <= 32) {
            return builder.scatter_at(targets, positions, updates, collisions, combiner);
        }
        let by_position =
            builder.scalar_function(&[Element::I32; 4], |pairs| Ok(vec![pairs[0].lt(pairs[1])]))?;
        let sorted =
            self.sort(&[positions.reshape(&[length])?, builder.positions(length)?], length, &by_position)?;
        let (positions, updates) = (sorted[0], each(updates, |update| update.at_positions(sorted[1]))?);

        // Over sorted positions this is associative: a run starts afresh where the position changes.
        let elements: Vec<_> = [positions].iter().chain(&updates).map(|tensor| tensor.element()).collect();
        let within_runs = builder.scalar_function(&[&elements[..], &elements].concat(), |both| {
            let (earlier, later) = both.split_at(count + 1);
            let combined = builder.map_graph(combiner, &[&earlier[1..], &later[1..]].concat())?;
            let same = earlier[0].equal(later[0]);
            Ok([later[0]]
                .into_iter()
                .chain(combined.into_iter().zip(&later[1..]).map(|(both, &alone)| same.select(both, alone)))
                .collect())
        })?;
        let totals = self.scan(&[&[positions], &updates[..]].concat(), length, 1, &within_runs)?;
        let next = positions.pad_axis(builder.scalar(Element::I32, -1.0), 0, -1, 1)?;
        builder.scatter_at(
            targets,
            positions.replace_where(positions.equal(next), -1.0),
            &totals[1..],
            Collisions::None,
            combiner,
        )
    }
}
