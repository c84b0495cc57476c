//! Keeping the statistics up with jobs and nodes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::maui::checknode::state;
use super::{Batch, Change, Event, Step, Timer};
use crate::model::{
    Credential, FinalState, Finished, GresName, HostName, HostShare, Job, JobId, JobState, Lull,
    NodeLoad, NodeTimes, Period, Reservations, Run, Seconds, Statistics, StatisticsRow, Subject,
    Tally, Timestamp, quotient,
};
use crate::policy::Policy;
use crate::sched::{ReservedUses, Slot, View};

/// How often backlog and utilization are measured.
const SAMPLING: Seconds = Seconds(30);

/// What is needed to keep the statistics, and is not stored.
#[derive(Default)]
pub(super) struct Census {
    cores_in_use: HashMap<HostName, u64>,
    /// The nodes whose load the changes at hand may have changed.
    pub touched: BTreeSet<HostName>,
    /// When each job that exceeds a limit was last told of.
    pub reminded: HashMap<JobId, Timestamp>,
    /// As they were last told of.
    pub reservations: Arc<Reservations>,
}

/// The shares whose cores `job` holds.
fn working_shares(job: &Job) -> &[HostShare] {
    job.running().filter(|run| run.suspended.is_none()).map_or(&[], |run| &run.allocation.hosts)
}

pub(super) fn held_cores(run: &Run) -> u64 {
    run.allocation.hosts.iter().map(|share| share.cores.count()).sum()
}

pub(super) fn core_seconds_used(run: &Run, now: Timestamp) -> f64 {
    held_cores(run) as f64 * run.time_used(now).0 as f64
}

pub(super) fn gpu_seconds_used(run: &Run, now: Timestamp) -> f64 {
    run.allocation.gres_total(&GresName::GPU) as f64 * run.time_used(now).0 as f64
}

/// Each job that waits without a hold, with the core-seconds that it asks for.
pub(super) fn backlog(view: &View) -> impl Iterator<Item = (&Job, f64)> {
    let waiting = (view.cluster.jobs.values())
        .filter(|job| matches!(job.state, JobState::Queued { .. }) && job.holds.is_empty());
    waiting.map(|job| (&**job, job.request.cores() as f64 * job.request.walltime.0 as f64))
}

/// The period with the present backlog and utilization as one more sample.
pub(super) fn with_sample(view: &View) -> Period {
    let statistics = &view.cluster.statistics;
    let loads = statistics.nodes.values().filter_map(|times| times.load);
    let (in_use, up) =
        loads.fold((0, 0), |sum, load| (sum.0 + load.cores_in_use, sum.1 + load.cores_up));
    let pass = view.memory.passes;
    let lull = quotient(in_use as f64, up as f64).map(|utilization| Lull { utilization, pass });
    let mut period = statistics.period;
    period.quietest = (period.quietest.into_iter().chain(lull))
        .min_by(|a, b| a.utilization.total_cmp(&b.utilization));
    period.samples += 1;
    period.backlog += backlog(view).map(|(_, work)| work).sum::<f64>();
    period
}

fn tally_of(finished: Finished, policy: &Policy) -> Tally {
    let Finished { job, run, outcome } = finished;
    let (cores, core_seconds) = (held_cores(run), core_seconds_used(run, outcome.ended));
    let walltime = job.request.walltime.0.max(1) as f64;
    let (queued, within_walltime) =
        (finished.queue_time(), (finished.run_time().0 as f64).min(walltime));
    let expansion = (queued.0 as f64 + within_walltime) / walltime;
    let qos = policy.credentials.named.get(&Credential::Qos(job.credentials.qos.clone()));
    let is_off_target = qos.is_some_and(|qos| {
        qos.expansion_target.is_some_and(|target| target > 0.0 && expansion > target)
            || qos.queue_time_target.is_some_and(|target| target.0 > 0 && queued > target)
    });
    Tally {
        jobs: 1,
        successful: (finished.state() == FinalState::Completed).into(),
        backfilled: run.manner.backfilled.into(),
        on_target: (!is_off_target).into(),
        cores,
        requested_core_seconds: cores as f64 * walltime,
        core_seconds,
        backfilled_core_seconds: if run.manner.backfilled { core_seconds } else { 0.0 },
        cpu_seconds: run.usage.unwrap_or_default().cpu_time.0 as f64,
        gpu_seconds: gpu_seconds_used(run, outcome.ended),
        queue_seconds: queued.0,
        max_queue_seconds: queued.0,
        bypasses: run.manner.bypassed.into(),
        max_bypasses: run.manner.bypassed.into(),
        accuracy: within_walltime / walltime,
        expansion,
        expansion_by_cores: expansion * cores as f64,
        expansion_by_core_seconds: expansion * core_seconds,
        max_expansion: expansion,
        ..Tally::default()
    }
}

/// What `event` adds to the statistics, and for which job.
fn addition<'a>(event: &'a Event, policy: &Policy, now: Timestamp) -> Option<(&'a Job, Tally)> {
    match event {
        Event::Job(Step::Ended, job) => Some((job, tally_of(Finished::of(job)?, policy))),
        Event::Job(Step::Requeued { before }, job)
            if job.setbacks.requeues > before.setbacks.requeues =>
        {
            let requeued_core_seconds = core_seconds_used(before.running()?, now);
            let gpu_seconds = gpu_seconds_used(before.running()?, now);
            Some((
                job,
                Tally { requeues: 1, requeued_core_seconds, gpu_seconds, ..Tally::default() },
            ))
        }
        _ => None,
    }
}

impl Batch {
    /// The time without a server does not count.
    pub(super) fn resume_statistics(&mut self, now: Timestamp) {
        for share in self.view.cluster.jobs.running().values().flat_map(|job| working_shares(job)) {
            *self.census.cores_in_use.entry(share.node.clone()).or_default() += share.cores.count();
        }
        self.census.reservations = self.view.cluster.reservations.clone();
        let period = self.view.cluster.statistics.period;
        let began = if period.began == Timestamp::default() { now } else { period.began };
        self.put_statistic(StatisticsRow::Period(Period { began, as_of: now, ..period }));
        self.touch_all_nodes();
        self.timers.insert((now + SAMPLING, Timer::Sample));
    }

    pub(super) fn reset_statistics(&mut self, now: Timestamp) {
        self.view.cluster.statistics = Statistics::default();
        self.effects.changes.push(Change::DropStatistics);
        let period = Period { began: now, as_of: now, ..Period::default() };
        self.put_statistic(StatisticsRow::Period(period));
        self.touch_all_nodes();
    }

    pub(super) fn touch_all_nodes(&mut self) {
        let cluster = &self.view.cluster;
        let names = cluster.nodes.iter().map(|node| node.name());
        self.census.touched.extend(names.chain(cluster.statistics.nodes.keys()).cloned());
    }

    pub(super) fn count_cores(&mut self, before: &Job, job: &Job) {
        let (old, new) = (working_shares(before), working_shares(job));
        if old == new {
            return;
        }
        for (shares, sign) in [(old, -1), (new, 1)] {
            for share in shares {
                let cores = self.census.cores_in_use.entry(share.node.clone()).or_default();
                *cores = cores.saturating_add_signed(sign * share.cores.count().cast_signed());
                self.census.touched.insert(share.node.clone());
            }
        }
    }

    /// Adds to the changes at hand what they mean for the statistics.
    pub(super) fn keep_statistics(&mut self, now: Timestamp) {
        let (events, policy) = (std::mem::take(&mut self.effects.events), self.view.policy.clone());
        for (job, tally) in events.iter().filter_map(|event| addition(event, &policy, now)) {
            let cell = (tally.jobs > 0).then(|| Subject::Cell {
                cores: policy.records.core_scale.bucket(tally.cores),
                walltime: Seconds(policy.records.time_scale.bucket(job.request.walltime.0)),
            });
            let credentials = job.credentials.each().map(Subject::Credential);
            for subject in credentials.chain([Subject::All]).chain(cell) {
                let sum = self.view.cluster.statistics.tally(&subject).plus(tally);
                self.put_statistic(StatisticsRow::Tally(subject, sum));
            }
        }
        self.effects.events = events;

        let touched = std::mem::take(&mut self.census.touched);
        let rows = touched.into_iter().filter_map(|name| self.node_row(name, now)).collect_vec();
        if !rows.is_empty() {
            // After a crash, no node's sums may reach beyond the stored period.
            self.put_period(self.view.cluster.statistics.period, now);
            rows.into_iter().for_each(|row| self.put_statistic(row));
        }
    }

    /// `None` if the node's load and state are as they were.
    fn node_row(&self, name: HostName, now: Timestamp) -> Option<StatisticsRow> {
        let load =
            self.view.node(&name).zip(self.view.inventory.find(&name)).map(|(node, host)| {
                let cores = self.view.inventory.host(host).capacity.get(Slot::CORES);
                let in_use = self.census.cores_in_use.get(&name).copied().unwrap_or(0);
                let is_up = !node.is_down() && (!node.offline || in_use > 0);
                let cores_up = if is_up { cores } else { 0 };
                NodeLoad { cores_up, cores_in_use: in_use.min(cores_up) }
            });
        let times = self.view.cluster.statistics.node(&name, now);
        let entered = self.view.node(&name).zip(load).map(|(node, load)| {
            let state = state(node, load.cores_in_use, load.cores_up);
            times.entered.filter(|(before, _)| *before == state).unwrap_or((state, now))
        });
        let next = NodeTimes { load, entered, ..times };
        (next != times).then_some(StatisticsRow::Node(name, next))
    }

    pub(super) fn take_sample(&mut self, now: Timestamp) {
        self.put_period(with_sample(&self.view), now);
        self.view.reserved_uses = Arc::new(ReservedUses::until(&self.view, now));
        self.remind_of_oversized_jobs(now);
        self.timers.insert((now + SAMPLING, Timer::Sample));
    }

    fn put_period(&mut self, period: Period, now: Timestamp) {
        let period = Period { served: period.active(now), as_of: now, ..period };
        self.put_statistic(StatisticsRow::Period(period));
    }

    fn put_statistic(&mut self, row: StatisticsRow) {
        self.view.cluster.statistics.put(row.clone());
        self.effects.changes.push(Change::Statistic(Box::new(row)));
    }
}
