//! The softmax on the matrices themselves, for targets with `matrix_operations`. One turn is
//!
//! ```text
//! keys and values -> barrier -> scores -> logits -> weights -> totals -> barrier
//! ```
//!
//! and only the keys and values touch shared memory. A query's largest logit fills its line of a matrix.
//! The sum of its weights is spread over such a line, and is added up once, at the end.

use super::{Tile, Worker};
use crate::index::Index;
use crate::ir::Element;
use crate::kernels::attention::Attention;
use crate::kernels::attention::logits::Cell;
use crate::kernels::attention::online::{Statistics, float, larger, rough_weight};
use crate::spirv::{Layout, Line, Matrix, MatrixAccumulator, MatrixMemory, MatrixOperand, Scalar, Value};

/// For the queries, then the keys and at last the exchange; and for the values.
pub(super) fn operand_bytes(tile: Tile) -> [usize; 2] {
    let [queries, keys, values] = tile.panel_bytes();
    [queries.max(keys).max(tile.exchange_bytes()), values]
}

struct Softmax<'w, 'e, 't, 'c> {
    worker: &'w Worker<'e, 't, 'c>,
    /// A matrix for each unit of depth.
    queries: Vec<MatrixOperand<'c>>,
    exchange: MatrixMemory<'c>,
    largest: MatrixAccumulator<'c>,
    sums: MatrixAccumulator<'c>,
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    let code = attention.emitter.code;
    let [exchange, values] = operand_bytes(tile).map(|bytes| tile.memory(code, bytes));
    Worker::for_each_tile(attention, tile, [exchange, exchange, values], |worker| {
        code.barrier();
        let depths = (0..tile.depth).step_by(tile.unit.depth as usize);
        let queries =
            depths.map(|depth| worker.query_matrix(attention.emitter.indices.constant(depth))).collect();
        code.barrier();
        let [largest, sums] = [(); 2].map(|()| code.matrix_accumulator(tile.unit.input));
        largest.fill(f32::NEG_INFINITY);
        let softmax = Softmax { worker, queries, exchange, largest, sums };
        attention.for_each_visible_tile(|key| worker.own_cells(key), |key, _| softmax.turn(key));
        softmax.store();
    });
}

impl<'t, 'c> Softmax<'_, '_, 't, 'c> {
    fn turn(&self, first_key: Index<'t>) {
        let worker @ &Worker { attention, tile, .. } = self.worker;
        let (code, width) = (attention.emitter.code, tile.unit.columns as usize);
        worker.copy_keys(first_key);
        worker.copy_values(first_key);
        code.barrier();
        let scores = worker.new_scores();
        for (number, &queries) in self.queries.iter().enumerate() {
            worker.add_keys(&scores, queries, first_key.arena().constant(number * width));
        }
        let logits = scores.into_iter().enumerate().map(|(number, scores)| {
            self.map_cells(scores.get(), first_key + number * width, |cell, score| {
                attention.logit(cell, Some(float(score)))
            })
        });
        for (number, weights) in self.weigh(&logits.collect::<Vec<_>>()).into_iter().enumerate() {
            let weights = self.map_cells(weights, first_key + number * width, |cell, weight| {
                attention.factored(cell, self.headroom().map_or(weight, |room| weight * room.recip()))
            });
            let operand = if tile.is_transposed() { weights.to_right() } else { weights.to_left() };
            worker.add_values(operand, first_key.arena().constant(number * width));
        }
        // With skipping, the next tile's vote has this barrier.
        if !attention.config.skips {
            code.barrier();
        }
    }

    /// One step of the online softmax, which rescales the totals.
    fn weigh(&self, logits: &[Matrix<'c>]) -> Vec<Matrix<'c>> {
        let before = self.largest.get();
        let largest = Matrix::map(&[&[before], logits].concat(), |_, all| {
            all[1..].iter().copied().fold(all[0], larger)
        });
        let largest = largest.reduce(self.line_of_query(), larger);
        let weigh = |logits| Matrix::map(&[logits, largest], |_, pair| rough_weight(pair[0], pair[1]));
        let (decay, weights) = (weigh(before), logits.iter().copied().map(weigh).collect::<Vec<_>>());
        self.largest.set(largest);
        self.sums.set(Matrix::map(&[&[self.sums.get(), decay], &weights[..]].concat(), |_, all| {
            all[3..].iter().fold(all[0].fma(all[1], all[2]), |sum, &weight| sum + weight)
        }));
        self.worker.totals.iter().for_each(|totals| totals.set(totals.get() * decay));
        weights
    }

    /// What the totals are kept divided by. A weight is at most one, so a sum of f16 values cannot overflow,
    /// nor can one of bf16 values that is divided by their count.
    fn headroom(&self) -> Option<f64> {
        let keys = self.worker.attention.output.shape.depth;
        (self.worker.tile.unit.input != Element::F16).then(|| keys.next_power_of_two() as f64)
    }

    fn map_cells(
        &self,
        matrix: Matrix<'c>,
        first_key: Index<'t>,
        function: impl FnOnce(Cell<'t, 'c>, Value<'c>) -> Value<'c>,
    ) -> Matrix<'c> {
        let worker @ &Worker { attention, tile, origin: [batch, first_query, _], .. } = self.worker;
        Matrix::map(&[matrix], |place, elements| {
            let [row, column] = place.map(|number| attention.emitter.index(number, tile.unit.rows as usize));
            let [query, key] = if tile.is_transposed() { [column, row] } else { [row, column] };
            let cell = attention.cell(batch, first_query + worker.first_row() + query, first_key + key);
            attention.emitter.scoped(|| function(cell, elements[0]))
        })
    }

    fn line_of_query(&self) -> Line {
        if self.worker.tile.is_transposed() { Line::Column } else { Line::Row }
    }

    fn store(&self) {
        let (worker, code) = (self.worker, self.worker.attention.emitter.code);
        self.sums.set(self.sums.get().reduce(self.line_of_query(), |a, b| a + b));
        code.barrier();
        let [largest, sum] = [self.largest, self.sums].map(|statistic| {
            self.publish(statistic, 0);
            code.barrier();
            let [own, _] = self.load_pair(worker.own_row() * worker.tile.pitch());
            code.barrier();
            own
        });
        let statistics = Statistics { largest, sum };
        let scale = statistics.scale_of_totals() * self.headroom().unwrap_or(1.0);
        worker.store(statistics, |totals, place| self.publish(totals, place), || self.own_totals(scale));
    }

    fn own_totals(&self, scale: Value<'c>) -> Vec<Scalar<'c>> {
        let firsts = (0..self.worker.keys_each()).step_by(2);
        let totals = firsts.flat_map(|number| self.load_pair(self.worker.own_slot(number)));
        totals.map(|total| float(total * scale)).collect()
    }

    fn publish(&self, sums: MatrixAccumulator<'c>, place: usize) {
        let tile = self.worker.tile;
        let layout = if tile.is_transposed() { Layout::ColumnMajor } else { Layout::RowMajor };
        self.exchange.store_sums(sums, self.worker.slot(place), tile.pitch() as u32, layout);
    }

    fn load_pair(&self, slot: Index<'t>) -> [Value<'c>; 2] {
        self.exchange.load_sums(self.worker.attention.emitter.number(slot.divide(2).0))
    }
}
