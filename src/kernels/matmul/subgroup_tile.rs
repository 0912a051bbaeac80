//! The CPU drivers' tile: one subgroup, no barriers, and as few loads as can be.
//!
//! A load costs such a driver as much as dozens of multiplications. So each lane loads its own columns of
//! the right operand and keeps many rows of totals, and the left operand is loaded once and shuffled.

use super::{LEFT, Product, RIGHT, current};
use crate::ir::MatmulShape;

const DEPTH_STEP: usize = 4;
const MOST_ROWS: usize = 16;

pub fn emit(product: &Product<'_, '_, '_>, lanes: usize) {
    let (emitter, MatmulShape { rows, columns, depth, .. }) = (product.emitter, product.shape);
    let even_rows = rows.div_ceil(rows.div_ceil(MOST_ROWS));
    let tile_rows = if product.along_depth[LEFT] { even_rows } else { even_rows.next_multiple_of(4) };
    let quads = if columns > 4 * lanes { 2 } else { 1 };
    let tile = [tile_rows, 4 * quads * lanes];
    let left_quads = tile_rows * DEPTH_STEP / 4;

    emitter.workgroups(product.tile_count(tile), lanes, |group| {
        let [batch, row, first_column] = product.tile_origin(group, tile);
        let lane = emitter.index(emitter.code.subgroup_lane(), lanes);
        let column = |place: usize| first_column + (lane + place / 4 * lanes) * 4 + place % 4;
        let totals = product.accumulators(tile_rows, 4 * quads);
        emitter.repeat(depth.div_ceil(DEPTH_STEP), |trip| {
            let first = trip * DEPTH_STEP;
            let right_row = |step| {
                (0..4 * quads)
                    .map(|place| product.load(RIGHT, batch, column(place), first + step))
                    .collect::<Vec<_>>()
            };
            let rights: Vec<_> = (0..DEPTH_STEP).map(right_row).collect();
            let own_quad = |turn: usize| (lane + turn * lanes).confine(left_quads).0;
            let lefts: Vec<_> = (0..left_quads.div_ceil(lanes))
                .map(|turn| {
                    product.load_quad(LEFT, batch, [row, first], [tile_rows, DEPTH_STEP], own_quad(turn))
                })
                .collect();
            for (line, totals) in totals.iter().enumerate() {
                for (step, rights) in rights.iter().enumerate() {
                    let place = if product.along_depth[LEFT] {
                        line * DEPTH_STEP + step
                    } else {
                        step * tile_rows + line
                    };
                    let left = lefts[place / 4 / lanes][place % 4]
                        .shuffle(emitter.code.u32((place / 4 % lanes) as u32));
                    product.accumulate(totals, left, rights);
                }
            }
        });

        // The epilogue is compiled once, in a loop that moves each quad of totals to the front in turn.
        let totals = totals.concat();
        emitter.repeat(tile_rows * quads, |turn| {
            let (line, quad) = turn.divide(quads);
            let waiting = current(&totals);
            product.store(batch, row + line, first_column + (lane + quad * lanes) * 4, &waiting[..4]);
            totals.iter().zip(&waiting[4..]).for_each(|(total, &next)| total.set(next));
        });
    });
}
