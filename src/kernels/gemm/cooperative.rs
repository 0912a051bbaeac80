//! Products of f16 or i8 on a GPU's matrix units. Four subgroups share a tile, and take a quarter each.

use super::{LEFT, Product, RIGHT};
use crate::index::Index;
use crate::spirv::Layout;
use crate::target::MatrixUnit;

/// The depth of the slices that pass through shared memory.
const DEPTH: usize = 32;
/// Between the lines of a slice, to spread them over the banks.
const GAP_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub unit: MatrixUnit,
    /// A subgroup keeps this many accumulators down, and as many across.
    pub units: usize,
}

impl Tile {
    pub fn lines(self) -> [usize; 2] {
        [self.unit.rows, self.unit.columns].map(|size| 2 * self.units * size as usize)
    }

    pub fn shared_bytes(self) -> usize {
        let [rows, columns] = self.lines();
        let panel = |lines: usize| lines * DEPTH * self.unit.input.bytes() + lines.max(DEPTH) * GAP_BYTES;
        panel(rows) + panel(columns) + 4 * 2 * self.unit.rows as usize * columns
    }
}

pub(super) fn emit<'t>(product: &Product<'_, 't, '_>, schedule: Tile) {
    let (emitter, code, tile) = (product.emitter, product.emitter.code, schedule.lines());
    let (Tile { unit, units }, input) = (schedule, schedule.unit.input);
    let (threads, unit_lines) = (emitter.shader.workgroup_size, [unit.rows as usize, unit.columns as usize]);
    let narrow = product.narrowed(input);
    // A slice keeps the order that its operand has in memory.
    let pitch =
        |side: usize| GAP_BYTES / input.bytes() + if product.along_depth[side] { DEPTH } else { tile[side] };
    let place = |side: usize, line: Index<'t>, depth: Index<'t>| match product.along_depth[side] {
        true => line * pitch(side) + depth,
        false => depth * pitch(side) + line,
    };
    let slices = [LEFT, RIGHT].map(|side| {
        let lines = if product.along_depth[side] { tile[side] } else { DEPTH };
        code.matrix_memory(input, (lines * pitch(side) / 4) as u32)
    });
    let band = code.shared(product.element, (2 * unit_lines[LEFT] * tile[RIGHT]) as u32);

    emitter.workgroups(product.tile_count(tile), |group| {
        let [batch, row, column] = product.tile_origin(group, tile);
        let thread = emitter.index(code.local_index(), threads);
        let (down, across) = emitter.index(code.subgroup_id(), 4).divide(2);
        let own_line = |side: usize, number: usize| ([down, across][side] + 2 * number) * unit_lines[side];
        let totals: Vec<Vec<_>> =
            (0..units).map(|_| (0..units).map(|_| code.matrix_accumulator(input)).collect()).collect();

        let own_quads = |side: usize| {
            let quads = tile[side] * DEPTH / 4;
            (0..quads.div_ceil(threads)).map(move |turn| (thread + turn * threads).confine(quads))
        };
        let fetch = |step: Index<'t>| {
            [(LEFT, row), (RIGHT, column)].map(|(side, line)| {
                let load = |(quad, _)| {
                    narrow.load_quad(side, batch, [line, step * DEPTH], [tile[side], DEPTH], quad)
                };
                own_quads(side).map(load).collect::<Vec<_>>()
            })
        };
        let publish = |fetched: [Vec<_>; 2]| {
            for (side, fetched) in fetched.into_iter().enumerate() {
                for ((quad, exists), scalars) in own_quads(side).zip(fetched) {
                    let [line, depth] = product.quad_origin(side, [tile[side], DEPTH], quad);
                    let at = emitter.number(place(side, line, depth).divide(4).0);
                    emitter.when(emitter.all_hold(exists), || slices[side].store4(at, scalars));
                }
            }
            code.barrier();
        };

        let steps = product.shape.depth.div_ceil(DEPTH);
        publish(fetch(emitter.indices.constant(0)));
        emitter.repeat(steps, |step| {
            // The next slices are on their way while these are multiplied.
            let fetched = fetch((step + 1).confine(steps).0);
            for depth in (0..DEPTH).step_by(unit.depth as usize) {
                let start = |side, number| {
                    emitter.number(place(side, own_line(side, number), emitter.indices.constant(depth)))
                };
                let layout = |side: usize| {
                    if product.along_depth[side] == (side == LEFT) {
                        Layout::RowMajor
                    } else {
                        Layout::ColumnMajor
                    }
                };
                let load_right = |number| {
                    slices[RIGHT].load_right(start(RIGHT, number), pitch(RIGHT) as u32, layout(RIGHT))
                };
                let rights: Vec<_> = (0..units).map(load_right).collect();
                for (number, totals) in totals.iter().enumerate() {
                    let left = slices[LEFT].load_left(start(LEFT, number), pitch(LEFT) as u32, layout(LEFT));
                    totals.iter().zip(&rights).for_each(|(total, &right)| total.multiply_add(left, right));
                }
            }
            code.barrier();
            publish(fetched);
        });

        // Which lane holds which total is the driver's secret, so the epilogue reads them from shared memory.
        for (number, totals) in totals.iter().enumerate() {
            for (across, total) in totals.iter().enumerate() {
                total.store(
                    band,
                    emitter.number(own_line(LEFT, 0) * tile[RIGHT] + own_line(RIGHT, across)),
                    tile[RIGHT] as u32,
                );
            }
            code.barrier();
            let quads = 2 * unit_lines[LEFT] * tile[RIGHT] / 4;
            emitter.repeat(quads.div_ceil(threads), |turn| {
                let (quad, exists) = (turn * threads + thread).confine(quads);
                let (line, quad_in_line) = quad.divide(tile[RIGHT] / 4);
                let scalars = [0, 1, 2, 3].map(|place| band.load(emitter.number(quad * 4 + place)));
                emitter.when(emitter.all_hold(exists), || {
                    product.store(
                        batch,
                        row + line + 2 * number * unit_lines[LEFT],
                        column + quad_in_line * 4,
                        &scalars,
                    );
                });
            });
            code.barrier();
        }
    });
}
