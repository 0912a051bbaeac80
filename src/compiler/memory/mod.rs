//! Lays buffers out: temporaries in arenas, by when they are alive, and small constants side by side.
//!
//! Until a result is written, its memory serves as an arena too. In the chain `a = f(x); b = g(a);
//! c = h(b); y = k(c)`, `c` takes the place of `a`, and `b` lies in the memory of `y`.

mod arena;
mod constants;
mod lives;

use std::cmp::Reverse;

use super::schedule::{Buffer, Role, Schedule};
use crate::plan::{ALIGNMENT, Constant, Range, Space};
use crate::target::Target;
use arena::Arena;
use constants::Constants;
use lives::Span;

/// Limits on the results that serve as arenas. A smaller one saves too little, and more take too long to
/// search.
const LEAST_TO_BORROW: u64 = 1 << 16;
const MOST_BORROWED: usize = 32;

pub struct Allocation<'s> {
    pub schedule: &'s Schedule<'s>,
    /// By buffer.
    pub ranges: Vec<Range>,
    pub arenas: Vec<u64>,
    pub constants: Vec<Constant>,
}

pub fn allocate<'s>(schedule: &'s Schedule<'s>, target: &Target) -> Allocation<'s> {
    let spans = lives::spans(schedule);
    let mut constants = Constants::default();
    let place = |(buffer, span): (&Buffer, &Option<_>)| {
        let (space, offset) = match &buffer.role {
            Role::Argument(index) => (Space::Argument(*index as u32), 0),
            Role::Result { index, .. } => (Space::Result(*index as u32), 0),
            Role::Constant(literal, packing) if span.is_some() => constants.place(literal, *packing),
            _ => (Space::Arena(0), 0),
        };
        Range { space, offset, size: buffer.bytes }
    };
    let ranges: Vec<_> = schedule.buffers.iter().zip(&spans).map(place).collect();

    // A small buffer can split the gap that the next large one needs. Keeping them apart costs another arena.
    let [mixed, apart] =
        [false, true].map(|apart| place_temporaries(schedule, &spans, ranges.clone(), target, apart));
    let total = |(_, arenas): &(_, Vec<u64>)| arenas.iter().sum::<u64>();
    let (ranges, arenas) = if total(&apart) < total(&mixed) / 8 * 7 { apart } else { mixed };
    Allocation { schedule, ranges, arenas, constants: constants.finish() }
}

/// Gives the ranges, with the temporaries' filled in, and the arenas' sizes.
fn place_temporaries(
    schedule: &Schedule<'_>,
    spans: &[Option<Span>],
    mut ranges: Vec<Range>,
    target: &Target,
    keeps_small_apart: bool,
) -> (Vec<Range>, Vec<u64>) {
    // At each moment the buffers that start are placed, largest first, and then those that end are freed.
    let mut events = Vec::new();
    for (index, (buffer, span)) in schedule.buffers.iter().zip(spans).enumerate() {
        if let (Role::Temporary, Some((first, last))) = (&buffer.role, span) {
            events.extend(
                [(*first, false), (*last, true)]
                    .map(|(time, ends)| (time, ends, Reverse(buffer.bytes), index)),
            );
        }
    }
    events.sort_unstable();
    let mut arenas = spare_results(schedule, spans);
    let (borrowed, mut homes) = (arenas.len(), vec![0; ranges.len()]);
    for (_, ends, _, index) in events {
        let range = &mut ranges[index];
        let size = range.size.next_multiple_of(ALIGNMENT).max(ALIGNMENT);
        if ends {
            arenas[homes[index]].free(range.offset, size);
            continue;
        }
        let last = spans[index].map_or(0, |(_, last)| last);
        let skipped = if size < LEAST_TO_BORROW { borrowed } else { 0 };
        let is_apart = keeps_small_apart && size < LEAST_TO_BORROW;
        let is_open = |arena: &Arena| last < arena.until && arena.is_for_small == is_apart;
        let mut open = arenas.iter_mut().enumerate().skip(skipped).filter(|(_, arena)| is_open(arena));
        let fit = open.find_map(|(number, arena)| Some((number, arena.take(size)?)));
        (homes[index], range.offset) = fit.unwrap_or_else(|| {
            let space = Space::Arena((arenas.len() - borrowed) as u32);
            let mut arena = Arena::new(space, target.capabilities.max_allocation_bytes, usize::MAX);
            (arena.size, arena.is_for_small) = (size, is_apart);
            arenas.push(arena);
            (arenas.len() - 1, 0)
        });
        range.space = arenas[homes[index]].space;
    }
    (ranges, arenas[borrowed..].iter().map(|arena| arena.size).collect())
}

/// The largest results as arenas, with those that are written soonest first.
fn spare_results(schedule: &Schedule<'_>, spans: &[Option<Span>]) -> Vec<Arena> {
    let as_arena = |(buffer, span): (&Buffer, &Option<Span>)| match buffer.role {
        Role::Result { index, is_spare: true } if buffer.bytes >= LEAST_TO_BORROW => {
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
