//! Lays buffers out: temporaries in arenas, by when they are alive, and small constants side by side.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::schedule::{Buffer, Home, Item, Schedule};
use crate::ir::Literal;
use crate::kernels::BufferId;
use crate::plan::{ALIGNMENT, Constant, Range, Space};

pub struct Layout {
    /// By buffer.
    pub ranges: Vec<Range>,
    pub arenas: Vec<u64>,
    pub constants: Vec<Constant>,
}

pub fn lay_out(schedule: &Schedule<'_>, max_allocation: u64) -> Layout {
    let mut lives = Lives { spans: vec![None; schedule.buffers.len()], clock: 0 };
    lives.visit(&schedule.items);
    let mut constants = Constants::default();
    let place = |(buffer, span): (&Buffer, &Option<_>)| {
        let (space, offset) = match &buffer.home {
            Home::Argument(index) => (Space::Argument(*index as u32), 0),
            Home::Result(index) => (Space::Result(*index as u32), 0),
            Home::Constant(literal) if span.is_some() => constants.place(literal),
            _ => (Space::Arena(0), 0),
        };
        Range { space, offset, size: buffer.bytes }
    };
    let mut ranges: Vec<_> = schedule.buffers.iter().zip(&lives.spans).map(place).collect();

    // At each moment the buffers that start are placed, largest first, and then those that end are freed.
    let mut events = Vec::new();
    for (index, (buffer, span)) in schedule.buffers.iter().zip(&lives.spans).enumerate() {
        if let (Home::Temporary, Some((first, last))) = (&buffer.home, span) {
            events.extend(
                [(*first, false), (*last, true)]
                    .map(|(time, ends)| (time, ends, u64::MAX - buffer.bytes, index)),
            );
        }
    }
    events.sort_unstable();
    let mut arenas: Vec<Arena> = Vec::new();
    for (_, ends, _, index) in events {
        let range = &mut ranges[index];
        let size = range.size.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        if let (true, Space::Arena(number)) = (ends, range.space) {
            arenas[number as usize].free(range.offset, size);
            continue;
        }
        let fit = arenas
            .iter_mut()
            .enumerate()
            .find_map(|(number, arena)| Some((number, arena.take(size, max_allocation)?)));
        let (number, offset) = fit.unwrap_or_else(|| {
            arenas.push(Arena { size, ..Arena::default() });
            (arenas.len() - 1, 0)
        });
        (range.space, range.offset) = (Space::Arena(number as u32), offset);
    }
    Layout { ranges, arenas: arenas.iter().map(|arena| arena.size).collect(), constants: constants.finish() }
}

/// The first and the last moment at which each buffer is used.
struct Lives {
    spans: Vec<Option<(usize, usize)>>,
    clock: usize,
}

impl Lives {
    /// Gives the buffers that the items use.
    fn visit(&mut self, items: &[Item<'_>]) -> Vec<BufferId> {
        let mut all = Vec::new();
        for item in items {
            self.clock += 1;
            let start = self.clock;
            let used = match item {
                Item::Kernel(task, _) => {
                    task.inputs.values().copied().chain(task.outputs.iter().map(|output| output.1)).collect()
                }
                Item::Copy { from, to } => vec![*from, *to],
                Item::Send { data, .. } | Item::Receive { data, .. } => vec![*data],
                Item::Case { index, branches } => {
                    self.touch(*index);
                    all.push(*index);
                    all.extend(branches.iter().flat_map(|branch| self.visit(branch)));
                    Vec::new()
                }
                Item::Loop { condition, predicate, body, .. } => {
                    let mut inside = self.visit(condition);
                    self.touch(*predicate);
                    inside.extend(self.visit(body));
                    // What comes from before the loop is needed again on the next trip.
                    inside.retain(|buffer| self.spans[buffer.0].is_some_and(|(first, _)| first < start));
                    // A kernel that runs the whole loop leaves the predicate to be read after it.
                    inside.push(*predicate);
                    inside
                }
            };
            used.iter().for_each(|&buffer| self.touch(buffer));
            all.extend(used);
        }
        all
    }

    fn touch(&mut self, buffer: BufferId) {
        self.spans[buffer.0].get_or_insert((self.clock, self.clock)).1 = self.clock;
    }
}

#[derive(Default)]
struct Arena {
    size: u64,
    /// The gaps, as offset to size and as (size, offset).
    gaps: BTreeMap<u64, u64>,
    gaps_by_size: BTreeSet<(u64, u64)>,
}

impl Arena {
    /// Takes the smallest gap that fits, or else grows up to `limit`.
    fn take(&mut self, size: u64, limit: u64) -> Option<u64> {
        let at_end = self
            .gaps
            .last_key_value()
            .map(|(&offset, &gap)| (gap, offset))
            .filter(|(gap, offset)| offset + gap == self.size);
        let (gap, offset) =
            self.gaps_by_size.range((size, 0)..).next().copied().or(at_end).unwrap_or((0, self.size));
        if offset + size > limit {
            return None;
        }
        self.remove_gap(offset, gap);
        self.size = self.size.max(offset + size);
        if gap > size {
            self.free(offset + size, gap - size);
        }
        Some(offset)
    }

    fn free(&mut self, mut offset: u64, mut size: u64) {
        let before = self.gaps.range(..offset).next_back().filter(|(start, gap)| *start + *gap == offset);
        let neighbours = [before, self.gaps.get_key_value(&(offset + size))]
            .map(|gap| gap.map(|(&start, &gap)| (start, gap)));
        for (start, gap) in neighbours.into_iter().flatten() {
            self.remove_gap(start, gap);
            (offset, size) = (offset.min(start), size + gap);
        }
        self.gaps.insert(offset, size);
        self.gaps_by_size.insert((size, offset));
    }

    fn remove_gap(&mut self, offset: u64, size: u64) {
        self.gaps.remove(&offset);
        self.gaps_by_size.remove(&(size, offset));
    }
}

#[derive(Default)]
struct Constants {
    separate: Vec<Constant>,
    /// The small ones, and the number of the constant that they will be.
    packed: Option<(usize, Vec<u8>)>,
    placed: FxHashMap<crate::ir::Digest, (Space, u64)>,
}

impl Constants {
    fn place(&mut self, literal: &Literal) -> (Space, u64) {
        *self.placed.entry(*literal.digest()).or_insert_with(|| {
            let size = literal.bytes().len() as u64;
            if Constant::is_external(literal) {
                self.separate.push(Constant::External { digest: *literal.digest(), size });
                return (Space::Constant(self.separate.len() as u32 - 1), 0);
            }
            let (number, bytes) = self.packed.get_or_insert_with(|| {
                self.separate.push(Constant::Packed(bytes::Bytes::new()));
                (self.separate.len() - 1, Vec::new())
            });
            let offset = bytes.len();
            bytes.extend_from_slice(literal.bytes());
            bytes.resize(offset + size.max(1).next_multiple_of(ALIGNMENT) as usize, 0);
            (Space::Constant(*number as u32), offset as u64)
        })
    }

    fn finish(mut self) -> Vec<Constant> {
        if let Some((number, bytes)) = self.packed {
            self.separate[number] = Constant::Packed(bytes.into());
        }
        self.separate
    }
}
