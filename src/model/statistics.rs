//! What `showstats` and `showgrid` report: sums over the past, each a row of its own in the store.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{
    Credential, CredentialKind, ExitStatus, HostName, Job, JobState, NodeState, Outcome, Run,
    Seconds, Timestamp,
};

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub period: Period,
    pub tallies: OrdMap<Subject, Tally>,
    pub nodes: OrdMap<HostName, NodeTimes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatisticsRow {
    Period(Period),
    Tally(Subject, Tally),
    Node(HostName, NodeTimes),
}

impl StatisticsRow {
    /// The same for all versions of a row.
    pub fn key(&self) -> String {
        match self {
            Self::Period(_) => "period".into(),
            Self::Tally(Subject::All, _) => "all".into(),
            Self::Tally(Subject::Credential(credential), _) => credential.to_string(),
            Self::Tally(Subject::Cell { cores, walltime }, _) => format!("cell {cores} {walltime}"),
            Self::Node(name, _) => format!("node {name}"),
        }
    }
}

impl Statistics {
    pub fn put(&mut self, row: StatisticsRow) {
        match row {
            StatisticsRow::Period(period) => self.period = period,
            StatisticsRow::Tally(subject, tally) => drop(self.tallies.insert(subject, tally)),
            StatisticsRow::Node(name, times) => drop(self.nodes.insert(name, times)),
        }
    }

    pub fn tally(&self, subject: &Subject) -> Tally {
        self.tallies.get(subject).copied().unwrap_or_default()
    }

    /// The job's walltime, scaled by the accuracy of its user, else of its group, its account or all.
    pub fn likely_duration(&self, job: &Job) -> Seconds {
        let kinds = [CredentialKind::User, CredentialKind::Group, CredentialKind::Account];
        let own = kinds.into_iter().filter_map(|kind| job.credentials.get(kind));
        let mut tallies =
            own.map(Subject::Credential).chain([Subject::All]).map(|it| self.tally(&it));
        let accuracy = tallies.find_map(|it| it.per_job(it.accuracy)).unwrap_or(1.0);
        Seconds((job.request.walltime.0 as f64 * accuracy) as u64)
    }

    pub fn node(&self, name: &HostName, now: Timestamp) -> NodeTimes {
        self.nodes.get(name).copied().unwrap_or_default().until(self.period.active(now))
    }
}

/// The time that the statistics cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Period {
    /// Zero in a new store.
    pub began: Timestamp,
    /// How much of the time up to `as_of` a server has run.
    pub served: Seconds,
    pub as_of: Timestamp,
    /// How often the backlog was measured, and the sum of what was found, in core-seconds.
    pub samples: u64,
    pub backlog: f64,
    pub quietest: Option<Lull>,
}

impl Period {
    pub fn active(&self, now: Timestamp) -> Seconds {
        Seconds(self.served.0 + now.since(self.as_of).0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lull {
    /// From 0 to 1.
    pub utilization: f64,
    pub pass: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    All,
    Credential(Credential),
    /// By the upper bounds of its buckets.
    Cell {
        cores: u64,
        walltime: Seconds,
    },
}

/// Sums over jobs that ran and have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub jobs: u64,
    /// Those that ended by themselves.
    pub successful: u64,
    pub backfilled: u64,
    /// Those within the `XFTARGET` and `QTTARGET` of their QOS.
    pub on_target: u64,
    pub cores: u64,
    pub requested_core_seconds: f64,
    pub core_seconds: f64,
    pub backfilled_core_seconds: f64,
    pub cpu_seconds: f64,
    /// With those of requeued runs.
    pub gpu_seconds: f64,
    pub queue_seconds: u64,
    pub max_queue_seconds: u64,
    pub bypasses: u64,
    pub max_bypasses: u64,
    /// Of each job's run time over its walltime.
    pub accuracy: f64,
    pub expansion: f64,
    pub expansion_by_cores: f64,
    pub expansion_by_core_seconds: f64,
    pub max_expansion: f64,
    /// Runs that were killed to be run again, and what they had used.
    pub requeues: u64,
    pub requeued_core_seconds: f64,
}

impl Tally {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            jobs: self.jobs + other.jobs,
            successful: self.successful + other.successful,
            backfilled: self.backfilled + other.backfilled,
            on_target: self.on_target + other.on_target,
            cores: self.cores + other.cores,
            requested_core_seconds: self.requested_core_seconds + other.requested_core_seconds,
            core_seconds: self.core_seconds + other.core_seconds,
            backfilled_core_seconds: self.backfilled_core_seconds + other.backfilled_core_seconds,
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            gpu_seconds: self.gpu_seconds + other.gpu_seconds,
            queue_seconds: self.queue_seconds + other.queue_seconds,
            max_queue_seconds: self.max_queue_seconds.max(other.max_queue_seconds),
            bypasses: self.bypasses + other.bypasses,
            max_bypasses: self.max_bypasses.max(other.max_bypasses),
            accuracy: self.accuracy + other.accuracy,
            expansion: self.expansion + other.expansion,
            expansion_by_cores: self.expansion_by_cores + other.expansion_by_cores,
            expansion_by_core_seconds: self.expansion_by_core_seconds
                + other.expansion_by_core_seconds,
            max_expansion: self.max_expansion.max(other.max_expansion),
            requeues: self.requeues + other.requeues,
            requeued_core_seconds: self.requeued_core_seconds + other.requeued_core_seconds,
        }
    }

    /// `None` without jobs.
    pub fn per_job(&self, sum: f64) -> Option<f64> {
        quotient(sum, self.jobs as f64)
    }
}

/// `None` of nothing.
pub fn quotient(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A node's past, counted while a server ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeTimes {
    /// The [`Period::active`] up to which the sums reach.
    pub as_of: Seconds,
    /// From then on. `None` for a node that is gone.
    pub load: Option<NodeLoad>,
    /// Its state, and since when.
    pub entered: Option<(NodeState, Timestamp)>,
    pub known: Seconds,
    pub up: Seconds,
    pub busy: Seconds,
    pub core_seconds_up: u64,
    pub core_seconds_in_use: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLoad {
    pub cores_up: u64,
    pub cores_in_use: u64,
}

impl NodeTimes {
    fn until(mut self, active: Seconds) -> Self {
        let span = active.0.saturating_sub(self.as_of.0);
        if let Some(load) = self.load {
            self.known.0 += span;
            self.up.0 += if load.cores_up > 0 { span } else { 0 };
            self.busy.0 += if load.cores_in_use > 0 { span } else { 0 };
            self.core_seconds_up += span * load.cores_up;
            self.core_seconds_in_use += span * load.cores_in_use;
        }
        Self { as_of: active.max(self.as_of), ..self }
    }
}

/// A job that ran and has ended.
#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub job: &'a Job,
    pub run: &'a Run,
    pub outcome: &'a Outcome,
}

/// How a run ended, in Maui's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum FinalState {
    /// By itself, with any exit code.
    Completed,
    /// Cancelled, or killed at a limit.
    Removed,
    /// Its mom lost it.
    Vacated,
    /// Its mom could not run the script.
    NotRun,
}

impl<'a> Finished<'a> {
    pub fn of(job: &'a Job) -> Option<Self> {
        let JobState::Complete(outcome) = &job.state else { return None };
        Some(Self { job, run: outcome.run.as_ref()?, outcome })
    }

    pub fn state(self) -> FinalState {
        match self.outcome.exit_status {
            _ if self.run.cancelled.is_some() => FinalState::Removed,
            // Over its CPU time, its walltime or its memory.
            ExitStatus(-12..=-10) => FinalState::Removed,
            ExitStatus::LOST => FinalState::Vacated,
            ExitStatus(..0) => FinalState::NotRun,
            _ => FinalState::Completed,
        }
    }

    pub fn queue_time(self) -> Seconds {
        self.run.started.since(self.job.eligible_since)
    }

    pub fn run_time(self) -> Seconds {
        self.run.time_used(self.outcome.ended)
    }
}
