//! For few rows, few columns or little work: each thread loads what it multiplies.
//!
//! The larger operand is read once, so its layout decides. Where it runs along the depth, a team of
//! neighbouring threads shares out the depth. Otherwise neighbouring threads take neighbouring tiles.

use super::{LEFT, Product, RIGHT, block, current};
use crate::ir::{Binary, MatmulShape};
use crate::kernels::teams::Team;
use crate::kernels::threads::cpu_lanes;
use crate::target::Family;

struct Schedule {
    /// The operand that is read once.
    larger: usize,
    /// A thread's rows and columns.
    tile: [usize; 2],
    /// How much of the depth it takes at a time.
    run: usize,
    team: Team,
}

pub fn emit(product: &Product<'_, '_, '_>) {
    let (emitter, MatmulShape { rows, columns, depth, .. }) = (product.emitter, product.shape);
    let Schedule { larger, tile, run, team } = choose(product);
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

fn choose(product: &Product<'_, '_, '_>) -> Schedule {
    let (emitter, MatmulShape { batch, rows, columns, depth }) = (product.emitter, product.shape);
    let (target, larger) = (emitter.target, if rows > columns { LEFT } else { RIGHT });
    // A small product is dearer to compile than to run.
    if (batch * rows * columns).saturating_mul(depth) < 1 << 12 {
        return Schedule { larger, tile: [1, 1], run: 1, team: Team::SOLO };
    }
    let mut tile = [rows.div_ceil(rows.div_ceil(4)), columns.min(4)];
    let mut run = if depth >= 4 { 4 } else { 1 };
    if emitter.shader.is_resident() {
        return Schedule { larger, tile, run, team: Team::SOLO };
    }

    let (adjacent, on_cpu, lanes) =
        (product.along_depth[larger], target.family == Family::Cpu, cpu_lanes(target));
    // Narrow elements come many to a load, and a CPU fetches memory ahead only along long runs.
    let (widest, lines) = (product.widest_run(larger), [rows, columns][larger]);
    let longest = match (adjacent, on_cpu) {
        (true, true) => 16 / tile[1 - larger].max(2),
        (true, false) => 4,
        (false, true) => 16,
        (false, false) => widest.min(32 / tile[1 - larger]),
    };
    let jobs_to_fill = target.costs.compute_units as usize * if on_cpu { lanes } else { 8 };
    let fills = |&size: &usize| size <= longest && lines >= 8 * size && batch * lines / size >= jobs_to_fill;
    tile[larger] = [16, 8].into_iter().find(fills).unwrap_or(tile[larger]);
    if adjacent && depth >= 32 * widest {
        run = if on_cpu { widest.max(8) } else { widest };
    }
    let steps = depth.div_ceil(run);
    let team = match target.family {
        Family::Gpu => Team::filling(target, product.tile_count(tile), steps / 2, adjacent),
        Family::Cpu if adjacent && target.capabilities.subgroup_size().is_some() && steps >= lanes => {
            Team { size: lanes, adjacent }
        }
        Family::Cpu => Team::SOLO,
    };
    Schedule { larger, tile, run, team }
}
