//! Free things kept for reuse: the newest of a kind is handed out first, and the oldest of all goes first.

use std::collections::BTreeMap;

pub struct Pool<K, T> {
    by_kind: BTreeMap<(K, u64), T>,
    by_age: BTreeMap<u64, K>,
    clock: u64,
}

impl<K: Copy + Ord, T> Pool<K, T> {
    pub fn new() -> Self {
        Self { by_kind: BTreeMap::new(), by_age: BTreeMap::new(), clock: 0 }
    }

    pub fn count(&self) -> usize {
        self.by_age.len()
    }

    pub fn put(&mut self, kind: K, item: T) {
        self.clock += 1;
        self.by_kind.insert((kind, self.clock), item);
        self.by_age.insert(self.clock, kind);
    }

    pub fn has(&self, kind: K) -> bool {
        self.by_kind.range((kind, 0)..=(kind, u64::MAX)).next().is_some()
    }

    pub fn take(&mut self, kind: K) -> Option<T> {
        let (&(_, time), _) = self.by_kind.range((kind, 0)..=(kind, u64::MAX)).next_back()?;
        self.by_age.remove(&time);
        self.by_kind.remove(&(kind, time))
    }

    pub fn take_oldest(&mut self) -> Option<T> {
        let (time, kind) = self.by_age.pop_first()?;
        self.by_kind.remove(&(kind, time))
    }
}
