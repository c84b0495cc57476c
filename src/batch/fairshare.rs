//! Charging running jobs to the fairshare windows.
//!
//! All running jobs are charged up to one moment, and again whenever one of them starts or stops.
//! That moment is stored together with the windows and the jobs, so a crash neither loses usage
//! nor counts it twice.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;

use super::usage_rates::{self, UsageRates};
use super::{Attempt, Batch, Change, Timer};
use crate::model::{
    Charged, Cluster, Credential, Credentials, ExitStatus, Interval, Job, JobId, JobState, Run,
    Seconds, Timestamp, UsageWindow,
};
use crate::policy::{FairsharePolicy, UsageMeasure};
use crate::sched::{gres_rate, usage_rate};

/// How often running jobs are charged, and the queue is ranked anew, when nothing else happens.
const REFRESH: Seconds = Seconds(30);

pub(super) struct Meter {
    /// The running ones, as they were before the changes at hand.
    jobs: OrdMap<JobId, Arc<Job>>,
    rates: UsageRates,
    /// From the last charge of the server before this one, until this one started.
    outage: Option<Interval>,
    is_due: bool,
    /// The windows that the changes at hand have touched.
    touched: BTreeSet<Timestamp>,
}

impl Meter {
    pub fn resume(cluster: &Cluster, now: Timestamp) -> Self {
        let last = cluster.fairshare.charged.as_ref();
        let outage = last.map(|charged| Interval { start: charged.until, end: now });
        Self {
            jobs: cluster.jobs.running().clone(),
            rates: UsageRates::default(),
            outage,
            is_due: true,
            touched: BTreeSet::new(),
        }
    }
}

/// What a second adds to the usage of a credential, or to the total.
type Rate = (Option<Credential>, f64);

fn rates_of(job: &Job, rate: f64) -> Vec<Rate> {
    job.credentials.each().map(Some).chain([None]).map(|whose| (whose, rate)).collect()
}

fn active_run(job: &Job) -> Option<&Run> {
    job.running().filter(|run| run.suspended.is_none())
}

/// All that a job's charge depends on.
fn account(job: &Job) -> Option<(Attempt, &Credentials, bool)> {
    job.running().map(|run| (Attempt::of(job), &job.credentials, run.suspended.is_some()))
}

impl Batch {
    /// Takes a window from one of Maui's files, unless the store has it. A file that holds more
    /// than the store was written by a Maui that ran in between.
    pub fn adopt_usage(&mut self, start: Timestamp, window: UsageWindow) {
        let length = self.view.policy.fairshare.interval;
        let ledger = &mut self.view.cluster.fairshare;
        let stored = ledger.within(start, length).total;
        // Files are rounded.
        if window.total > if stored > 0.0 { stored + 1.0 } else { 0.0 } {
            for old in ledger.windows.range(start..start + length).map(|it| *it.0).collect_vec() {
                ledger.windows.remove(&old);
                self.effects.changes.push(Change::DropUsage(old));
            }
            let window = Arc::new(window);
            ledger.windows.insert(start, window.clone());
            self.effects.changes.push(Change::Usage(start, window));
        }
    }

    /// Has the running jobs charged with the next effects.
    pub fn request_charge(&mut self) {
        self.meter.is_due = true;
    }

    /// Time alone changes usage and priorities.
    pub(super) fn refresh_ranks(&mut self, now: Timestamp) {
        self.request_charge();
        self.effects.wants_pass |= !self.view.cluster.jobs.is_empty();
        self.timers.insert((now + REFRESH, Timer::RefreshRanks));
    }

    /// Adds to the changes at hand what they mean for usage.
    pub(super) fn charge_usage(&mut self, now: Timestamp) {
        let before =
            std::mem::replace(&mut self.meter.jobs, self.view.cluster.jobs.running().clone());
        let is_due = std::mem::take(&mut self.meter.is_due);
        let ledger = &self.view.cluster.fairshare;
        let (measure, last) = match (self.view.policy.fairshare.measure, ledger.charged.clone()) {
            (Some(measure), Some(last)) => (measure, last),
            (Some(_), None) => return self.mark(Some(Charged::up_to(now))),
            (None, Some(_)) => return self.mark(None),
            (None, None) => return,
        };
        self.meter.rates.follow(&before, &self.view);
        let changed = self.changed_accounts(&before);
        if changed.is_empty() && (!is_due || before.is_empty()) {
            return;
        }
        let mut charged = Charged::up_to(now.max(last.until));
        if measure == UsageMeasure::CpuSeconds {
            charged.cpu_time = self.charge_cpu_time(before.values(), &changed, &last, now);
        }
        if last.until < now {
            let rates = self.meter.rates.each().collect_vec();
            self.charge_time(&rates, Interval { start: last.until, end: now });
        }
        for (id, after) in &changed {
            if let Some((job, after)) = before.get(id).zip(after.as_ref()) {
                self.refund_outage(job, after);
            }
        }
        self.store_windows(now);
        if charged != *last {
            self.mark(Some(charged));
        }
    }

    /// The jobs whose charge starts, stops or moves, each as it was last saved.
    fn changed_accounts(
        &self,
        before: &OrdMap<JobId, Arc<Job>>,
    ) -> HashMap<JobId, Option<Arc<Job>>> {
        let old = |id| before.get(id).and_then(|job| account(job));
        let mut changed = HashMap::new();
        for change in &self.effects.changes {
            match change {
                Change::Job(job) if account(job) != old(&job.id) => {
                    changed.insert(job.id, Some(job.clone()));
                }
                Change::DropJob(id) if old(id).is_some() => drop(changed.entry(*id).or_default()),
                _ => {}
            }
        }
        changed
    }

    /// Splits `interval` over its windows.
    fn charge_time(&mut self, rates: &[Rate], interval: Interval) {
        let policy = self.view.policy.clone();
        for age in 0..FairsharePolicy::MAX_DEPTH {
            let start = policy.fairshare.window_start(interval.end, age);
            let seconds = Interval::starting(start, policy.fairshare.interval).overlap(interval);
            self.add_usage(start, rates, seconds);
            if start <= interval.start {
                break;
            }
        }
    }

    /// Gives what is charged by now of each job that still runs.
    fn charge_cpu_time<'a>(
        &mut self,
        running: impl Iterator<Item = &'a Arc<Job>>,
        changed: &HashMap<JobId, Option<Arc<Job>>>,
        last: &Charged,
        now: Timestamp,
    ) -> BTreeMap<JobId, Seconds> {
        let window = self.view.policy.fairshare.window_start(now, 0);
        let measured = |job: &Job| Some(job.last_run()?.usage?.cpu_time);
        let mut charged = BTreeMap::new();
        for job in running {
            let saved = changed.get(&job.id).and_then(Option::as_ref);
            let after = (self.view.cluster.jobs.get(&job.id).or(saved))
                .filter(|after| Attempt::of(after) == Attempt::of(job));
            let old = last.cpu_time.get(&job.id).copied().unwrap_or_default();
            let new = measured(job).max(after.and_then(|it| measured(it))).unwrap_or(old).max(old);
            if after.is_some_and(|after| after.running().is_some()) {
                charged.insert(job.id, new);
            }
            // 1, unless nodes are counted instead of cores, or their speed is.
            let cores = job
                .running()
                .iter()
                .flat_map(|run| &run.allocation.hosts)
                .map(|it| it.cores.count())
                .sum::<u64>()
                .max(1);
            let scale = (usage_rate(job, &self.view) - gres_rate(job, &self.view)) / cores as f64;
            self.add_usage(window, &rates_of(job, scale), Seconds(new.0 - old.0));
        }
        charged
    }

    /// A job is charged for the whole of an outage until its mom tells that it ended earlier.
    fn refund_outage(&mut self, job: &Job, after: &Job) {
        let (Some(outage), Some(run), JobState::Complete(outcome)) =
            (self.meter.outage, active_run(job), &after.state)
        else {
            return;
        };
        let is_prompt = outcome.ended.since(outage.end) < Seconds(600);
        let ended = match after.last_run().and_then(|run| run.usage) {
            _ if outcome.exit_status == ExitStatus::LOST => outage.start,
            Some(usage) if usage.walltime.0 > 0 => run.started + run.paused + usage.walltime,
            _ => return,
        };
        if is_prompt && run.started <= outage.start && ended < outage.end {
            let refund = rates_of(job, -usage_rates::rate(job, &self.view));
            self.charge_time(&refund, Interval { start: ended.max(outage.start), ..outage });
        }
    }

    fn add_usage(&mut self, start: Timestamp, rates: &[Rate], time: Seconds) {
        if time.0 == 0 || rates.iter().all(|(_, rate)| *rate == 0.0) {
            return;
        }
        let window = Arc::make_mut(self.view.cluster.fairshare.windows.entry(start).or_default());
        for (whose, rate) in rates {
            let usage = match whose {
                Some(credential) => window.entry(credential.kind(), credential.name()),
                None => &mut window.total,
            };
            *usage = (*usage + rate * time.0 as f64).max(0.0);
        }
        self.meter.touched.insert(start);
    }

    /// Keeps enough that a larger `FSDEPTH` finds its history.
    fn store_windows(&mut self, now: Timestamp) {
        let windows = &mut self.view.cluster.fairshare.windows;
        for start in std::mem::take(&mut self.meter.touched) {
            self.effects
                .changes
                .extend(windows.get(&start).map(|it| Change::Usage(start, it.clone())));
        }
        let kept = FairsharePolicy::MAX_DEPTH;
        let horizon = self.view.policy.fairshare.window_start(now, kept - 1);
        let surplus = windows.len().saturating_sub(kept as usize);
        for start in windows.keys().take(surplus).copied().filter(|it| *it < horizon).collect_vec()
        {
            windows.remove(&start);
            self.effects.changes.push(Change::DropUsage(start));
        }
    }

    pub(super) fn shift_charge(&mut self, shift: impl Fn(&mut Timestamp)) {
        if let Some(mut charged) = self.view.cluster.fairshare.charged.as_deref().cloned() {
            shift(&mut charged.until);
            self.mark(Some(charged));
        }
    }

    fn mark(&mut self, charged: Option<Charged>) {
        let charged = charged.map(Arc::new);
        self.view.cluster.fairshare.charged = charged.clone();
        self.effects.changes.push(Change::Charged(charged));
    }
}
