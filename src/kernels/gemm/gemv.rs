//! GEMV, and any product with few rows, few columns or little work: each thread loads what it multiplies.
//!
//! The larger operand is read once, so its layout decides. In `w @ x`, with `w` stored by rows, a team of
//! neighbouring threads shares out the depth of a few rows, and then pools its totals. In `x @ w`,
//! neighbouring threads take neighbouring columns.

use std::fmt::{self, Display, Formatter};

use super::words::words;
use super::{LEFT, Product, RIGHT, current};
use crate::index::Index;
use crate::ir::Binary;
use crate::kernels::teams::Team;
use crate::spirv::{Scalar, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The operand that is read once.
    pub larger: usize,
    /// A thread's rows and columns.
    pub lines: [usize; 2],
    /// How much of the depth it takes at a time.
    pub depth: usize,
    /// Whether the larger operand has one scale for that much, which is then applied to their sum.
    pub scales_sums: bool,
    pub team: Team,
}

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}{}", self.lines[LEFT], self.lines[RIGHT], self.depth, self.team)?;
        f.write_str(if self.scales_sums { ", scaled sums" } else { "" })
    }
}

pub(super) fn emit<'t>(product: &Product<'_, 't, '_>, tile: Tile, epilogue_quads: usize) {
    let (emitter, depth) = (product.emitter, product.shape.depth);
    let Tile { lines, team, .. } = tile;
    emitter.teams(product.shape.tile_count(lines), team, |member| {
        let [batch, row, column] = product.tile_origin_along(tile.larger, member.job, lines);
        let totals = product.accumulators(lines[LEFT], lines[RIGHT]);
        product.for_each_step(tile.depth * team.size, |trip| {
            // A step that is confined as a whole keeps its wide loads.
            let step = trip * team.size + member.rank;
            let is_whole = tile.depth > 4 && depth.is_multiple_of(tile.depth);
            let (step, exists) = if is_whole { step.confine(depth / tile.depth) } else { (step, None) };
            let before = current(&totals.concat());
            let add = if tile.scales_sums { add_scaled_step } else { add_step };
            add(product, tile, [batch, row, column, step * tile.depth], &totals);
            for (total, before) in totals.iter().flatten().zip(before) {
                total.set(Scalar::select(emitter.all_hold(exists), total.get(), before));
            }
        });
        let mut pooled: Vec<_> = totals.iter().flat_map(|totals| totals.chunks(4)).map(current).collect();
        emitter.pool(member, &mut pooled, false, |a, b| {
            a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Add, b)).collect()
        });
        let by_rows: Vec<_> = pooled.chunks(lines[RIGHT].div_ceil(4)).map(<[_]>::concat).collect();
        emitter.when(emitter.leads(member), || {
            product.store_tile(batch, &by_rows, epilogue_quads, |line, quad| [row + line, column + quad * 4]);
        });
    });
}

/// A thread's batch, first row, first column and first depth.
type Corner<'t> = [Index<'t>; 4];

fn add_step<'t, 'c>(
    product: &Product<'_, 't, 'c>,
    tile: Tile,
    corner: Corner<'t>,
    totals: &[Vec<Variable<'c>>],
) {
    // Gathering a word from four loads pays only if it is then used more than once.
    let in_words = product.has_dot_products()
        && tile.depth.is_multiple_of(4)
        && !tile.scales_sums
        && (product.layout(tile.larger).along_depth || tile.lines[1 - tile.larger] > 1);
    let accumulate = if in_words { Product::accumulate_words } else { Product::accumulate };
    let load = |side: usize| {
        let at_step =
            |step| (0..tile.lines[side]).map(move |line| [corner[1 + side] + line, corner[3] + step]);
        // With the depth changing slowest.
        let places: Vec<_> = (0..tile.depth).flat_map(at_step).collect();
        match tile.scales_sums && side == tile.larger {
            true => product.load_unscaled(side, corner[0], &places),
            false if in_words => words(&product.load_all(side, corner[0], &places), tile.lines[side]),
            false => product.load_all(side, corner[0], &places),
        }
    };
    let (rights, lefts) = (load(RIGHT), load(LEFT));
    for (lefts, rights) in lefts.chunks(tile.lines[LEFT]).zip(rights.chunks(tile.lines[RIGHT])) {
        let rights: Vec<_> = rights.iter().map(|&right| product.widen(right)).collect();
        for (totals, &left) in totals.iter().zip(lefts) {
            accumulate(product, totals, product.widen(left), &rights);
        }
    }
}

fn add_scaled_step<'t, 'c>(
    product: &Product<'_, 't, 'c>,
    tile: Tile,
    corner: Corner<'t>,
    totals: &[Vec<Variable<'c>>],
) {
    let sums = product.accumulators(tile.lines[LEFT], tile.lines[RIGHT]);
    add_step(product, tile, corner, &sums);
    for (row, (totals, sums)) in totals.iter().zip(sums).enumerate() {
        for (column, (&total, sum)) in totals.iter().zip(sums).enumerate() {
            let line = corner[1 + tile.larger] + [row, column][tile.larger];
            product.accumulate(
                &[total],
                product.load_scale(tile.larger, corner[0], [line, corner[3]]),
                &[sum.get()],
            );
        }
    }
}
