//! What must be known of a block's later steps before its first gets a buffer.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::LEAST_TO_OVERWRITE;
use crate::compiler::order::{Block, Step};
use crate::compiler::storage::{is_given, storage};
use crate::ir::{Graph, Node, Op, Value};
use crate::kernels::{BufferId, Group};

/// Values here are the ones that own their [`storage`]. A time is the number of a step.
#[derive(Default)]
pub struct Lookahead {
    /// The last step that reads each value. For a result of the block, it is one past the last step.
    pub last_use: FxHashMap<Value, usize>,
    /// Where a value had best be computed, because it, or what is later written over it, is a result.
    pub preferred: FxHashMap<Value, BufferId>,
}

/// The operand whose memory this result would best take over: the destination of an update, a loop's state,
/// or what some branch hands on or updates.
pub fn updated_operand(node: &Node, result: usize) -> Option<usize> {
    let origin = |branch: &Arc<Graph>| {
        let mut value = storage(branch, branch.results()[result]);
        while let Some(operand) = updated_operand(branch.node(value.node), value.result as usize) {
            value = storage(branch, branch.node(value.node).operands[operand]);
        }
        if let Op::Parameter(index) = branch.op(value) { Some(1 + index) } else { None }
    };
    match &node.op {
        Op::While { .. } | Op::Parallel { .. } => Some(result),
        Op::Case { branches } => branches.iter().find_map(origin),
        _ => (result < node.destinations().len()).then_some(result),
    }
}

impl Lookahead {
    pub fn of(block: &Block<'_>, result_buffers: &[BufferId]) -> Self {
        let (graph, mut ahead) = (block.graph, Self::default());
        let results = graph.results().iter().map(|&result| storage(graph, result));
        for (time, step) in block.steps.iter().enumerate() {
            ahead.last_use.extend(step.needs(graph).into_iter().map(|value| (storage(graph, value), time)));
        }
        ahead.last_use.extend(results.clone().map(|result| (result, block.steps.len())));
        ahead.preferred.extend(results.zip(result_buffers.iter().copied()));

        for (time, step) in block.steps.iter().enumerate().rev() {
            if let Step::Compute(selection) = step {
                ahead.prefer_to_overwrite(&selection.group, time);
            }
            let node = graph.node(step.root());
            for result in 0..node.types.len() {
                let Some(operand) = updated_operand(node, result) else { continue };
                let operand = storage(graph, node.operands[operand]);
                if ahead.last_use[&operand] == time
                    && let Some(&buffer) = ahead.preferred.get(&step.root().result(result))
                {
                    ahead.preferred.insert(operand, buffer);
                }
            }
        }
        ahead
    }

    /// Passes the preference of a group's large output on to an input that it can be written over.
    fn prefer_to_overwrite(&mut self, group: &Group<'_>, time: usize) {
        let (graph, output) = (group.graph, group.outputs[0]);
        let bytes = graph.ty(output).device_bytes();
        let Some(&buffer) = self.preferred.get(&output).filter(|_| bytes >= LEAST_TO_OVERWRITE) else {
            return;
        };
        let inputs = group.inputs.keys().filter(|&&input| group.reads_in_step(input));
        let spent = inputs.map(|&input| storage(graph, input)).filter(|&input| {
            self.last_use[&input] == time
                && graph.ty(input).device_bytes() == bytes
                && !is_given(graph, input)
        });
        if let Some(input) = spent.min() {
            self.preferred.entry(input).or_insert(buffer);
        }
    }
}
