//! Which waiting jobs take part in a pass, and in what order.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::{Level, Memory, Pass, Wait};
use crate::model::{Hold, Job, JobFlag, JobId, JobState, Key};
use crate::policy::Accrual;

impl<'a> Pass<'a> {
    /// What keeps a job that has not started out of the pass.
    pub fn blocked(&self, job: &Job) -> Option<Wait> {
        if job.holds.iter().eq([&Hold::Stranded]) {
            return self.impossible(job);
        }
        self.set_aside(job).or_else(|| self.barred.get(&job.id).cloned())
    }

    /// What blocks a job whatever its rank.
    pub(super) fn set_aside(&self, job: &Job) -> Option<Wait> {
        let queue = &job.credentials.class;
        let cause = || job.comment.clone();
        match job.state {
            JobState::Arriving => Some(Wait::Arriving),
            _ if !job.holds.is_empty() => {
                Some(Wait::Held { holds: job.holds.iter().copied().collect(), cause: cause() })
            }
            JobState::Queued { retry_at: Some(at) } if at > self.now => {
                Some(Wait::Retry { at, cause: cause() })
            }
            _ if self.view.cluster.queue(queue).is_some_and(|q| q.settings.flag(Key::Started)) => {
                None
            }
            _ => Some(Wait::QueueStopped { queue: queue.clone() }),
        }
    }

    /// Sorts `queued` into the eligible and the barred.
    pub(super) fn rank(&mut self, mut queued: Vec<&'a Arc<Job>>) {
        queued.retain(|job| job.holds.is_empty() && self.set_aside(job).is_none());
        let ranked = queued.into_iter().map(|job| (self.ranking.place(job), job));
        for (place, job) in ranked.sorted_unstable_by(|a, b| a.0.cmp(&b.0)) {
            if let Some(wait) = self
                .ranking
                .objection(job, place.priority())
                .or_else(|| {
                    super::reservation::objection(&self.reservations, job, &self.terms(job))
                })
                .or_else(|| self.view.inventory.bar_on_parts(&job.request))
                .or_else(|| self.limit(job, Level::Hard))
            {
                self.barred.insert(job.id, wait);
            } else if let Some(wait) = self.limit(job, Level::Soft) {
                self.barred.insert(job.id, wait);
                self.over_soft_limit.push(job);
            } else {
                self.eligible.push(job);
            }
        }
    }

    /// A job that has a reservation does not lose it to an idle limit.
    fn limit(&mut self, job: &Job, level: Level) -> Option<Wait> {
        self.throttle.check(job, level).err().or_else(|| {
            let over = self.throttle.admit_idle(job, level).err();
            over.filter(|_| !self.view.memory.reserved.contains(&job.id))
        })
    }

    /// The jobs with NOQUEUE that this pass has not started, unless it is making room for them.
    pub(super) fn impatient_jobs(&self) -> Vec<(JobId, String)> {
        let cluster = &self.view.cluster;
        let barred = self.barred.keys().filter_map(|id| cluster.jobs.get(id));
        let waiting =
            self.eligible.iter().copied().chain(barred).filter(|_| self.view.is_scheduling());
        let impatient = waiting.filter(|job| self.flags(job).contains(JobFlag::NoQueue));
        let verdicts = impatient.filter_map(|job| match self.explain(job)? {
            Wait::Starting | Wait::Preempting { .. } => None,
            wait => {
                Some((job.id, format!("it has NOQUEUE, and {}", wait.describe(&self.view.zone))))
            }
        });
        verdicts.collect()
    }

    pub fn flags(&self, job: &Job) -> enumset::EnumSet<JobFlag> {
        self.terms(job).flags
    }

    pub(super) fn memory(&self) -> Memory {
        let before = &self.view.memory;
        let started: HashSet<JobId> = self.plan.starts.iter().map(|start| start.job.id).collect();
        let mut bypassed = before.bypassed.clone();
        let is_waiting = |id: &JobId| {
            let job = self.view.cluster.jobs.get(id).filter(|_| !started.contains(id));
            job.is_some_and(|job| matches!(job.state, JobState::Queued { .. }))
        };
        bypassed.retain(|id, _| is_waiting(id));
        let backfilled = self.plan.starts.iter().filter(|start| start.manner.backfilled);
        let backfilled: HashSet<JobId> = backfilled.map(|start| start.job.id).collect();
        let mut behind = 0;
        for job in self.eligible.iter().chain(&self.over_soft_limit).rev() {
            if backfilled.contains(&job.id) {
                behind += 1;
            } else if behind > 0 && !started.contains(&job.id) {
                *bypassed.entry(job.id).or_default() += behind;
            }
        }
        Memory {
            preempting: self.plan.memory.preempting.clone(),
            bypassed,
            reserved: self.planned.iter().map(|planned| planned.job.id).collect(),
            not_accruing: self.not_accruing(&started),
            passes: before.passes + 1,
            last_job_end: before.last_job_end,
        }
    }

    /// Judged after the starts: a job whose limit had room only until one of them stays blocked.
    fn not_accruing(&self, started: &HashSet<JobId>) -> HashSet<JobId> {
        let accrual = self.view.policy.backfill.accrual;
        let soft: HashSet<JobId> = self.over_soft_limit.iter().map(|job| job.id).collect();
        let stands_still = |job: &&Arc<Job>| {
            let barred = self.barred.get(&job.id).filter(|_| !soft.contains(&job.id));
            let is_set_aside = || !job.holds.is_empty() || self.set_aside(job).is_some();
            let at_limit = || !started.is_empty() && self.throttle.check(job, Level::Hard).is_err();
            match (accrual, barred) {
                (Accrual::Always, _) => false,
                (Accrual::FullPolicy, _) => barred.is_some() || is_set_aside() || at_limit(),
                (Accrual::QueuePolicy, Some(wait)) => wait.is_limit(),
                (Accrual::QueuePolicy, None) => at_limit() && !is_set_aside(),
            }
        };
        let waiting = self
            .view
            .cluster
            .jobs
            .values()
            .filter(|job| matches!(job.state, JobState::Queued { .. }));
        waiting.filter(stands_still).map(|job| job.id).filter(|id| !started.contains(id)).collect()
    }
}
