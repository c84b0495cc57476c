//! Holding jobs for their dependencies and start times, and letting them go.
//!
//! Saving a job only notes on the [`Agenda`] what that may mean for others. The agenda is worked off
//! before the changes are handed over, so a chain of any length needs no recursion, and is stored
//! in the same transaction as its cause.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::members::Members;
use super::{Batch, Change, Event, Step, Timer};
use crate::model::{
    Dependency, Ending, Endings, ExitStatus, Hold, Job, JobId, Milestone, Prospect, Timestamp,
};

/// Endings are kept for about 32 times as many jobs.
const MOST_PAGES: usize = 250_000;

#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// Jobs, and arrays for their dormant members, whose conditions may have changed.
    pub unjudged: BTreeSet<JobId>,
    pub arrays: BTreeSet<JobId>,
    /// A job in a routing queue may be able to go on.
    pub routes: bool,
}

/// Within one round, since the members of an array ask the same.
type Prospects = HashMap<Dependency, Prospect>;

impl Batch {
    pub(super) fn note_on_agenda(&mut self, before: &Job, job: &Job) {
        let ending = Ending::of(job).filter(|_| Ending::of(before).is_none() && !job.id.is_array());
        if let Some(ending) = ending {
            self.keep_ending([job.id].into_iter(), ending);
        }
        let is_reworded = !Arc::ptr_eq(&before.description, &job.description);
        if ending.is_some() || is_reworded || before.is_on_its_node() != job.is_on_its_node() {
            let subjects = [job.id].into_iter().chain(job.id.array());
            self.agenda.unjudged.extend(subjects.flat_map(|id| self.view.dependents_of(id)));
        }
        if job.is_queued() && (is_reworded || !before.is_queued()) && has_conditions(job) {
            self.agenda.unjudged.insert(job.id);
        }
        if is_reworded || !job.is_queued() {
            self.stop_watching(before);
        }
        self.agenda.arrays.extend(job.id.array());
        self.agenda.routes |= ending.is_some()
            || before.credentials.class != job.credentials.class
            || job.holds.contains(&Hold::Routing)
                && (before.holds != job.holds || !before.is_queued() || is_reworded);
    }

    /// Puts on the agenda whatever a new server has found in its store.
    pub(super) fn take_up_conditions(&mut self) {
        let cluster = self.view.cluster.clone();
        let waiting = cluster.jobs.values().filter(|job| job.is_queued() && has_conditions(job));
        self.agenda
            .unjudged
            .extend(waiting.map(|job| job.id).chain(cluster.arrays.keys().copied()));
        self.agenda.arrays.extend(cluster.arrays.keys());
        for array in cluster.arrays.values().filter(|array| array.has_ended()) {
            self.plan_to_forget(&array.job, array.job.modified);
        }
    }

    pub(super) fn work_off_agenda(&mut self, now: Timestamp) {
        while !(self.agenda.unjudged.is_empty() && self.agenda.arrays.is_empty()) {
            let mut prospects = Prospects::new();
            for id in std::mem::take(&mut self.agenda.unjudged) {
                match self.view.cluster.jobs.get(&id).cloned() {
                    Some(job) if job.is_queued() => self.judge(&job, &mut prospects, now),
                    Some(_) => {}
                    None => self.judge_dormant(id, &mut prospects, now),
                }
            }
            if self.agenda.unjudged.is_empty() {
                std::mem::take(&mut self.agenda.arrays)
                    .into_iter()
                    .for_each(|id| self.tend(id, now));
            }
        }
        if std::mem::take(&mut self.agenda.routes) {
            self.plan_routing(now);
        }
        self.thin_endings();
    }

    fn judge(&mut self, job: &Job, prospects: &mut Prospects, now: Timestamp) {
        self.tell_followers(job, now);
        match self.reviewed(job, prospects, now) {
            Ok(reviewed) if reviewed == *job => {}
            Ok(reviewed) => {
                self.save(reviewed);
                self.effects.wants_pass = true;
            }
            Err(why) => self.abort(job, why, now),
        }
    }

    fn judge_dormant(&mut self, id: JobId, prospects: &mut Prospects, now: Timestamp) {
        let Some(mut array) = self.array(id).filter(|array| !array.has_ended()) else { return };
        let (before, mut lost) = (array.clone(), Vec::new());
        if let Ok(reviewed) = self.reviewed(&array.job, prospects, now) {
            array.job = Arc::new(reviewed);
        }
        for group in &mut array.dormant {
            match self.reviewed(&group.pattern, prospects, now) {
                Ok(reviewed) => group.pattern = Arc::new(reviewed),
                Err(why) => lost.push((group.indexes.clone(), why)),
            }
        }
        if array != before {
            self.save_array(array);
        }
        for (indexes, why) in lost {
            // One of them tells the owner why.
            let first = indexes.lowest(1);
            self.wake(id, &first);
            let woken = self.live_members(&Members { indexes: first, ..Members::all(id) });
            woken.iter().for_each(|job| self.abort(job, why.clone(), now));
            self.drop_dormant(&Members { indexes, ..Members::all(id) });
        }
    }

    /// Ends a waiting job that can never run.
    pub(super) fn abort(&mut self, job: &Job, why: String, now: Timestamp) {
        let job = Job { comment: Some(why), ..job.clone() };
        self.effects.events.push(Event::Job(Step::Aborted, Arc::new(job.clone())));
        self.complete(job, ExitStatus::DELETED, now);
    }

    /// The job with the holds that its conditions call for, or why it can never run.
    fn reviewed(
        &mut self,
        job: &Job,
        known: &mut Prospects,
        now: Timestamp,
    ) -> Result<Job, String> {
        let (mut reviewed, mut is_pending) = (job.clone(), false);
        for dependency in &job.description.dependencies {
            let cluster = &self.view.cluster;
            match *known.entry(dependency.clone()).or_insert_with(|| cluster.prospect(dependency)) {
                Prospect::Met => {}
                Prospect::Pending => is_pending = true,
                Prospect::Lost => return Err(self.loss(dependency, job.id)),
            }
            let watch = dependency.subject().map(|subject| (subject, job.id));
            self.view.dependents.extend(watch.filter(|it| !self.view.dependents.contains(it)));
        }
        if !is_pending {
            self.stop_watching(job);
            reviewed.drop_awaited_dependencies();
            let lasting = reviewed.description.dependencies.iter().filter_map(Dependency::subject);
            self.view.dependents.extend(lasting.map(|subject| (subject, job.id)));
        }
        reviewed.set_hold(Hold::Dependency, is_pending, now);
        let start = job.description.start_after.filter(|start| *start > now);
        reviewed.set_hold(Hold::StartTime, start.is_some(), now);
        self.timers.extend(start.map(|start| (start, Timer::Judge(job.id))));
        Ok(reviewed)
    }

    pub(super) fn stop_watching(&mut self, job: &Job) {
        for subject in job.description.dependencies.iter().filter_map(Dependency::subject) {
            self.view.dependents.remove(&(subject, job.id));
        }
    }

    /// It begins with Torque's words.
    fn loss(&self, dependency: &Dependency, job: JobId) -> String {
        let cluster = &self.view.cluster;
        let subject = dependency.subject().unwrap_or(job);
        let (name, job) = (cluster.full_id(subject), cluster.full_id(job));
        if subject.is_array() {
            let it = cluster.member_count(subject);
            let (all, failed) = (it.all(), it.failed + it.unstarted);
            return format!(
                "Job {job} deleted because its dependency of array {name} can never be satisfied \
                 ({dependency}; of {all} members {} run, {} succeeded and {failed} failed)",
                it.running, it.succeeded
            );
        }
        let fate = match cluster.ending(subject) {
            Some(Ending::Succeeded) => "succeeded",
            Some(Ending::Failed) => "failed",
            Some(Ending::Unstarted) => "ended before it started",
            None => "is no longer known",
        };
        format!("Job deleted as result of dependency on job {name} ({dependency}, which {fate})")
    }

    /// Enters `job` with those that its `before` kinds and its `syncwith` name.
    fn tell_followers(&mut self, job: &Job, now: Timestamp) {
        for dependency in &job.description.dependencies {
            let (Dependency::Before(_, id) | Dependency::SyncWith(id)) = dependency else {
                continue;
            };
            let other = self.view.cluster.jobs.get(id).filter(|it| it.is_queued());
            let Some(other) = other.filter(|it| it.holds.contains(&Hold::Dependency)) else {
                continue;
            };
            let mut theirs = other.description.dependencies.clone();
            match dependency {
                Dependency::Before(milestone, _) => precede(&mut theirs, *milestone, job.id),
                _ => join_set(&mut theirs, job.id),
            }
            if theirs != other.description.dependencies {
                let mut other = Job { modified: now, ..(**other).clone() };
                Arc::make_mut(&mut other.description).dependencies = theirs;
                self.save(other);
            }
        }
    }

    pub(super) fn keep_ending(&mut self, ids: impl Iterator<Item = JobId>, ending: Ending) {
        let pages = self.view.cluster.endings.set(ids, ending);
        self.effects.changes.extend(pages.into_iter().map(|(id, bits)| Change::Endings(id, bits)));
    }

    /// Drops the oldest endings that nothing needs, those of one array together.
    fn thin_endings(&mut self) {
        while self.view.cluster.endings.0.len() > MOST_PAGES {
            let (cluster, dependents) = (&self.view.cluster, &self.view.dependents);
            let arrays = cluster.arrays.get_min().map(|(id, _)| id.number());
            let needed =
                arrays.into_iter().chain(dependents.get_min().map(|it| it.0.number())).min();
            let oldest = cluster.endings.0.get_min().map(|(page, _)| *page);
            let is_free = |page: &JobId| {
                needed.is_none_or(|it| page.number() + u64::from(Endings::PAGE) < it)
            };
            let Some(oldest) = oldest.filter(is_free) else { return };
            let pages = cluster.endings.0.keys().take_while(|it| it.number() == oldest.number());
            for page in pages.copied().collect_vec() {
                self.view.cluster.endings.0.remove(&page);
                self.effects.changes.push(Change::DropEndings(page));
            }
        }
    }
}

fn has_conditions(job: &Job) -> bool {
    job.description.start_after.is_some()
        || !job.description.dependencies.is_empty()
        || job.holds.iter().any(|hold| matches!(hold, Hold::Dependency | Hold::StartTime))
}

fn precede(theirs: &mut Vec<Dependency>, milestone: Milestone, job: JobId) {
    let after = Dependency::After(milestone, job);
    if !theirs.contains(&after) {
        theirs.push(after);
        theirs.retain_mut(|dependency| match dependency {
            Dependency::On(count) => {
                *count = count.saturating_sub(1);
                *count > 0
            }
            _ => true,
        });
    }
}

fn join_set(theirs: &mut [Dependency], job: JobId) {
    for dependency in theirs {
        if let Dependency::SyncCount { joined, .. } = dependency
            && !joined.contains(&job)
        {
            joined.push(job);
        }
    }
}
