//! Puts a barrier before each step that conflicts with one since the last barrier, and nowhere else.
//!
//! `a = f(x); b = g(x); c = h(a, b)` gets one, before `h`. So a GPU may overlap `f` and `g`.

use std::collections::BTreeMap;

use crate::plan::{Range, Space, Step};

pub fn with_barriers(steps: Vec<Step>) -> Vec<Step> {
    let (mut read, mut written) = (Coverage::default(), Coverage::default());
    let mut ordered = Vec::with_capacity(2 * steps.len());
    for mut step in steps {
        step.blocks_mut().into_iter().for_each(|block| *block = with_barriers(std::mem::take(block)));
        let bindings = step.accesses().unwrap_or_default();
        let conflicts = bindings.iter().any(|binding| {
            written.overlaps(binding.range) || (binding.written && read.overlaps(binding.range))
        });
        if conflicts {
            ordered.push(Step::Barrier);
        }
        // The other kinds of step are barriers themselves.
        if conflicts || !matches!(step, Step::Dispatch(_) | Step::Copy { .. }) {
            (read, written) = Default::default();
        }
        bindings
            .iter()
            .for_each(|binding| if binding.written { &mut written } else { &mut read }.add(binding.range));
        ordered.push(step);
    }
    ordered
}

/// The ends of ranges by their starts. No two of them overlap.
#[derive(Default)]
struct Coverage(BTreeMap<(Space, u64), u64>);

impl Coverage {
    fn overlaps(&self, range: Range) -> bool {
        self.last_overlap(range.space, range.offset, range.offset + range.size).is_some()
    }

    fn add(&mut self, Range { space, offset, size }: Range) {
        let (mut start, mut end) = (offset, offset + size);
        while let Some((other_start, other_end)) = self.last_overlap(space, start, end) {
            self.0.remove(&(space, other_start));
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.0.insert((space, start), end);
    }

    fn last_overlap(&self, space: Space, start: u64, end: u64) -> Option<(u64, u64)> {
        let (&(_, other_start), &other_end) = self.0.range((space, 0)..(space, end)).next_back()?;
        (other_end > start).then_some((other_start, other_end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_a_part_does_not_hide_that_the_whole_was_read() {
        let range = |space, offset, size| Range { space, offset, size };
        let read = |offset, size, result| Step::Copy {
            from: range(Space::Arena(0), offset, size),
            to: range(Space::Result(result), 0, size),
        };
        let write = Step::Copy { from: range(Space::Argument(0), 0, 16), to: range(Space::Arena(0), 64, 16) };
        for offset in [0, 16] {
            let steps = with_barriers(vec![read(0, 128, 0), read(offset, 16, 1), write.clone()]);
            assert_eq!(steps.iter().position(|step| *step == Step::Barrier), Some(2));
        }
    }
}
