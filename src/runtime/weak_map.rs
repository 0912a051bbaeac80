//! Finds values that are still in use somewhere, without keeping them alive.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub struct WeakMap<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    map: FxHashMap<K, Weak<V>>,
    /// Dead entries are swept when the map has doubled, which costs a constant for each insertion.
    live_at_last_sweep: usize,
}

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { map: FxHashMap::default(), live_at_last_sweep: 0 }))
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().map.get(key)?.upgrade()
    }

    /// Returns the value that is there already, if another thread was first.
    pub fn insert(&self, key: K, value: Arc<V>) -> Arc<V> {
        let Entries { map, live_at_last_sweep } = &mut *self.0.lock();
        if let Some(earlier) = map.get(&key).and_then(Weak::upgrade) {
            return earlier;
        }
        if map.len() > 2 * *live_at_last_sweep {
            map.retain(|_, value| value.strong_count() > 0);
            *live_at_last_sweep = map.len();
        }
        map.insert(key, Arc::downgrade(&value));
        value
    }
}
