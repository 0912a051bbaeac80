//! Colliding updates that no single atomic covers are sorted by position, so that they can be kept apart.
//!
//! Adding complex `a b c` at positions `2 0 2` sorts them to `b a c`, scans that to `b a a+c`, and
//! scatters the last of each position: `b` and `a+c`.

use std::sync::Arc;

use super::{Expander, map_all};
use crate::error::Result;
use crate::ir::{Binary, Collisions, Element, Graph, Merge, Tensor};
use crate::target::Family;

/// Keeps a thread's loop under the strictest driver's limit.
const MOST_ROWS: usize = 1 << 15;

impl<'b> Expander<'b, '_> {
    pub fn scatter(
        &self,
        operands: &[Tensor<'b>],
        collisions: Collisions,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (builder, count) = (self.builder, operands.len() / 2);
        let (destinations, positions, updates) =
            (&operands[..count], operands[count], &operands[count + 1..]);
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
        if collisions != Collisions::Any || (count == 1 && destinations[0].element().bits() <= 32) {
            return builder.scatter_at(destinations, positions, updates, collisions, combiner);
        }
        let by_position =
            builder.scalar_function(&[Element::I32; 4], |pairs| Ok(vec![pairs[0].lt(pairs[1])]))?;
        let sorted =
            self.sort(&[positions.reshape(&[length])?, builder.positions(length)?], length, &by_position)?;
        let (positions, updates) = (sorted[0], map_all(updates, |update| update.at_positions(sorted[1]))?);

        match self.merging_combiner(combiner, destinations)? {
            Some(merge) => self.scatter_totals(destinations, positions, &updates, &merge, combiner),
            None => self.scatter_in_rounds(destinations, positions, &updates, combiner),
        }
    }

    /// What makes one update with the effect of two, where that is known.
    fn merging_combiner(&self, combiner: &Graph, destinations: &[Tensor<'b>]) -> Result<Option<Arc<Graph>>> {
        let Some(merges) = combiner.as_merges() else { return Ok(None) };
        let count = destinations.len();
        let elements: Vec<_> =
            destinations.iter().chain(destinations).map(|destination| destination.element()).collect();
        let merge = |pairs: &[Tensor<'b>]| {
            let merged = |part: usize| match merges[part] {
                Merge::KeepLater => pairs[count + part],
                Merge::With(op) => pairs[part].binary(op, pairs[count + part]),
            };
            Ok((0..count).map(merged).collect())
        };
        self.builder.scalar_function(&elements, merge).map(Some)
    }

    /// Merges each segment of equal positions with a scan, and scatters the segments' ends.
    fn scatter_totals(
        &self,
        destinations: &[Tensor<'b>],
        positions: Tensor<'b>,
        updates: &[Tensor<'b>],
        merge: &Graph,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let builder = self.builder;
        let elements: Vec<_> = [positions].iter().chain(updates).map(|tensor| tensor.element()).collect();
        // Over sorted positions this is associative: a segment starts afresh where the position changes.
        let within_segments = builder.scalar_function(&[&elements[..], &elements].concat(), |both| {
            let (earlier, later) = both.split_at(elements.len());
            let merged = builder.map_graph(merge, &[&earlier[1..], &later[1..]].concat())?;
            let same = earlier[0].equal(later[0]);
            let parts = merged.into_iter().zip(&later[1..]).map(|(both, &alone)| same.select(both, alone));
            Ok([later[0]].into_iter().chain(parts).collect())
        })?;
        let totals = self.scan(&[&[positions], updates].concat(), positions.count(), 1, &within_segments)?;
        let next = positions.pad_axis(builder.scalar(Element::I32, -1.0), 0, -1, 1)?;
        let ends = positions.replace_where(positions.equal(next), -1.0);
        builder.scatter_at(destinations, ends, &totals[1..], Collisions::None, combiner)
    }

    /// Scatters the first update of each position, then the second, and so on.
    fn scatter_in_rounds(
        &self,
        destinations: &[Tensor<'b>],
        positions: Tensor<'b>,
        updates: &[Tensor<'b>],
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (builder, length) = (self.builder, positions.count());
        let (numbers, zero) = (builder.positions(length)?, builder.scalar(Element::I32, 0.0));
        let latest = builder.binary_combiner(Binary::Max, Element::I32)?;
        let continues = positions.equal(positions.pad_axis(zero, 0, 1, -1)?) & positions.ge(0.0);
        let rounds = numbers - self.scan(&[numbers.replace_where(continues, 0.0)], length, 1, &latest)?[0];
        let last = self.reduce(&[rounds, zero], length, &latest, &[])?[0];
        let results = builder.while_loop(
            &[&[zero], destinations].concat(),
            |state| Ok(state[0].le(last)),
            |state| {
                let due = positions.replace_where(rounds.not_equal(state[0]), -1.0);
                Ok([
                    vec![state[0] + 1.0],
                    builder.scatter_at(&state[1..], due, updates, Collisions::None, combiner)?,
                ]
                .concat())
            },
        )?;
        Ok(results[1..].to_vec())
    }
}
