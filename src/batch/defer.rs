//! A job sits out for a while after a start that failed.

use super::Batch;
use crate::model::{Hold, HostName, Job, JobState, Seconds, Timestamp};

/// The pause doubles with each failure, so many times.
const DOUBLINGS: u32 = 6;

impl Batch {
    pub(super) fn defer(&mut self, mut job: Job, node: &HostName, why: String, now: Timestamp) {
        let deferral = self.view.policy.control.deferral;
        let failures = job.setbacks.failed_starts.saturating_add(1);
        job.setbacks.failed_starts = failures;
        if deferral.is_exhausted(failures) {
            job.holds.insert(Hold::Batch);
            let count = deferral.tolerated;
            let why = format!("{failures} starts failed (DEFERCOUNT is {count}); at last {why}");
            return self.requeue(job, why, Seconds(0), now);
        }
        let pause = Seconds(1 << failures.min(DOUBLINGS)).min(deferral.longest).max(Seconds(1));
        self.deferred.insert(job.id, (node.clone(), now));
        self.requeue(job, why, pause, now);
    }

    /// Word from a node may mean that it is mended, so the jobs that failed on it try again.
    pub(super) fn end_deferrals_on(&mut self, node: &HostName, now: Timestamp) {
        // A report in the second of the failure may be its echo.
        let due = self.deferred.extract_if(|_, (failed_on, at)| failed_on == node && *at < now);
        for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
            let job = self.view.cluster.jobs.get(&id).filter(|job| job.is_deferred(now));
            if let Some(job) = job {
                self.save(Job { state: JobState::QUEUED, ..(**job).clone() });
                self.effects.wants_pass = true;
            }
        }
    }
}
