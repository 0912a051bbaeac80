//! The CPU drivers' tile: one subgroup, no barriers, and as few loads as can be.
//!
//! A load costs such a driver as much as dozens of multiplications. So each lane loads its own columns of
//! the right operand and keeps many rows of totals, and the left operand is loaded once and shuffled.
//! With 8 lanes and a tile of 16 rows by 2 quads, a step of 8 depths is 20 loads and 1,024 multiplications.

use std::fmt::{self, Display, Formatter};

use super::{LEFT, Product, RIGHT, current};
use crate::index::Index;

const DEPTH_STEP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    /// The quads of columns that each lane keeps.
    pub quads: usize,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} a lane", self.rows, 4 * self.quads)
    }
}

pub(super) fn emit<'t>(product: &Product<'_, 't, '_>, Tile { rows, quads }: Tile, epilogue_quads: usize) {
    let (emitter, lanes) = (product.emitter, product.emitter.shader.workgroup_size);
    let (tile, left_quads) = ([rows, 4 * quads * lanes], rows * DEPTH_STEP / 4);

    emitter.workgroups(product.shape.tile_count(tile), |workgroup| {
        let [batch, row, first_column] = product.tile_origin(workgroup, tile);
        let lane = emitter.index(emitter.code.subgroup_lane(), lanes);
        // Unaligned quads are cheapest side by side, where they share the quads that they are loaded from.
        let (spread, apart) = if product.layout(RIGHT).aligned { (1, lanes) } else { (quads, 1) };
        let column = |quad: Index<'t>| first_column + (lane * spread + quad * apart) * 4;
        let own_column = |place: usize| column(emitter.indices.constant(place / 4)) + place % 4;
        let totals = product.accumulators(rows, 4 * quads);
        let add_from = |first| {
            let row_at = |step| (0..4 * quads).map(move |place| [own_column(place), first + step]);
            let rights =
                product.load_all(RIGHT, batch, &(0..DEPTH_STEP).flat_map(row_at).collect::<Vec<_>>());
            let rights: Vec<_> = rights.into_iter().map(|right| product.widen(right)).collect();
            let load_left = |turn: usize| {
                let quad = (lane + turn * lanes).confine(left_quads).0;
                product
                    .load_quad(LEFT, batch, [row, first], [rows, DEPTH_STEP], quad)
                    .map(|it| product.widen(it))
            };
            let lefts: Vec<_> = (0..left_quads.div_ceil(lanes)).map(load_left).collect();
            for (line, totals) in totals.iter().enumerate() {
                for (step, rights) in rights.chunks(4 * quads).enumerate() {
                    let along_depth = product.layout(LEFT).along_depth;
                    let place = if along_depth { line * DEPTH_STEP + step } else { step * rows + line };
                    let owner = emitter.code.u32((place / 4 % lanes) as u32);
                    product.accumulate(totals, lefts[place / 4 / lanes][place % 4].shuffle(owner), rights);
                }
            }
        };
        product.for_each_step(DEPTH_STEP, |trip| {
            let first = trip * DEPTH_STEP;
            emitter.when(product.may_add(batch, first, DEPTH_STEP), || add_from(first));
        });
        let totals: Vec<_> = totals.iter().map(|totals| current(totals)).collect();
        product.store_tile(batch, &totals, epilogue_quads, |line, quad| [row + line, column(quad)]);
    });
}
