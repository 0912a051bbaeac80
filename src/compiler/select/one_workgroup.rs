//! The nearest configuration that a persistent kernel can take as a stage.

use super::Problem;
use super::gemv::solo_tile;
use crate::kernels::gemm::gemv::Tile;
use crate::kernels::gemm::{LEFT, Tiling};
use crate::kernels::scatter::Method;
use crate::kernels::teams::Team;
use crate::kernels::{Anchor, Config, Template, reduce};

/// Pooling takes as long as about this many steps of one thread.
const LEAST_STEPS_EACH: usize = 4;

impl Problem<'_> {
    pub fn for_one_workgroup(self, config: Config, threads: usize) -> Config {
        // Threads that would have no job share the others'.
        let team = |jobs: usize, steps: usize| {
            let size = (threads / jobs).min(steps / LEAST_STEPS_EACH).max(1);
            Team { size: 1 << size.ilog2(), adjacent: true }
        };
        let template = match (config.template, &self.group.anchor) {
            (Template::Reduce(it), &Anchor::Rows { rows, columns, .. }) => {
                let team = team(rows.div_ceil(it.rows_each), columns / it.vector);
                Template::Reduce(reduce::Config { team, most_unrolled: 1, ..it })
            }
            (Template::Scatter(Method::Merged { .. }), _) => Template::Scatter(Method::Direct { vector: 1 }),
            (Template::Gemm(it), _) => {
                let shape = it.arrangement.split.of(it.arrangement.product.shape(self.group.graph));
                let mut tile = solo_tile(shape);
                // The loop's own state is held beside the tile.
                if self.has_few_registers() {
                    tile.lines[LEFT] = tile.lines[LEFT].min(2);
                }
                let tile =
                    Tile { team: team(shape.tile_count(tile.lines), shape.depth / tile.depth), ..tile };
                Template::Gemm(self.gemm_config(it.arrangement, Tiling::Gemv(tile)))
            }
            (Template::LinearAlgebra(it), _) => Template::LinearAlgebra(it.in_workgroup_of(threads)),
            (Template::Sort(it), _) => Template::Sort(self.sort_in_workgroup_of(threads, it)),
            (template, _) => template,
        };
        self.config(template, threads)
    }
}
