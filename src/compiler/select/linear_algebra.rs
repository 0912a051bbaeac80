//! Candidates for factorisations and solves: a thread for each job, or a workgroup.
//!
//! The LU of a 6 by 6 matrix stays in one thread's registers. On a GPU one of 60 by 60 gets a workgroup and
//! its shared memory, and a panel of 500 by 32 is factored in its own buffer.

use super::{Candidate, Problem};
use crate::ir::Element;
use crate::ir::linear_algebra::{LinearAlgebra, Routine};
use crate::kernels::Template;
use crate::kernels::linear_algebra::{COLUMNS_PER_TEAM, Config, Storage, shared_pitch};
use crate::target::Cost;

/// The most 32-bit words of a matrix in registers. Half as many where each unrolls to more code.
const MOST_IN_REGISTERS: usize = 72;
/// Up to this many rows, the lanes of a CPU are fuller with a matrix each.
const FEW_ROWS: usize = 32;
/// What a crew's pooling takes of the shared memory, for each thread.
const POOLING_BYTES: usize = 40;
/// Nearly every multiplication has two loads, where a GEMM's have none.
const OPERATIONS_PER_MULTIPLICATION: usize = 32;

impl Problem<'_> {
    /// Larger crews come last, for a driver that limits the trips of one thread's loops.
    pub fn linear_algebra_candidates(self, problem: LinearAlgebra) -> Vec<Candidate> {
        let words = problem.parts() * self.real_element().bytes() / 4;
        let most_words = match problem.routine {
            Routine::Solve { .. } | Routine::Secular | Routine::Tridiagonal => 0,
            Routine::Jacobi(_) | Routine::PivotedQr => MOST_IN_REGISTERS / 2,
            _ => MOST_IN_REGISTERS,
        };
        let config = |crew, storage, tile| Config {
            routine: problem.routine,
            crew,
            team: self.team_size(problem, crew),
            storage,
            tile,
        };
        // A solve loads the whole triangle of its tile at once.
        let height = if words == 1 && !self.has_few_registers() { 8 } else { 4 };
        let mut configs = Vec::new();
        if problem.rows * problem.columns * words <= most_words && !problem.is_panel() {
            configs.push(config(1, Storage::Registers, [height, 1]));
        }
        if self.suits_lone_threads(problem) {
            let shares_loads = self.on_cpu()
                && matches!(problem.routine, Routine::Solve { .. })
                && problem.columns.is_multiple_of(4)
                && problem.jobs() >= 8 * self.cpu_lanes();
            configs.push(config(1, Storage::Buffer, [height, if shares_loads { 4 } else { 1 }]));
        }
        let largest = self.target.capabilities.max_workgroup_size as usize;
        for crew in std::iter::successors(Some(self.crew_size(problem)), |it| Some(2 * it)) {
            if crew > largest {
                break;
            }
            let storage =
                if self.suits_shared_memory(problem, crew) { Storage::Shared } else { Storage::Buffer };
            configs.push(config(crew, storage, [height, 1]));
        }
        configs.into_iter().map(|config| self.linear_algebra_candidate(problem, config)).collect()
    }

    fn real_element(self) -> Element {
        self.group.root_node().types[0].element
    }

    fn suits_lone_threads(self, problem: LinearAlgebra) -> bool {
        let (jobs, has_few_rows) = (problem.jobs(), problem.rows <= FEW_ROWS);
        match problem.routine {
            Routine::Solve { .. } | Routine::Secular if self.on_cpu() => {
                problem.rows <= 8 || jobs >= self.cpu_lanes()
            }
            Routine::Solve { .. } | Routine::Secular => {
                has_few_rows
                    || (problem.rows <= 8 * FEW_ROWS && 8 * jobs >= self.target.costs.threads_to_fill())
            }
            // Its lanes take a pair of rows each.
            Routine::Jacobi(_) => {
                self.on_cpu() && problem.rows < 2 * self.cpu_lanes() && jobs >= self.cpu_lanes()
            }
            _ => self.on_cpu() && has_few_rows && jobs >= 2 * self.cpu_lanes(),
        }
    }

    fn crew_size(self, problem: LinearAlgebra) -> usize {
        let useful = match problem.routine {
            _ if self.on_cpu() => return self.cpu_lanes(),
            Routine::Solve { .. } | Routine::Secular => problem.rows / 8,
            Routine::Jacobi(_) => problem.rows * problem.columns / 16,
            Routine::Qr { .. } | Routine::PivotedQr => problem.rows * problem.columns / 16,
            _ => problem.rows.max(problem.columns),
        };
        self.workgroup_size(useful)
    }

    fn team_size(self, problem: LinearAlgebra, crew: usize) -> usize {
        let teams = match problem.routine {
            // Lanes on different long rows would evict each other from the cache.
            Routine::Jacobi(it) if self.on_cpu() && it.length > 2 * FEW_ROWS => crew / self.cpu_lanes(),
            Routine::Jacobi(_) => problem.rows.div_ceil(2),
            // Eight neighbours load together.
            Routine::Qr { .. } | Routine::PivotedQr => {
                problem.columns.div_ceil(COLUMNS_PER_TEAM).min(crew / 8)
            }
            _ => 1,
        };
        crew / teams.next_power_of_two().min(crew)
    }

    fn suits_shared_memory(self, problem: LinearAlgebra, crew: usize) -> bool {
        let bytes = self
            .group
            .root_node()
            .types
            .iter()
            .map(|ty| ty.dims[1] * shared_pitch(ty.dims[2]) * ty.element.bytes());
        !self.on_cpu()
            && !matches!(problem.routine, Routine::Solve { .. } | Routine::Secular)
            && bytes.sum::<usize>() + POOLING_BYTES * crew
                <= self.target.capabilities.shared_memory_bytes as usize
    }

    fn linear_algebra_candidate(self, problem: LinearAlgebra, config: Config) -> Candidate {
        let (costs, jobs) = (&self.target.costs, problem.jobs() / config.tile[1]);
        let size = if config.crew == 1 { self.workgroup_size(jobs) } else { config.crew };
        let cost = if config.storage == Storage::Registers {
            self.streaming_cost()
        } else {
            let operations = (OPERATIONS_PER_MULTIPLICATION * problem.multiplications()) as u64;
            let waits =
                (problem.multiplications() / (8 * config.crew) + 4 * problem.dependent_steps()) as u64;
            let waves = (jobs * config.crew).div_ceil(costs.threads_to_fill());
            let waiting = if self.on_cpu() { Cost(0.0) } else { costs.round_trips(waits) * waves as f64 };
            let busy_units = (jobs * config.crew).div_ceil(size).min(costs.compute_units as usize);
            let arithmetic = costs.operations(operations, self.real_element()) * problem.jobs() as f64;
            waiting.max(arithmetic * (f64::from(costs.compute_units) / busy_units as f64))
        };
        Candidate { kernels: vec![(self.config(Template::LinearAlgebra(config), size), cost)] }
    }
}
