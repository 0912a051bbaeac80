//! Attention on a GPU's matrix units, for queries, keys and values of one 16-bit type.
//!
//! Each subgroup has one unit's rows of queries. Which lane holds which score is the driver's secret, so the
//! softmax goes through shared memory. One turn is
//!
//! ```text
//! keys -> scores (f32) -> softmax, by threads -> weights (16 bits), and the values over the keys -> totals
//! ```

use std::fmt::{self, Display, Formatter};

use super::Attention;
use super::finish::Row;
use super::logits::Cell;
use super::online::{OnlineSoftmax, float};
use super::vote::VOTE_BYTES;
use crate::index::Index;
use crate::ir::Element;
use crate::kernels::gemm::panel::{self, GAP_BYTES, Panel};
use crate::kernels::gemm::{LEFT, RIGHT};
use crate::spirv::{Layout, MatrixAccumulator, MatrixMemory, Scalar, Shared, Value};
use crate::target::MatrixUnit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub unit: MatrixUnit,
    pub subgroups: usize,
    /// Each is a multiple of the unit's size. `depth` holds a whole query.
    pub keys: usize,
    pub depth: usize,
    pub columns: usize,
    /// How many units of depth are written out in the loops of both products.
    pub unroll: usize,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let MatrixUnit { input, rows, columns, depth, .. } = self.unit;
        write!(
            f,
            "{}x{}x{} in {input} matrices of {rows}x{columns}x{depth}",
            self.queries(),
            self.keys,
            self.depth
        )
    }
}

impl Tile {
    pub fn output_tile(self) -> [usize; 2] {
        [self.queries(), self.columns]
    }

    pub fn shared_bytes(self) -> usize {
        self.operand_bytes().iter().sum::<usize>() + 4 * self.queries() * self.pitch() + VOTE_BYTES
    }

    fn queries(self) -> usize {
        self.subgroups * self.unit.rows as usize
    }

    /// For the queries, for the keys and in turn the values, and for the weights.
    fn operand_bytes(self) -> [usize; 3] {
        let sizes = [[self.queries(), self.depth], [self.keys, self.depth], [self.columns, self.keys]];
        let [queries, keys, values] = sizes.map(|size| panel::most_bytes(size, self.unit.input));
        [queries, keys.max(values), self.queries() * self.weights_pitch() * self.unit.input.bytes()]
    }

    /// Between the scores of one query and the next.
    fn pitch(self) -> usize {
        self.keys + GAP_BYTES / 4
    }

    fn weights_pitch(self) -> usize {
        self.keys + GAP_BYTES / self.unit.input.bytes()
    }
}

/// One thread's place in the work. In the softmax it has some quads of keys of one query.
struct Worker<'e, 't, 'c> {
    attention: &'e Attention<'e, 't, 'c>,
    tile: Tile,
    /// The batch, first query and first output column of the tile.
    origin: [Index<'t>; 3],
    thread: Index<'t>,
    subgroup: Index<'t>,
    /// The threads that share a query.
    sharers: usize,
    queries: Panel<'e, 't, 'c>,
    keys: Panel<'e, 't, 'c>,
    values: Panel<'e, 't, 'c>,
    weights: MatrixMemory<'c>,
    /// A row of f32 for each query: its scores, then the factor for its totals, and at last those.
    exchange: Shared<'c>,
    softmax: OnlineSoftmax<'c>,
    totals: Vec<MatrixAccumulator<'c>>,
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    let (emitter, output, input) = (attention.emitter, attention.output, tile.unit.input);
    let (code, threads) = (emitter.code, emitter.shader.workgroup_size);
    let Some(scores) = attention.scores else { unreachable!("matrix units need the scores' operands") };
    let [queries, keys_or_values, weights] =
        tile.operand_bytes().map(|bytes| code.matrix_memory(input, (bytes / (4 * input.bytes())) as u32));
    emitter.workgroups(output.shape.tile_count(tile.output_tile()), |workgroup| {
        let worker = Worker {
            attention,
            tile,
            origin: output.tile_origin(workgroup, tile.output_tile()),
            thread: emitter.index(emitter.subgroup_ordered_number(), threads),
            subgroup: emitter.index(code.subgroup_id(), tile.subgroups),
            sharers: threads / tile.queries(),
            queries: Panel::new(&scores, LEFT, [tile.queries(), tile.depth], queries),
            keys: Panel::new(&scores, RIGHT, [tile.keys, tile.depth], keys_or_values),
            values: Panel::new(&output, RIGHT, [tile.columns, tile.keys], keys_or_values),
            weights,
            exchange: code.shared(Element::F32, (tile.queries() * tile.pitch()) as u32),
            softmax: OnlineSoftmax::new(attention),
            totals: (0..tile.columns as u32 / tile.unit.columns)
                .map(|_| code.matrix_accumulator(input))
                .collect(),
        };
        let zero = emitter.indices.constant(0);
        worker.queries.copy(
            worker.thread,
            output.in_whole(worker.origin[0], zero)[0],
            [worker.origin[1], zero],
        );
        attention.for_each_visible_tile(
            |first_key| worker.own_cells(first_key),
            |first_key, cells| worker.turn(first_key, cells),
        );
        worker.store();
    });
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    fn turn(&self, first_key: Index<'t>, cells: &[Cell<'t, 'c>]) {
        let (code, zero) = (self.attention.emitter.code, first_key.arena().constant(0));
        let [batch, key_in_whole] = self.attention.output.in_whole(self.origin[0], first_key);
        self.keys.copy(self.thread, batch, [key_in_whole, zero]);
        code.barrier();
        self.score();
        code.barrier();
        self.values.copy(self.thread, self.origin[0], [self.origin[2], first_key]);
        self.weigh(cells);
        code.barrier();
        self.add_values();
        code.barrier();
    }

    fn score(&self) {
        let (emitter, unit) = (self.attention.emitter, self.tile.unit);
        let firsts = (0..self.tile.keys).step_by(unit.columns as usize);
        let scores: Vec<_> = firsts.map(|key| (key, emitter.code.matrix_accumulator(unit.input))).collect();
        self.for_each_unit(self.tile.depth, |depth| {
            let queries = self.queries.matrix(self.first_row(), depth);
            for &(key, scores) in &scores {
                scores.multiply_add(queries, self.keys.matrix(emitter.indices.constant(key), depth));
            }
        });
        scores.iter().for_each(|&(key, scores)| self.publish(scores, key));
    }

    fn weigh(&self, cells: &[Cell<'t, 'c>]) {
        let (attention, emitter) = (self.attention, self.attention.emitter);
        let logit = |(&cell, score)| attention.logit(cell, Some(score));
        let logits: Vec<_> = cells.iter().zip(self.own_exchanged()).map(logit).collect();
        let (weights, rescale) = self.softmax.step(&logits, self.sharers);
        let rounded =
            |key: usize| float(attention.factored(cells[key], weights[key])).convert(self.tile.unit.input);
        for first in (0..cells.len()).step_by(4) {
            let at = self.own_row() * self.tile.weights_pitch() + self.own_place(first);
            let packed = self.weights.pack(std::array::from_fn(|place| rounded(first + place)));
            self.weights.store(emitter.number(at.divide(4).0), packed);
        }
        for number in 0..(self.tile.unit.columns as usize / self.sharers).max(4) {
            self.exchange.store(self.own_slot(number), float(rescale));
        }
    }

    fn add_values(&self) {
        let (emitter, tile) = (self.attention.emitter, self.tile);
        let factors = emitter.number(self.first_row() * tile.pitch());
        MatrixAccumulator::scale_all(&self.totals, self.exchange, factors, tile.pitch() as u32);
        self.for_each_unit(tile.keys, |key| {
            let start = emitter.number(self.first_row() * tile.weights_pitch() + key);
            let weights = self.weights.load_left(start, tile.weights_pitch() as u32, Layout::RowMajor);
            for (number, totals) in self.totals.iter().enumerate() {
                let column = emitter.indices.constant(number * tile.unit.columns as usize);
                totals.multiply_add(weights, self.values.matrix(column, key));
            }
        });
    }

    /// The totals come to the threads as the scores did, as many columns at a time as a tile has keys.
    fn store(&self) {
        let (emitter, tile, width) = (self.attention.emitter, self.tile, self.tile.unit.columns as usize);
        emitter.repeat(tile.columns.div_ceil(tile.keys), |band| {
            for (number, totals) in self.totals.chunks(tile.keys / width).enumerate() {
                emitter.when(emitter.number(band).equal(number as u32), || {
                    totals
                        .iter()
                        .enumerate()
                        .for_each(|(across, &totals)| self.publish(totals, across * width))
                });
            }
            emitter.code.barrier();
            let (query, statistics) = (self.origin[1] + self.own_row(), self.softmax.statistics());
            let rows = vec![Row { query, statistics, totals: self.own_exchanged() }];
            let first = self.origin[2] + band * tile.keys + self.own_place(0);
            self.attention.store(self.origin[0], rows, |quad| first + quad * (4 * self.sharers));
            emitter.code.barrier();
        });
    }

    fn for_each_unit(&self, depth: usize, visit: impl Fn(Index<'t>)) {
        let step = self.tile.unit.depth as usize;
        let unroll =
            (1..=self.tile.unroll).rfind(|&unroll| (depth / step).is_multiple_of(unroll)).unwrap_or(1);
        self.attention.emitter.repeat_unrolled(depth / step, unroll, |number| visit(number * step));
    }

    fn publish(&self, sums: MatrixAccumulator<'c>, place: usize) {
        let start = self.attention.emitter.number(self.first_row() * self.tile.pitch() + place);
        sums.store(self.exchange, start, self.tile.pitch() as u32);
    }

    fn own_exchanged(&self) -> Vec<Scalar<'c>> {
        (0..self.tile.keys / self.sharers).map(|number| self.exchange.load(self.own_slot(number))).collect()
    }

    fn own_cells(&self, first_key: Index<'t>) -> Vec<Cell<'t, 'c>> {
        let query = self.origin[1] + self.own_row();
        let cell = |number| self.attention.cell(self.origin[0], query, first_key + self.own_place(number));
        (0..self.tile.keys / self.sharers).map(cell).collect()
    }

    /// Of the subgroup. It comes from the subgroup's own number, which the driver knows to be uniform.
    fn first_row(&self) -> Index<'t> {
        self.subgroup * self.tile.unit.rows as usize
    }

    fn own_row(&self) -> Index<'t> {
        self.thread.divide(self.sharers).0
    }

    /// Where in its row the thread's `number`th is. The sharers take turns, a quad each.
    fn own_place(&self, number: usize) -> Index<'t> {
        (self.thread.divide(self.sharers).1 + number / 4 * self.sharers) * 4 + number % 4
    }

    fn own_slot(&self, number: usize) -> Value<'c> {
        self.attention.emitter.number(self.own_row() * self.tile.pitch() + self.own_place(number))
    }
}
