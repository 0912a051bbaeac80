//! Finds values that are still in use somewhere, without keeping them alive.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub struct WeakMap<K, V>(Mutex<FxHashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key)?.upgrade()
    }

    /// Returns the value that is there already, if another thread was first.
    pub fn insert(&self, key: K, value: Arc<V>) -> Arc<V> {
        let mut map = self.0.lock();
        if let Some(earlier) = map.get(&key).and_then(Weak::upgrade) {
            return earlier;
        }
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
            // Room for as many again keeps the cost of these sweeps constant for each insertion.
            let live = map.len();
            map.reserve(live);
        }
        map.insert(key, Arc::downgrade(&value));
        value
    }
}
