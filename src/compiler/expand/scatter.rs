//! Keeps colliding updates apart, where atomics are slow or no single one covers an element.
//!
//! Threads may own columns, of the destination or of private copies that are merged afterwards. Failing that,
//! updates are sorted by position: adding f64 `a b c` at positions `2 0 2` sorts them to `b a c`, scans that to
//! `b a a+c`, and scatters the last of each position: `b` and `a+c`.

use std::sync::Arc;

use super::Expander;
use crate::error::Result;
use crate::ir::{Binary, Collisions, Element, Graph, Merge, Tensor, elements_of, map_all};
use crate::target::{Cost, Family};

/// The most rows that one thread takes in a dispatch: under the strictest driver's limit on loops, and on a
/// GPU, where each waits for memory, well under any watchdog's.
const MOST_STEPS_ON_A_CPU: usize = 1 << 15;
const MOST_STEPS_ON_A_GPU: usize = 1 << 12;
/// What a CPU driver's atomic costs, in loads. Fewer lanes than this that own columns are slower still.
const LOADS_FOR_AN_ATOMIC: usize = 8;
const LEAST_LANES: usize = 4;

/// The positions and updates are `[rows, row]`, and rows collide whole or not at all.
struct Scatter<'s, 'b, 't> {
    expander: &'s Expander<'b, 't>,
    destinations: &'s [Tensor<'b>],
    positions: Tensor<'b>,
    updates: Vec<Tensor<'b>>,
    rows: usize,
    row: usize,
    combiner: &'s Arc<Graph>,
}

impl<'b> Expander<'b, '_> {
    pub fn scatter(
        &self,
        operands: &[Tensor<'b>],
        collisions: Collisions,
        combiner: &Arc<Graph>,
    ) -> Result<Vec<Tensor<'b>>> {
        let count = operands.len() / 2;
        let (destinations, positions, updates) =
            (&operands[..count], operands[count], &operands[count + 1..]);
        let row = collisions.row_length();
        let rows = positions.count() / row;
        if collisions == Collisions::None || rows == 1 {
            return self.builder.scatter_at(destinations, positions, updates, Collisions::None, combiner);
        }
        let (positions, updates) =
            (positions.reshape(&[rows, row])?, map_all(updates, |update| update.reshape(&[rows, row]))?);
        Scatter { expander: self, destinations, positions, updates, rows, row, combiner }.expand()
    }
}

impl<'b> Scatter<'_, 'b, '_> {
    fn expand(&self) -> Result<Vec<Tensor<'b>>> {
        let merges = self.combiner.as_merges();
        let as_op = |merge: &Merge| if let &Merge::With(op) = merge { Some(op) } else { None };
        let ops: Option<Vec<_>> = merges.as_ref().and_then(|merges| merges.iter().map(as_op).collect());
        let has_atomics = self.destinations.iter().all(|destination| destination.element().bits() <= 32)
            && (self.destinations.len() == 1 || ops.is_some());
        let assigns = merges.as_ref().is_some_and(|merges| merges.iter().all(|&it| it == Merge::KeepLater));
        let ballot_bytes = 4 * (self.destinations[0].count() / self.row) as u64;

        match (self.copies_to_own(ops.is_some(), has_atomics), ops) {
            (Some(copies), Some(ops)) if copies > 1 => self.privately(copies, &ops),
            (Some(_), _) => self.in_turns(Collisions::Rows { length: self.row, period: 1 }, 1),
            _ if has_atomics => (0..self.destinations.len()).map(|part| self.atomically(part)).collect(),
            _ if assigns && self.expander.target.costs.bytes(ballot_bytes) < self.sorting_cost() => {
                self.elected()
            }
            _ => match merges {
                Some(merges) => self.sorted()?.as_totals(&merges),
                None => self.sorted()?.in_turns(Collisions::Neighbours { length: self.row }, 1),
            },
        }
    }

    /// How many copies of the destination to make, if threads had best own columns of them. One is the
    /// destination itself.
    fn copies_to_own(&self, can_merge: bool, has_atomics: bool) -> Option<usize> {
        let (target, count) = (self.expander.target, self.positions.count());
        let (costs, size) = (&target.costs, self.destinations[0].count());
        let (lanes, wanted) =
            (if self.row.is_multiple_of(4) { self.row / 4 } else { self.row }, costs.threads_to_fill() / 2);
        let is_small =
            target.family == Family::Cpu && count * LOADS_FOR_AN_ATOMIC < costs.words_worth_a_dispatch();
        // The copies take no more memory than the updates.
        let affordable = if can_merge && !is_small { (count.min(1 << 28) / size).max(1) } else { 1 };
        let copies = wanted.div_ceil(lanes).max(self.rows.div_ceil(self.most_steps())).min(affordable);
        let pays = match target.family {
            Family::Cpu => !has_atomics || lanes * copies >= LEAST_LANES,
            Family::Gpu if lanes >= wanted => return Some(1),
            Family::Gpu => {
                let steps = costs.round_trips(2 * self.rows.div_ceil(copies) as u64);
                !has_atomics && steps + costs.bytes(24 * ((copies - 1) * size) as u64) < self.sorting_cost()
            }
        };
        pays.then_some(copies)
    }

    fn most_steps(&self) -> usize {
        if self.expander.target.family == Family::Cpu { MOST_STEPS_ON_A_CPU } else { MOST_STEPS_ON_A_GPU }
    }

    /// The time to sort the updates by position: each merge searches and copies the rows' positions, and a
    /// few passes move the updates.
    fn sorting_cost(&self) -> Cost {
        let costs = &self.expander.target.costs;
        let pass = costs.dispatch() + costs.round_trips(8) + costs.bytes(16 * self.rows as u64);
        pass * f64::from(self.rows.ilog2() + 3) + costs.bytes(64 * self.positions.count() as u64)
    }

    /// Row `r` goes to copy `r % copies`. The first copy starts as the destination, and the others as identities.
    fn privately(&self, copies: usize, ops: &[Binary]) -> Result<Vec<Tensor<'b>>> {
        let (builder, size) = (self.expander.builder, self.destinations[0].count());
        let identity = |part: usize| builder.exact_identity(ops[part], self.destinations[part].element());
        let start = |(part, destination): (usize, &Tensor<'b>)| {
            destination.reshape(&[1, size])?.pad_axis(identity(part), 0, 0, copies as i64 - 1)
        };
        let destinations = &self.destinations.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
        let dims = [self.rows.div_ceil(copies), copies, self.row];
        let copy = builder.iota(Element::I32, &dims, 1)?.reshape(&[dims[0] * copies, self.row])?;
        let is_outside = self.positions.convert(Element::U32).ge(size as f64);
        let positions = (self.positions + copy.slice_axis(0, 0..self.rows)? * size as f64)
            .replace_where(is_outside, -1.0);
        let collisions = Collisions::Rows { length: self.row, period: copies };
        let private = Scatter { destinations, positions, updates: self.updates.clone(), ..*self };
        let merge = |(part, copies): (usize, Tensor<'b>)| {
            let combiner = builder.binary_combiner(ops[part], copies.element())?;
            builder.reduce(&[copies], &[identity(part)], &[0], &combiner)?[0]
                .reshape(&self.destinations[part].dims())
        };
        private.in_turns(collisions, copies)?.into_iter().enumerate().map(merge).collect()
    }

    /// Scatters the rows in a loop of dispatches, so that no thread takes too many. A thread takes one row in
    /// `period`.
    fn in_turns(&self, collisions: Collisions, period: usize) -> Result<Vec<Tensor<'b>>> {
        let (builder, turns) = (self.expander.builder, self.rows.div_ceil(period * self.most_steps()));
        let rows = self.rows.div_ceil(turns);
        builder.repeat(turns, self.destinations, |turn, destinations| {
            // The last turn's slice ends where the rows do, and drops those that the turn before has done.
            let (due, zero) = (turn * rows as f64, builder.scalar(Element::I32, 0.0));
            let first = due.min((self.rows - rows) as f64);
            let part = |whole: Tensor<'b>| whole.dynamic_slice(&[first, zero], &[rows, self.row]);
            let mut positions = part(self.positions)?;
            if turns * rows > self.rows {
                let is_done = builder.iota(Element::I32, &[rows, self.row], 0)?.lt(due - first);
                positions = positions.replace_where(is_done, -1.0);
            }
            builder.scatter_at(
                destinations,
                positions,
                &map_all(&self.updates, part)?,
                collisions,
                self.combiner,
            )
        })
    }

    /// For a part that the others have no effect on, such as the real part of a sum.
    fn atomically(&self, part: usize) -> Result<Tensor<'b>> {
        let (builder, elements) = (self.expander.builder, elements_of(self.destinations));
        let combiner = builder.scalar_function(&[elements[part]; 2], |pair| {
            let mut arguments: Vec<_> =
                elements.repeat(2).into_iter().map(|it| builder.scalar(it, 0.0)).collect();
            (arguments[part], arguments[elements.len() + part]) = (pair[0], pair[1]);
            Ok(vec![builder.map_graph(self.combiner, &arguments)?[part]])
        })?;
        let (destination, updates) = (&self.destinations[part..=part], &self.updates[part..=part]);
        Ok(builder.scatter_at(destination, self.positions, updates, Collisions::Any, &combiner)?[0])
    }

    /// Assigns one of the rows that go to each place.
    fn elected(&self) -> Result<Vec<Tensor<'b>>> {
        let (builder, first) = (self.expander.builder, self.positions.take(1, 0)?);
        let ballots = builder.full(Element::I32, &[self.destinations[0].count() / self.row], 0.0)?;
        let (_, wins) =
            builder.elect(ballots, (first / self.row as f64).replace_where(first.lt(0.0), -1.0))?;
        let positions = self.positions.replace_where(!wins.broadcast(&[self.rows, self.row], &[0])?, -1.0);
        builder.scatter_at(self.destinations, positions, &self.updates, Collisions::None, self.combiner)
    }

    fn sorted(&self) -> Result<Self> {
        let (builder, dims) = (self.expander.builder, [self.rows, self.row]);
        let by_position =
            builder.scalar_function(&[Element::I32; 4], |pairs| Ok(vec![pairs[0].lt(pairs[1])]))?;
        let keys = [self.positions.take(1, 0)?, builder.positions(self.rows)?];
        let sorted = self.expander.sort(&keys, self.rows, &by_position)?;
        let first = sorted[0].broadcast(&dims, &[0])?;
        let positions = (first + builder.iota(Element::I32, &dims, 1)?).replace_where(first.lt(0.0), -1.0);
        let order = sorted[1].reshape(&[1, self.rows])?;
        let updates = map_all(&self.updates, |it| {
            it.reshape(&[1, self.rows, self.row])?.take_in_lines(order)?.reshape(&dims)
        })?;
        Ok(Self { positions, updates, ..*self })
    }

    /// Merges each segment of equal positions with a scan, and scatters the segments' ends.
    fn as_totals(&self, merges: &[Merge]) -> Result<Vec<Tensor<'b>>> {
        let (builder, positions) = (self.expander.builder, self.positions);
        let inputs = [&[positions], &self.updates[..]].concat();
        // Over sorted positions this is associative: a segment starts afresh where the position changes.
        let within_segments = builder.scalar_function(&elements_of(&inputs).repeat(2), |both| {
            let (earlier, later) = both.split_at(inputs.len());
            let merged = |(part, merge): (usize, &Merge)| match *merge {
                Merge::KeepLater => later[part],
                Merge::With(op) => {
                    earlier[0].equal(later[0]).select(earlier[part].binary(op, later[part]), later[part])
                }
            };
            Ok([later[0]].into_iter().chain((1..).zip(merges).map(merged)).collect())
        })?;
        let totals = self.expander.scan(&inputs, self.rows, self.row, &within_segments)?;
        let next = positions.pad_axis(builder.scalar(Element::I32, -1.0), 0, -1, 1)?;
        let ends = positions.replace_where(positions.equal(next), -1.0);
        builder.scatter_at(self.destinations, ends, &totals[1..], Collisions::None, self.combiner)
    }
}
