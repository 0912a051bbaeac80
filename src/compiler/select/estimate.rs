//! How long a kernel takes, from the target's costs. It ranks candidates, and bounds submissions.

use rustc_hash::FxHashSet;

use super::{Candidate, Problem};
use crate::compiler::fuse::arithmetic;
use crate::ir::{Element, Op, Value};
use crate::target::Cost;

/// The target's rate is that of a good GEMM, which spends this share of its instructions multiplying.
const GEMM_EFFICIENCY: f64 = 0.7;
/// How many times faster than memory the cache is that all units share.
pub const CACHE_SPEEDUP: u64 = 4;
/// Each instruction of a kernel is fetched from memory once, and the driver has compiled it.
const PER_INSTRUCTION: Cost = Cost(1.0);
/// A load with its address, or a conversion to or from a 16-bit float.
const LOAD: usize = 4;
const NARROW_FLOAT: usize = 12;

/// A kernel whose workgroups each loop over a tile.
pub struct TiledWork {
    pub workgroups: usize,
    pub threads: usize,
    /// The instructions that one thread executes, and how many the kernel's code has.
    pub instructions: f64,
    pub code_size: usize,
    /// How often a workgroup waits for loads.
    pub waits: usize,
    /// The bytes that one workgroup loads.
    pub bytes: usize,
    pub element: Element,
}

impl Problem<'_> {
    /// The slower of the group's arithmetic and its memory traffic, on the whole device.
    pub fn streaming_cost(self) -> Cost {
        let (group, costs) = (self.group, &self.target.costs);
        costs.operations(group.flops, group.slowest_element).max(costs.bytes(group.bytes()))
    }

    /// The time of workgroups that take their data through shared memory in stages. Too few leave units idle.
    pub fn staged_cost(self, workgroups: usize, stages: usize) -> Cost {
        let (group, costs) = (self.group, &self.target.costs);
        let idleness = (f64::from(costs.compute_units) / workgroups as f64).max(1.0);
        // A CPU's shared memory is no faster than the rest.
        let exchanges = group.bytes() * stages as u64 / if self.on_cpu() { 1 } else { 2 * CACHE_SPEEDUP };
        let work = costs.operations(group.flops, group.slowest_element) + costs.bytes(exchanges);
        self.streaming_cost().max(work * idleness)
    }

    /// The slowest of arithmetic, waiting, the cache and memory, on the unit that gets the most workgroups.
    pub fn tiled_cost(self, work: &TiledWork) -> Cost {
        let (costs, units) = (&self.target.costs, self.target.costs.compute_units as usize);
        let (threads, busy) =
            (work.workgroups.div_ceil(units) * work.threads, costs.threads_per_unit as usize);
        // Fewer than half of the usual threads leave some of a unit's lanes idle.
        let lanes = threads.max(busy / 2) * units;
        let operations = 2.0 * GEMM_EFFICIENCY * work.instructions * lanes as f64;
        let arithmetic = costs.operations(operations as u64, work.element);
        let waiting = costs.round_trips((work.waits * threads.div_ceil(2 * busy)) as u64) * 0.5;
        let cache = costs.bytes(work.workgroups as u64 * work.bytes as u64 / CACHE_SPEEDUP);
        let memory = costs.bytes(self.group.bytes());
        arithmetic.max(waiting).max(cache).max(memory) + PER_INSTRUCTION * work.code_size as f64
    }

    pub fn total_cost(self, candidate: &Candidate) -> Cost {
        candidate.kernels.iter().map(|&(_, cost)| cost + self.target.costs.dispatch()).sum()
    }

    pub fn cheapest_first(self, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        candidates.sort_by_cached_key(|candidate| self.total_cost(candidate).nanoseconds());
        candidates
    }

    /// Roughly the instructions for one element of each value, from the inputs and the anchor's totals.
    pub fn element_instructions(self, values: &[Value]) -> usize {
        let (graph, mut size) = (self.group.graph, 0);
        let (mut seen, mut waiting) = (FxHashSet::default(), values.to_vec());
        while let Some(value) = waiting.pop() {
            let (node, element) = (graph.node(value.node), graph.ty(value).element);
            if !seen.insert(value)
                || matches!(node.op, Op::Matmul(_) | Op::Attention { .. }) && !self.loads(value)
            {
                continue;
            }
            if self.loads(value) {
                size += LOAD;
            } else {
                let rounds = matches!(node.op, Op::Map(_)) && element != element.widened();
                let chooses = matches!(node.op, Op::Pad { .. } | Op::Concatenate { .. });
                size += arithmetic(node) + NARROW_FLOAT * usize::from(rounds) + LOAD * usize::from(chooses);
                waiting.extend(&node.operands);
            }
        }
        size
    }

    /// The instructions for one element of every output, with its stores.
    pub fn epilogue_instructions(self) -> usize {
        self.element_instructions(&self.group.outputs) + LOAD * self.group.outputs.len()
    }

    fn loads(self, value: Value) -> bool {
        self.group.inputs.contains_key(&value)
    }
}
