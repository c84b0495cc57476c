//! A job's rank in the queue.

use crate::model::{Job, Timestamp};

/// Maui's default: the minutes that the job has been eligible, and at least 1.
pub fn priority(job: &Job, now: Timestamp) -> f64 {
    let until = job.last_run().map_or(now, |run| run.started);
    (until.since(job.eligible_since).0 as f64 / 60.0).max(1.0)
}
