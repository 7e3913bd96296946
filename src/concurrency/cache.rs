//! A map that forgets the entries that were used least recently, so that a long run does not grow.

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::borrow::Borrow;
use std::hash::Hash;

pub struct Cache<K, V> {
    capacity: usize,
    /// Unbounded, since a bounded one takes all its memory at once.
    entries: Mutex<LruCache<K, V, FxBuildHasher>>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::new(LruCache::unbounded_with_hasher(FxBuildHasher)) }
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = self.entries.lock();
        entries.put(key, value);
        if entries.len() > self.capacity {
            entries.pop_lru();
        }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.lock().get(key).cloned()
    }

    pub fn remove(&self, key: &K) {
        self.entries.lock().pop(key);
    }

    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}
