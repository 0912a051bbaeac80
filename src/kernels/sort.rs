//! Sorts blocks of rows, each within a workgroup. A short row is one block.
//!
//! For a block of 1,024, each thread sorts 8 neighbours in registers. Seven merges follow, from one half of
//! shared memory to the other. Only the operands that the comparator reads take part, with each element's
//! first column. The other operands are fetched from that column at the end.

use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt::{self, Display, Formatter};

use super::emitter::Emitter;
use super::merge::{Tile, choose};
use crate::index::Index;
use crate::ir::{Element, Graph, Node, Op, TensorType};
use crate::spirv::{Scalar, Shared, Value};

/// A slot is left empty after this many, so that threads whose tiles are a power of two apart use all banks.
const BANKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// How many neighbours a thread sorts in registers: a power of two, or the whole block.
    pub run: usize,
    /// How many elements a thread makes in a merge: the run, or twice that.
    pub tile: usize,
    /// How many blocks a workgroup takes. Without it a run is the whole block, and nothing is merged.
    pub blocks: Option<usize>,
    /// Whether shared memory has an empty slot after every [`BANKS`].
    pub is_padded: bool,
}

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "sort x{}", self.run)?;
        self.blocks.iter().try_for_each(|blocks| write!(f, ", {blocks} blocks in shared memory"))
    }
}

/// What a sort moves about: its keys, and the column unless every operand is a key.
pub struct Record {
    keys: Vec<usize>,
    elements: Vec<Element>,
}

impl Record {
    pub fn of(comparator: &Graph, types: &[TensorType]) -> Self {
        let readers = comparator.reader_counts();
        let is_key = |operand: &usize| {
            comparator.nodes().any(|(id, node)| {
                matches!(node.op, Op::Parameter(number) if number / 2 == *operand) && readers[id.index()] > 0
            })
        };
        let keys: Vec<_> = (0..types.len()).filter(is_key).collect();
        let column = (keys.len() < types.len()).then_some(Element::U32);
        Self { elements: keys.iter().map(|&key| types[key].element).chain(column).collect(), keys }
    }

    /// The shared memory that sorting this many takes.
    pub fn shared_bytes(&self, count: usize, is_padded: bool) -> usize {
        2 * slots(count, is_padded)
            * self.elements.iter().map(|element| element.bytes().max(4)).sum::<usize>()
    }
}

fn slots(count: usize, is_padded: bool) -> usize {
    count + if is_padded { count / BANKS } else { 0 }
}

pub(super) fn emit(emitter: &Emitter<'_, '_>, config: &Config) {
    let node = emitter.group.root_node();
    let &Op::SortBlocks { length, block, ref comparator } = &node.op else {
        unreachable!("{node} has no blocks")
    };
    let sort =
        &Sort { emitter, node, comparator, record: Record::of(comparator, &node.types), length, block };
    let all_blocks = emitter.group.output_count() / length * length.div_ceil(block);
    let Some(blocks) = config.blocks else {
        return emitter.threads(all_blocks, |number| {
            let first = emitter.indices.constant(0);
            for (place, record) in sort.sorted_run(number, first, block).chunks(1).enumerate() {
                sort.store(number, first + place, record);
            }
        });
    };
    let pitch = block.next_multiple_of(config.tile);
    let half = slots(blocks * pitch, config.is_padded) as u32;
    let arrays: Vec<_> = sort.record.elements.iter().map(|&it| emitter.code.shared(it, 2 * half)).collect();
    emitter.workgroups(all_blocks.div_ceil(blocks), |number| {
        let first = number * blocks;
        Workgroup { sort, config, arrays, pitch, half, blocks, first, all_blocks }.run();
    });
}

struct Sort<'a, 't, 'c> {
    emitter: &'a Emitter<'t, 'c>,
    node: &'a Node,
    comparator: &'a Graph,
    record: Record,
    length: usize,
    block: usize,
}

impl<'t, 'c> Sort<'_, 't, 'c> {
    /// The position of a block's row, and the block's first column.
    fn locate(&self, block: Index<'t>) -> (Index<'t>, Index<'t>) {
        let (row, in_row) = block.divide(self.length.div_ceil(self.block));
        (row * self.length, in_row * self.block)
    }

    /// The comparator's arguments for two records.
    fn arguments(&self, a: &[Scalar<'c>], b: &[Scalar<'c>]) -> Vec<Scalar<'c>> {
        let unread = |ty: &TensorType| [self.emitter.code.constant(ty.element, 0); 2];
        let mut pairs: Vec<_> = self.node.types.iter().map(unread).collect();
        self.record.keys.iter().enumerate().for_each(|(part, &key)| pairs[key] = [a[part], b[part]]);
        pairs.into_flattened()
    }

    fn precedes(&self, a: &[Scalar<'c>], b: &[Scalar<'c>]) -> Value<'c> {
        self.emitter.call(self.comparator, &self.arguments(a, b))[0].value()
    }

    /// As [`Self::precedes`], with the result of each of the comparator's steps. `known` may give a step, from its
    /// number and from which of the two records it depends on.
    fn compare_by_steps(
        &self,
        [a, b]: [&[Scalar<'c>]; 2],
        known: impl Fn(usize, [bool; 2]) -> Option<Scalar<'c>>,
    ) -> (Value<'c>, Vec<Scalar<'c>>) {
        let sides = [[true, false], [false, true]].into_iter().cycle();
        let arguments: Vec<_> = self.arguments(a, b).into_iter().zip(sides).collect();
        let steps = RefCell::new(Vec::new());
        let constant = |element, bits| (self.emitter.code.constant(element, bits), [false; 2]);
        let Ok(results) = self.comparator.evaluate(&arguments, constant, |op, operands| {
            let sides = [0, 1].map(|side| operands.iter().any(|operand| operand.1[side]));
            let scalars: Vec<_> = operands.iter().map(|operand| operand.0).collect();
            let step = known(steps.borrow().len(), sides).unwrap_or_else(|| Scalar::apply(op, &scalars));
            steps.borrow_mut().push(step);
            Ok::<_, Infallible>((step, sides))
        });
        (results[0].0.value(), steps.into_inner())
    }

    /// Only neighbours change places, which keeps equal elements in order and loses none, whatever the comparator.
    /// What that computes from one record alone, such as a canonical float, is computed once and moves with it.
    fn sorted_run(&self, block: Index<'t>, first: Index<'t>, count: usize) -> Vec<Vec<Scalar<'c>>> {
        let (emitter, (row, start)) = (self.emitter, self.locate(block));
        let parts = self.record.elements.len();
        let load = |place: usize| {
            let (column, exists) = (start + first + place).confine(self.length);
            let keys =
                self.record.keys.iter().map(|&key| emitter.element(self.node.operands[key], row + column));
            let record = keys.chain([Scalar::from_value(Element::U32, emitter.number(column))]);
            (record.take(parts).collect::<Vec<_>>(), emitter.all_hold(exists))
        };
        let (mut records, exists): (Vec<_>, Vec<_>) = (0..count).map(load).unzip();
        for record in &mut records {
            let (_, steps) = self.compare_by_steps([&record[..]; 2], |_, _| None);
            record.extend(steps);
        }
        for right in (0..count).flat_map(|round| (1 + round % 2..count).step_by(2)) {
            let (a, b) = (&records[right - 1], &records[right]);
            let carried = |step: usize, sides: [bool; 2]| match sides {
                [true, false] => Some(b[parts + step]),
                [false, true] => Some(a[parts + step]),
                _ => None,
            };
            let swaps = exists[right] & self.compare_by_steps([b, a], carried).0;
            (records[right - 1], records[right]) = (choose(swaps, b, a), choose(swaps, a, b));
        }
        records.iter_mut().for_each(|record| record.truncate(parts));
        records
    }

    /// Stores neighbours in a block, all of which exist or none.
    fn store(&self, block: Index<'t>, first: Index<'t>, records: &[Vec<Scalar<'c>>]) {
        let (emitter, (row, start)) = (self.emitter, self.locate(block));
        let (column, exists) = (start + first).confine(self.length);
        let positions: Vec<_> = (0..records.len()).map(|place| row + column + place).collect();
        emitter.when(emitter.all_hold(exists), || {
            for (output, &operand) in self.node.operands.iter().enumerate() {
                let scalar = |record: &Vec<Scalar<'c>>| match self.record.keys.binary_search(&output) {
                    Ok(part) => record[part],
                    Err(_) => {
                        let column = record[record.len() - 1].clamp_index(self.length as u32 - 1);
                        emitter.element(operand, row + emitter.index(column, self.length))
                    }
                };
                emitter.store(output, &positions, &records.iter().map(scalar).collect::<Vec<_>>());
            }
        });
    }
}

struct Workgroup<'a, 't, 'c> {
    sort: &'a Sort<'a, 't, 'c>,
    config: &'a Config,
    /// One for each part of a record. The blocks are `pitch` apart, in each of two halves.
    arrays: Vec<Shared<'c>>,
    pitch: usize,
    half: u32,
    /// How many blocks it has, the number of the first, and how many all workgroups have.
    blocks: usize,
    first: Index<'t>,
    all_blocks: usize,
}

impl<'t, 'c> Workgroup<'_, 't, 'c> {
    fn run(&self) {
        let (sort, emitter, run) = (self.sort, self.sort.emitter, self.config.run);
        self.for_each(run, |block, start, first| {
            for (place, record) in sort.sorted_run(block, first, run).iter().enumerate() {
                self.store(emitter.code.u32(0), emitter.number(start + first + place), record);
            }
        });
        emitter.code.barrier();
        let rounds = sort.block.div_ceil(run).next_power_of_two().ilog2();
        emitter.repeat(rounds as usize, |round| {
            self.merge(emitter.number(round));
            emitter.code.barrier();
        });
        let vector = if (sort.length | sort.block).is_multiple_of(4) { 4 } else { 1 };
        self.for_each(vector, |block, start, first| {
            let load = |place| self.load(emitter.code.u32(rounds), emitter.number(start + first + place));
            sort.store(block, first, &(0..vector).map(load).collect::<Vec<_>>());
        });
        emitter.release_shared_memory();
    }

    fn merge(&self, round: Value<'c>) {
        let (sort, emitter, code) = (self.sort, self.sort.emitter, self.sort.emitter.code);
        let (size, width) = (self.config.tile, code.u32(self.config.run as u32) << round);
        self.for_each(size, |block, start, first| {
            let end = match sort.length % sort.block {
                0 => code.u32(sort.block as u32),
                _ => (code.u32(sort.length as u32) - emitter.number(sort.locate(block).1))
                    .min(sort.block as u32),
            };
            let (start, first) = (emitter.number(start), emitter.number(first));
            let has_elements =
                if sort.length.is_multiple_of(sort.block) { code.bool(true) } else { first.lt(end) };
            emitter.when(has_elements, || {
                Tile { first, size, width, end, longest: sort.block }.merge(
                    emitter,
                    |a, b| sort.precedes(a, b),
                    |place| self.load(round, start + place),
                    |step, record| self.store(round + 1, start + first + emitter.number(step), record),
                )
            });
        });
    }

    /// Shares out the blocks in pieces of this size. Gives the block, its start in shared memory, and the piece's
    /// place in it.
    fn for_each(&self, size: usize, body: impl FnOnce(Index<'t>, Index<'t>, Index<'t>)) {
        let (emitter, pieces) = (self.sort.emitter, self.sort.block.div_ceil(size));
        emitter.share_out(self.blocks * pieces, |item| {
            let (own, piece) = item.divide(pieces);
            let (block, exists) = (self.first + own).confine(self.all_blocks);
            emitter.when(emitter.all_hold(exists), || body(block, own * self.pitch, piece * size));
        });
    }

    /// Where an element is at the start of a round.
    fn slot(&self, round: Value<'c>, place: Value<'c>) -> Value<'c> {
        (round & 1) * self.half + if self.config.is_padded { place + place / BANKS as u32 } else { place }
    }

    fn load(&self, round: Value<'c>, place: Value<'c>) -> Vec<Scalar<'c>> {
        self.arrays.iter().map(|array| array.load(self.slot(round, place))).collect()
    }

    fn store(&self, round: Value<'c>, place: Value<'c>, record: &[Scalar<'c>]) {
        self.arrays.iter().zip(record).for_each(|(array, &part)| array.store(self.slot(round, place), part));
    }
}
