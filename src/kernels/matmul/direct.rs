//! For few rows, few columns or little work: each thread loads what it multiplies.
//!
//! The larger operand is read once, so its layout decides. Where it runs along the depth, a team of
//! neighbouring threads shares out the depth. Otherwise neighbouring threads take neighbouring tiles.

use super::{LEFT, Product, RIGHT, current};
use crate::ir::{Binary, MatmulShape};
use crate::kernels::threads::{Team, cpu_lanes};
use crate::target::Family;

pub fn emit(product: &Product<'_, '_, '_>) {
    let (emitter, MatmulShape { batch, rows, columns, depth }) = (product.emitter, product.shape);
    let target = emitter.target;
    let larger = if rows > columns { LEFT } else { RIGHT };
    // A small product is dearer to compile than to run.
    let worth_unrolling = batch * rows * columns * depth.min(1 << 20) >= 1 << 12;
    let tile = if worth_unrolling { [rows.div_ceil(rows.div_ceil(4)), columns.min(4)] } else { [1, 1] };
    let run = if worth_unrolling && depth >= 4 { 4 } else { 1 };
    let (jobs, steps, adjacent) =
        (product.tile_count(tile), depth.div_ceil(run), product.along_depth[larger]);
    let team = match target.family {
        _ if emitter.shader.resident.is_some() || !worth_unrolling => Team::SOLO,
        Family::Gpu => Team::filling(target, jobs, steps / 2, adjacent),
        Family::Cpu if adjacent && target.subgroup_size.is_some() && steps >= cpu_lanes(target) => {
            Team { size: cpu_lanes(target), adjacent }
        }
        Family::Cpu => Team::SOLO,
    };

    emitter.teams(jobs, team, |member| {
        let [batch, row, column] = match larger {
            LEFT => product.tile_origin(member.job, tile),
            _ => {
                let (rest, column) = member.job.divide(columns.div_ceil(tile[1]));
                let (batch, row) = rest.divide(rows.div_ceil(tile[0]));
                [batch, row * tile[0], column * tile[1]]
            }
        };
        let totals = product.accumulators(tile[0], tile[1]);
        emitter.repeat(steps.div_ceil(team.size), |trip| {
            for step in 0..run {
                let depth = (trip * team.size + member.rank) * run + step;
                let rights: Vec<_> =
                    (0..tile[1]).map(|place| product.load(RIGHT, batch, column + place, depth)).collect();
                for (place, totals) in totals.iter().enumerate() {
                    product.accumulate(totals, product.load(LEFT, batch, row + place, depth), &rights);
                }
            }
        });
        let mut pooled: Vec<_> = totals.iter().map(|totals| current(totals)).collect();
        emitter.pool(member, &mut pooled, |a, b| {
            a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Add, b)).collect()
        });
        emitter.when(emitter.leads(member), || {
            pooled
                .iter()
                .enumerate()
                .for_each(|(place, totals)| product.store(batch, row + place, column, totals));
        });
    });
}
