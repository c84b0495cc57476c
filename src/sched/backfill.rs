//! Starting jobs out of turn, where that delays no job that has a reservation.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;

use super::board::Candidate;
use super::entrant::Entrant;
use super::shapes::{Shape, Shapes};
use super::timeline::Layer;
use super::{Level, Pass};
use crate::model::{Job, JobFlag, Timestamp};
use crate::policy::{Backfill, BackfillMetric, BackfillOrder};

/// How many jobs GREEDY combines. Its search goes one call deeper with each.
const GREEDY_JOBS: usize = 256;

type Entrants<'q, 'a> = Vec<&'q Entrant<'a>>;

impl<'a> Pass<'a> {
    /// Jobs within their soft limits go first; the others get what those leave.
    pub(super) fn backfill<'q>(
        &mut self,
        passed_over: Entrants<'q, 'a>,
        over_soft_limit: Entrants<'q, 'a>,
    ) {
        if self.view.policy.backfill.method == Backfill::None {
            return;
        }
        let mut left = self.backfill_within(passed_over, Level::Soft);
        if self.idle_cores > 0 {
            left.retain(|it| !self.is_within_limits(it, Level::Soft));
            left.extend(over_soft_limit);
            left.sort_by_key(|it| it.place);
            self.backfill_within(left, Level::Hard);
        }
    }

    /// Gives the candidates that it has not started.
    fn backfill_within<'q>(
        &mut self,
        mut jobs: Entrants<'q, 'a>,
        level: Level,
    ) -> Entrants<'q, 'a> {
        let policy = &self.view.policy.backfill;
        let is_large = |it: &Entrant| policy.chunk_size > 0 && it.cores >= policy.chunk_size;
        let chunking = policy.method == Backfill::FirstFit
            && self.end_of_chunking().is_some_and(|end| end > self.now);
        jobs.retain(|it| it.cores <= self.idle_cores || chunking && is_large(it));
        jobs.retain(|it| !it.flags.contains(JobFlag::NoBf));
        jobs.truncate(policy.depth.unwrap_or(usize::MAX));
        match policy.method {
            Backfill::BestFit | Backfill::Greedy => {
                jobs.sort_by_cached_key(|it| Reverse(self.worth(it.job)))
            }
            Backfill::ShortestFirst => jobs.sort_by_cached_key(|it| {
                self.view.predicted_run_time(it.job).unwrap_or(it.walltime)
            }),
            Backfill::Preempt if policy.order == BackfillOrder::Walltime => {
                jobs.sort_by_cached_key(|it| it.walltime)
            }
            Backfill::Preempt if policy.order == BackfillOrder::LikelyDuration => {
                jobs.sort_by_cached_key(|it| self.view.cluster.statistics.likely_duration(it.job))
            }
            _ => {}
        }
        if policy.method == Backfill::Greedy {
            let best = self.best_combination(&jobs, level);
            jobs.sort_by_key(|job| !best.iter().any(|chosen| chosen.id == job.id));
        }
        let (mut only_large, mut failed_on_prediction) = (false, Shapes::default());
        jobs.retain(|entrant| {
            let started = (is_large(entrant) || !only_large)
                && entrant.cores <= self.idle_cores
                && (self.try_start(entrant, level, true)
                    || policy.predicts
                        && self.start_on_prediction(entrant, level, &mut failed_on_prediction));
            only_large |= chunking && !started && is_large(entrant);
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
    fn best_combination(&mut self, jobs: &[&Entrant<'a>], level: Level) -> Vec<&'a Arc<Job>> {
        let allowed = jobs.iter().filter(|it| self.is_within_limits(it, level)).take(GREEDY_JOBS);
        let fits = |(_, it): &(_, Candidate)| {
            self.board.place(it, &self.board.suitable(it, &self.open), self.now).is_some()
        };
        let candidates: Vec<_> = allowed
            .filter_map(|it| Some((self.shape(it), self.candidate(it.job)?)))
            .filter(fits)
            .collect();
        let tries = self.view.policy.backfill.max_schedules;
        let mut search = Search { tries, chosen: Vec::new(), best: Vec::new(), best_worth: 0 };
        self.combine(&candidates, 0, self.idle_cores, &mut search);
        search.best
    }

    fn combine(
        &mut self,
        candidates: &[(Shape, Candidate<'a>)],
        worth: u128,
        idle_cores: u64,
        search: &mut Search<'a>,
    ) {
        if worth > search.best_worth {
            (search.best, search.best_worth) = (search.chosen.clone(), worth);
        }
        let mut within_reach: u128 = candidates.iter().map(|(_, it)| self.worth(it.job)).sum();
        let mut tried = HashSet::default();
        for (at, (shape, it)) in candidates.iter().enumerate() {
            if search.tries == 0 || worth + within_reach <= search.best_worth {
                return;
            }
            within_reach -= self.worth(it.job);
            let Some(left) = idle_cores.checked_sub(it.job.request.cores()) else { continue };
            if !tried.insert(shape) {
                continue;
            }
            search.tries -= 1;
            let Some(placement) =
                self.board.place(it, &self.board.suitable(it, &self.open), self.now)
            else {
                continue;
            };
            let shares = placement.shares.iter().map(|share| (share.clone(), <_>::default()));
            let (owner, interval) = ((it.job, &it.terms), it.interval(self.now));
            let floating = &placement.floating;
            self.board.book(self.board.entries(
                owner,
                Layer::RunningJobs,
                interval,
                shares,
                floating,
            ));
            search.chosen.push(it.job);
            self.combine(&candidates[at + 1..], worth + self.worth(it.job), left, search);
            search.chosen.pop();
            for share in &placement.shares {
                self.board.edit(Some(share.host)).remove_running(it.job.id);
            }
            self.board.edit(None).remove_running(it.job.id);
        }
    }
}

struct Search<'a> {
    tries: usize,
    chosen: Vec<&'a Arc<Job>>,
    best: Vec<&'a Arc<Job>>,
    best_worth: u128,
}
