//! Following a job's run: one of Lanai's own starts, or one by qrun or another scheduler.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::Arc;

use super::sighting::{Phase, Sighting};
use crate::batch::{Attempt, Batch};
use crate::model::{
    Allocation, Bytes, ExitStatus, GresNeed, Hold, HostName, HostShare, Intervention, Job, JobId,
    JobState, Layout, NodeSpec, Numbers, Part, Request, Resumption, Run, RunStage, Scope,
    Timestamp,
};
use crate::sched::View;
use crate::wire::Object;

#[derive(PartialEq, Eq)]
pub enum Found {
    Followed,
    /// The job is still waiting here, for [`Batch::adopt_run`].
    StartedByOthers,
}

impl Batch {
    pub(super) fn follow_run(&mut self, seen: &Sighting, now: Timestamp) -> Found {
        let Some(job) = self.view.cluster.jobs.get(&seen.id).map(|job| (**job).clone()) else {
            return Found::Followed;
        };
        let is_here = |run: &Run| {
            self.hosts_seen(seen).eq(run.allocation.hosts.iter().map(|it| &it.node).cloned())
        };
        match (job.running().cloned(), seen.phase) {
            (None, Phase::Queued | Phase::Held) => {}
            (None, Phase::Complete) => {
                if !seen.hosts.is_empty() && seen.started >= Some(job.eligible_since) {
                    self.adopt_run(seen, now);
                }
                self.finish(seen.id, Some(seen), now);
            }
            (None, _) => return Found::StartedByOthers,
            (Some(_), Phase::Complete) => self.finish(seen.id, Some(seen), now),
            // The call is still to be made, or its answer is in doubt.
            (Some(run), Phase::Queued | Phase::Held) if run.stage == RunStage::Sending => {}
            (Some(_), Phase::Queued | Phase::Held) => self.take_back(job, seen, now),
            (Some(run), _) if is_here(&run) => self.update_run(job, run, seen, now),
            (Some(_), _) => {
                self.save(Job { state: JobState::QUEUED, ..job });
                return Found::StartedByOthers;
            }
        }
        Found::Followed
    }

    fn hosts_seen(&self, seen: &Sighting) -> impl Iterator<Item = HostName> {
        seen.hosts.iter().map(|(name, _)| node_name(&self.view, name))
    }

    fn run_seen(&self, job: &Job, seen: &Sighting, now: Timestamp) -> Run {
        let started = seen.started.unwrap_or(now).min(now);
        let mut run = Run::new(allocation(&job.request, seen, &self.view), started, <_>::default());
        self.number_adopted_gpus(&mut run, seen);
        Run { stage: RunStage::Delivered, session: seen.session, usage: seen.usage, ..run }
    }

    /// The run of a job that has these attributes in Torque.
    pub(in crate::batch) fn run_in_status(
        &self,
        job: &Job,
        status: &Object,
        now: Timestamp,
    ) -> Run {
        self.run_seen(job, &Sighting::read(job.id, status), now)
    }

    pub(super) fn adopt_run(&mut self, seen: &Sighting, now: Timestamp) {
        let Some(job) = self.view.cluster.jobs.get(&seen.id) else { return };
        let mut job = Job { start_count: job.start_count + 1, comment: None, ..(**job).clone() };
        job.holds.retain(|hold| !matches!(hold, Hold::Stranded | Hold::Server));
        let mut run = self.run_seen(&job, seen, now);
        // It may have been preempted, and then nobody else would resume it.
        run.suspended = (seen.phase == Phase::Suspended).then_some(now);
        self.save(Job { state: JobState::Running(Box::new(run)), modified: now, ..job });
        if seen.phase != Phase::Complete {
            self.claim_gpus(seen.id, now);
        }
        self.outdate_passes();
    }

    fn update_run(&mut self, job: Job, before: Run, seen: &Sighting, now: Timestamp) {
        let (id, attempt, mut run) = (job.id, Attempt::of(&job), before.clone());
        for (share, (_, slots)) in run.allocation.hosts.iter_mut().zip(&seen.hosts) {
            if slots.count() >= share.cores.count() {
                share.cores = slots.clone();
            }
        }
        let has_other_gpus = self.read_back_gpus(&mut run, seen);
        match (seen.phase, run.suspended, run.pending) {
            (Phase::Suspended, None, None) => {
                (run.suspended, run.resumption) = (Some(now), Resumption::OnRequest);
            }
            (Phase::Running, Some(_), None) => {
                (run.paused, run.suspended) = (run.time_suspended(now), None);
                self.outdate_passes();
            }
            _ => {}
        }
        run.stage = RunStage::Delivered;
        let is_worth_storing = run != before;
        self.effects.wants_pass |= run.suspended != before.suspended;
        (run.session, run.usage) = (seen.session.or(run.session), seen.usage.or(run.usage));
        let job = Job { state: JobState::Running(Box::new(run)), ..job };
        if before.session.is_none() && seen.session.is_some() {
            self.mirror.faults.clear(&job, true);
        }
        if is_worth_storing {
            self.save(job);
        } else {
            self.view.cluster.jobs.insert(id, Arc::new(job));
        }
        if before.stage == RunStage::Sending {
            self.pursue(attempt, now);
        }
        if has_other_gpus {
            self.claim_gpus(id, now);
            self.outdate_passes();
        }
        self.check_usage(id, now);
    }

    /// For a job that is in the queue again.
    fn take_back(&mut self, mut job: Job, seen: &Sighting, now: Timestamp) {
        let id = job.id;
        if seen.phase == Phase::Held {
            job.holds.insert(Hold::Server);
        }
        let was_asked = job.running().is_some_and(|it| it.pending == Some(Intervention::Requeue));
        let failure = seen.exit_status.filter(|status| status.asks_for_retry());
        match (failure, seen.session) {
            _ if was_asked => self.queue_again(job, now),
            (Some(status), _) => self.start_bounced(job, &format!("exit status {}", status.0), now),
            (None, None) if seen.exit_status.is_none() => {
                self.start_bounced(job, "no reason given", now)
            }
            _ => self.queue_again(job, now),
        }
        // If others started it, it may be a job that Lanai would hold.
        if let Some(job) = self.view.cluster.jobs.get(&id).cloned() {
            self.review(&job, &mut <_>::default(), now);
        }
    }

    /// For a job that the server no longer has.
    pub(super) fn vanish(&mut self, id: JobId, now: Timestamp) {
        self.finish(id, None, now);
    }

    fn finish(&mut self, id: JobId, seen: Option<&Sighting>, now: Timestamp) {
        self.mirror.deleting.remove(&id);
        self.deferred.remove(&id);
        let Some(mut job) = self.view.cluster.jobs.get(&id).map(|job| (**job).clone()) else {
            return;
        };
        let has_run = seen.is_none_or(|seen| !seen.hosts.is_empty());
        let exit_status = match &mut job.state {
            JobState::Running(run) if has_run => {
                run.usage = seen.and_then(|seen| seen.usage).or(run.usage);
                match seen.and_then(|seen| seen.exit_status) {
                    Some(status) => status,
                    None if run.cancelled.is_some() => ExitStatus::DELETED,
                    // It ended at some time while the scheduler was away.
                    None if !self.view.attachment.is_current => ExitStatus::LOST,
                    None => ExitStatus(0),
                }
            }
            state => {
                *state = JobState::QUEUED;
                ExitStatus::DELETED
            }
        };
        self.mirror.faults.clear(&job, exit_status.0 >= 0);
        self.complete(job, exit_status, now);
    }
}

fn node_name(view: &View, name: &HostName) -> HostName {
    view.node(name).map_or(name, |node| node.name()).clone()
}

/// What a job holds that others have put on these slots. Its GPUs have the right count only.
pub(super) fn allocation(request: &Request, seen: &Sighting, view: &View) -> Allocation {
    let host_count = seen.hosts.len();
    let is_named = |part: &&Part| matches!(part.layout, Layout::Named { .. });
    let mut unnamed = request.parts.iter().filter(|part| !is_named(part)).flat_map(|part| {
        repeat_n(part, part.layout.hosts().map_or(host_count, |hosts| hosts as usize))
    });
    let (floating, local): (Vec<&GresNeed>, Vec<_>) =
        request.gres.iter().partition(|need| view.inventory.is_floating(&need.name));
    let share = |(at, (name, slots)): (usize, &(HostName, Numbers))| {
        let node = node_name(view, name);
        let names_it =
            |part: &&Part| matches!(&part.layout, Layout::Named { host, .. } if *host == node);
        let part = request.parts.iter().find(names_it).or_else(|| unnamed.next());
        let part = part.or(request.parts.first());
        let width = part.map_or(1, |part| part.cores_per_task.clamp(1, NodeSpec::MAX_CORES.into()));
        let tasks = (slots.count() / width).max(1);
        let here = |need: &GresNeed| match need.scope {
            Scope::Task => need.count.saturating_mul(tasks),
            Scope::Node => need.count,
            Scope::Job => {
                need.count.saturating_add((host_count - 1 - at) as u64) / host_count as u64
            }
        };
        let mut gres: BTreeMap<_, _> = local.iter().map(|it| (it.name.clone(), here(it))).collect();
        let asked = gres.remove(&crate::model::GresName::GPU).unwrap_or(0);
        let gpus = asked.max(part.map_or(0, |part| part.gpus_per_host));
        // Maui gave one slot to a task of several cores.
        let more = (0..NodeSpec::MAX_CORES).rev().filter(|core| !slots.contains(*core));
        HostShare {
            node,
            tasks,
            cores: slots.iter().chain(more).take(slots.count().max(width) as usize).collect(),
            memory: Bytes(part.map_or(0, |part| part.memory_per_task.0.saturating_mul(tasks))),
            gpus: (0..NodeSpec::MAX_GPUS).take(gpus as usize).collect(),
            spare_gpus: 0,
            gres,
        }
    };
    let hosts: Vec<HostShare> = seen.hosts.iter().enumerate().map(share).collect();
    let in_all = |need: &GresNeed| match need.scope {
        Scope::Task => need.count.saturating_mul(request.tasks()),
        Scope::Node => need.count.saturating_mul(host_count as u64),
        Scope::Job => need.count,
    };
    let floating = floating.iter().map(|need| (need.name.clone(), in_all(need))).collect();
    Allocation { hosts, floating }
}
