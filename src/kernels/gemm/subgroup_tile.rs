//! The CPU drivers' tile: one subgroup, no barriers, and as few loads as can be.
//!
//! A load costs such a driver as much as dozens of multiplications. So each lane loads its own columns of
//! the right operand and keeps many rows of totals, and the left operand is loaded once and shuffled.

use super::{LEFT, Product, RIGHT, current};
use crate::ir::MatmulShape;

const DEPTH_STEP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    /// The quads of columns that each lane keeps.
    pub quads: usize,
}

pub(super) fn emit(product: &Product<'_, '_, '_>, Tile { rows: tile_rows, quads }: Tile) {
    let (emitter, MatmulShape { depth, .. }) = (product.emitter, product.shape);
    let lanes = emitter.shader.workgroup_size;
    let tile = [tile_rows, 4 * quads * lanes];
    let left_quads = tile_rows * DEPTH_STEP / 4;

    emitter.workgroups(product.tile_count(tile), |group| {
        let [batch, row, first_column] = product.tile_origin(group, tile);
        let lane = emitter.index(emitter.code.subgroup_lane(), lanes);
        // Unaligned quads are cheapest side by side, where they share the quads that they are loaded from.
        let (spread, apart) = if product.aligned[RIGHT] { (1, lanes) } else { (quads, 1) };
        let column = |place: usize| first_column + (lane * spread + place / 4 * apart) * 4 + place % 4;
        let totals = product.accumulators(tile_rows, 4 * quads);
        let add_from = |first| {
            let row_at = |step| (0..4 * quads).map(move |place| [column(place), first + step]);
            let rights =
                product.load_all(RIGHT, batch, &(0..DEPTH_STEP).flat_map(row_at).collect::<Vec<_>>());
            let own_quad = |turn: usize| (lane + turn * lanes).confine(left_quads).0;
            let lefts: Vec<_> = (0..left_quads.div_ceil(lanes))
                .map(|turn| {
                    product.load_quad(LEFT, batch, [row, first], [tile_rows, DEPTH_STEP], own_quad(turn))
                })
                .collect();
            for (line, totals) in totals.iter().enumerate() {
                for (step, rights) in rights.chunks(4 * quads).enumerate() {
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
        };
        emitter.repeat(depth.div_ceil(DEPTH_STEP), |trip| {
            let first = trip * DEPTH_STEP;
            emitter.when(product.may_add(batch, first, DEPTH_STEP), || add_from(first));
        });

        // The epilogue is a loop that moves the next totals to the front, so that it is compiled only once
        // or a few times. Each turn moves them all, so a shallow product takes few turns.
        let totals = totals.concat();
        let most_turns = (depth / 64).max(2);
        let rows_each = tile_rows.div_ceil(most_turns);
        emitter.repeat(tile_rows.div_ceil(rows_each), |turn| {
            let waiting = current(&totals);
            for (number, front) in waiting.chunks(4).take(rows_each * quads).enumerate() {
                let (line, exists) = (turn * rows_each + number / quads).confine(tile_rows);
                emitter.when(emitter.all_hold(exists), || {
                    product.store(batch, row + line, column(number % quads * 4), front)
                });
            }
            totals.iter().zip(&waiting[4 * rows_each * quads..]).for_each(|(total, &next)| total.set(next));
        });
    });
}
