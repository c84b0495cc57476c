//! What keeps a job off a node that has room, or off every node.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Resource;
use crate::model::{ConfigLine, JobId, Load, NodeAccess, PartitionName, UserName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Objection {
    Limit {
        limit: NodeLimit,
        most: u64,
        used: u64,
        origin: ConfigLine,
    },
    /// An access policy, of either job, keeps the two apart.
    Access {
        policy: NodeAccess,
        job: JobId,
        user: UserName,
        origin: Option<ConfigLine>,
    },
    /// No `origin` is the `CPULOAD` policy, which passes over nodes with a load for each core.
    Load {
        load: Load,
        most: Load,
        origin: Option<ConfigLine>,
    },
    /// By its mom's own rule.
    Busy,
    UntrackedLoad {
        load: Load,
        origin: ConfigLine,
    },
    Measured {
        resource: Resource,
        free: u64,
    },
    FailedStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum NodeLimit {
    #[strum(serialize = "jobs (MAXJOB")]
    Jobs,
    #[strum(serialize = "jobs of one user (MAXJOBPERUSER")]
    JobsPerUser,
    #[strum(serialize = "cores of one user (MAXPROCPERUSER")]
    CoresPerUser,
    #[strum(serialize = "cores of its queue (MAXPROC[CLASS]")]
    CoresPerClass,
    #[strum(serialize = "cores of its queue (MAXPROCPERNODE")]
    ClassCoresPerNode,
    #[strum(serialize = "cores of a job with such tasks (MAXPEPERJOB")]
    SharePerJob,
}

/// Follows the name of a node.
impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = |origin: &Option<ConfigLine>| origin.iter().map(|it| format!(" at {it}")).join("");
        match self {
            Self::Limit { limit, most, used, origin } => {
                write!(f, "takes at most {most} {limit} at {origin}) and has {used}")
            }
            Self::Access { policy, job, user, origin } => {
                write!(f, "has job {job} of {user}, and access is {policy}{}", at(origin))
            }
            Self::Load { load, most, origin } => {
                let rule =
                    if origin.is_some() { "MAXLOAD" } else { "NODEALLOCATIONPOLICY CPULOAD" };
                write!(f, "has a load of {load}, and may have {most} ({rule}{})", at(origin))
            }
            Self::UntrackedLoad { load, origin } => write!(
                f,
                "has a load of {load} that no job explains (NODEAVAILABILITYPOLICY at {origin})"
            ),
            Self::Busy => write!(f, "is busy, by its mom's $max_load"),
            Self::FailedStart => write!(f, "has failed to start it, so others are tried first"),
            Self::Measured { resource, free } => {
                write!(f, "reports only {} free", resource.quantity(*free))
            }
        }
    }
}

/// A rule by which no node takes the job, however empty the cluster is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Bar {
    SeveralParts {
        parts: usize,
        origin: ConfigLine,
    },
    /// It fits only partitions other than those that are `open` to it.
    Partitions {
        open: Vec<PartitionName>,
    },
}

impl fmt::Display for Bar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SeveralParts { parts, origin } => {
                write!(f, "it has {parts} parts, and ENABLEMULTIREQJOBS at {origin} allows one")
            }
            Self::Partitions { open } if open.is_empty() => {
                write!(f, "the PLIST of its credentials opens no partition to it")
            }
            Self::Partitions { open } => write!(
                f,
                "it needs a partition that is closed to it; the PLIST of its credentials opens {}",
                open.iter().join(", ")
            ),
        }
    }
}
