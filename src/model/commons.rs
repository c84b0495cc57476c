//! One copy of what many jobs have alike, so that a long queue takes little memory.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use super::{Job, Request, ResourceWords};

#[derive(Default)]
pub struct Commons {
    requests: Pool<Request>,
    resources: Pool<[ResourceWords]>,
}

impl Commons {
    /// The same job. Words that an earlier version of it has too stay as they are.
    pub fn share(&mut self, mut job: Job) -> Job {
        self.requests.share(&mut job.request);
        if let Some(description) = Arc::get_mut(&mut job.description) {
            self.resources.share(&mut description.resources);
        }
        job
    }
}

struct Pool<T: ?Sized> {
    known: HashSet<Arc<T>>,
    /// How many were in use when the others were last dropped.
    in_use: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { known: HashSet::default(), in_use: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.known.get(value) {
            *value = known.clone();
            return;
        }
        if self.known.len() > 2 * self.in_use {
            self.known.retain(|it| Arc::strong_count(it) > 1);
            self.in_use = self.known.len();
        }
        self.known.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_unused_ones_are_dropped() {
        let (mut pool, mut first, mut second) = (Pool::default(), Arc::new(0), Arc::new(0));
        pool.share(&mut first);
        (1..1000).for_each(|number| pool.share(&mut Arc::new(number)));
        pool.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(pool.known.len() <= 3, "{:?}", pool.known);
    }
}
