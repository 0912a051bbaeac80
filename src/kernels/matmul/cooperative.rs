//! Products of f16 or i8 on a GPU's matrix units. Four subgroups share a tile, and take a quarter each.

use super::{LEFT, Product, RIGHT};
use crate::ir::Element;
use crate::kernels::index::Index;
use crate::kernels::threads::widest_workgroup;
use crate::spirv::Layout;
use crate::target::MatrixUnit;

/// The depth of the slices that pass through shared memory.
const DEPTH: usize = 32;
/// Between the lines of a slice, to spread them over the banks.
const GAP_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct Schedule {
    input: Element,
    unit: MatrixUnit,
    lanes: usize,
    /// A subgroup keeps this many accumulators down, and as many across.
    units: usize,
}

/// A schedule, when both operands are widened from a type that the device's matrix units take.
pub fn choose(product: &Product<'_, '_, '_>) -> Option<Schedule> {
    let target = product.emitter.target;
    let input = product.narrow_element()?;
    let unit = match (input, product.element) {
        (Element::F16, Element::F32) => target.capabilities.matrix_unit(Element::F16)?,
        (Element::Signed(8), Element::I32) => target.capabilities.matrix_unit(Element::Signed(8))?,
        _ => return None,
    };
    let lanes = target.capabilities.subgroup_size()? as usize;
    let schedules = [4, 2].map(|units| Schedule { input, unit, lanes, units });
    let fits = |schedule: &Schedule| {
        let [rows, columns] = schedule.tile();
        let slice = |lines: usize| lines * DEPTH * input.bytes() + lines.max(DEPTH) * GAP_BYTES;
        4 * lanes <= widest_workgroup(target)
            && DEPTH.is_multiple_of(unit.depth as usize)
            && slice(rows) + slice(columns) + 4 * 2 * unit.rows as usize * columns
                <= target.capabilities.shared_memory_bytes as usize
            && (schedule.units == 2
                || product.tile_count([rows, columns]) >= target.costs.compute_units as usize)
    };
    schedules.into_iter().find(fits)
}

impl Schedule {
    fn tile(self) -> [usize; 2] {
        [self.unit.rows, self.unit.columns].map(|size| 2 * self.units * size as usize)
    }
}

pub fn emit<'t>(product: &Product<'_, 't, '_>, schedule: Schedule) {
    let (emitter, code, tile) = (product.emitter, product.emitter.code, schedule.tile());
    let Schedule { input, unit, lanes, units } = schedule;
    let (threads, unit_lines) = (4 * lanes, [unit.rows as usize, unit.columns as usize]);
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

    emitter.workgroups(product.tile_count(tile), threads, |group| {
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
