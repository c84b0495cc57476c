//! What a job needs, once admission has resolved its words.

use serde::{Deserialize, Serialize};

use super::{Bytes, Feature, GresName, HostName, Options, Seconds};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Request {
    /// Never empty. The first part's first host runs the script.
    pub parts: Vec<Part>,
    /// One entry per resource. GPUs asked for by part are in [`Part::gpus_per_host`] instead.
    pub gres: Vec<GresNeed>,
    pub walltime: Seconds,
    pub access: NodeAccess,
    pub spare_gpus: SpareGpus,
    #[serde(default)]
    pub options: Options,
}

/// A number of identical tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    pub layout: Layout,
    pub cores_per_task: u64,
    pub memory_per_task: Bytes,
    pub features: Vec<Feature>,
    pub gpus_per_host: u64,
    /// Only nodes of exactly this many cores qualify (`JOBNODEMATCHPOLICY EXACTPROC`).
    pub host_cores: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// Tasks may share hosts in any way.
    Packed { tasks: u64 },
    /// Distinct hosts with the same number of tasks on each.
    Spread { hosts: u64, tasks_each: u64 },
    /// One particular host.
    Named { host: HostName, tasks: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GresNeed {
    pub name: GresName,
    pub count: u64,
    pub scope: Scope,
    pub scope_from: ScopeSource,
}

/// What a GRES count is a count for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Task,
    Node,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeSource {
    /// The job wrote it.
    Written,
    /// `GRESCFG[name] SCOPE=`.
    Configured,
    /// Per task where the cluster could ever run that, per node otherwise.
    Auto,
    /// Floating resources and `-l software=` count per job.
    Floating,
}

/// Who may share a node. Each is stricter than those before it, and the strictest that applies holds.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum NodeAccess {
    #[default]
    Shared,
    /// The job shares nodes only with jobs of its own user.
    SingleUser,
    /// The job needs nodes without other jobs, and holds all their cores.
    SingleJob,
    /// Placed as `SingleJob` is. While the job waits, limits count each task as a whole node.
    SingleTask,
}

impl NodeAccess {
    pub const KEYWORDS: [(&str, Self); 5] = [
        ("SHARED", Self::Shared),
        ("SINGLEUSER", Self::SingleUser),
        ("SINGLEJOB", Self::SingleJob),
        ("SINGLETASK", Self::SingleTask),
        ("DEDICATED", Self::SingleJob),
    ];

    pub fn takes_whole_nodes(self) -> bool {
        self >= Self::SingleJob
    }
}

/// Whether a job that holds all cores of a node also gets the node's free GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpareGpus {
    Take,
    Leave,
}

impl Layout {
    pub fn tasks(&self) -> u64 {
        match *self {
            Self::Packed { tasks } | Self::Named { tasks, .. } => tasks,
            Self::Spread { hosts, tasks_each } => hosts.saturating_mul(tasks_each),
        }
    }

    /// `None` where placement decides.
    pub fn hosts(&self) -> Option<u64> {
        match *self {
            Self::Packed { .. } => None,
            Self::Spread { hosts, .. } => Some(hosts),
            Self::Named { .. } => Some(1),
        }
    }

    /// The fewest tasks that a host of this part carries.
    pub fn tasks_per_host(&self) -> u64 {
        match *self {
            Self::Packed { .. } => 1,
            Self::Spread { tasks_each: tasks, .. } | Self::Named { tasks, .. } => tasks,
        }
    }
}

impl Request {
    /// What Maui plans with for a job that gives no walltime: a second short of 100 days.
    pub const UNLIMITED_WALLTIME: Seconds = Seconds(8_639_999);

    fn total(&self, of_part: impl Fn(&Part) -> u64) -> u64 {
        self.parts.iter().map(of_part).fold(0, u64::saturating_add)
    }

    pub fn tasks(&self) -> u64 {
        self.total(|part| part.layout.tasks())
    }

    pub fn cores(&self) -> u64 {
        self.total(|part| part.layout.tasks().saturating_mul(part.cores_per_task))
    }

    /// In bytes.
    pub fn memory(&self) -> u64 {
        self.total(|part| part.layout.tasks().saturating_mul(part.memory_per_task.0))
    }

    /// The fewest hosts that the parts name between them.
    pub fn hosts(&self) -> u64 {
        self.total(|part| part.layout.hosts().unwrap_or(0)).max(1)
    }

    /// Whether some placement would give it more than one host.
    pub fn may_span_hosts(&self) -> bool {
        self.total(|part| part.layout.hosts().unwrap_or(part.layout.tasks())) > 1
    }

    /// How many of a generic resource it asks for in all, when it runs on this many hosts.
    pub fn gres_total(&self, name: &GresName, hosts: u64) -> u64 {
        match self.gres.iter().find(|need| need.name == *name) {
            Some(need) => need.count.saturating_mul(match need.scope {
                Scope::Task => self.tasks(),
                Scope::Node => hosts,
                Scope::Job => 1,
            }),
            None if name.is_gpu() => {
                self.total(|it| it.gpus_per_host.saturating_mul(it.layout.hosts().unwrap_or(1)))
            }
            None => 0,
        }
    }

    pub fn wants_gpus(&self) -> bool {
        self.gres.iter().any(|need| need.name.is_gpu())
            || self.parts.iter().any(|part| part.gpus_per_host > 0)
    }
}
