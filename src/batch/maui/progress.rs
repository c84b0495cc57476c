//! How far a job has come, and why no further.

use serde::{Deserialize, Serialize};

use crate::model::{Hold, Job, JobState, Timestamp, Zone};
use crate::sched::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Arriving,
    Queued,
    Held,
    /// Among its holds is the batch hold.
    BatchHeld,
    /// The configuration no longer lets it run.
    Stranded,
    /// It sits out a pause after a failed start.
    Retrying,
    Running,
    Suspended,
    Complete,
}

impl Progress {
    pub fn of(job: &Job, now: Timestamp) -> Self {
        match job.state {
            JobState::Arriving => Self::Arriving,
            JobState::Running(ref run) if run.suspended.is_some() => Self::Suspended,
            JobState::Running(_) => Self::Running,
            JobState::Complete(_) => Self::Complete,
            _ if job.holds.iter().eq([&Hold::Stranded]) => Self::Stranded,
            _ if job.holds.contains(&Hold::Batch) => Self::BatchHeld,
            _ if !job.holds.is_empty() => Self::Held,
            JobState::Queued { retry_at } if retry_at > Some(now) => Self::Retrying,
            JobState::Queued { .. } => Self::Queued,
        }
    }
}

/// Why a job waits, as a line and as data.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reason {
    pub text: String,
    #[serde(flatten)]
    pub wait: Wait,
}

impl Reason {
    pub fn new(wait: Wait, zone: &Zone) -> Self {
        Self { text: wait.describe(zone), wait }
    }
}
