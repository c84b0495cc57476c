//! The statistics of the scheduler, of credentials and of nodes, and their reset.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::checknode::{self, NodeState};
use super::claim::Resources;
use super::shares::Target;
use super::showgres::GpuTotals;
use super::showq::{Occupancy, occupancy};
use super::{Asked, Instruction, Question};
use crate::batch::statistics::{
    backlog, core_seconds_used, gpu_seconds_used, held_cores, with_sample,
};
use crate::batch::{Batch, Caller};
use crate::model::{
    Bytes, Credential, CredentialKind, GresName, HostName, Job, JobState, Lull, QosName, Run,
    Seconds, Subject, Tally, Timestamp, quotient,
};
use crate::policy::AdminLevel;
use crate::sched::{HostIndex, Pass, View};
use crate::wire::{Code, Rejection};

pub(super) fn require_reader(asked: &Asked) -> Result<(), Rejection> {
    asked.caller.require_admin(AdminLevel::Admin3, asked.view)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SchedulerStatistics;

#[derive(Debug, Serialize, Deserialize)]
pub struct SchedulerReport {
    pub now: Timestamp,
    pub since: Timestamp,
    /// How much of that time a server has run.
    pub active: Seconds,
    pub server_started: Timestamp,
    pub passes: u64,
    pub waiting_jobs: u64,
    pub eligible_jobs: u64,
    pub running: Running,
    pub completed: Tally,
    pub cores: Occupancy,
    pub nodes: Occupancy,
    pub gpus: GpuTotals,
    pub core_seconds_up: u64,
    pub core_seconds_in_use: u64,
    pub quietest: Option<Lull>,
    /// What the jobs that wait without a hold ask for.
    pub backlog_core_seconds: f64,
    pub mean_backlog_core_seconds: Option<f64>,
}

/// Sums over the jobs that run now.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Running {
    pub jobs: u64,
    pub cores: u64,
    pub core_seconds: f64,
    pub core_seconds_left: f64,
    pub cpu_seconds: f64,
    pub gpus: u64,
    pub gpu_seconds: f64,
}

impl Running {
    fn add(&mut self, job: &Job, run: &Run, now: Timestamp) {
        let cores = held_cores(run);
        self.jobs += 1;
        self.cores += if run.suspended.is_none() { cores } else { 0 };
        self.gpus += run.allocation.gres_total(&GresName::GPU);
        self.gpu_seconds += gpu_seconds_used(run, now);
        self.core_seconds += core_seconds_used(run, now);
        self.core_seconds_left += cores as f64 * job.deadline(run, now).since(now).0 as f64;
        self.cpu_seconds += run.usage.unwrap_or_default().cpu_time.0 as f64;
    }

    fn all(view: &View, now: Timestamp) -> Self {
        let mut all = Self::default();
        view.cluster.running().for_each(|(job, run)| all.add(job, run, now));
        all
    }
}

impl Question for SchedulerStatistics {
    type Answer = SchedulerReport;

    fn answer(self, asked: &Asked) -> Result<SchedulerReport, Rejection> {
        require_reader(asked)?;
        let &Asked { view, now, .. } = asked;
        let (statistics, jobs) = (&view.cluster.statistics, view.cluster.jobs.values());
        let (period, (cores, nodes)) = (with_sample(view), occupancy(view, None));
        let times = || statistics.nodes.keys().map(|name| statistics.node(name, now));
        let waiting = jobs.filter(|job| matches!(job.state, JobState::Queued { .. }));
        let pass = Pass::run(view, now);
        Ok(SchedulerReport {
            now,
            since: period.began,
            active: period.active(now),
            server_started: view.since,
            passes: view.memory.passes,
            waiting_jobs: waiting.count() as u64,
            eligible_jobs: pass.eligible.len() as u64,
            running: Running::all(view, now),
            completed: statistics.tally(&Subject::All),
            cores,
            nodes,
            gpus: GpuTotals::within(&pass, None),
            core_seconds_up: times().map(|it| it.core_seconds_up).sum(),
            core_seconds_in_use: times().map(|it| it.core_seconds_in_use).sum(),
            quietest: period.quietest,
            backlog_core_seconds: backlog(view).fold(0.0, |sum, (_, work)| sum + work),
            mean_backlog_core_seconds: quotient(period.backlog, period.samples as f64),
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CredentialStatistics {
    pub kind: CredentialKind,
    pub name: Option<String>,
    /// Also those that only maui.cfg knows, and the QOS `DEFAULT`.
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CredentialReport {
    pub since: Timestamp,
    pub kind: CredentialKind,
    /// Of all jobs.
    pub total: Activity,
    /// The heaviest user of cores first.
    pub credentials: Vec<CredentialRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CredentialRow {
    pub name: String,
    pub fairshare_target: Option<Target>,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub running: Running,
    pub completed: Tally,
}

impl Activity {
    /// All that its jobs have held so far.
    pub fn dedicated_core_seconds(&self) -> f64 {
        let Self { running, completed } = self;
        running.core_seconds + completed.core_seconds + completed.requeued_core_seconds
    }

    pub fn gpu_seconds(&self) -> f64 {
        self.running.gpu_seconds + self.completed.gpu_seconds
    }

    /// The share of the cores' time that jobs computed. Nobody knows that of a requeued run.
    pub fn efficiency(&self) -> Option<f64> {
        let Self { running, completed } = self;
        let held = running.core_seconds + completed.core_seconds;
        quotient(running.cpu_seconds + completed.cpu_seconds, held)
    }
}

impl Question for CredentialStatistics {
    type Answer = CredentialReport;

    fn answer(self, asked: &Asked) -> Result<CredentialReport, Rejection> {
        require_reader(asked)?;
        let (&Asked { view, now, .. }, kind) = (asked, self.kind);
        let (statistics, settings) = (&view.cluster.statistics, &view.policy.credentials);
        let mut found = BTreeMap::<Credential, Activity>::new();
        for (subject, tally) in &statistics.tallies {
            if let Subject::Credential(credential) = subject {
                found.entry(credential.clone()).or_default().completed = *tally;
            }
        }
        for (job, run) in view.cluster.running() {
            if let Some(credential) = job.credentials.get(kind) {
                found.entry(credential).or_default().running.add(job, run, now);
            }
        }
        if self.all || self.name.is_some() {
            let of_jobs = view.cluster.jobs.values().filter_map(|job| job.credentials.get(kind));
            let queues = view.cluster.queues.iter().map(|it| Credential::Class(it.name.clone()));
            for credential in settings.named.keys().cloned().chain(of_jobs).chain(queues) {
                found.entry(credential).or_default();
            }
        } else {
            found.remove(&Credential::Qos(QosName::DEFAULT));
        }
        found
            .retain(|it, _| it.kind() == kind && self.name.as_ref().is_none_or(|n| n == it.name()));
        if let Some(name) = self.name.as_ref().filter(|_| found.is_empty()) {
            return Err(Code::BAD_VALUE.because(format!("cannot locate {kind} '{name}'")));
        }
        let row = |(credential, activity): (Credential, Activity)| CredentialRow {
            name: credential.name().into(),
            fairshare_target: (settings.get(&credential, |it| it.fairshare.as_ref()))
                .map(|it| Target { value: it.value, mode: it.mode }),
            activity,
        };
        let weight = |row: &CredentialRow| row.activity.dedicated_core_seconds();
        let rows = found.into_iter().map(row).sorted_by(|a, b| weight(b).total_cmp(&weight(a)));
        let (running, completed) = (Running::all(view, now), statistics.tally(&Subject::All));
        let (since, total) = (statistics.period.began, Activity { running, completed });
        Ok(CredentialReport { since, kind, total, credentials: rows.collect() })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeStatistics;

/// The nodes with one amount of memory, which is 0 while nobody has told it.
#[derive(Debug, Serialize, Deserialize)]
pub struct MemoryClass {
    pub memory: Bytes,
    /// What the waiting jobs ask for whose tasks fit no smaller node.
    pub backlog_core_seconds: f64,
    pub nodes: Vec<NodeRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeRow {
    pub name: HostName,
    pub state: NodeState,
    pub time_known: Seconds,
    pub time_up: Seconds,
    /// With any job on it.
    pub time_busy: Seconds,
}

impl Question for NodeStatistics {
    /// From the smallest.
    type Answer = Vec<MemoryClass>;

    fn answer(self, asked: &Asked) -> Result<Vec<MemoryClass>, Rejection> {
        require_reader(asked)?;
        let &Asked { view, now, .. } = asked;
        let mut classes = BTreeMap::new();
        for (index, node) in view.cluster.nodes.iter().enumerate() {
            let capacity = &view.inventory.host(HostIndex(index)).capacity;
            let Resources { cores, memory, .. } = Resources::of(capacity, &view.inventory);
            let memory = if memory.0 == u64::MAX { Bytes(0) } else { Bytes::from_mb(memory.mb()) };
            let times = view.cluster.statistics.node(node.name(), now);
            let new = || MemoryClass { memory, backlog_core_seconds: 0.0, nodes: Vec::new() };
            classes.entry(memory).or_insert_with(new).nodes.push(NodeRow {
                name: node.name().clone(),
                state: checknode::state(node, times.load.unwrap_or_default().cores_in_use, cores),
                time_known: times.known,
                time_up: times.up,
                time_busy: times.busy,
            });
        }
        for (job, work) in backlog(view) {
            let need =
                job.request.parts.iter().map(|it| it.memory_per_task).fold(Bytes(1), Ord::max);
            if let Some((_, class)) = classes.range_mut(need..).next() {
                class.backlog_core_seconds += work;
            }
        }
        Ok(classes.into_values().collect())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ResetStatistics;

#[derive(Debug, Serialize, Deserialize)]
pub struct Reset {
    pub since: Timestamp,
}

impl Instruction for ResetStatistics {
    type Answer = Reset;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Reset, Rejection> {
        caller.require_admin(AdminLevel::Admin1, batch.view())?;
        batch.reset_statistics(now);
        Ok(Reset { since: now })
    }
}
