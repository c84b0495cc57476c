//! Jobs on nodes that stay down, and what is left of them when such a node comes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Batch, Change, Errand, Force};
use crate::model::{
    ExitStatus, HostName, Intervention, Job, JobAttribute, JobId, Key, Node, Run, Seconds,
    Timestamp,
};
use crate::policy::OnNodeFailure;
use crate::wire::{JobReport, Stamp};

/// Without `JOBACTIONONNODEFAILUREDURATION`, a node may be down so many times `node_check_rate`.
const PATIENCE: u64 = 4;
/// A job that has seen so many of its nodes fail may be the cause.
const MOST_LOSSES: u32 = 3;
/// A run that statuses lack may yet turn up, for as long as a mom waits for a start's last message
/// and a status is on its way.
const LAST_CALL: Seconds = Seconds(360);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    RunsAgain,
    Ends,
}

impl Batch {
    /// Acts if a node of the job has been down for too long, and says whether it has.
    pub(super) fn rescue(&mut self, job: &Job, run: &Run, now: Timestamp) -> bool {
        let (policy, settings) =
            (self.view.policy.control.node_failure, &self.view.cluster.settings);
        let patience = policy.after.unwrap_or(Seconds(self.silence().0.saturating_mul(PATIENCE)));
        let is_tolerant = job.description.get(JobAttribute::FaultTolerant) == Some("True");
        let needed = run.allocation.hosts.iter().take(if is_tolerant { 1 } else { usize::MAX });
        let mut down = needed.filter_map(|it| Some((&it.node, self.down_for(&it.node, now)?)));
        let is_first = |node: &HostName| run.allocation.first_host() == Some(node);
        let deadline = settings.count(Key::JobForceCancelTime).map(Seconds).zip(run.cancelled);
        let is_overdue = deadline.is_some_and(|(time, cancelled)| now.since(cancelled) >= time);
        let Some((node, _)) =
            down.find(|(node, time)| *time >= patience || is_overdue && is_first(node))
        else {
            return false;
        };
        if run.is_doomed() && !is_first(node)
            || !run.is_doomed() && policy.action == OnNodeFailure::Ignore
        {
            return false;
        }
        let mut job = job.clone();
        let (id, what) = (job.id, format!("its node {node} went down"));
        let (fate, why) = self.judge_loss(&mut job, run, what);
        if !is_first(node) {
            self.save(job);
            if fate == Fate::Ends || self.rerun(id, why.clone(), now).is_err() {
                self.cancel_for(id, why, now);
            }
            return true;
        }
        self.abandon(id, run);
        job.comment = Some(why);
        match fate {
            Fate::RunsAgain => self.queue_again(job, now),
            Fate::Ends if run.cancelled.is_some() => self.complete(job, ExitStatus::DELETED, now),
            Fate::Ends => self.complete(job, ExitStatus::LOST, now),
        }
        true
    }

    /// Counts a run that a node's failure has ended. Gives the job's fate, and its comment.
    pub(super) fn judge_loss(&mut self, job: &mut Job, run: &Run, what: String) -> (Fate, String) {
        job.setbacks.lost_nodes += 1;
        let obstacle = match self.view.policy.control.node_failure.action {
            _ if run.cancelled.is_some() => Some("it was deleted".into()),
            _ if run.pending == Some(Intervention::Requeue) => None,
            OnNodeFailure::Cancel => Some("JOBACTIONONNODEFAILURE is CANCEL".into()),
            _ if !job.is_rerunnable() => Some("it may not be run again (-r n)".into()),
            _ if job.setbacks.lost_nodes >= MOST_LOSSES => {
                Some(format!("{MOST_LOSSES} of its runs have ended so"))
            }
            _ => None,
        };
        let (fate, done, why) = match obstacle {
            None => (Fate::RunsAgain, "requeued", what),
            Some(cause) => (Fate::Ends, "cancelled", format!("{what}, and {cause}")),
        };
        let (id, user) = (job.id, &job.credentials.user);
        self.alert(format!("JOBCORRUPTION:  job '{id}' (user {user}) is {done}: {why}"));
        (fate, why)
    }

    /// Whether its first host is silent.
    pub(super) fn is_out_of_reach(&self, run: &Run) -> bool {
        let node = run.allocation.first_host().and_then(|host| self.view.node(host));
        node.is_none_or(|node| node.contact.is_none())
    }

    /// Gives up a run. What is left of it is killed when its nodes report again.
    pub(super) fn abandon(&mut self, id: JobId, run: &Run) {
        for share in &run.allocation.hosts {
            if let Some(mut node) = self.view.node(&share.node).map(|node| (**node).clone()) {
                node.abandoned.insert(id);
                self.vigil.unlisted_since.remove(&(share.node.clone(), id));
                self.put_node(node);
            }
        }
    }

    /// The change that drops `node`. What was given up there is remembered, in case it comes back.
    pub(super) fn dismiss(&mut self, node: &Node) -> Change {
        if !node.abandoned.is_empty() {
            let remains = &mut self.view.cluster.remains;
            Arc::make_mut(remains).entry(node.name().clone()).or_default().extend(&node.abandoned);
            self.effects.changes.push(Change::Remains(remains.clone()));
        }
        Change::DropNode(node.name().clone())
    }

    fn recall_remains(&mut self, node: &mut Node) {
        let remains = &mut self.view.cluster.remains;
        if remains.contains_key(node.name()) {
            node.abandoned.extend(Arc::make_mut(remains).remove(node.name()).into_iter().flatten());
            self.effects.changes.push(Change::Remains(remains.clone()));
        }
    }

    /// Has the mom of `node` kill the runs that are over. Gives the ids of those that were given up.
    pub(super) fn clear_abandoned(
        &mut self,
        node: &mut Node,
        listed: &BTreeMap<String, JobReport>,
        now: Timestamp,
    ) -> Vec<String> {
        self.recall_remains(node);
        let (cluster, name) = (self.view.cluster.clone(), node.name().clone());
        node.abandoned.retain(|id| {
            let run = cluster.jobs.get(id).and_then(|job| job.running());
            let is_back = run.is_some_and(|run| run.allocation.share_on(&name).is_some());
            let key = (name.clone(), *id);
            let since = self.vigil.unlisted_since.remove(&key).unwrap_or(now);
            let is_listed = listed.contains_key(&cluster.full_id(*id));
            let is_awaited = !is_back && !is_listed && now.since(since) < LAST_CALL;
            self.vigil.unlisted_since.extend(is_awaited.then_some((key, since)));
            is_awaited || is_listed && !is_back
        });
        let left: Vec<_> = node.abandoned.iter().map(|id| cluster.full_id(*id)).collect();
        for (id, report) in listed {
            // Its stamp gives a run away even if the job has been on this node again since.
            let is_over = |start| {
                let job = cluster.find_job(id);
                job.is_some_and(|job| {
                    start < job.start_count || start == job.start_count && job.running().is_none()
                })
            };
            if left.contains(id) || report.lanai_start.is_some_and(is_over) {
                let stamp = report.lanai_start.map(|start| Stamp { start, step: 0 });
                self.order_about(
                    stamp,
                    &name,
                    Errand::Stop { job: id.clone(), force: Force::Rerun },
                );
            }
        }
        left
    }
}
