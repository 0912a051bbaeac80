//! GEMV, and any product with few rows, few columns or little work: each thread loads what it multiplies.
//!
//! The larger operand is read once, so its layout decides. In `w @ x`, with `w` stored by rows, a team of
//! neighbouring threads shares out the depth of a few rows, and then pools its totals. In `x @ w`,
//! neighbouring threads take neighbouring columns.

use std::fmt::{self, Display, Formatter};

use super::{LEFT, Product, RIGHT, current};
use crate::index::Index;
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

impl Display for Tile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}{}", self.lines[LEFT], self.lines[RIGHT], self.depth, self.team)
    }
}

pub(super) fn emit<'t>(product: &Product<'_, 't, '_>, tile: Tile, epilogue_quads: usize) {
    let (emitter, MatmulShape { rows, columns, depth, .. }) = (product.emitter, product.shape);
    let Tile { lines, team, .. } = tile;
    emitter.teams(product.shape.tile_count(lines), team, |member| {
        let [batch, row, column] = match tile.larger {
            LEFT => product.tile_origin(member.job, lines),
            _ => {
                let (rest, column) = member.job.divide(columns.div_ceil(lines[RIGHT]));
                let (batch, row) = rest.divide(rows.div_ceil(lines[LEFT]));
                [batch, row * lines[LEFT], column * lines[RIGHT]]
            }
        };
        let totals = product.accumulators(lines[LEFT], lines[RIGHT]);
        emitter.repeat(depth.div_ceil(tile.depth * team.size), |trip| {
            let first = (trip * team.size + member.rank) * tile.depth;
            // With the depth changing slowest.
            let load = |side: usize, line: Index<'t>| {
                let at_step = |step| (0..lines[side]).map(move |place| [line + place, first + step]);
                product.load_all(side, batch, &(0..tile.depth).flat_map(at_step).collect::<Vec<_>>())
            };
            let (rights, lefts) = (load(RIGHT, column), load(LEFT, row));
            for (lefts, rights) in lefts.chunks(lines[LEFT]).zip(rights.chunks(lines[RIGHT])) {
                let rights: Vec<_> = rights.iter().map(|&right| product.widen(right)).collect();
                for (totals, &left) in totals.iter().zip(lefts) {
                    product.accumulate(totals, product.widen(left), &rights);
                }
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
