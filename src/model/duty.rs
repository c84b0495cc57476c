//! Which halves of a batch system a daemon is, and what it knows of the half that it is not.

use std::fmt;

use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::{HostName, JobId, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    /// The batch server and the scheduler.
    #[default]
    Serve,
    /// The batch server, for a scheduler that attaches to it.
    ServeOnly,
    /// The scheduler of another batch server.
    Attach,
    /// As `Attach`, beside that server's real scheduler, and changing nothing.
    Watch,
}

impl Duty {
    /// Whether jobs, queues and nodes are copies of another server's.
    pub fn is_attached(self) -> bool {
        matches!(self, Self::Attach | Self::Watch)
    }
}

/// How things stand with the server that the scheduler is attached to.
#[derive(Clone, Debug, Default)]
pub struct Attachment {
    /// Whether it answers, and all that it has was read since it last did not.
    pub is_current: bool,
    /// Whether its moms can set `CUDA_VISIBLE_DEVICES` from `exec_gpus`, as those of 2.5 cannot.
    pub moms_select_gpus: bool,
    /// The nodes whose moms close other GPUs to a job, so that CUDA counts its own from 0.
    pub confining: imbl::HashSet<super::HostName>,
    /// How many of the other scheduler's starts were those of the watching one.
    pub agreements: u64,
    pub findings: Vector<(Timestamp, Finding)>,
}

/// Who chose the numbers of a run's GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Numbering {
    /// At least some of them are known to Lanai alone.
    #[default]
    Lanai,
    /// The server that Lanai is attached to, which counts them too.
    Server,
    /// Nobody: the job was started without any, and these only stand for its count.
    Presumed,
}

/// What a watching scheduler has to say of the real one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Finding {
    WouldWait { job: JobId, hosts: String, reason: String },
    WouldPlaceElsewhere { job: JobId, hosts: String, instead: String, reason: String },
    WouldStart { job: JobId, hosts: String, backfilled: bool },
    WouldPreempt { job: JobId, by: JobId },
    DoubleBooked { node: HostName, gpu: u32, job: JobId, holder: JobId },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldWait { job, hosts, reason } => {
                write!(f, "job {job} was started on {hosts}; Lanai would have it wait: {reason}")
            }
            Self::WouldPlaceElsewhere { job, hosts, instead, reason } => {
                write!(f, "job {job} was started on {hosts}; Lanai would use {instead}: {reason}")
            }
            Self::WouldStart { job, hosts, backfilled } => {
                let reason = match backfilled {
                    true => "it delays no job of higher priority",
                    false => "it is next by priority",
                };
                write!(f, "job {job} was left waiting; Lanai would start it on {hosts}: {reason}")
            }
            Self::WouldPreempt { job, by } => {
                write!(f, "job {job} was left running; Lanai would preempt it for job {by}")
            }
            Self::DoubleBooked { node, gpu, job, holder } => {
                write!(f, "GPU {gpu} of {node} is double-booked: job {job} joined job {holder}")
            }
        }
    }
}

impl Attachment {
    pub fn confines(&self, allocation: &super::Allocation) -> bool {
        allocation.hosts.iter().all(|share| self.confining.contains(&share.node))
    }
}
