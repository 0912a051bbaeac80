//! Candidates for sorting blocks, and how long a block may be.
//!
//! On a GPU, rows of 100 go 9 to a workgroup of 128 threads, each of which starts with 8 elements.

use super::{Candidate, Problem};
use crate::ir::Op;
use crate::kernels::Template;
use crate::kernels::sort::{Config, Record};
use crate::target::{Family, Target};

/// A longer block would keep one workgroup busy for longer than another merge takes.
const LONGEST_BLOCK: usize = 4096;
/// Up to this many elements, short runs keep more threads busy, and compile sooner.
const FEW: usize = 1 << 12;
/// How long a load from shared memory takes, beside a trip to the device's memory.
const SHARED_LATENCY: f64 = 0.1;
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
    pub fn sort_candidates(self) -> Vec<Candidate> {
        let (count, (block, all_blocks, _)) = (self.group.output_count(), self.blocks_to_sort());
        let candidate = |run: usize| {
            let tile = if self.on_cpu() { 2 * run } else { run };
            let mut config = Config { run: run.min(block), tile, blocks: None, is_padded: !self.on_cpu() };
            if block <= run {
                return self.streaming(Template::Sort(config), self.workgroup_size(all_blocks));
            }
            let (tiles, blocks) = (block.div_ceil(tile), self.blocks_for(GPU_THREADS, tile));
            config.blocks = Some(blocks);
            let size = if self.on_cpu() { self.cpu_lanes() } else { self.workgroup_size(blocks * tiles) };
            // A merge's search and its loads in turn cost several plain exchanges.
            let rounds = block.ilog2() as usize;
            let waiting = self.target.costs.round_trips((rounds * (rounds + tile)) as u64) * SHARED_LATENCY;
            let cost = self.staged_cost(all_blocks.div_ceil(blocks), 4 * rounds).max(waiting);
            Candidate { kernels: vec![(self.config(Template::Sort(config), size), cost)] }
        };
        [8, 4, 2].into_iter().filter(|&run| run < 8 || count > FEW).map(candidate).collect()
    }

    /// The same with enough blocks at a time for a workgroup of this size.
    pub fn sort_in_workgroup_of(self, threads: usize, config: Config) -> Config {
        Config { blocks: config.blocks.map(|_| self.blocks_for(threads, config.tile)), ..config }
    }

    fn blocks_for(self, threads: usize, tile: usize) -> usize {
        let (block, all_blocks, record) = self.blocks_to_sort();
        let tiles = block.div_ceil(tile);
        let usual = if self.on_cpu() { (CPU_ELEMENTS / block).next_power_of_two() } else { threads / tiles };
        let fits = |blocks: &usize| holds(self.target, &record, blocks * tiles * tile);
        (2..=usual.min(all_blocks)).rev().find(fits).unwrap_or(1)
    }

    /// The length of a block, the number of blocks, and the record that is sorted.
    fn blocks_to_sort(self) -> (usize, usize, Record) {
        let node = self.group.root_node();
        let &Op::SortBlocks { length, block, ref comparator } = &node.op else {
            unreachable!("{node} has no blocks")
        };
        (
            block,
            self.group.output_count() / length * length.div_ceil(block),
            Record::of(comparator, &node.types),
        )
    }
}
