//! Whether a candidate fits the device, by a dry run of its templates, and in which subgroups.
//!
//! A kernel that needs 60 registers fits an Intel Xe thread in subgroups of 16, where it has 64, but not in
//! subgroups of 32, where it has 32.

use super::{Candidate, Problem};
use crate::kernels::gemm::Tiling;
use crate::kernels::{self, Config, Task, Template, attention};
use crate::spirv::Usage;
use crate::target::{Architecture, Target};

/// What breaking one of the device's hard limits counts as, beside the registers that would spill.
const ILLEGAL: usize = 1 << 20;

pub struct Fit {
    /// The candidate, with its subgroup sizes chosen.
    pub candidate: Candidate,
    /// Zero if it fits. Of several that do not, the one with the least does least harm.
    pub excess: usize,
    pub instructions: usize,
}

/// The first that fits, or else the one that does least harm.
pub fn best_fit(mut fits: impl Iterator<Item = Fit>) -> Fit {
    let Some(mut best) = fits.next() else { unreachable!("every group has a candidate") };
    while best.excess > 0
        && let Some(next) = fits.next()
    {
        best = std::cmp::min_by_key(best, next, |fit| fit.excess);
    }
    best
}

/// A driver moves loads ahead of their uses, and keeps some registers for itself.
fn registers_needed(measured: usize) -> usize {
    measured + measured / 8 + 12
}

/// The registers of a thread in a kernel that leaves the subgroup size to the driver.
pub fn most_registers(target: &Target) -> usize {
    target.costs.registers(target.capabilities.subgroup_sizes.iter().copied().min().unwrap_or(1))
}

/// Whether a dry run is needed. A CPU driver has no limit on registers, and only Mesa 22 has one on loops.
pub fn may_not_fit(target: &Target) -> bool {
    target.costs.architecture != Architecture::Cpu || target.quirks.iteration_limit.is_some()
}

/// Whether a kernel fits as it is. It asks for a subgroup size if it uses subgroups.
pub fn fits(
    target: &Target,
    workgroup_size: usize,
    subgroup_size: Option<u32>,
    usage: impl FnOnce() -> Usage,
) -> bool {
    let most_subgroups = target.capabilities.max_workgroup_subgroups;
    subgroup_size.is_none_or(|size| workgroup_size as u32 / size <= most_subgroups)
        && (!may_not_fit(target) || excess(target, usage(), subgroup_size) == 0)
}

/// The first of these sizes that leaves a thread the registers that it needs, or else the nearest to that.
pub fn roomiest_subgroup_size(target: &Target, usage: Usage, sizes: &[u32]) -> Option<u32> {
    let lack = |size| registers_needed(usage.registers).saturating_sub(target.costs.registers(size));
    sizes.iter().copied().min_by_key(|&size| lack(size))
}

fn excess(target: &Target, usage: Usage, subgroup_size: Option<u32>) -> usize {
    let is_legal = usage.shared_bytes <= target.capabilities.shared_memory_bytes as usize
        && target.quirks.iteration_limit.is_none_or(|limit| usage.loop_trips <= limit.into());
    let registers = subgroup_size.map_or(most_registers(target), |size| target.costs.registers(size));
    registers_needed(usage.registers).saturating_sub(registers) + if is_legal { 0 } else { ILLEGAL }
}

impl Problem<'_> {
    /// As on a Mali, where the driver's own needs leave a dry run too little margin.
    pub fn has_few_registers(self) -> bool {
        most_registers(self.target) <= 64
    }

    pub fn fit(self, candidate: &Candidate) -> Fit {
        let (target, mut fit) =
            (self.target, Fit { candidate: candidate.clone(), excess: 0, instructions: 0 });
        let tasks = Task::detached(self.group, candidate.configs());
        for (mut task, (config, _)) in tasks.into_iter().zip(&mut fit.candidate.kernels) {
            let sizes = self.subgroup_sizes(config);
            if config.template.uses_subgroups() {
                task.config.dialect.subgroup_size = sizes.first().copied();
            }
            let mut usage = kernels::measure(&task, target);
            match config.template {
                // A driver loads a turn's values before its softmax, in vectors of four registers.
                Template::Attention(attention::Config {
                    tiling: attention::Tiling::Subgroup(tile), ..
                }) => usage.registers += 4 * tile.keys * tile.columns_each / tile.vector,
                // A reduction loses little by being rolled up, where a tile would lose much by being smaller.
                Template::Reduce(_) => {
                    fit.excess += usage.conditions.saturating_sub(target.costs.predicate_registers())
                }
                _ => {}
            }
            let size = roomiest_subgroup_size(target, usage, &sizes);
            if config.template.uses_subgroups() {
                config.dialect.subgroup_size = size;
            }
            fit.excess += excess(target, usage, size);
            fit.instructions += usage.instructions;
        }
        fit
    }

    /// The sizes that the kernel may ask for, with the driver's usual one first.
    fn subgroup_sizes(self, config: &Config) -> Vec<u32> {
        match config.template {
            _ if !config.template.uses_subgroups() => Vec::new(),
            // These tiles are made of whole subgroups.
            Template::Gemm(it) if !matches!(it.tiling, Tiling::Gemv(_)) => {
                Vec::from_iter(config.dialect.subgroup_size)
            }
            Template::Attention(it) => match it.tiling {
                attention::Tiling::Cooperative(_) => Vec::from_iter(config.dialect.subgroup_size),
                attention::Tiling::Shared(tile) => {
                    self.subgroup_sizes_dividing(config.workgroup_size, tile.sharers())
                }
                attention::Tiling::Subgroup(tile) => {
                    self.subgroup_sizes_dividing(config.workgroup_size, tile.sharers)
                }
            },
            _ => pooling_subgroup_sizes(self.target, config.workgroup_size),
        }
    }

    pub fn subgroup_sizes_dividing(self, workgroup_size: usize, least: usize) -> Vec<u32> {
        subgroup_sizes_dividing(self.target, workgroup_size, least)
    }
}

/// For a kernel whose teams can pool their results without subgroups too, through shared memory.
pub fn pooling_subgroup_sizes(target: &Target, workgroup_size: usize) -> Vec<u32> {
    if target.quirks.slow_shuffles { Vec::new() } else { subgroup_sizes_dividing(target, workgroup_size, 1) }
}

fn subgroup_sizes_dividing(target: &Target, workgroup_size: usize, least: usize) -> Vec<u32> {
    let capabilities = &target.capabilities;
    let suits = |&size: &u32| {
        size as usize >= least
            && workgroup_size.is_multiple_of(size as usize)
            && workgroup_size as u32 / size <= capabilities.max_workgroup_subgroups
    };
    capabilities.subgroup_sizes.iter().copied().filter(suits).collect()
}
