//! What a second adds to each credential's usage, summed over the running jobs.
//!
//! A start or an end then costs one job's arithmetic, and not that of all that run.

use std::sync::Arc;

use foldhash::HashMap;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use crate::model::{Allocation, Credential, Credentials, Job, JobId, Request};
use crate::policy::{Policy, UsageMeasure};
use crate::sched::{Inventory, View, gres_rate, usage_rate};

#[derive(Default)]
pub(super) struct UsageRates {
    /// What the sums were worked out from.
    basis: Option<(Arc<Policy>, Arc<Inventory>)>,
    jobs: OrdMap<JobId, Arc<Job>>,
    /// With the number of jobs, so that rounding leaves nothing behind. `None` is the total.
    sums: HashMap<Option<Credential>, (i64, f64)>,
}

/// What the clock charges a running job. CPU time says nothing of a GPU's use, so that goes by the
/// clock in any case.
pub(super) fn rate(job: &Job, view: &View) -> f64 {
    match view.policy.fairshare.measure {
        Some(UsageMeasure::CpuSeconds) => gres_rate(job, view),
        _ => usage_rate(job, view),
    }
}

/// All of a job that its rate depends on. `None` while it is not charged.
fn account(job: &Job) -> Option<(&Credentials, &Arc<Request>, &Allocation)> {
    let run = job.running().filter(|run| run.suspended.is_none())?;
    Some((&job.credentials, &job.request, &run.allocation))
}

impl UsageRates {
    /// Makes these the rates of `jobs`.
    pub fn follow(&mut self, jobs: &OrdMap<JobId, Arc<Job>>, view: &View) {
        let holds = self.basis.as_ref().is_some_and(|(policy, inventory)| {
            Arc::ptr_eq(policy, &view.policy) && Arc::ptr_eq(inventory, &view.inventory)
        });
        if !holds {
            let basis = Some((view.policy.clone(), view.inventory.clone()));
            *self = Self { basis, ..Self::default() };
        }
        let before = std::mem::replace(&mut self.jobs, jobs.clone());
        for difference in before.diff(jobs) {
            match difference {
                DiffItem::Add(_, job) => self.count(job, 1, view),
                DiffItem::Remove(_, job) => self.count(job, -1, view),
                DiffItem::Update { old: (_, old), new: (_, new) } => {
                    if account(old) != account(new) {
                        self.count(old, -1, view);
                        self.count(new, 1, view);
                    }
                }
            }
        }
    }

    fn count(&mut self, job: &Job, sign: i64, view: &View) {
        let rate = account(job).map_or(0.0, |_| rate(job, view));
        for whose in job.credentials.each().map(Some).chain([None]).filter(|_| rate != 0.0) {
            let (jobs, sum) = self.sums.entry(whose.clone()).or_default();
            (*jobs, *sum) = (*jobs + sign, *sum + sign as f64 * rate);
            if *jobs == 0 {
                self.sums.remove(&whose);
            }
        }
    }

    /// `None` is the total.
    pub fn each(&self) -> impl Iterator<Item = (Option<Credential>, f64)> {
        self.sums.iter().map(|(whose, (_, rate))| (whose.clone(), *rate))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::batch::testing::Bench;
    use crate::model::JobState;

    #[test]
    fn the_sums_are_those_of_the_jobs_that_run() {
        let mut bench = Bench::new("n1 np=8", "FSPOLICY DEDICATEDPS");
        let kinds = [("alice", "-l procs=1"), ("bob", "-l procs=2"), ("bob", "-l procs=3")];
        let kinds = kinds.map(|(user, options)| bench.qsub(user, options).unwrap());
        let (mut random, mut rates) = (fastrand::Rng::with_seed(3), UsageRates::default());
        let mut jobs = OrdMap::new();
        for _ in 0..150 {
            for _ in 0..8 {
                let mut job = Job::clone(bench.job(random.choice(kinds).unwrap()));
                let JobState::Running(run) = &mut job.state else { panic!("it waits") };
                run.suspended = (random.u8(..5) == 0).then_some(bench.now);
                jobs.insert(JobId(random.u64(..600)), Arc::new(job));
                jobs.remove(&JobId(random.u64(..600)));
            }
            rates.follow(&jobs, bench.view());
            let mut expected = BTreeMap::new();
            for job in jobs.values().filter(|job| job.running().unwrap().suspended.is_none()) {
                for whose in job.credentials.each().map(Some).chain([None]) {
                    *expected.entry(whose).or_default() += job.request.cores() as f64;
                }
            }
            assert_eq!(rates.each().collect::<BTreeMap<_, _>>(), expected);
        }
        rates.follow(&OrdMap::new(), bench.view());
        assert_eq!(rates.each().count(), 0);
    }
}
