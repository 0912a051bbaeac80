//! For few rows, few columns or little work: each thread loads what it multiplies.
//!
//! The larger operand is read once, so its layout decides. Where it runs along the depth, a team of
//! neighbouring threads shares out the depth. Otherwise neighbouring threads take neighbouring tiles.

use super::{LEFT, Product, RIGHT, block, current};
use crate::ir::{Binary, MatmulShape};
use crate::kernels::teams::Team;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The operand that is read once.
    pub larger: usize,
    /// A thread's rows and columns.
    pub lines: [usize; 2],
    /// How much of the depth it takes at a time.
    pub depth: usize,
    pub team: Team,
}

pub(super) fn emit(product: &Product<'_, '_, '_>, Tile { larger, lines: tile, depth: run, team }: Tile) {
    let (emitter, MatmulShape { rows, columns, depth, .. }) = (product.emitter, product.shape);
    emitter.teams(product.tile_count(tile), team, |member| {
        let [batch, row, column] = match larger {
            LEFT => product.tile_origin(member.job, tile),
            _ => {
                let (rest, column) = member.job.divide(columns.div_ceil(tile[1]));
                let (batch, row) = rest.divide(rows.div_ceil(tile[0]));
                [batch, row * tile[0], column * tile[1]]
            }
        };
        let totals = product.accumulators(tile[0], tile[1]);
        emitter.repeat(depth.div_ceil(run * team.size), |trip| {
            let depth = (trip * team.size + member.rank) * run;
            let rights = product.load_all(RIGHT, batch, &block(column, tile[1], depth, run));
            let lefts = product.load_all(LEFT, batch, &block(row, tile[0], depth, run));
            for (lefts, rights) in lefts.chunks(tile[0]).zip(rights.chunks(tile[1])) {
                totals.iter().zip(lefts).for_each(|(totals, &left)| product.accumulate(totals, left, rights));
            }
        });
        let mut pooled: Vec<_> = totals.iter().flat_map(|totals| totals.chunks(4)).map(current).collect();
        emitter.pool(member, &mut pooled, false, |a, b| {
            a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Add, b)).collect()
        });
        emitter.when(emitter.leads(member), || {
            let quads = tile[1].div_ceil(4);
            for (number, totals) in pooled.iter().enumerate() {
                product.store(batch, row + number / quads, column + number % quads * 4, totals);
            }
        });
    });
}
