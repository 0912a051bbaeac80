//! Products of narrow types on a GPU's matrix units, as cooperative matrices.
//!
//! With a unit of 16x16x16, 2x2 subgroups that keep 4x4 accumulators each make a tile of 128x128. The
//! operands pass through shared memory, so they may have any layout, prologue and depth.

use std::fmt::{self, Display, Formatter};

use super::panel::{self, Panel};
use super::{LEFT, Product, RIGHT};
use crate::index::Index;
use crate::spirv::MatrixAccumulator;
use crate::target::MatrixUnit;

/// Each pair is down and across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub unit: MatrixUnit,
    pub subgroups: [usize; 2],
    /// The matrices of sums that each subgroup keeps.
    pub accumulators: [usize; 2],
    /// The depth of the panels that pass through shared memory.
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

    /// Enough for either layout of the operands.
    pub fn shared_bytes(self) -> usize {
        let panels = self.lines().map(|lines| panel::most_bytes([lines, self.depth], self.unit.input));
        panels[LEFT] + panels[RIGHT] + self.band_rows() * self.lines()[RIGHT] * self.unit.sum.bytes()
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
        let panels = [LEFT, RIGHT].map(|side| {
            let size = [tile.lines()[side], tile.depth];
            let quads = panel::most_bytes(size, tile.unit.input) / (4 * tile.unit.input.bytes());
            Panel::new(product, side, size, emitter.code.matrix_memory(tile.unit.input, quads as u32))
        });
        let fetch = |step: Index<'t>| {
            let corner = |side: usize| [self.origin[1 + side], step * tile.depth];
            [LEFT, RIGHT].map(|side| panels[side].fetch(self.thread, self.origin[0], corner(side)))
        };
        let publish = |fetched: [Vec<_>; 2]| {
            panels.iter().zip(fetched).for_each(|(panel, fetched)| panel.publish(self.thread, fetched));
            emitter.code.barrier();
        };

        publish(fetch(product.step_after(None, tile.depth)));
        product.for_each_step(tile.depth, |step| {
            // The next panels are on their way while these are multiplied.
            let fetched = fetch(product.step_after(Some(step), tile.depth));
            (0..tile.depth).step_by(tile.unit.depth as usize).for_each(|depth| self.add(&panels, depth));
            emitter.code.barrier();
            publish(fetched);
        });
    }

    /// Multiplies one unit's depth of the panels.
    fn add(&self, panels: &[Panel<'_, 't, 'c>; 2], depth: usize) {
        let depth = self.product.emitter.indices.constant(depth);
        let matrix = |side: usize, number: usize| panels[side].matrix(self.own_line(side, number), depth);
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
}
