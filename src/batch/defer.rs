//! After a start that failed, the job sits out for a while and then prefers other nodes.

use std::sync::Arc;

use itertools::Itertools;

use super::{Batch, Timer};
use crate::model::{Hold, HostName, Job, JobId, JobState, Node, Seconds, Timestamp};
use crate::sched::could_ever_run;

/// How long a job keeps off a node that failed to start it.
const GRUDGE: Seconds = Seconds(600);
/// The pause doubles with each failure, so many times.
const DOUBLINGS: u32 = 6;

impl Batch {
    pub(super) fn defer(&mut self, mut job: Job, node: &HostName, why: String, now: Timestamp) {
        // An attached scheduler has already settled whose fault it was.
        if !self.view.duty.is_attached() {
            self.blame(&mut job, node, &why, now);
        }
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

    /// Notes the failure on the nodes at fault, and keeps the job off them if others will do.
    /// Those are the other hosts of the job that `why` names, or else `first`.
    fn blame(&mut self, job: &mut Job, first: &HostName, why: &str, now: Timestamp) {
        let words = why.split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c))).collect_vec();
        let hosts = job.running().into_iter().flat_map(|run| &run.allocation.hosts).skip(1);
        let mut blamed =
            hosts.map(|it| it.node.clone()).filter(|it| words.contains(&it.as_str())).collect_vec();
        blamed.extend(blamed.is_empty().then(|| first.clone()));
        for name in &blamed {
            if let Some(node) = self.view.node(name) {
                let failed_start =
                    Some(format!("job {} at {}: {why}", job.id, self.view.zone.format(now)));
                self.put_node(Node { failed_start, ..(**node).clone() });
            }
        }
        let shunned = [&job.request.options.shunned[..], &blamed].concat();
        let shunned = if self.could_run_without(job, &shunned) { shunned } else { Vec::new() };
        Arc::make_mut(&mut job.request).options.shunned = shunned;
        self.plan_pardon(job, now);
    }

    fn could_run_without(&self, job: &Job, shunned: &[HostName]) -> bool {
        let view = &self.view;
        let mut request = (*job.request).clone();
        let listed = std::mem::take(&mut request.options.hosts);
        let usable = view.cluster.nodes.iter().filter(|node| node.is_usable()).map(|it| it.name());
        let others = usable.filter(|name| {
            !shunned.contains(name)
                && (listed.is_empty() || listed.iter().any(|it| it.is_same_host(name)))
        });
        request.options.hosts = others.cloned().collect();
        let queue = view
            .cluster
            .queue(&job.credentials.class)
            .filter(|_| !request.options.hosts.is_empty());
        queue.is_some_and(|it| {
            could_ever_run(&request, it, &view.terms(job), &view.inventory).is_ok()
        })
    }

    pub(super) fn plan_pardon(&mut self, job: &Job, now: Timestamp) {
        if !job.request.options.shunned.is_empty() {
            self.timers.insert((now + GRUDGE, Timer::Pardon(job.id)));
        }
    }

    /// Lets the job use every node again.
    pub(super) fn pardon_nodes(&mut self, id: JobId) {
        let job =
            self.view.cluster.jobs.get(&id).filter(|it| !it.request.options.shunned.is_empty());
        if let Some(mut job) = job.map(|job| (**job).clone()) {
            Arc::make_mut(&mut job.request).options.shunned.clear();
            self.save(job);
            self.effects.wants_pass = true;
        }
    }

    /// A job has run on the node.
    pub(super) fn clear_blame(&mut self, name: &HostName) {
        if let Some(node) = self.view.node(name).filter(|node| node.failed_start.is_some()) {
            self.put_node(Node { failed_start: None, ..(**node).clone() });
        }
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
