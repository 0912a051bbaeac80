//! The softmax by threads, for matrices that can only be loaded, multiplied and stored.
//!
//! Which lane holds which score is the driver's secret, so they go through shared memory. One turn is
//!
//! ```text
//! keys -> scores (f32) -> softmax, by threads -> weights (16 bits), and the values over the keys -> totals
//! ```

use super::{Tile, Worker};
use crate::index::Index;
use crate::ir::Element;
use crate::kernels::attention::Attention;
use crate::kernels::attention::logits::Cell;
use crate::kernels::attention::online::{OnlineSoftmax, float};
use crate::kernels::gemm::panel::GAP_BYTES;
use crate::spirv::{Layout, MatrixAccumulator, MatrixMemory, Scalar, Shared, Value};

pub(super) fn shared_bytes(tile: Tile) -> usize {
    operand_bytes(tile).iter().sum::<usize>() + tile.exchange_bytes()
}

/// For the queries, for the keys and in turn the values, and for the weights.
fn operand_bytes(tile: Tile) -> [usize; 3] {
    let [queries, keys, values] = tile.panel_bytes();
    [queries, keys.max(values), tile.queries() * weights_pitch(tile) * tile.unit.input.bytes()]
}

fn weights_pitch(tile: Tile) -> usize {
    tile.keys + GAP_BYTES / tile.unit.input.bytes()
}

struct Softmax<'w, 'e, 't, 'c> {
    worker: &'w Worker<'e, 't, 'c>,
    weights: MatrixMemory<'c>,
    /// A row of f32 for each query: its scores, then the factor for its totals, and at last those.
    exchange: Shared<'c>,
    online: OnlineSoftmax<'c>,
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    let code = attention.emitter.code;
    let [queries, keys_or_values, weights] = operand_bytes(tile).map(|bytes| tile.memory(code, bytes));
    Worker::for_each_tile(attention, tile, [queries, keys_or_values, keys_or_values], |worker| {
        let exchange = code.shared(Element::F32, (tile.exchange_bytes() / 4) as u32);
        let softmax = Softmax { worker, weights, exchange, online: OnlineSoftmax::new(attention) };
        attention.for_each_visible_tile(
            |first_key| worker.own_cells(first_key),
            |first_key, cells| softmax.turn(first_key, cells),
        );
        let publish = |totals, place| softmax.publish(totals, place);
        worker.store(softmax.online.statistics(), publish, || softmax.own_exchanged());
    });
}

impl<'t, 'c> Softmax<'_, '_, 't, 'c> {
    fn turn(&self, first_key: Index<'t>, cells: &[Cell<'t, 'c>]) {
        let (worker, code) = (self.worker, self.worker.attention.emitter.code);
        worker.copy_keys(first_key);
        code.barrier();
        let scores = worker.new_scores();
        worker.for_each_unit(worker.tile.depth, |depth| {
            worker.add_keys(&scores, worker.query_matrix(depth), depth)
        });
        for (number, scores) in scores.into_iter().enumerate() {
            self.publish(scores, number * worker.tile.unit.columns as usize);
        }
        code.barrier();
        worker.copy_values(first_key);
        self.weigh(cells);
        code.barrier();
        self.add_values();
        code.barrier();
    }

    fn weigh(&self, cells: &[Cell<'t, 'c>]) {
        let worker @ &Worker { attention, tile, sharers, .. } = self.worker;
        let logit = |(&cell, score)| attention.logit(cell, Some(score));
        let logits: Vec<_> = cells.iter().zip(self.own_exchanged()).map(logit).collect();
        let (weights, rescale) = self.online.step(&logits, sharers);
        let rounded =
            |key: usize| float(attention.factored(cells[key], weights[key])).convert(tile.unit.input);
        for first in (0..cells.len()).step_by(4) {
            let at = worker.own_row() * weights_pitch(tile) + worker.own_place(first);
            let packed = self.weights.pack(std::array::from_fn(|place| rounded(first + place)));
            self.weights.store(attention.emitter.number(at.divide(4).0), packed);
        }
        for number in 0..(tile.unit.columns as usize / sharers).max(4) {
            self.exchange.store(self.own_slot(number), float(rescale));
        }
    }

    fn add_values(&self) {
        let (worker, emitter, tile) = (self.worker, self.worker.attention.emitter, self.worker.tile);
        MatrixAccumulator::scale_all(&worker.totals, self.exchange, worker.slot(0), tile.pitch() as u32);
        worker.for_each_unit(tile.keys, |key| {
            let start = emitter.number(worker.first_row() * weights_pitch(tile) + key);
            worker
                .add_values(self.weights.load_left(start, weights_pitch(tile) as u32, Layout::RowMajor), key);
        });
    }

    fn publish(&self, sums: MatrixAccumulator<'c>, place: usize) {
        sums.store(self.exchange, self.worker.slot(place), self.worker.tile.pitch() as u32);
    }

    fn own_exchanged(&self) -> Vec<Scalar<'c>> {
        (0..self.worker.keys_each()).map(|number| self.exchange.load(self.own_slot(number))).collect()
    }

    fn own_slot(&self, number: usize) -> Value<'c> {
        self.worker.attention.emitter.number(self.worker.own_slot(number))
    }
}
