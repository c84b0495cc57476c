//! Backfill on predicted run times.
//!
//! A prediction lets a job pass waiting jobs, and does nothing else: the job is booked, limited,
//! kept out of the site's reservations and ended by its walltime. It must be predicted to end by
//! the start that was *first* reserved for each job that it passes. After that moment only
//! walltimes count, so wrong predictions cannot add up.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::entrant::Entrant;
use super::shapes::{Lack, Shapes};
use super::timeline::Layer;
use super::{Level, Pass, PlannedJob, View};
use crate::model::{Job, JobId, Seconds, StartManner, Timestamp};

impl View {
    /// `None` without `BFPREDICTRUNTIME`, and where the walltime is the best guess.
    pub fn predicted_run_time(&self, job: &Job) -> Option<Seconds> {
        self.policy.backfill.predicts.then(|| self.run_times.predict(job)).flatten()
    }
}

impl<'a> Pass<'a> {
    /// For a job that backfill could not start by its walltime. `failed` gathers the vain tries.
    pub(super) fn start_on_prediction(
        &mut self,
        entrant: &Entrant<'a>,
        level: Level,
        failed: &mut Shapes,
    ) -> bool {
        let job = entrant.job;
        let Some(run_time) = self.view.predicted_run_time(job) else { return false };
        if failed.has(entrant, self) || !self.is_within_limits(entrant, level) {
            return false;
        }
        let Some(candidate) = self.candidate(job) else { return false };
        let due = || self.planned.iter().filter(|it| self.promise(it) < self.now + run_time);
        let taken: HashSet<_> =
            due().flat_map(|it| &it.placement.shares).map(|share| share.host).collect();
        let hosts = self.open.iter().copied().filter(|host| !taken.contains(host)).collect_vec();
        let floating = candidate.demand.floating(1);
        let vies =
            |it: &PlannedJob| floating.iter().any(|(of, _)| it.placement.floating.get(of) > 0);
        let may_fit = !due().any(vies)
            && hosts.iter().map(|host| self.board.idle_cores(*host)).sum::<u64>() >= entrant.cores;
        let allocation = may_fit
            .then(|| self.allocate(&candidate, &hosts, Layer::Reservations))
            .flatten()
            .and_then(|it| self.within_node_limits(&candidate, &hosts, it, level).ok())
            .filter(|it| self.job_it_would_bar(&candidate, it).is_none());
        let Some(allocation) = allocation else {
            failed.add(self.failure(entrant, Lack::AllowedPlace));
            return false;
        };
        let over_soft_limit = self.throttle.check(job, Level::Soft).is_err();
        let manner = StartManner { backfilled: true, over_soft_limit, bypassed: 0 };
        self.start(&candidate, allocation, manner);
        true
    }

    /// Until when jobs may pass this one on a prediction.
    fn promise(&self, planned: &PlannedJob) -> Timestamp {
        let first = self.view.memory.first_reserved.get(&planned.job.id);
        first.map_or(planned.interval.start, |first| planned.interval.start.min(*first))
    }

    /// For the next pass. A job that is overtaken keeps its entry for as long as it waits.
    pub(super) fn first_reserved(&self) -> HashMap<JobId, Timestamp> {
        let mut first = self.view.memory.first_reserved.clone();
        first.retain(|id, _| self.view.cluster.jobs.get(id).is_some_and(|job| job.is_queued()));
        for planned in self.planned.iter().filter(|_| self.view.policy.backfill.predicts) {
            first.entry(planned.job.id).or_insert(planned.interval.start);
        }
        first
    }
}
