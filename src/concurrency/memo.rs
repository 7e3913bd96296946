//! One value that is slow to find out, such as an answer of git's.

use parking_lot::Mutex;
use std::sync::Arc;

pub struct Memo<K, V>(Mutex<Slot<K, V>>);

struct Slot<K, V> {
    known: Option<(K, Arc<V>)>,
    /// How often it was cleared. An answer that was begun before a clearing may be out of date, so it is not kept.
    clearings: u64,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Slot { known: None, clearings: 0 }))
    }
}

impl<K: PartialEq, V> Memo<K, V> {
    /// The value for `key`. `find` runs with no lock held, so two threads may each run it.
    pub fn get<E>(&self, key: K, find: impl FnOnce() -> Result<V, E>) -> Result<Arc<V>, E> {
        let clearings = match &*self.0.lock() {
            Slot { known: Some((known, value)), .. } if *known == key => return Ok(value.clone()),
            slot => slot.clearings,
        };
        let value = Arc::new(find()?);
        let mut slot = self.0.lock();
        if slot.clearings == clearings {
            slot.known = Some((key, value.clone()));
        }
        Ok(value)
    }

    pub fn clear(&self) {
        let mut slot = self.0.lock();
        *slot = Slot { known: None, clearings: slot.clearings + 1 };
    }
}

#[test]
fn an_answer_is_found_with_no_lock_held_and_is_dropped_if_it_was_cleared_meanwhile() {
    let (memo, answer) = (Memo::default(), |number: u8| Ok::<_, ()>(number));
    assert_eq!(memo.get("key", || answer(1).inspect(|_| memo.clear())), Ok(1.into()));
    assert_eq!(memo.get("key", || answer(2)), Ok(2.into()));
    assert_eq!(memo.get("key", || answer(3)), Ok(2.into()));
    assert_eq!(memo.get("other", || answer(4)), Ok(4.into()));
}
