//! Attention for many queries on scalar arithmetic: a workgroup passes both products through shared memory.
//!
//! The threads that share a query are neighbours in a subgroup, and each has some of its keys and some of
//! its output columns. In a tile of 64 queries by 32 keys, 8 threads share four queries, with 4 keys each.

use super::Attention;
use super::finish::Row;
use super::logits::Cell;
use super::online::{OnlineSoftmax, float};
use super::vote::VOTE_BYTES;
use crate::index::Index;
use crate::kernels::gemm::shared_tile::{self, SharedQuads};
use crate::kernels::gemm::{LEFT, RIGHT, current};
use crate::spirv::{Scalar, Variable};

/// A thread has one quad of queries.
const QUERIES_EACH: usize = 4;
pub const KEYS_PER_PASS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Queries by keys.
    pub scores: shared_tile::Tile,
    /// The output columns that each thread keeps.
    pub columns_each: usize,
}

impl Tile {
    /// The threads that share a query.
    pub fn sharers(self) -> usize {
        self.scores.threads_along(RIGHT)
    }

    pub fn keys_each(self) -> usize {
        4 * self.scores.quads[RIGHT]
    }

    pub fn output_tile(self) -> [usize; 2] {
        [self.scores.lines[LEFT], self.sharers() * self.columns_each]
    }

    pub fn shared_bytes(self) -> usize {
        16 * self.shared_quads() + VOTE_BYTES
    }

    /// Room for the panels of queries and keys, and in turn for one pass's weights and values.
    fn shared_quads(self) -> usize {
        self.scores.shared_quads().max(self.sharers() * KEYS_PER_PASS * self.pitch() / 4)
    }

    /// One key's weights and values, and a quad more, so that neighbouring keys are on different banks.
    fn pitch(self) -> usize {
        self.output_tile().iter().sum::<usize>() + 4
    }
}

/// One thread's place in the work, and what it has summed so far for each of its queries.
struct Worker<'e, 't, 'c> {
    attention: &'e Attention<'e, 't, 'c>,
    tile: Tile,
    shared: SharedQuads<'e, 't, 'c>,
    /// The batch, first query and first output column of the tile.
    origin: [Index<'t>; 3],
    thread: Index<'t>,
    totals: Vec<Vec<Variable<'c>>>,
    softmaxes: [OnlineSoftmax<'c>; QUERIES_EACH],
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    let (emitter, output) = (attention.emitter, attention.output);
    let shared = SharedQuads::new(&output, tile.shared_quads());
    emitter.workgroups(output.shape.tile_count(tile.output_tile()), |workgroup| {
        let worker = Worker {
            attention,
            tile,
            shared,
            origin: output.tile_origin(workgroup, tile.output_tile()),
            thread: emitter.index(emitter.subgroup_ordered_number(), tile.scores.threads()),
            totals: output.accumulators(QUERIES_EACH, tile.columns_each),
            softmaxes: std::array::from_fn(|_| OnlineSoftmax::new(attention)),
        };
        attention.for_each_visible_tile(
            |first_key| (0..QUERIES_EACH).flat_map(|query| worker.own_cells(query, first_key)).collect(),
            |first_key, cells| worker.add_values(first_key, &worker.weights(first_key, cells)),
        );
        worker.store();
    });
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    /// For each of the thread's queries, the weights of its keys in the tile from `first_key`.
    fn weights(&self, first_key: Index<'t>, cells: &[Cell<'t, 'c>]) -> Vec<Vec<Scalar<'c>>> {
        let attention = self.attention;
        let scores = attention.scores.map(|scores| {
            let [batch, first_key] = attention.output.in_whole(self.origin[0], first_key);
            self.tile.scores.multiply(&scores, self.shared, [batch, self.origin[1], first_key], self.thread)
        });
        let of_query = |(query, cells): (usize, &[Cell<'t, 'c>])| {
            let logit = |(key, &cell)| {
                attention.logit(cell, scores.as_ref().map(|scores: &Vec<Vec<_>>| scores[query][key]))
            };
            let logits: Vec<_> = cells.iter().enumerate().map(logit).collect();
            let (weights, rescale) = self.softmaxes[query].step(&logits, self.tile.sharers());
            self.totals[query].iter().for_each(|total| total.set(float(total.get().value() * rescale)));
            cells.iter().zip(weights).map(|(&cell, weight)| float(attention.factored(cell, weight))).collect()
        };
        cells.chunks(self.tile.keys_each()).enumerate().map(of_query).collect()
    }

    /// The weights and values pass through shared memory a few keys at a time. Each pass takes the thread's
    /// first weights, and moves the others forward.
    fn add_values(&self, first_key: Index<'t>, weights: &[Vec<Scalar<'c>>]) {
        let (emitter, tile) = (self.attention.emitter, self.tile);
        let (sharers, pitch) = (tile.sharers(), tile.pitch());
        let waiting: Vec<Vec<_>> = weights
            .iter()
            .map(|row| row.iter().map(|&weight| emitter.code.variable(weight)).collect())
            .collect();
        emitter.repeat(tile.keys_each() / KEYS_PER_PASS, |pass| {
            let weights: Vec<_> = waiting.iter().map(|row| current(row)).collect();
            let of_keys = (0..KEYS_PER_PASS).map(|key| std::array::from_fn(|query| weights[query][key]));
            for (key, of_key) in of_keys.enumerate() {
                let slot = self.thread.divide(sharers).1 + key * sharers;
                self.shared.store(slot * pitch + self.own_line(LEFT, 0), 1, of_key);
            }
            for (row, weights) in waiting.iter().zip(&weights) {
                row.iter().zip(&weights[KEYS_PER_PASS..]).for_each(|(weight, &next)| weight.set(next));
            }
            self.publish_values(first_key, pass);
            emitter.code.barrier();
            emitter.repeat_unrolled(sharers * KEYS_PER_PASS, tile.scores.unroll, |slot| {
                let load = |place| {
                    self.shared.load(slot * pitch + tile.scores.lines[LEFT] + self.own_line(RIGHT, place))
                };
                let values: Vec<_> = (0..tile.columns_each).step_by(4).flat_map(load).collect();
                for (totals, weight) in
                    self.totals.iter().zip(self.shared.load(slot * pitch + self.own_line(LEFT, 0)))
                {
                    self.attention.output.accumulate(totals, weight, &values);
                }
            });
            emitter.code.barrier();
        });
    }

    /// Puts the values of one pass's keys in shared memory, each beside that key's weights.
    fn publish_values(&self, first_key: Index<'t>, pass: Index<'t>) {
        let (emitter, output, tile) = (self.attention.emitter, self.attention.output, self.tile);
        let ([queries, width], [batch, _, first_column]) = (tile.output_tile(), self.origin);
        let (sharers, threads) = (tile.sharers(), tile.scores.threads());
        let quads = sharers * KEYS_PER_PASS * width / 4;
        for round in 0..quads.div_ceil(threads) {
            let (quad, exists) = (self.thread + round * threads).confine(quads);
            let (slot, column) = (quad * 4).divide(width);
            let (key, owner) = slot.divide(sharers);
            let key = first_key + tile.scores.own_line(owner, RIGHT, pass * KEYS_PER_PASS + key);
            let load = |place| output.widen(output.load(RIGHT, batch, first_column + column + place, key));
            let (values, at) = ([0, 1, 2, 3].map(load), slot * tile.pitch() + queries + column);
            emitter.when(emitter.all_hold(exists), || self.shared.store(at, 1, values));
        }
    }

    fn store(&self) {
        let row = |query: usize| Row {
            query: self.own_query(query),
            statistics: self.softmaxes[query].statistics(),
            totals: current(&self.totals[query]),
        };
        self.attention.store(self.origin[0], (0..QUERIES_EACH).map(row).collect(), |quad| {
            self.origin[2] + self.tile.scores.own_line(self.thread, RIGHT, quad * 4)
        });
    }

    fn own_cells(&self, query: usize, first_key: Index<'t>) -> Vec<Cell<'t, 'c>> {
        let cell = |key| {
            self.attention.cell(self.origin[0], self.own_query(query), first_key + self.own_line(RIGHT, key))
        };
        (0..self.tile.keys_each()).map(cell).collect()
    }

    fn own_line(&self, side: usize, number: usize) -> Index<'t> {
        self.tile.scores.own_line(self.thread, side, self.thread.arena().constant(number))
    }

    fn own_query(&self, number: usize) -> Index<'t> {
        self.origin[1] + self.own_line(LEFT, number)
    }
}
