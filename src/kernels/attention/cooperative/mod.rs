//! Attention on a GPU's matrix units, for queries, keys and values of one 16-bit type.
//!
//! Each subgroup has one unit's rows of queries. A turn multiplies them by a tile of keys, makes weights of
//! those scores, and multiplies the weights by the values. The middle step is [`in_registers`] where the
//! device allows, and otherwise [`in_memory`].

mod in_memory;
mod in_registers;

use std::fmt::{self, Display, Formatter};

use super::Attention;
use super::finish::Row;
use super::logits::Cell;
use super::online::Statistics;
use super::vote::VOTE_BYTES;
use crate::index::Index;
use crate::kernels::gemm::panel::{self, GAP_BYTES, Panel};
use crate::kernels::gemm::{LEFT, RIGHT};
use crate::spirv::{Builder, MatrixAccumulator, MatrixMemory, MatrixOperand, Scalar, Value};
use crate::target::MatrixUnit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub unit: MatrixUnit,
    pub subgroups: usize,
    /// Each is a multiple of the unit's size. `depth` holds a whole query.
    pub keys: usize,
    pub depth: usize,
    pub columns: usize,
    /// How many units of depth are written out in the loops of both products, for scores in memory.
    pub unroll: usize,
    pub scores: Scores,
}

/// Where the scores are while the softmax turns them into weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scores {
    InMemory,
    /// The unit is a cube. With both products `transposed`, a query is a column of every matrix.
    InRegisters {
        transposed: bool,
    },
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
        )?;
        match self.scores {
            Scores::InMemory => Ok(()),
            Scores::InRegisters { transposed: false } => write!(f, ", scores in registers"),
            Scores::InRegisters { transposed: true } => write!(f, ", transposed scores in registers"),
        }
    }
}

impl Tile {
    pub fn output_tile(self) -> [usize; 2] {
        [self.queries(), self.columns]
    }

    pub fn shared_bytes(self) -> usize {
        VOTE_BYTES
            + match self.scores {
                Scores::InMemory => in_memory::shared_bytes(self),
                Scores::InRegisters { .. } => in_registers::operand_bytes(self).iter().sum(),
            }
    }

    fn is_transposed(self) -> bool {
        self.scores == Scores::InRegisters { transposed: true }
    }

    fn queries(self) -> usize {
        self.subgroups * self.unit.rows as usize
    }

    /// Of the queries, the keys and the values.
    fn panel_bytes(self) -> [usize; 3] {
        let sizes = [[self.queries(), self.depth], [self.keys, self.depth], [self.columns, self.keys]];
        sizes.map(|size| panel::most_bytes(size, self.unit.input))
    }

    /// Sums pass from matrices to threads through the exchange, which has a row of f32 for each query.
    fn exchange_bytes(self) -> usize {
        4 * self.queries() * self.pitch()
    }

    /// The distance between the rows of the exchange.
    fn pitch(self) -> usize {
        self.keys + GAP_BYTES / 4
    }

    fn memory(self, code: &Builder, bytes: usize) -> MatrixMemory<'_> {
        code.matrix_memory(self.unit.input, (bytes / (4 * self.unit.input.bytes())) as u32)
    }
}

pub(super) fn emit(attention: &Attention<'_, '_, '_>, tile: Tile) {
    match tile.scores {
        Scores::InMemory => in_memory::emit(attention, tile),
        Scores::InRegisters { .. } => in_registers::emit(attention, tile),
    }
}

/// One thread's place in the work. Outside the matrices it has some quads of one query's keys or totals.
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
    totals: Vec<MatrixAccumulator<'c>>,
}

impl<'e, 't, 'c> Worker<'e, 't, 'c> {
    /// Gives each workgroup a tile of the output, and copies its queries.
    fn for_each_tile(
        attention: &'e Attention<'e, 't, 'c>,
        tile: Tile,
        [queries, keys, values]: [MatrixMemory<'c>; 3],
        work: impl Fn(&Self),
    ) {
        let (emitter, output) = (attention.emitter, attention.output);
        let (code, threads) = (emitter.code, emitter.shader.workgroup_size);
        let Some(scores) = attention.scores else { unreachable!("matrix units need the scores' operands") };
        emitter.workgroups(output.shape.tile_count(tile.output_tile()), |workgroup| {
            let worker = Worker {
                attention,
                tile,
                origin: output.tile_origin(workgroup, tile.output_tile()),
                thread: emitter.index(emitter.subgroup_ordered_number(), threads),
                subgroup: emitter.index(code.subgroup_id(), tile.subgroups),
                sharers: threads / tile.queries(),
                queries: Panel::new(&scores, LEFT, [tile.queries(), tile.depth], queries),
                keys: Panel::new(&scores, RIGHT, [tile.keys, tile.depth], keys),
                values: Panel::new(&output, RIGHT, [tile.columns, tile.keys], values),
                totals: (0..tile.columns as u32 / tile.unit.columns)
                    .map(|_| code.matrix_accumulator(tile.unit.input))
                    .collect(),
            };
            let zero = emitter.indices.constant(0);
            let batch = output.in_whole(worker.origin[0], zero)[0];
            worker.queries.copy(worker.thread, batch, [worker.origin[1], zero]);
            work(&worker);
        });
    }

    fn copy_keys(&self, first_key: Index<'t>) {
        let [batch, key_in_whole] = self.attention.output.in_whole(self.origin[0], first_key);
        self.keys.copy(self.thread, batch, [key_in_whole, first_key.arena().constant(0)]);
    }

    fn copy_values(&self, first_key: Index<'t>) {
        self.values.copy(self.thread, self.origin[0], [self.origin[2], first_key]);
    }

    /// A matrix for each unit's width of keys.
    fn new_scores(&self) -> Vec<MatrixAccumulator<'c>> {
        let (code, Tile { unit, keys, .. }) = (self.attention.emitter.code, self.tile);
        (0..keys as u32 / unit.columns).map(|_| code.matrix_accumulator(unit.input)).collect()
    }

    fn query_matrix(&self, depth: Index<'t>) -> MatrixOperand<'c> {
        self.queries.matrix_on(if self.tile.is_transposed() { RIGHT } else { LEFT }, self.first_row(), depth)
    }

    fn add_keys(&self, scores: &[MatrixAccumulator<'c>], queries: MatrixOperand<'c>, depth: Index<'t>) {
        self.multiply(scores, queries, &self.keys, depth);
    }

    fn add_values(&self, weights: MatrixOperand<'c>, key: Index<'t>) {
        self.multiply(&self.totals, weights, &self.values, key);
    }

    /// Adds the products of one matrix of the subgroup's queries with all of a panel's lines.
    fn multiply(
        &self,
        sums: &[MatrixAccumulator<'c>],
        of_queries: MatrixOperand<'c>,
        panel: &Panel<'e, 't, 'c>,
        depth: Index<'t>,
    ) {
        for (number, sums) in sums.iter().enumerate() {
            let line = depth.arena().constant(number * self.tile.unit.columns as usize);
            match self.tile.is_transposed() {
                true => sums.multiply_add(panel.matrix_on(LEFT, line, depth), of_queries),
                false => sums.multiply_add(of_queries, panel.matrix(line, depth)),
            }
        }
    }

    /// The totals come to the threads as many columns at a time as a tile has keys. `publish` writes a
    /// matrix at a place in the exchange's rows, and `own_totals` reads a thread's slots.
    fn store(
        &self,
        statistics: Statistics<'c>,
        publish: impl Fn(MatrixAccumulator<'c>, usize),
        own_totals: impl FnOnce() -> Vec<Scalar<'c>>,
    ) {
        let (emitter, tile, width) = (self.attention.emitter, self.tile, self.tile.unit.columns as usize);
        emitter.repeat(tile.columns.div_ceil(tile.keys), |band| {
            for (number, totals) in self.totals.chunks(tile.keys / width).enumerate() {
                emitter.when(emitter.number(band).equal(number as u32), || {
                    totals.iter().enumerate().for_each(|(across, &totals)| publish(totals, across * width))
                });
            }
            emitter.code.barrier();
            let rows = vec![Row { query: self.origin[1] + self.own_row(), statistics, totals: own_totals() }];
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

    fn keys_each(&self) -> usize {
        self.tile.keys / self.sharers
    }

    fn own_cells(&self, first_key: Index<'t>) -> Vec<Cell<'t, 'c>> {
        let query = self.origin[1] + self.own_row();
        let cell = |number| self.attention.cell(self.origin[0], query, first_key + self.own_place(number));
        (0..self.keys_each()).map(cell).collect()
    }

    /// The subgroup's first row. It comes from the subgroup's own number, which the driver knows to be
    /// uniform.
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

    /// Where in the exchange the subgroup's first row has this place.
    fn slot(&self, place: usize) -> Value<'c> {
        self.attention.emitter.number(self.first_row() * self.tile.pitch() + place)
    }

    fn own_slot(&self, number: usize) -> Index<'t> {
        self.own_row() * self.tile.pitch() + self.own_place(number)
    }
}
