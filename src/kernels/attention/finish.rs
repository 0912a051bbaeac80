//! Turns a thread's totals into results, or stores them for the kernel that merges parts.
//!
//! A mask of -1e9 hides a key only from a query that sees some other. A query that sees none, as padding
//! does, gets the mean of all the values. So for those few, the keys that were skipped are added here.

use super::Attention;
use super::online::{Statistics, float, larger, weight};
use crate::index::Index;
use crate::ir::{Binary, Element};
use crate::kernels::Scratch;
use crate::kernels::gemm::{RIGHT, current};
use crate::spirv::{Scalar, Value, Variable};

/// `exp` of less is zero in f32.
const UNDERFLOW: f64 = -104.0;

/// What a thread has of one query.
pub(super) struct Row<'t, 'c> {
    pub query: Index<'t>,
    pub statistics: Statistics<'c>,
    pub totals: Vec<Scalar<'c>>,
}

/// A row whose totals have been divided by its sum.
struct Averaged<'t, 'c> {
    query: Index<'t>,
    statistics: Statistics<'c>,
    /// Whether it has no weight at all.
    is_empty: Variable<'c>,
    averages: Vec<Variable<'c>>,
}

impl<'t, 'c> Attention<'_, 't, 'c> {
    /// The rows' queries follow each other. `column` gives the first column of each quad of a row's totals.
    pub fn store(&self, batch: Index<'t>, rows: Vec<Row<'t, 'c>>, column: impl Fn(Index<'t>) -> Index<'t>) {
        let own_column = |place: usize| column(self.emitter.indices.constant(place / 4)) + place % 4;
        let first_query = rows[0].query;
        let totals = if self.config.output.split.parts == 1 {
            self.averages(batch, &rows, &(0..rows[0].totals.len()).map(own_column).collect::<Vec<_>>())
        } else {
            rows.iter().for_each(|row| self.store_statistics(batch, row, own_column(0)));
            rows.into_iter().map(|row| row.totals).collect()
        };
        let place = |row, quad| [first_query + row, column(quad)];
        self.output.store_tile(batch, &totals, self.config.epilogue_quads, place);
    }

    fn store_statistics(&self, batch: Index<'t>, row: &Row<'t, 'c>, first_column: Index<'t>) {
        let (emitter, queries, Statistics { largest, sum }) =
            (self.emitter, self.output.shape.rows, row.statistics);
        let (query, exists) = row.query.confine(queries);
        let at = (batch * queries + query) * 2;
        emitter.when(emitter.all_hold(exists.into_iter().chain(first_column.confine(1).1)), || {
            emitter.store_to(emitter.scratch(Scratch::Statistics), &[at, at + 1], &[largest, sum].map(float))
        });
    }

    /// The results of rows that have met all their keys: each total over the sum of the weights.
    pub fn averages(
        &self,
        batch: Index<'t>,
        rows: &[Row<'t, 'c>],
        columns: &[Index<'t>],
    ) -> Vec<Vec<Scalar<'c>>> {
        let code = self.emitter.code;
        let average = |&Row { query, statistics, ref totals }: &Row<'t, 'c>| {
            let share = quotient(code.f32(1.0), statistics.scaled_sum());
            let is_empty = Scalar::from_value(Element::Bool, statistics.sum.equal(0.0));
            let averages = totals.iter().map(|total| code.variable(float(total.value() * share))).collect();
            Averaged { query, statistics, is_empty: code.variable(is_empty), averages }
        };
        let rows: Vec<_> = rows.iter().map(average).collect();
        let hidden_logit = f32::from_bits(self.softmax.hidden_logit);
        if self.config.skips && hidden_logit.is_finite() {
            let is_outweighed =
                |row: &Averaged<'t, 'c>| (code.f32(hidden_logit) - row.statistics.largest).lt(UNDERFLOW);
            let are_done = rows.iter().fold(code.bool(true), |all, row| all & is_outweighed(row));
            self.emitter
                .when(!are_done, || self.add_hidden_keys(batch, &rows, columns, code.f32(hidden_logit)));
        }
        let finish = |row: &Averaged<'t, 'c>| {
            let is_zero = row.is_empty.get().value() & code.bool(self.softmax.zeroes_empty_rows);
            current(&row.averages)
                .into_iter()
                .map(|it| Scalar::select(is_zero, self.output.zero(), it))
                .collect()
        };
        rows.iter().map(finish).collect()
    }

    /// Counts each row's hidden keys, makes room for their weight, and adds their values.
    fn add_hidden_keys(
        &self,
        batch: Index<'t>,
        rows: &[Averaged<'t, 'c>],
        columns: &[Index<'t>],
        logit: Value<'c>,
    ) {
        let (emitter, whole) = (self.emitter, self.output.unsplit());
        let code = emitter.code;
        let counts: Vec<_> = rows.iter().map(|_| code.variable(code.constant(Element::U32, 0))).collect();
        whole.for_each_step(1, |key| {
            for (row, count) in rows.iter().zip(&counts) {
                let is_hidden = !self.counts(self.cell_of_whole(batch, row.query, key));
                count.set(Scalar::from_value(Element::U32, count.get().value() + is_hidden.to_u32()));
            }
        });
        let make_room = |(row, count): (&Averaged<'t, 'c>, &Variable<'c>)| {
            let count = count.get().convert(whole.element).value();
            let largest = count.gt(0.0).select(larger(row.statistics.largest, logit), row.statistics.largest);
            let (seen, each) =
                (row.statistics.sum_below(largest), count.gt(0.0).select(weight(logit, largest), 0.0));
            let (sum, was_empty) = (count.fma(each, seen), row.is_empty.get().value());
            for average in &row.averages {
                let so_far = (!was_empty).select(average.get().value(), 0.0);
                average.set(float(so_far * quotient(seen, sum)));
            }
            row.is_empty.set(Scalar::from_value(Element::Bool, sum.equal(0.0)));
            quotient(each, sum)
        };
        let weights: Vec<_> = rows.iter().zip(&counts).map(make_room).collect();
        whole.for_each_step(1, |key| {
            let values =
                columns.iter().map(|&column| whole.widen(whole.load(RIGHT, batch, column, key)).value());
            let values: Vec<_> = values.collect();
            for (row, &weight) in rows.iter().zip(&weights) {
                let cell = self.cell_of_whole(batch, row.query, key);
                emitter.when(!self.counts(cell) & weight.gt(0.0), || {
                    let (weight, values) = (self.factored(cell, weight), values.iter().copied().map(float));
                    whole.accumulate(&row.averages, float(weight), &values.collect::<Vec<_>>());
                });
            }
        });
    }
}

fn quotient<'c>(dividend: Value<'c>, divisor: Value<'c>) -> Value<'c> {
    float(dividend).binary(Binary::Divide, float(divisor)).value()
}
