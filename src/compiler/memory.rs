//! Lays buffers out: temporaries in arenas, by when they are alive, and small constants side by side.
//!
//! Until a result is written, its memory serves as an arena too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::schedule::{Buffer, Home, Item, Schedule};
use crate::ir::Literal;
use crate::kernels::BufferId;
use crate::plan::{ALIGNMENT, Constant, Range, Space};

/// Borrowing a smaller result saves too little, and searching more of them takes too long.
const LEAST_TO_BORROW: u64 = 1 << 16;
const MOST_BORROWED: usize = 32;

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
            Home::Result { index, .. } => (Space::Result(*index as u32), 0),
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
    let mut arenas = spare_results(schedule, &lives.spans);
    let (borrowed, mut homes) = (arenas.len(), vec![0; ranges.len()]);
    for (_, ends, _, index) in events {
        let range = &mut ranges[index];
        let size = range.size.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        if ends {
            arenas[homes[index]].free(range.offset, size);
            continue;
        }
        let last = lives.spans[index].map_or(0, |(_, last)| last);
        let skipped = if size < LEAST_TO_BORROW { borrowed } else { 0 };
        let mut open = arenas.iter_mut().enumerate().skip(skipped).filter(|(_, arena)| last < arena.until);
        let fit = open.find_map(|(number, arena)| Some((number, arena.take(size)?)));
        (homes[index], range.offset) = fit.unwrap_or_else(|| {
            let space = Space::Arena((arenas.len() - borrowed) as u32);
            arenas.push(Arena { size, ..Arena::new(space, max_allocation, usize::MAX) });
            (arenas.len() - 1, 0)
        });
        range.space = arenas[homes[index]].space;
    }
    let arenas = arenas[borrowed..].iter().map(|arena| arena.size).collect();
    Layout { ranges, arenas, constants: constants.finish() }
}

/// The largest results as arenas, with those that are written soonest first.
fn spare_results(schedule: &Schedule<'_>, spans: &[Option<(usize, usize)>]) -> Vec<Arena> {
    let as_arena = |(buffer, span): (&Buffer, &Option<(usize, usize)>)| match buffer.home {
        Home::Result { index, is_spare: true } if buffer.bytes >= LEAST_TO_BORROW => {
            Some(Arena::new(Space::Result(index as u32), buffer.bytes, (*span)?.0))
        }
        _ => None,
    };
    let mut arenas: Vec<_> = schedule.buffers.iter().zip(spans).filter_map(as_arena).collect();
    arenas.sort_by_key(|arena| Reverse(arena.limit));
    arenas.truncate(MOST_BORROWED);
    arenas.sort_by_key(|arena| arena.until);
    arenas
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

struct Arena {
    space: Space,
    size: u64,
    limit: u64,
    /// The moment from which its memory is needed for something else.
    until: usize,
    /// The gaps, as offset to size and as (size, offset).
    gaps: BTreeMap<u64, u64>,
    gaps_by_size: BTreeSet<(u64, u64)>,
}

impl Arena {
    fn new(space: Space, limit: u64, until: usize) -> Self {
        Self { space, size: 0, limit, until, gaps: BTreeMap::new(), gaps_by_size: BTreeSet::new() }
    }

    /// Takes the smallest gap that fits, or else grows.
    fn take(&mut self, size: u64) -> Option<u64> {
        let at_end = self
            .gaps
            .last_key_value()
            .map(|(&offset, &gap)| (gap, offset))
            .filter(|(gap, offset)| offset + gap == self.size);
        let (gap, offset) =
            self.gaps_by_size.range((size, 0)..).next().copied().or(at_end).unwrap_or((0, self.size));
        if offset + size > self.limit {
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
