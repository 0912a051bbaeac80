//! Candidates for sorting blocks, and how long a block may be.
//!
//! On a GPU, rows of 100 go 9 to a workgroup of 128 threads, each of which starts with 8 elements.

use super::{Candidate, Problem};
use crate::ir::Graph;
use crate::kernels::Template;
use crate::kernels::sort::{Config, Record};
use crate::target::{Family, Target};

/// A longer block would keep one workgroup busy for longer than another merge takes.
const LONGEST_BLOCK: usize = 4096;
/// Up to this many elements, short runs keep more threads busy, and compile sooner.
const FEW: usize = 1 << 12;
const GPU_THREADS: usize = 128;
const CPU_ELEMENTS: usize = 1024;

/// A power of two, or `None` if shared memory cannot hold enough of these records to be of use.
pub fn longest_block(target: &Target, record: &Record) -> Option<usize> {
    (4..=LONGEST_BLOCK.ilog2()).rev().map(|bits| 1 << bits).find(|&count| holds(target, record, count))
}

fn holds(target: &Target, record: &Record, count: usize) -> bool {
    record.shared_bytes(count, target.family == Family::Gpu)
        <= target.capabilities.shared_memory_bytes as usize
}

impl Problem<'_> {
    pub fn sort_candidates(self, length: usize, block: usize, comparator: &Graph) -> Vec<Candidate> {
        let (count, record) =
            (self.group.output_count(), Record::of(comparator, &self.group.root_node().types));
        let all_blocks = count / length * length.div_ceil(block);
        let candidate = |run: usize| {
            let tile = if self.on_cpu() { 2 * run } else { run };
            let mut config = Config { run: run.min(block), tile, blocks: None, is_padded: !self.on_cpu() };
            if block <= run {
                return self.streaming(Template::Sort(config), self.workgroup_size(all_blocks));
            }
            let tiles = block.div_ceil(tile);
            let usual =
                if self.on_cpu() { (CPU_ELEMENTS / block).next_power_of_two() } else { GPU_THREADS / tiles };
            let fitting =
                (2..=usual.min(all_blocks)).rev().find(|it| holds(self.target, &record, it * tiles * tile));
            let blocks = fitting.unwrap_or(1);
            config.blocks = Some(blocks);
            let size = if self.on_cpu() { self.cpu_lanes() } else { self.workgroup_size(blocks * tiles) };
            // A merge's search and its loads in turn cost several plain exchanges.
            let cost = self.staged_cost(all_blocks.div_ceil(blocks), 4 * block.ilog2() as usize);
            Candidate { kernels: vec![(self.config(Template::Sort(config), size), cost)] }
        };
        [8, 4, 2].into_iter().filter(|&run| run < 8 || count > FEW).map(candidate).collect()
    }
}
