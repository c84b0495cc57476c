//! A job's rank in the queue.

use super::View;
use crate::model::{Job, Timestamp};

/// The priorities of one moment.
pub struct Ranking<'a> {
    _view: &'a View,
    now: Timestamp,
}

impl<'a> Ranking<'a> {
    pub fn new(view: &'a View, now: Timestamp) -> Self {
        Self { _view: view, now }
    }

    /// Higher goes first; equal jobs go in the order of their numbers.
    pub fn priority(&self, job: &Job) -> i64 {
        let until = job.last_run().map_or(self.now, |run| run.started);
        (until.since(job.eligible_since).0 / 60).max(1).cast_signed()
    }

    /// What keeps the job from starting whatever is free: a fairshare cap, or a negative priority.
    pub fn objection(&self, _job: &Job, _priority: i64) -> Option<super::Wait> {
        None
    }

    /// What a running job weighs as a victim of preemption; the lightest per core goes first.
    pub fn weight_as_victim(&self, job: &Job) -> f64 {
        self.priority(job) as f64
    }
}
