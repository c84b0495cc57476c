//! Starting jobs out of turn, where that delays no job that has a reservation.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;

use super::board::Candidate;
use super::order::shape;
use super::timeline::Layer;
use super::{Level, Pass};
use crate::model::{Job, JobFlag, Timestamp};
use crate::policy::{Backfill, BackfillMetric};

/// How many jobs GREEDY combines. Its search goes one call deeper with each.
const GREEDY_JOBS: usize = 256;

impl<'a> Pass<'a> {
    /// Jobs within their soft limits go first; the others get what those leave.
    pub(super) fn backfill(&mut self, passed_over: Vec<&'a Arc<Job>>) {
        if self.view.policy.backfill.method == Backfill::None {
            return;
        }
        let mut left = self.backfill_within(passed_over, Level::Soft);
        if self.idle_cores > 0 {
            left.retain(|job| self.throttle.check(job, Level::Soft).is_err());
            left.extend(&self.over_soft_limit);
            left.sort_by_cached_key(|job| self.ranking.place(job));
            self.backfill_within(left, Level::Hard);
        }
    }

    /// Gives the candidates that it has not started.
    fn backfill_within(&mut self, mut jobs: Vec<&'a Arc<Job>>, level: Level) -> Vec<&'a Arc<Job>> {
        let policy = &self.view.policy.backfill;
        let is_large =
            |job: &Job| policy.chunk_size > 0 && job.request.cores() >= policy.chunk_size;
        let chunking = policy.method == Backfill::FirstFit
            && self.end_of_chunking().is_some_and(|end| end > self.now);
        jobs.retain(|job| job.request.cores() <= self.idle_cores || chunking && is_large(job));
        jobs.retain(|job| !self.flags(job).contains(JobFlag::NoBf));
        jobs.truncate(policy.depth.unwrap_or(usize::MAX));
        match policy.method {
            Backfill::BestFit | Backfill::Greedy => {
                jobs.sort_by_key(|job| Reverse(self.worth(job)))
            }
            Backfill::Preempt if policy.shortest_first => {
                jobs.sort_by_key(|job| job.request.walltime)
            }
            _ => {}
        }
        if policy.method == Backfill::Greedy {
            let best = self.best_combination(&jobs, level);
            jobs.sort_by_key(|job| !best.iter().any(|chosen| chosen.id == job.id));
        }
        let mut failed = HashSet::default();
        let mut only_large = false;
        jobs.retain(|job| {
            let worth_trying = job.request.cores() <= self.idle_cores
                && (is_large(job) || !only_large)
                && self.throttle.check(job, level).is_ok()
                && !failed.contains(&shape(job));
            let candidate = worth_trying.then(|| self.candidate(job)).flatten();
            let started = candidate.is_some_and(|it| self.try_start(&it, level, true));
            if worth_trying && !started {
                failed.insert(shape(job));
            }
            only_large |= chunking && !started && is_large(job);
            !started
        });
        jobs
    }

    /// Until when cores that a job has left are saved up for large jobs.
    pub(super) fn end_of_chunking(&self) -> Option<Timestamp> {
        let policy = &self.view.policy.backfill;
        self.view
            .memory
            .last_job_end
            .filter(|_| policy.chunk_size > 0)
            .map(|end| end + policy.chunk_duration)
    }

    fn worth(&self, job: &Job) -> u128 {
        let request = &job.request;
        match self.view.policy.backfill.metric {
            BackfillMetric::Procs => request.cores().into(),
            BackfillMetric::Nodes => request.hosts().into(),
            BackfillMetric::Seconds => request.walltime.0.into(),
            BackfillMetric::ProcSeconds => {
                u128::from(request.cores()) * u128::from(request.walltime.0)
            }
        }
    }

    /// Of `jobs`, worthiest first, those that fit together and are worth most, as far as a bounded
    /// search finds them.
    fn best_combination(&mut self, jobs: &[&'a Arc<Job>], level: Level) -> Vec<&'a Arc<Job>> {
        let allowed =
            jobs.iter().filter(|job| self.throttle.check(job, level).is_ok()).take(GREEDY_JOBS);
        let fits = |it: &Candidate| {
            self.board.place(it, &self.board.suitable(it, &self.open), self.now).is_some()
        };
        let candidates: Vec<_> =
            allowed.filter_map(|job| self.candidate(job)).filter(fits).collect();
        let tries = self.view.policy.backfill.max_schedules;
        let mut search = Search { tries, chosen: Vec::new(), best: Vec::new(), best_worth: 0 };
        self.combine(&candidates, 0, self.idle_cores, &mut search);
        search.best
    }

    fn combine(
        &mut self,
        candidates: &[Candidate<'a>],
        worth: u128,
        idle_cores: u64,
        search: &mut Search<'a>,
    ) {
        if worth > search.best_worth {
            (search.best, search.best_worth) = (search.chosen.clone(), worth);
        }
        let mut within_reach: u128 = candidates.iter().map(|it| self.worth(it.job)).sum();
        let mut tried = HashSet::default();
        for (at, it) in candidates.iter().enumerate() {
            if search.tries == 0 || worth + within_reach <= search.best_worth {
                return;
            }
            within_reach -= self.worth(it.job);
            let Some(left) = idle_cores.checked_sub(it.job.request.cores()) else { continue };
            if !tried.insert(shape(it.job)) {
                continue;
            }
            search.tries -= 1;
            let Some(placement) =
                self.board.place(it, &self.board.suitable(it, &self.open), self.now)
            else {
                continue;
            };
            self.board.book(
                it.job,
                &it.terms,
                Layer::RunningJobs,
                it.interval(self.now),
                &placement,
                [],
            );
            search.chosen.push(it.job);
            self.combine(&candidates[at + 1..], worth + self.worth(it.job), left, search);
            search.chosen.pop();
            for share in &placement.shares {
                self.board.hosts[share.host.0].bookings.pop();
            }
            self.board.pool.bookings.retain(|booking| booking.job.id != it.job.id);
        }
    }
}

struct Search<'a> {
    tries: usize,
    chosen: Vec<&'a Arc<Job>>,
    best: Vec<&'a Arc<Job>>,
    best_worth: u128,
}
