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
    let worth_unrolling = (batch * rows * columns).saturating_mul(depth) >= 1 << 12;
    let tile = if worth_unrolling { [rows.div_ceil(rows.div_ceil(4)), columns.min(4)] } else { [1, 1] };
    let run = if worth_unrolling && depth >= 4 { 4 } else { 1 };
    let (jobs, steps, adjacent) =
        (product.tile_count(tile), depth.div_ceil(run), product.along_depth[larger]);
    let team = match target.family {
        _ if emitter.shader.is_resident() || !worth_unrolling => Team::SOLO,
        Family::Gpu => Team::filling(target, jobs, steps / 2, adjacent),
        Family::Cpu if adjacent && target.subgroup_size.is_some() && steps >= cpu_lanes(target) => {
            Team { size: cpu_lanes(target), adjacent }
        }
        Family::Cpu => Team::SOLO,
    };

    // A CPU fetches memory ahead only along long runs, so each lane takes several tiles of a wide band.
    let lanes = cpu_lanes(target);
    let streams =
        target.family == Family::Cpu && larger == RIGHT && !adjacent && !emitter.shader.is_resident();
    let spare = jobs / (lanes * target.compute_units as usize);
    let fills = |count: &usize| {
        streams
            && *count <= spare
            && count * tile[0] <= 4
            && 8 * columns.next_multiple_of(4 * lanes * count) <= 9 * columns
    };
    let tiles_each = [4, 3, 2].into_iter().find(fills).unwrap_or(1);
    let spacing = if tiles_each == 1 { 1 } else { lanes };
    let band = [tile[0], tile[1] * tiles_each * spacing];

    emitter.teams(product.tile_count(band) * spacing, team, |member| {
        let (job, lane) = member.job.divide(spacing);
        let [batch, row, first_column] = match larger {
            LEFT => product.tile_origin(job, band),
            _ => {
                let (rest, column) = job.divide(columns.div_ceil(band[1]));
                let (batch, row) = rest.divide(rows.div_ceil(band[0]));
                [batch, row * band[0], column * band[1]]
            }
        };
        let column =
            |place: usize| first_column + (lane + place / tile[1] * spacing) * tile[1] + place % tile[1];
        let totals = product.accumulators(tile[0], tile[1] * tiles_each);
        emitter.repeat(steps.div_ceil(team.size), |trip| {
            for step in 0..run {
                let depth = (trip * team.size + member.rank) * run + step;
                let rights: Vec<_> = (0..totals[0].len())
                    .map(|place| product.load(RIGHT, batch, column(place), depth))
                    .collect();
                for (place, totals) in totals.iter().enumerate() {
                    product.accumulate(totals, product.load(LEFT, batch, row + place, depth), &rights);
                }
            }
        });
        let mut pooled: Vec<_> =
            totals.iter().flat_map(|totals| totals.chunks(tile[1])).map(current).collect();
        emitter.pool(member, &mut pooled, false, |a, b| {
            a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Add, b)).collect()
        });
        emitter.when(emitter.leads(member), || {
            for (number, totals) in pooled.iter().enumerate() {
                product.store(
                    batch,
                    row + number / tiles_each,
                    column(number % tiles_each * tile[1]),
                    totals,
                );
            }
        });
    });
}
