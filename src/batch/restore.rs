//! Making a backup fit to serve from, when the cluster has gone on without it.
//!
//! A job that waits in the backup may have run since, so nothing starts until an operator says so,
//! and those that are known to have moved on are held.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::holds::held;
use super::members::Members;
use super::{Batch, Change, Setup};
use crate::model::{Cluster, Hold, HostName, Job, JobId, Timestamp, Zone};
use crate::wire::JobReport;

/// What the accounting log tells of the jobs of a backup.
pub struct Sequel {
    cluster: Cluster,
    /// Those that wait in the backup, and not at the end of the log.
    moved_on: BTreeSet<JobId>,
}

pub struct Restored {
    pub changes: Vec<Change>,
    pub held: BTreeSet<JobId>,
}

impl Sequel {
    pub fn to(cluster: Cluster) -> Self {
        Self { cluster, moved_on: BTreeSet::new() }
    }

    /// No record before this matters.
    pub fn start(&self) -> Option<Timestamp> {
        let arrays = self.cluster.arrays.values().map(|array| &array.job);
        let waiting = self.cluster.jobs.values().chain(arrays).filter(|job| job.is_queued());
        waiting.map(|job| job.submitted).min()
    }

    /// Takes the lines of the log in their order.
    pub fn read(&mut self, record: &str) {
        let Some((_date, kind, id)) = record.split(';').next_tuple() else { return };
        let cluster = &self.cluster;
        let waits = |id: &JobId| {
            let job = cluster.jobs.get(id).or_else(|| cluster.pattern_of(*id));
            job.or_else(|| Some(&cluster.arrays.get(id)?.job)).is_some_and(|job| job.is_queued())
        };
        match (kind, cluster.job_id(id).filter(waits)) {
            ("Q" | "R", Some(id)) => drop(self.moved_on.remove(&id)),
            ("S" | "E" | "D" | "A", Some(id)) => drop(self.moved_on.insert(id)),
            _ => {}
        }
    }

    /// The changes that the backup needs. Numbers go on from `next_job`.
    pub fn restore(self, next_job: JobId, now: Timestamp) -> Restored {
        let mut batch = Batch::new(self.cluster, Setup::Cluster, Zone::utc(), now);
        batch.run_builtin("set server scheduling = false", now, &mut Vec::new());
        batch.effects.changes.push(Change::NextJob(next_job));
        let (singles, arrays): (Vec<JobId>, Vec<JobId>) =
            self.moved_on.iter().partition(|id| batch.view.cluster.jobs.contains_key(*id));
        singles.into_iter().for_each(|id| batch.hold_overtaken(id, now));
        for (array, ids) in &arrays.iter().chunk_by(|id| id.as_array()) {
            let spans = ids.map(|id| id.index().map_or(0..=JobId::LAST_INDEX, |it| it..=it));
            let members = Members { array, indexes: spans.collect(), slot_limit: None };
            for job in batch.live_members(&members) {
                batch.hold_overtaken(job.id, now);
            }
            // The edit cannot fail.
            let _ = batch.edit_dormant(&members, |job| Ok(overtaken(job, now)));
        }
        Restored { changes: batch.effects.changes, held: self.moved_on }
    }
}

fn overtaken(job: &Job, now: Timestamp) -> Job {
    let comment = "it was started or deleted after the backup that the server has; qdel it";
    Job { comment: Some(comment.into()), ..held(job, &[Hold::Operator].into(), now) }
}

impl Batch {
    fn hold_overtaken(&mut self, id: JobId, now: Timestamp) {
        let job = self.view.cluster.jobs.get(&id);
        if let Some(job) = job.filter(|it| it.is_queued() && !it.holds.contains(&Hold::Operator)) {
            self.save(overtaken(job, now));
        }
    }

    /// Takes in the runs on `node` that were started after the backup. Gives those of jobs that
    /// this server has never started.
    pub(super) fn catch_up_with(
        &mut self,
        node: &HostName,
        listed: &BTreeMap<String, JobReport>,
        now: Timestamp,
    ) -> Vec<String> {
        let mut unstarted = Vec::new();
        for (name, report) in listed {
            let Some(job) = self.view.cluster.find_job(name).cloned() else { continue };
            let runs_here =
                job.running().is_some_and(|it| it.allocation.first_host() == Some(node));
            // An imported job may run without a count of its starts.
            let is_unstarted = job.start_count == 0 && job.last_run().is_none();
            match report.lanai_start.filter(|start| *start > job.start_count) {
                Some(start_count) if runs_here => self.save(Job { start_count, ..(*job).clone() }),
                None if !is_unstarted => {}
                _ => self.hold_overtaken(job.id, now),
            }
            unstarted.extend(is_unstarted.then(|| name.clone()));
        }
        unstarted
    }
}
