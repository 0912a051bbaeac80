//! Goes through one block's steps in order, and gives each the buffers that it writes.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lookahead::{Lookahead, updated_operand};
use super::{Buffers, LEAST_TO_OVERWRITE, block_into};
use crate::compiler::loops::trip_count;
use crate::compiler::order::{Block, Step};
use crate::compiler::schedule::{Buffer, Item, Loop, Role};
use crate::compiler::select::Selection;
use crate::compiler::storage::{is_given, storage};
use crate::error::Result;
use crate::ir::{Graph, Literal, Node, NodeId, Op, Value};
use crate::kernels::{BufferId, Group, Task};
use crate::target::Cost;

/// The buffers that the present step uses already.
type Busy = FxHashSet<BufferId>;

pub struct Assignment<'g, 'b> {
    graph: &'g Graph,
    buffers: &'b mut Buffers,
    ahead: Lookahead,
    /// The number of the present step.
    time: usize,
    items: Vec<Item<'g>>,
    assigned: FxHashMap<Value, BufferId>,
    /// The buffers that may be overwritten, each with the last step that needs what it holds.
    writable: FxHashMap<BufferId, Option<usize>>,
}

impl<'g, 'b> Assignment<'g, 'b> {
    /// The block's items, and where its results then are: in `results`, as far as that was possible.
    pub fn of(
        block: &Block<'g>,
        buffers: &'b mut Buffers,
        parameters: &[BufferId],
        results: &[BufferId],
    ) -> Result<(Vec<Item<'g>>, Vec<BufferId>)> {
        let mut this = Self {
            graph: block.graph,
            buffers,
            ahead: Lookahead::of(block, results),
            time: 0,
            items: Vec::new(),
            assigned: FxHashMap::default(),
            writable: results.iter().map(|&buffer| (buffer, None)).collect(),
        };
        this.assign_given(parameters)?;
        for step in &block.steps {
            let done = match step {
                Step::Compute(selection) => this.compute(selection),
                Step::Control(id, blocks) => this.control(*id, blocks),
            };
            done.map_err(|error| error.at(&block.graph.node(step.root()).location))?;
            this.time += 1;
        }
        let computed = this.buffers_of(block.graph.results());
        Ok((this.items, computed))
    }

    fn assign_given(&mut self, parameters: &[BufferId]) -> Result<()> {
        for (id, node) in self.graph.nodes() {
            let value = id.result(0);
            let buffer = match &node.op {
                Op::Parameter(index) => parameters[*index],
                Op::Constant(literal) => self.buffers.add_constant(&node.types[0], literal.clone())?,
                Op::Splat(bits)
                    if is_given(self.graph, value) && self.ahead.last_use.contains_key(&value) =>
                {
                    let ty = &node.types[0];
                    let bytes = Bytes::from(bits.to_le_bytes()[..ty.element.bytes()].repeat(ty.count()));
                    self.buffers.add_constant(ty, Literal::new(bytes))?
                }
                _ => continue,
            };
            self.assign(value, buffer);
        }
        Ok(())
    }

    fn compute(&mut self, selection: &'g Selection<'g>) -> Result<()> {
        let group = &selection.group;
        let inputs: FxHashMap<_, _> = group.inputs.keys().map(|&input| (input, self.buffer(input))).collect();
        let outputs = match group.root_node().destinations() {
            [] => self.allocate_outputs(group, &inputs)?,
            destinations => {
                let destinations: Vec<_> = destinations.iter().copied().enumerate().collect();
                self.take_over(group.root, &destinations, inputs.values().copied().collect())?
            }
        };
        let scratch = |ty: &_| self.buffers.add(ty, Role::Temporary);
        let tasks = Task::sequence(group, selection.candidate.configs(), &inputs, &outputs, scratch)?;
        self.items.extend(selection.candidate.items(tasks));
        Ok(())
    }

    /// A large output is written over a temporary that the group reads in step, and is the last to read.
    fn allocate_outputs(
        &mut self,
        group: &Group<'_>,
        inputs: &FxHashMap<Value, BufferId>,
    ) -> Result<Vec<BufferId>> {
        let out_of_step = inputs.iter().filter(|&(&input, _)| !group.reads_in_step(input));
        let mut busy: Busy = out_of_step.map(|(_, &buffer)| buffer).collect();
        let allocate = |&output: &Value| {
            let size = self.graph.ty(output).device_bytes();
            let spent = inputs.values().copied().filter(|&input| {
                let Buffer { bytes, role } = &self.buffers.all[input.0];
                matches!(role, Role::Temporary) && *bytes == size && self.is_free(input, &busy)
            });
            if let Some(input) = spent.min().filter(|_| size >= LEAST_TO_OVERWRITE) {
                self.ahead.preferred.entry(output).or_insert(input);
            }
            self.allocate(output, &mut busy)
        };
        group.outputs.iter().map(allocate).collect()
    }

    fn control(&mut self, id: NodeId, blocks: &[Block<'g>]) -> Result<()> {
        let node = self.graph.node(id);
        let operands = self.buffers_of(&node.operands);
        let item = match (&node.op, blocks) {
            (Op::While { .. }, [condition, body]) => {
                let (state, own) = self.loop_state(id, body.graph, operands)?;
                let (test, predicate) = Assignment::of(condition, self.buffers, &state, &[])?;
                Item::Loop(Loop {
                    trips: trip_count(self.graph, node, condition.graph, body.graph),
                    condition: test,
                    predicate: predicate[0],
                    ..self.loop_without_condition(node, body, &state, own)?
                })
            }
            (&Op::Parallel { trips, .. }, [body]) => {
                let (state, own) = self.loop_state(id, body.graph, operands)?;
                let it = self.loop_without_condition(node, body, &state, own)?;
                Item::Loop(Loop { trips: Some(trips as u64), is_parallel: true, predicate: state[0], ..it })
            }
            (Op::Case { .. }, branches) => {
                let results = self.results_of_case(id, &operands)?;
                let branches =
                    branches.iter().map(|branch| block_into(branch, self.buffers, &operands[1..], &results));
                Item::Case { index: operands[0], branches: branches.collect::<Result<_>>()? }
            }
            (&Op::Send { channel }, _) => Item::Send { channel, data: operands[0] },
            (&Op::Receive { channel }, _) => {
                Item::Receive { channel, data: self.allocate(id.result(0), &mut Busy::default())? }
            }
            (Op::Exchange(routes), _) => {
                let to = self.allocate(id.result(0), &mut operands.iter().copied().collect())?;
                Item::Exchange { routes: routes.clone(), from: operands[0], to }
            }
            _ => unreachable!("{node} is not a control node"),
        };
        self.items.push(item);
        Ok(())
    }

    /// A result that a branch makes by updating an operand takes over that operand's buffer, if it is free.
    fn results_of_case(&mut self, id: NodeId, operands: &[BufferId]) -> Result<Vec<BufferId>> {
        let (mut busy, mut taken) = (operands.iter().copied().collect(), Busy::default());
        let node = self.graph.node(id);
        let of_result = |result: usize| match updated_operand(node, result).map(|operand| operands[operand]) {
            Some(buffer) if self.is_free(buffer, &taken) => {
                taken.insert(buffer);
                self.assign(id.result(result), buffer);
                Ok(buffer)
            }
            _ => self.allocate(id.result(result), &mut busy),
        };
        (0..node.types.len()).map(of_result).collect()
    }

    /// The buffers of the loop's parameters, and those of them that it changes.
    fn loop_state(
        &mut self,
        id: NodeId,
        body: &Graph,
        mut state: Vec<BufferId>,
    ) -> Result<(Vec<BufferId>, Vec<BufferId>)> {
        let operands = self.graph.node(id).operands.iter().copied().enumerate();
        let (fixed, changing): (Vec<_>, Vec<_>) =
            operands.partition(|(index, _)| body.passes_through(*index));
        let taken = self.take_over(id, &changing, fixed.iter().map(|(index, _)| state[*index]).collect())?;
        changing.iter().zip(&taken).for_each(|((index, _), &buffer)| state[*index] = buffer);
        Ok((state, taken))
    }

    /// A loop with its body and state. The caller fills in when it ends.
    fn loop_without_condition(
        &mut self,
        node: &Node,
        body: &Block<'g>,
        parameters: &[BufferId],
        state: Vec<BufferId>,
    ) -> Result<Loop<'g>> {
        Ok(Loop {
            trips: None,
            is_parallel: false,
            condition: Vec::new(),
            predicate: BufferId(0),
            body: block_into(body, self.buffers, parameters, &parameters[..node.types.len()])?,
            location: node.location.clone(),
            state,
            trip_cost: Cost::default(),
            trip_fuel: 0,
            persistent: None,
        })
    }

    /// Gives each of these results a buffer that holds its operand: the operand's own, or else a copy.
    fn take_over(&mut self, id: NodeId, results: &[(usize, Value)], mut busy: Busy) -> Result<Vec<BufferId>> {
        let sources: Vec<_> = results.iter().map(|&(_, operand)| self.buffer(operand)).collect();
        let mut barred_to_copies: Busy = busy.iter().chain(&sources).copied().collect();
        let take = |(&(result, _), &source): (&(usize, Value), &BufferId)| {
            if self.is_free(source, &busy) {
                busy.insert(source);
                self.assign(id.result(result), source);
                return Ok(source);
            }
            let copy = self.allocate(id.result(result), &mut barred_to_copies)?;
            busy.insert(copy);
            self.items.extend(self.buffers.copy(source, copy));
            Ok(copy)
        };
        results.iter().zip(&sources).map(take).collect()
    }

    /// A buffer for a value that the present step writes, other than the `busy` ones, which it joins.
    fn allocate(&mut self, value: Value, busy: &mut Busy) -> Result<BufferId> {
        let buffer = match self.ahead.preferred.get(&value) {
            Some(&preferred) if self.is_free(preferred, busy) => preferred,
            _ => self.buffers.add(self.graph.ty(value), Role::Temporary)?,
        };
        self.writable.insert(buffer, None);
        self.assign(value, buffer);
        busy.insert(buffer);
        Ok(buffer)
    }

    /// Whether the present step may overwrite the buffer: no later step needs what it holds.
    fn is_free(&self, buffer: BufferId, busy: &Busy) -> bool {
        self.writable.get(&buffer).is_some_and(|last| *last <= Some(self.time)) && !busy.contains(&buffer)
    }

    fn assign(&mut self, value: Value, buffer: BufferId) {
        self.assigned.insert(value, buffer);
        // Two parameters can be one buffer, which then lives as long as either.
        let last = self.ahead.last_use.get(&value).copied();
        self.writable.entry(buffer).and_modify(|until| *until = last.max(*until));
    }

    fn buffer(&self, value: Value) -> BufferId {
        self.assigned.get(&value).copied().unwrap_or_else(|| self.assigned[&storage(self.graph, value)])
    }

    fn buffers_of(&self, values: &[Value]) -> Vec<BufferId> {
        values.iter().map(|&value| self.buffer(value)).collect()
    }
}
