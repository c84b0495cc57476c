//! What the host's user database has just said.
//!
//! A loop of qsubs asks the same hundreds of times a second, and each look-up takes a thread.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::task::block_in_place;

use super::lock;

/// Too short for anybody to see a change of their groups lag.
const LIFE: Duration = Duration::from_millis(250);

pub struct Recent<K, V>(Mutex<HashMap<K, (Instant, V)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    /// `look_up` may block.
    pub fn get(&self, key: K, look_up: impl FnOnce() -> V) -> V {
        self.get_at(Instant::now(), key, || block_in_place(look_up))
    }

    fn get_at(&self, now: Instant, key: K, look_up: impl FnOnce() -> V) -> V {
        let is_fresh = |asked: &Instant| now.duration_since(*asked) < LIFE;
        if let Some((_, value)) = lock(&self.0).get(&key).filter(|(asked, _)| is_fresh(asked)) {
            return value.clone();
        }
        let value = look_up();
        let mut known = lock(&self.0);
        known.retain(|_, (asked, _)| is_fresh(asked));
        known.insert(key, (now, value.clone()));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_for_its_key_until_it_is_old() {
        let (recent, start) = (Recent::default(), Instant::now());
        assert_eq!(recent.get_at(start, "alice", || 1), 1);
        assert_eq!(recent.get_at(start, "bob", || 2), 2);
        assert_eq!(recent.get_at(start + LIFE / 2, "alice", || 3), 1);
        assert_eq!(recent.get_at(start + LIFE, "alice", || 4), 4);
        assert_eq!(lock(&recent.0).len(), 1);
    }
}
