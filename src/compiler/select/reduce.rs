//! Candidates for reductions over rows.
//!
//! For a softmax of `[4096, 1024]` on a GPU: a team of 64 for each row, each member with four quads that
//! stay in registers. Next come the same with rolled sweeps, then without quads, and last a whole workgroup
//! for each row, which makes the fewest trips.

use super::simple::LEAST_FOR_QUADS;
use super::{Candidate, Problem};
use crate::ir::{MAX_ELEMENTS, NodeId};
use crate::kernels::reduce::Config;
use crate::kernels::teams::{Team, pooling_bytes};
use crate::kernels::{Template, is_round};

const MOST_UNROLLED: usize = 4;
/// A row this short is not worth sharing out.
const LONGEST_SOLO: usize = 16;

impl Problem<'_> {
    pub fn reduce_candidates(self, rows: usize, columns: usize, reductions: &[NodeId]) -> Vec<Candidate> {
        let best = self.best_reduce(rows, columns, reductions);
        let rolled = Config { most_unrolled: 1, ..best };
        let scalar = Config { rows_each: 1, vector: 1, ..rolled };
        let widest = Config { team: Team { size: self.widest_workgroup(), adjacent: true }, ..rolled };
        let candidate = |mut config: Config| {
            let tuples = reductions.iter().map(|&id| &self.group.graph.node(id).types[..]);
            let shared_bytes = pooling_bytes(self.widest_workgroup(), tuples, config.rows_each);
            if columns <= LONGEST_SOLO || shared_bytes > self.target.capabilities.shared_memory_bytes as usize
            {
                config.team = Team::SOLO;
            }
            let size = self.workgroup_size_for_teams(rows.div_ceil(config.rows_each), config.team);
            self.streaming(Template::Reduce(config), size)
        };
        [best, rolled, scalar, widest].map(candidate).into()
    }

    fn best_reduce(self, rows: usize, columns: usize, reductions: &[NodeId]) -> Config {
        let graph = self.group.graph;
        let swept = reductions.first().map(|&first| graph.node(first).operands[0]);
        let [down, along] =
            swept.map_or([usize::MAX, 1], |swept| self.group.load_costs(swept, [rows, columns]));
        let adjacent = self.group.output_count() != rows || along <= down;
        let columns_vary = self.sizes_vary && columns > 1 && !(adjacent && is_round(columns));
        let has_quads = rows * columns >= LEAST_FOR_QUADS || (self.sizes_vary && !(columns_vary && adjacent));
        let rows_each =
            if has_quads && !adjacent && (rows.is_multiple_of(4) || self.on_cpu()) { 4 } else { 1 };
        let ordered =
            reductions.iter().any(|&id| graph.node(id).op.graphs()[0].as_commutative_op().is_none());
        let ragged_quads = !ordered && columns >= 256 && along <= 4 && rows * columns <= MAX_ELEMENTS;
        let vector = if has_quads && adjacent && (columns.is_multiple_of(4) || ragged_quads) { 4 } else { 1 };
        let (rows, steps) =
            (self.planned(rows), if columns_vary { self.planned(columns) } else { columns } / vector);
        let most_unrolled = if self.has_few_registers() { MOST_UNROLLED / 2 } else { MOST_UNROLLED };
        let team = if self.on_cpu() {
            self.cpu_team(steps, adjacent)
        } else if adjacent {
            let to_unroll = (steps / most_unrolled).next_power_of_two().min(self.widest_workgroup());
            Team { size: self.filling_team(rows, steps, true).size.max(to_unroll), adjacent }
        } else {
            self.filling_team(rows / rows_each, steps / 4, false)
        };
        Config {
            rows_each,
            vector,
            team,
            ordered,
            columns_vary,
            most_unrolled: if self.on_cpu() || columns_vary { 1 } else { most_unrolled },
        }
    }
}
