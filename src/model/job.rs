//! A job, from submission until it is forgotten.

use std::collections::BTreeSet;
use std::sync::Arc;

use bstr::BString;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    Allocation, Bytes, Credentials, Dependency, HostName, Interval, JobId, Request, Seconds,
    Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub credentials: Credentials,
    /// The group of its processes, where maui.cfg counts the job for another.
    #[serde(default)]
    pub process_group: Option<super::GroupName>,
    pub submit_host: HostName,
    pub request: Arc<Request>,
    /// The job's words, shared between versions of the job.
    pub description: Arc<Description>,
    pub holds: BTreeSet<Hold>,
    /// Why the server held, requeued or ended the job.
    pub comment: Option<String>,
    pub submitted: Timestamp,
    /// From when its queue time counts.
    pub eligible_since: Timestamp,
    pub modified: Timestamp,
    /// How often it has been sent to a node.
    pub start_count: u32,
    #[serde(default)]
    pub setbacks: Setbacks,
    #[serde(default)]
    pub system_priority: Option<SystemPriority>,
    pub state: JobState,
}

/// What came of a job's earlier starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setbacks {
    /// Since it last ran, or was released from its batch hold.
    pub failed_starts: u32,
    /// How often it was killed and queued again.
    pub requeues: u32,
    /// That of the last such run, whose obituary may come twice.
    pub killed_session: Option<u32>,
    /// How many of its runs ended with a node that went down.
    pub lost_nodes: u32,
}

/// What `setspri` has set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemPriority {
    /// This far above any priority that the policy gives.
    Absolute(i64),
    /// Added to the priority that the policy gives.
    Relative(i64),
}

/// A name and its value.
pub type ResourceWords = (SmolStr, SmolStr);

/// What the user wrote, as Torque's attributes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// `Resource_List`, with the queue's and the server's defaults after the job's own.
    pub resources: Arc<[ResourceWords]>,
    pub attributes: super::JobTexts,
    /// The options that were accepted but are not in force.
    pub ignored: Vec<SmolStr>,
    /// `-a`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_after: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    /// While it waits in a routing queue, for the access lists ahead. The primary group is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owner_groups: Vec<super::GroupName>,
    /// How many of `resources` are not the job's own.
    #[serde(default)]
    pub inherited: usize,
    /// `neednodes` as another scheduler has set it, for its RunJob.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_nodes: Option<SmolStr>,
    /// The job whose place in the queue qorder has given it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<JobId>,
    /// Who has submitted it with `-u`, to run as another user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitter: Option<super::UserName>,
}

/// The attributes that are kept as text, by Torque's names.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobAttribute {
    #[strum(serialize = "Job_Name")]
    Name,
    #[strum(serialize = "Checkpoint")]
    Checkpoint,
    #[strum(serialize = "Error_Path")]
    ErrorPath,
    #[strum(serialize = "Output_Path")]
    OutputPath,
    #[strum(serialize = "Join_Path")]
    JoinPath,
    #[strum(serialize = "Keep_Files")]
    KeepFiles,
    #[strum(serialize = "Mail_Points")]
    MailPoints,
    #[strum(serialize = "Mail_Users")]
    MailUsers,
    #[strum(serialize = "Priority")]
    Priority,
    #[strum(serialize = "Rerunable")]
    Rerunable,
    #[strum(serialize = "Shell_Path_List")]
    Shell,
    #[strum(serialize = "job_arguments")]
    Arguments,
    GroupList,
    Umask,
    SubmitArgs,
    FaultTolerant,
    JobRadix,
    InitWorkDir,
    NodeExclusive,
    JobArrayRequest,
    ProxyUser,
    Stagein,
    Stageout,
    UserKillDelay,
    /// `-L`.
    #[strum(serialize = "L_Request")]
    TaskRequest,
    /// The port at which `qsub -I` waits.
    Interactive,
    /// The command of `qsub -I -x`.
    InterCmd,
    /// The X authority of `qsub -X`, which is never shown.
    #[strum(serialize = "forward_x11")]
    ForwardX11,
    /// `-T`, which chooses among a node's prologues.
    Jobtype,
    /// `-W x=`, the options meant for the scheduler.
    #[strum(serialize = "x")]
    Extensions,
}

/// The bulk of a job, which stays on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    pub script: Vec<u8>,
    /// Torque's `Variable_List`, as on the wire.
    pub variables: BString,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Hold {
    User,
    Operator,
    System,
    /// Set by the scheduler or by `sethold -b`. Torque's commands take it for a system hold.
    Batch,
    /// Whatever keeps the job back in the server that Lanai is attached to.
    Server,
    /// The configuration no longer lets the job run. It ends by itself when that changes.
    Stranded,
    /// Torque's commands take it for a system hold.
    Dependency,
    /// The time of `-a` has not come.
    StartTime,
    /// As many members of its array run as may.
    SlotLimit,
    /// It is in a routing queue, and no destination takes it yet.
    Routing,
}

impl Hold {
    /// Whether it stands for something that the job waits for, and ends by itself.
    pub fn is_condition(self) -> bool {
        self > Self::Stranded
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// Stored, but more of its script may follow.
    Arriving,
    /// Waiting or held. After a failed start it sits out until `retry_at`.
    Queued {
        retry_at: Option<Timestamp>,
    },
    Running(Box<Run>),
    Complete(Box<Outcome>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub allocation: Allocation,
    pub started: Timestamp,
    pub stage: RunStage,
    pub session: Option<u32>,
    pub usage: Option<Usage>,
    /// When qdel was accepted.
    pub cancelled: Option<Timestamp>,
    /// Since when it is suspended. It then holds its memory and devices, but not its cores.
    #[serde(default)]
    pub suspended: Option<Timestamp>,
    #[serde(default)]
    pub manner: StartManner,
    /// The length of the suspensions that are over.
    #[serde(default)]
    pub paused: Seconds,
    #[serde(default)]
    pub resumption: Resumption,
    /// What its mom has yet to do.
    #[serde(default)]
    pub pending: Option<Intervention>,
    #[serde(default)]
    pub numbering: super::Numbering,
    /// Its mom has yet to hear what qalter has changed.
    #[serde(default)]
    pub is_amended: bool,
    /// How many suspensions and resumptions have been asked for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steps: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intervention {
    Requeue,
    Suspend,
    Resume,
}

/// When a suspended job goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resumption {
    #[default]
    WhenFree,
    /// Not before an operator says so.
    OnRequest,
}

/// How a pass came to start a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartManner {
    pub backfilled: bool,
    pub over_soft_limit: bool,
    /// How often it had been passed over.
    pub bypassed: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Run {
    const PATIENCE: Seconds = Seconds(300);

    pub fn new(allocation: Allocation, started: Timestamp, manner: StartManner) -> Self {
        Self {
            allocation,
            started,
            stage: RunStage::Sending,
            session: None,
            usage: None,
            cancelled: None,
            suspended: None,
            manner,
            paused: Seconds(0),
            resumption: Resumption::WhenFree,
            pending: None,
            numbering: <_>::default(),
            is_amended: false,
            steps: 0,
        }
    }

    /// Whether it has been told to end or to pause, so that its cores are about to be free.
    pub fn is_ending(&self) -> bool {
        self.is_doomed() || self.pending == Some(Intervention::Suspend)
    }

    /// Whether plans may count on that. A user can give a deleted job any time to end.
    pub fn is_leaving(&self, now: Timestamp) -> bool {
        self.is_ending() && self.cancelled.is_none_or(|since| now.since(since) < Self::PATIENCE)
    }

    /// Whether it is being killed, so that all that it holds is about to be free.
    pub fn is_doomed(&self) -> bool {
        self.cancelled.is_some() || self.pending == Some(Intervention::Requeue)
    }

    /// Whether it is suspended, and a pass may resume it.
    pub fn awaits_cores(&self) -> bool {
        self.suspended.is_some() && self.resumption == Resumption::WhenFree && !self.is_doomed()
    }

    pub fn time_suspended(&self, now: Timestamp) -> Seconds {
        Seconds(self.paused.0 + self.suspended.map_or(0, |since| now.since(since).0))
    }

    /// What counts against its walltime.
    pub fn time_used(&self, now: Timestamp) -> Seconds {
        now.since(self.started + self.time_suspended(now))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStage {
    /// The mom may or may not have the job.
    Sending,
    /// The mom has it.
    Delivered,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub ended: Timestamp,
    pub exit_status: ExitStatus,
    /// `None` for a job that was deleted while it waited.
    pub run: Option<Run>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_time: Seconds,
    pub walltime: Seconds,
    pub memory: Bytes,
    pub virtual_memory: Bytes,
}

impl Usage {
    /// The sum with what the same job has used on another host.
    pub fn with_other_host(self, other: Self) -> Self {
        Self {
            cpu_time: Seconds(self.cpu_time.0.saturating_add(other.cpu_time.0)),
            walltime: self.walltime,
            memory: Bytes(self.memory.0.saturating_add(other.memory.0)),
            virtual_memory: Bytes(self.virtual_memory.0.saturating_add(other.virtual_memory.0)),
        }
    }
}

/// The script's exit code, 256 plus a signal, or a negative verdict of the mom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExitStatus(pub i64);

impl ExitStatus {
    pub const FAILED_BEFORE_FILES: Self = Self(-1);
    pub const FAILED_AFTER_FILES: Self = Self(-2);
    pub const RETRY: Self = Self(-3);
    pub const LOST: Self = Self(-4);
    pub const CANNOT_RUN_COMMAND: Self = Self(-8);
    pub const NO_OUTPUT_FILES: Self = Self(-9);
    pub const OVER_MEMORY: Self = Self(-10);
    pub const OVER_WALLTIME: Self = Self(-11);
    pub const OVER_CPU_TIME: Self = Self(-12);
    pub const RETRY_CGROUP: Self = Self(-13);
    pub const RETRY_PROLOGUE: Self = Self(-14);
    pub const DELETED: Self = Self::signalled(15);

    pub const fn signalled(signal: i32) -> Self {
        Self(256 + signal as i64)
    }

    /// What a stock mom means by it, which sends no words.
    pub fn cause(self) -> Option<&'static str> {
        Some(match self {
            Self::FAILED_BEFORE_FILES => "could not set it up; do its user and group exist there?",
            Self::FAILED_AFTER_FILES => "could not start it; its error file says why",
            Self::CANNOT_RUN_COMMAND => "could not run its shell",
            Self::NO_OUTPUT_FILES => "could not open its output files; is a disk full?",
            _ => return None,
        })
    }

    /// The script never ran, and another try may work.
    pub fn asks_for_retry(self) -> bool {
        matches!(self, Self::RETRY | Self::RETRY_CGROUP | Self::RETRY_PROLOGUE)
    }
}

impl Description {
    pub fn get(&self, wanted: JobAttribute) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    pub fn set(&mut self, attribute: JobAttribute, value: &str) {
        self.attributes = self.attributes.without(attribute).chain([(attribute, value)]).collect();
    }

    /// The two parts of `resources`.
    pub fn own_and_inherited(&self) -> (&[ResourceWords], &[ResourceWords]) {
        self.resources.split_at(self.resources.len().saturating_sub(self.inherited))
    }

    pub fn ignored_note(&self) -> Option<String> {
        (!self.ignored.is_empty()).then(|| format!("not in force: {}", self.ignored.join(", ")))
    }

    pub fn resource(&self, wanted: &str) -> Option<&str> {
        self.resources.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }
}

impl JobState {
    pub const QUEUED: Self = Self::Queued { retry_at: None };
}

impl Job {
    /// Torque's `egroup`.
    pub fn effective_group(&self) -> &super::GroupName {
        self.process_group.as_ref().unwrap_or(&self.credentials.group)
    }

    /// The user of Torque's `Job_Owner`.
    pub fn owner(&self) -> &super::UserName {
        self.description.submitter.as_ref().unwrap_or(&self.credentials.user)
    }

    /// Its place among jobs of equal priority.
    pub fn rank(&self) -> JobId {
        self.description.rank.unwrap_or(self.id)
    }

    /// The run that holds resources now.
    pub fn running(&self) -> Option<&Run> {
        match &self.state {
            JobState::Running(run) => Some(run),
            _ => None,
        }
    }

    /// The run in progress, or the one that ended the job.
    pub fn last_run(&self) -> Option<&Run> {
        match &self.state {
            JobState::Complete(outcome) => outcome.run.as_ref(),
            _ => self.running(),
        }
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.state, JobState::Queued { .. })
    }

    /// Whether it runs, and its mom has confirmed that.
    pub fn is_on_its_node(&self) -> bool {
        self.running().is_some_and(|run| run.stage == RunStage::Delivered)
    }

    pub fn set_hold(&mut self, hold: Hold, is_set: bool, now: Timestamp) {
        let changes = if is_set { self.holds.insert(hold) } else { self.holds.remove(&hold) };
        if changes {
            self.modified = now;
            if !is_set {
                self.eligible_since = now;
            }
        }
    }

    /// Leaves the dependencies that other jobs read, or that can still end this one.
    pub fn drop_awaited_dependencies(&mut self) {
        let lasts = |it: &Dependency| match it {
            Dependency::Before(..) | Dependency::BeforeMembers(..) => true,
            Dependency::SyncCount { count, joined } => joined.len() >= *count as usize,
            _ => false,
        };
        if !self.description.dependencies.iter().all(lasts) {
            Arc::make_mut(&mut self.description).dependencies.retain(lasts);
        }
    }

    pub fn is_rerunnable(&self) -> bool {
        self.description.get(JobAttribute::Rerunable) != Some("False")
    }

    /// Whether it sits out after a failed start.
    pub fn is_deferred(&self, now: Timestamp) -> bool {
        matches!(self.state, JobState::Queued { retry_at: Some(at) } if at > now)
    }

    /// When `run` has used up the walltime, if it is not suspended from now on.
    pub fn deadline(&self, run: &Run, now: Timestamp) -> Timestamp {
        run.started + run.time_suspended(now) + self.request.walltime
    }

    /// How long `run` holds its resources. A job past its walltime is about to end.
    pub fn held_interval(&self, run: &Run, now: Timestamp) -> Interval {
        Interval { start: run.started.min(now), end: self.deadline(run, now).max(now + Seconds(1)) }
    }
}
