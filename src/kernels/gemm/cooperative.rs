//! Products of narrow types on a GPU's matrix units, as cooperative matrices.
//!
//! With a unit of 16x16x16, 2x2 subgroups that keep 4x4 accumulators each make a tile of 128x128. The
//! operands pass through shared memory, so they may have any layout, prologue and depth.

use std::fmt::{self, Display, Formatter};

use super::{LEFT, Product, RIGHT};
use crate::index::Index;
use crate::spirv::{Layout, MatrixAccumulator, MatrixMemory};
use crate::target::MatrixUnit;

/// Between the lines of a panel, to spread them over the banks.
const GAP_BYTES: usize = 16;

/// Each pair is down and across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub unit: MatrixUnit,
    pub subgroups: [usize; 2],
    /// Of each subgroup.
    pub accumulators: [usize; 2],
    /// Of the panels that pass through shared memory.
    pub depth: usize,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (MatrixUnit { input, rows, columns, depth, .. }, [down, across]) = (self.unit, self.accumulators);
        write!(f, "{}x{}x{}, ", self.lines()[LEFT], self.lines()[RIGHT], self.depth)?;
        write!(f, "{down}x{across} {input} matrices of {rows}x{columns}x{depth} a subgroup")
    }
}

impl Tile {
    pub fn lines(self) -> [usize; 2] {
        [LEFT, RIGHT].map(|side| self.subgroups[side] * self.accumulators[side] * self.unit_lines(side))
    }

    /// In either layout of the operands.
    pub fn shared_bytes(self) -> usize {
        let panel =
            |lines: usize| lines * self.depth * self.unit.input.bytes() + lines.max(self.depth) * GAP_BYTES;
        self.lines().map(panel).iter().sum::<usize>()
            + self.band_rows() * self.lines()[RIGHT] * self.unit.sum.bytes()
    }

    fn unit_lines(self, side: usize) -> usize {
        [self.unit.rows, self.unit.columns][side] as usize
    }

    /// A band is one row of accumulators from every subgroup.
    fn band_rows(self) -> usize {
        self.subgroups[LEFT] * self.unit_lines(LEFT)
    }
}

/// One thread's place in the work.
struct Worker<'p, 't, 'c> {
    product: &'p Product<'p, 't, 'c>,
    tile: Tile,
    /// The batch, first row and first column of the tile.
    origin: [Index<'t>; 3],
    thread: Index<'t>,
    subgroup: [Index<'t>; 2],
    totals: Vec<Vec<MatrixAccumulator<'c>>>,
}

pub(super) fn emit(product: &Product<'_, '_, '_>, tile: Tile) {
    let (emitter, code, [down, across]) = (product.emitter, product.emitter.code, tile.subgroups);
    emitter.workgroups(product.shape.tile_count(tile.lines()), |workgroup| {
        let row_of_totals =
            |_| (0..tile.accumulators[RIGHT]).map(|_| code.matrix_accumulator(tile.unit.input)).collect();
        let worker = Worker {
            product,
            tile,
            origin: product.tile_origin(workgroup, tile.lines()),
            thread: emitter.index(code.local_index(), emitter.shader.workgroup_size),
            subgroup: emitter.index(code.subgroup_id(), down * across).divide(across).into(),
            totals: (0..tile.accumulators[LEFT]).map(row_of_totals).collect(),
        };
        worker.multiply();
        worker.store();
    });
}

impl<'t, 'c> Worker<'_, 't, 'c> {
    fn multiply(&self) {
        let (product, tile, emitter) = (self.product, self.tile, self.product.emitter);
        let (threads, steps) = (emitter.shader.workgroup_size, product.shape.depth.div_ceil(tile.depth));
        let size = |side: usize| [tile.lines()[side], tile.depth];
        let panels = [LEFT, RIGHT].map(|side| {
            let slow = size(side)[usize::from(!product.layout(side).along_depth)];
            emitter.code.matrix_memory(tile.unit.input, (slow * self.pitch(side) / 4) as u32)
        });
        let own_quads = |side: usize| {
            let quads = tile.lines()[side] * tile.depth / 4;
            (0..quads.div_ceil(threads)).map(move |turn| (self.thread + turn * threads).confine(quads))
        };
        let fetch = |step: Index<'t>| {
            [LEFT, RIGHT].map(|side| {
                let corner = [self.origin[1 + side], step * tile.depth];
                let load = |(quad, _)| product.load_quad(side, self.origin[0], corner, size(side), quad);
                own_quads(side).map(|quad| panels[side].pack(load(quad))).collect::<Vec<_>>()
            })
        };
        let publish = |fetched: [Vec<_>; 2]| {
            for (side, fetched) in fetched.into_iter().enumerate() {
                for ((quad, exists), packed) in own_quads(side).zip(fetched) {
                    let [line, depth] = product.quad_origin(side, size(side), quad);
                    let at = emitter.number(self.place(side, line, depth).divide(4).0);
                    emitter.when(emitter.all_hold(exists), || panels[side].store(at, packed));
                }
            }
            emitter.code.barrier();
        };

        publish(fetch(emitter.indices.constant(0)));
        emitter.repeat(steps, |step| {
            // The next panels are on their way while these are multiplied.
            let fetched = fetch((step + 1).confine(steps).0);
            (0..tile.depth).step_by(tile.unit.depth as usize).for_each(|depth| self.add(panels, depth));
            emitter.code.barrier();
            publish(fetched);
        });
    }

    /// Multiplies one unit's depth of the panels.
    fn add(&self, panels: [MatrixMemory<'c>; 2], depth: usize) {
        let emitter = self.product.emitter;
        let matrix = |side: usize, number: usize| {
            let start = self.place(side, self.own_line(side, number), emitter.indices.constant(depth));
            let is_by_rows = self.product.layout(side).along_depth == (side == LEFT);
            let layout = if is_by_rows { Layout::RowMajor } else { Layout::ColumnMajor };
            let load = if side == LEFT { MatrixMemory::load_left } else { MatrixMemory::load_right };
            load(panels[side], emitter.number(start), self.pitch(side) as u32, layout)
        };
        let rights: Vec<_> = (0..self.tile.accumulators[RIGHT]).map(|number| matrix(RIGHT, number)).collect();
        for (number, totals) in self.totals.iter().enumerate() {
            let left = matrix(LEFT, number);
            totals.iter().zip(&rights).for_each(|(total, &right)| total.multiply_add(left, right));
        }
    }

    /// Which lane holds which total is the driver's secret, so the epilogue reads them from shared memory.
    fn store(&self) {
        let (product, emitter, [batch, row, column]) = (self.product, self.product.emitter, self.origin);
        let (threads, rows, columns) =
            (emitter.shader.workgroup_size, self.tile.band_rows(), self.tile.lines()[RIGHT]);
        let (band, quads) =
            (emitter.code.shared(product.element, (rows * columns) as u32), rows * columns / 4);
        emitter.repeat(self.totals.len(), |band_number| {
            for (number, totals) in self.totals.iter().enumerate() {
                emitter.when(emitter.number(band_number).equal(number as u32), || {
                    for (across, total) in totals.iter().enumerate() {
                        let start = self.own_line(LEFT, 0) * columns + self.own_line(RIGHT, across);
                        total.store(band, emitter.number(start), columns as u32);
                    }
                });
            }
            emitter.code.barrier();
            emitter.repeat(quads.div_ceil(threads), |turn| {
                let (quad, exists) = (turn * threads + self.thread).confine(quads);
                let (line, quad_in_line) = quad.divide(columns / 4);
                let totals = [0, 1, 2, 3].map(|place| band.load(emitter.number(quad * 4 + place)));
                emitter.when(emitter.all_hold(exists), || {
                    product.store(batch, row + band_number * rows + line, column + quad_in_line * 4, &totals)
                });
            });
            emitter.code.barrier();
        });
    }

    /// Where the subgroup's `number`th accumulator starts. The subgroups take turns.
    fn own_line(&self, side: usize, number: usize) -> Index<'t> {
        (self.subgroup[side] + number * self.tile.subgroups[side]) * self.tile.unit_lines(side)
    }

    /// A panel keeps the order that its operand has in memory.
    fn place(&self, side: usize, line: Index<'t>, depth: Index<'t>) -> Index<'t> {
        match self.product.layout(side).along_depth {
            true => line * self.pitch(side) + depth,
            false => depth * self.pitch(side) + line,
        }
    }

    fn pitch(&self, side: usize) -> usize {
        let fast =
            if self.product.layout(side).along_depth { self.tile.depth } else { self.tile.lines()[side] };
        fast + GAP_BYTES / self.tile.unit.input.bytes()
    }
}
