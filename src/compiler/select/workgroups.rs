//! The sizes of workgroups and of teams.

use super::Problem;
use crate::kernels::teams::Team;
use crate::target::{Family, Target};

fn widest_workgroup(target: &Target) -> usize {
    1 << target.capabilities.max_workgroup_size.min(256).ilog2()
}

fn cpu_lanes(target: &Target) -> usize {
    target.capabilities.subgroup_size().map_or(8, |size| size as usize).min(widest_workgroup(target))
}

/// The workgroup size of a kernel that runs as a single workgroup.
pub fn one_workgroup_size(target: &Target) -> usize {
    if target.family == Family::Cpu { cpu_lanes(target) } else { widest_workgroup(target) }
}

impl Problem<'_> {
    pub fn on_cpu(self) -> bool {
        self.target.family == Family::Cpu
    }

    pub fn widest_workgroup(self) -> usize {
        widest_workgroup(self.target)
    }

    /// The lanes that a CPU driver computes at once.
    pub fn cpu_lanes(self) -> usize {
        cpu_lanes(self.target)
    }

    /// The workgroup size for a dispatch of this many threads.
    pub fn workgroup_size(self, threads: usize) -> usize {
        // Few sizes of workgroup make few kernels.
        let threads = match (self.sizes_vary, self.target.family) {
            (false, _) => threads,
            (true, Family::Gpu) => 128,
            (true, Family::Cpu) => {
                if threads <= 2048 {
                    1
                } else {
                    64 * 128
                }
            }
        };
        match self.target.family {
            Family::Gpu => threads.next_power_of_two().clamp(64, self.widest_workgroup()),
            // Small workgroups let every core have some; large ones cost less to start.
            Family::Cpu => {
                (threads / 64).next_power_of_two().clamp(self.cpu_lanes(), self.widest_workgroup())
            }
        }
    }

    pub fn workgroup_size_for_teams(self, jobs: usize, team: Team) -> usize {
        match self.target.family {
            Family::Gpu if team.size > 1 && !team.adjacent => self.widest_workgroup(),
            _ => self.workgroup_size(jobs * team.size).max(team.size),
        }
    }

    /// A team on a GPU, of at most `steps` threads, just large enough for the jobs to fill the device.
    pub fn filling_team(self, jobs: usize, steps: usize, adjacent: bool) -> Team {
        // Twice the usual number of threads, for these mostly wait for memory.
        let filling = (2 * self.target.costs.threads_to_fill()).div_ceil(jobs);
        // Neighbouring threads must read neighbouring memory, 128 bytes or more at a time.
        let widest = self.widest_workgroup();
        let (least, most) = if adjacent { (32, widest) } else { (1, widest / 8) };
        Team { size: 1 << filling.max(least).min(most).min(steps.max(1)).ilog2(), adjacent }
    }

    /// A team on a CPU driver: one subgroup, where its lanes can read neighbouring memory.
    pub fn cpu_team(self, steps: usize, adjacent: bool) -> Team {
        let size = self.cpu_lanes();
        let has_subgroups = self.target.capabilities.subgroup_size().is_some();
        if adjacent && has_subgroups && steps >= size { Team { size, adjacent } } else { Team::SOLO }
    }
}
