//! One loop or branch with all that is nested in it, as a row of gated dispatches.
//!
//! The steps are cut into basic blocks, and the dispatches of a block that have equal workgroup counts share
//! a gate. A decision opens just the blocks that lead from it to the next decision, and closes those that led
//! to it. So the row may be run too often, and an inner loop that needs more trips than the row holds goes on
//! in the next pass, with all around it closed:
//!
//! ```text
//! while p { a; while q { b }; c }   =>   p?; batches { a; q?; repeat 4 { b; q? }; c; p? }
//! ```
//!
//! A decision may close its own gate, which the device has read by the time that any workgroup runs.

use std::collections::BTreeSet;

use super::Kernels;
use crate::error::{Result, error};
use crate::kernels::decision::{Decision, Gate};
use crate::plan::{Binding, Dispatch, GATE_BYTES, Range, Step};
use crate::target::Target;

/// The most copies in one kernel, each of which is a branch of it.
const MOST_COPIES: usize = 16;

type BlockId = usize;
/// What comes before the region's first decision, and has no gates.
const ENTRY: BlockId = 0;

pub struct Region<'a> {
    /// The memory of its gates so far.
    memory: Range,
    /// The block and the workgroups of each gate.
    gates: Vec<(BlockId, [u32; 3])>,
    /// For each block, those that may follow it with no decision between.
    successors: Vec<Vec<BlockId>>,
    forks: Vec<Fork>,
    /// The block that is being written, and its steps that are not in the row yet.
    block: BlockId,
    pending: Vec<Step>,
    /// About how many dispatches an inner loop gets in each pass.
    inner_loop_dispatches: usize,
    kernels: &'a mut dyn Kernels,
}

enum Entry {
    Step(Step),
    /// With an index into [`Region::forks`].
    Fork(usize),
    Repeat(u64, Vec<Entry>),
}

/// The decision at the end of a block.
struct Fork {
    block: BlockId,
    value: Range,
    /// The dispatch that computes the value, if that can decide too.
    writer: Option<Dispatch>,
    gate: Option<Range>,
    /// The block that each outcome leads to.
    targets: Vec<BlockId>,
}

impl<'a> Region<'a> {
    /// Gives the steps that replace `before` and `root`, and the memory of their gates, which begins at `start`.
    /// A loop's first condition is in `before` already.
    pub fn gate(
        before: Vec<Step>,
        root: &Step,
        start: Range,
        target: &Target,
        kernels: &'a mut dyn Kernels,
    ) -> Result<(Vec<Step>, Range)> {
        let (gates, forks) = Default::default();
        let successors = vec![Vec::new()];
        let mut region = Self {
            memory: start,
            gates,
            successors,
            forks,
            block: ENTRY,
            pending: before,
            inner_loop_dispatches: target.skips_per_read_back() as usize / 2,
            kernels,
        };
        let mut row = Vec::new();
        let Step::While { condition, predicate, body } = root else {
            region.step(root, &mut row)?;
            return Ok((region.finish(row, None)?, region.memory));
        };
        // It belongs to no block of the body, so only the loop's own decisions close it.
        let flag = region.new_block();
        let running = region.gate_of(flag, [1; 3]);
        let trip = region.trips(condition, *predicate, body, &mut row)?;
        let running_in = (flag, region.forks[0].targets[1]);
        let mut steps = region.finish(row, Some(running_in))?;
        let body = region.finish(trip, Some(running_in))?;
        steps.push(Step::Batches { running, body });
        Ok((steps, region.memory))
    }

    fn steps(&mut self, steps: &[Step], row: &mut Vec<Entry>) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step, row))
    }

    fn step(&mut self, step: &Step, row: &mut Vec<Entry>) -> Result<()> {
        match step {
            Step::Case { index, branches } => {
                let targets: Vec<_> = branches.iter().map(|_| self.new_block()).collect();
                let join = self.new_block();
                self.fork(Range { size: 4, ..*index }, &targets, row)?;
                for (branch, target) in branches.iter().zip(targets) {
                    self.block = target;
                    self.steps(branch, row)?;
                    self.leave_for(&[join], row)?;
                }
            }
            Step::Repeat { count, body } => {
                let (head, exit, mut trip) = (self.new_block(), self.new_block(), Vec::new());
                if *count > 0 {
                    self.leave_for(&[head], row)?;
                    self.steps(body, &mut trip)?;
                    self.leave_for(&[exit, head], &mut trip)?;
                    row.push(Entry::Repeat(*count, trip));
                }
            }
            Step::While { condition, predicate, body } => {
                self.steps(condition, row)?;
                let trip = self.trips(condition, *predicate, body, row)?;
                let count =
                    if step.is_persistent_loop() { 1 } else { self.inner_loop_dispatches / length(&trip) };
                row.push(Entry::Repeat(count.max(1) as u64, trip));
            }
            _ => self.pending.push(step.clone()),
        }
        Ok(())
    }

    /// Decides on a loop's first trip, and gives the row of one trip, which ends in the decision on the next.
    fn trips(
        &mut self,
        condition: &[Step],
        predicate: Range,
        body: &[Step],
        row: &mut Vec<Entry>,
    ) -> Result<Vec<Entry>> {
        let (targets, predicate) = ([self.new_block(), self.new_block()], Range { size: 1, ..predicate });
        self.fork(predicate, &targets, row)?;
        let mut trip = Vec::new();
        self.block = targets[1];
        self.steps(body, &mut trip)?;
        self.steps(condition, &mut trip)?;
        self.fork(predicate, &targets, &mut trip)?;
        self.block = targets[0];
        Ok(trip)
    }

    fn new_block(&mut self) -> BlockId {
        self.successors.push(Vec::new());
        self.successors.len() - 1
    }

    /// Ends the block with no decision, and goes on in the first of its successors.
    fn leave_for(&mut self, successors: &[BlockId], row: &mut Vec<Entry>) -> Result<()> {
        self.flush(row)?;
        self.successors[self.block] = successors.to_vec();
        self.block = successors[0];
        Ok(())
    }

    fn fork(&mut self, value: Range, targets: &[BlockId], row: &mut Vec<Entry>) -> Result<()> {
        let writer = self.take_writer(value)?;
        self.flush(row)?;
        let gate = self.own_gate(writer.as_ref().map_or([1; 3], |writer| writer.workgroups));
        row.push(Entry::Fork(self.forks.len()));
        self.forks.push(Fork { block: self.block, value, writer, gate, targets: targets.to_vec() });
        Ok(())
    }

    /// The pending dispatch that computes the value, if it can be the block's last and can decide.
    fn take_writer(&mut self, value: Range) -> Result<Option<Dispatch>> {
        let read = [Binding { range: value, written: false }];
        let Some(place) = self.pending.iter().rposition(|step| conflicts(step, &read)) else {
            return Ok(None);
        };
        let Step::Dispatch(writer) = &self.pending[place] else { return Ok(None) };
        if self.pending[place + 1..].iter().any(|later| conflicts(later, &writer.bindings)) {
            return Ok(None);
        }
        let (trial, writer) = (Decision { outcomes: 2, gates: Vec::new() }, writer.clone());
        let decides = self.kernels.also_deciding(&writer, value, &trial, self.memory)?.is_some();
        Ok(decides.then(|| {
            self.pending.remove(place);
            writer
        }))
    }

    /// Moves the pending steps into the row.
    fn flush(&mut self, row: &mut Vec<Entry>) -> Result<()> {
        let mut steps = std::mem::take(&mut self.pending).into_iter().peekable();
        if self.block == ENTRY {
            row.extend(steps.map(Entry::Step));
            return Ok(());
        }
        while let Some(step) = steps.next() {
            let mut dispatch = match step {
                Step::Dispatch(dispatch) => dispatch,
                Step::Copy { from, to } => {
                    let mut copies = vec![(from, to)];
                    while let Some(Step::Copy { from, to }) = steps.next_if(|next| can_join(&copies, next)) {
                        copies.push((from, to));
                    }
                    self.kernels.copying(&copies)?
                }
                _ => return Err(error!(Internal, "a step that needs the host cannot be gated")),
            };
            dispatch.gate = self.own_gate(dispatch.workgroups);
            row.push(Entry::Step(Step::Dispatch(dispatch)));
        }
        Ok(())
    }

    fn own_gate(&mut self, workgroups: [u32; 3]) -> Option<Range> {
        (self.block != ENTRY).then(|| self.gate_of(self.block, workgroups))
    }

    fn gate_of(&mut self, block: BlockId, workgroups: [u32; 3]) -> Range {
        let number = self.gates.iter().position(|&gate| gate == (block, workgroups)).unwrap_or_else(|| {
            self.gates.push((block, workgroups));
            self.memory.size += GATE_BYTES;
            self.gates.len() - 1
        });
        Range { offset: self.memory.offset + number as u64 * GATE_BYTES, size: GATE_BYTES, ..self.memory }
    }

    /// `running` is the block of the outermost loop's flag, and the first block of that loop's body.
    fn finish(&mut self, row: Vec<Entry>, running: Option<(BlockId, BlockId)>) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for entry in row {
            match entry {
                Entry::Step(step) => steps.push(step),
                Entry::Repeat(count, trip) => {
                    steps.push(Step::Repeat { count, body: self.finish(trip, running)? })
                }
                Entry::Fork(number) => steps.extend(self.decide(number, running)?.map(Step::Dispatch)),
            }
        }
        Ok(steps)
    }

    /// The fork's dispatch, if it has anything to do.
    fn decide(&mut self, number: usize, running: Option<(BlockId, BlockId)>) -> Result<Option<Dispatch>> {
        let fork = &self.forks[number];
        let decision = self.decision(fork, running);
        let dispatch = match &fork.writer {
            writer if decision.gates.is_empty() => writer.clone(),
            Some(writer) => {
                let deciding = self.kernels.also_deciding(writer, fork.value, &decision, self.memory)?;
                Some(deciding.ok_or_else(|| error!(Internal, "{} cannot decide", writer.label))?)
            }
            None => Some(self.kernels.only_deciding(fork.value, &decision, self.memory)?),
        };
        Ok(dispatch.map(|dispatch| Dispatch { gate: fork.gate, ..dispatch }))
    }

    fn decision(&self, fork: &Fork, running: Option<(BlockId, BlockId)>) -> Decision {
        let mut opened: Vec<_> = fork.targets.iter().map(|&target| self.reach(target)).collect();
        if let Some((flag, _)) = running.filter(|&(_, body)| fork.targets.get(1) == Some(&body)) {
            opened[1].insert(flag);
        }
        let paths = self.forks.iter().flat_map(|fork| &fork.targets).map(|&target| self.reach(target));
        let was_open: BTreeSet<_> = paths.filter(|path| path.contains(&fork.block)).flatten().collect();
        let gates = (0..).zip(&self.gates).filter_map(|(number, &(block, workgroups))| {
            let outcomes = (0..).zip(&opened).filter(|(_, blocks)| blocks.contains(&block));
            let opened_by: Vec<_> = outcomes.map(|(outcome, _)| outcome).collect();
            // Until the first decision, the gates hold anything.
            let changes = fork.block == ENTRY || was_open.contains(&block) || !opened_by.is_empty();
            changes.then_some(Gate { number, workgroups, opened_by })
        });
        Decision { outcomes: opened.len(), gates: gates.collect() }
    }

    /// The blocks from this one up to the next decisions.
    fn reach(&self, start: BlockId) -> BTreeSet<BlockId> {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(block) = waiting.pop() {
            if reached.insert(block) {
                waiting.extend(&self.successors[block]);
            }
        }
        reached
    }
}

fn length(row: &[Entry]) -> usize {
    let of = |entry: &Entry| {
        if let Entry::Repeat(count, trip) = entry { *count as usize * length(trip) } else { 1 }
    };
    row.iter().map(of).sum()
}

fn can_join(copies: &[(Range, Range)], next: &Step) -> bool {
    let is_apart = |&(from, to): &(Range, Range)| {
        !conflicts(next, &[Binding { range: from, written: false }, Binding { range: to, written: true }])
    };
    matches!(next, Step::Copy { .. }) && copies.len() < MOST_COPIES && copies.iter().all(is_apart)
}

fn conflicts(step: &Step, others: &[Binding]) -> bool {
    let conflict =
        |own: &Binding, other: &Binding| (own.written || other.written) && own.range.overlaps(other.range);
    step.accesses().is_none_or(|own| own.iter().any(|own| others.iter().any(|other| conflict(own, other))))
}
