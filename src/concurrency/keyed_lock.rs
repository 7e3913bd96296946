//! A lock for each key, so that slow work on one thing holds up no work on another.

use parking_lot::{Condvar, Mutex};

pub struct KeyedLock<K> {
    held: Mutex<Vec<K>>,
    released: Condvar,
}

pub struct KeyGuard<'a, K: PartialEq> {
    lock: &'a KeyedLock<K>,
    key: K,
}

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self { held: Mutex::default(), released: Condvar::new() }
    }
}

impl<K: PartialEq + Clone> KeyedLock<K> {
    pub fn lock(&self, key: K) -> KeyGuard<'_, K> {
        let mut held = self.held.lock();
        self.released.wait_while(&mut held, |held| held.contains(&key));
        held.push(key.clone());
        KeyGuard { lock: self, key }
    }
}

impl<K: PartialEq> Drop for KeyGuard<'_, K> {
    fn drop(&mut self) {
        self.lock.held.lock().retain(|key| *key != self.key);
        self.lock.released.notify_all();
    }
}
