//! What must be known of a block's later steps before its first gets a buffer.

use rustc_hash::FxHashMap;

use super::LEAST_TO_OVERWRITE;
use crate::compiler::order::{Block, Step};
use crate::compiler::storage::{is_given, storage};
use crate::ir::{Op, Value};
use crate::kernels::{BufferId, Group};

/// Values here are the ones that own their [`storage`]. A time is the number of a step.
#[derive(Default)]
pub struct Lookahead {
    /// For a result of the block, it is after the last step.
    pub last_use: FxHashMap<Value, usize>,
    /// Where a value had best be computed, because it, or what is later written over it, is a result.
    pub preferred: FxHashMap<Value, BufferId>,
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
            let taken_over = match node.op {
                Op::While { .. } => &node.operands[..node.types.len()],
                _ => node.destinations(),
            };
            for (result, operand) in taken_over.iter().map(|&operand| storage(graph, operand)).enumerate() {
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
