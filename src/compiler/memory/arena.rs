//! One piece of memory that temporaries take turns in, by best fit.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::Space;

pub struct Arena {
    pub space: Space,
    pub size: u64,
    pub limit: u64,
    /// The moment from which its memory is needed for something else.
    pub until: usize,
    pub is_for_small: bool,
    /// The gaps, as offset to size and as (size, offset).
    gaps: BTreeMap<u64, u64>,
    gaps_by_size: BTreeSet<(u64, u64)>,
}

impl Arena {
    pub fn new(space: Space, limit: u64, until: usize) -> Self {
        Self {
            space,
            size: 0,
            limit,
            until,
            is_for_small: false,
            gaps: BTreeMap::new(),
            gaps_by_size: BTreeSet::new(),
        }
    }

    /// Takes the smallest gap that fits, or else grows.
    pub fn take(&mut self, size: u64) -> Option<u64> {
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

    pub fn free(&mut self, mut offset: u64, mut size: u64) {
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
