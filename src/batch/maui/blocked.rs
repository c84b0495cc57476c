//! `diagnose -q`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Asked, Progress, Question, Reason, check_partition, jobs_matching};
use crate::model::{Job, JobId, JobState};
use crate::policy::AdminLevel;
use crate::sched::{Level, Pass, Wait};
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListBlocked {
    /// `None` leaves out the jobs that only a limit blocks.
    pub level: Option<Level>,
    pub partition: Option<String>,
    /// The jobs named here are explained even if they only wait for nodes.
    pub jobs: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockedJob {
    pub id: JobId,
    pub state: Progress,
    pub reason: Reason,
}

impl Question for ListBlocked {
    type Answer = Vec<BlockedJob>;

    fn answer(self, Asked { view, caller, now }: &Asked) -> Result<Vec<BlockedJob>, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let partition = check_partition(self.partition.as_deref(), view)?;
        let mut jobs = match &self.jobs {
            Some(expression) => jobs_matching(view, expression)?,
            None => view.cluster.jobs.values().collect(),
        };
        jobs.retain(|job| matches!(job.state, JobState::Queued { .. } | JobState::Arriving));
        jobs.retain(|job| view.job_is_in(job, partition));
        let pass = Pass::run(view, *now);
        let counts = |wait: &Wait| match wait {
            Wait::Limit(breach) => {
                self.level == Some(Level::Soft) || self.level == Some(breach.level)
            }
            _ => true,
        };
        let described = |job: &Arc<Job>, wait| BlockedJob {
            id: job.id,
            state: Progress::of(job, *now),
            reason: Reason::new(wait, &view.zone),
        };
        let blocked = jobs.into_iter().filter_map(|job| {
            let wait = if self.jobs.is_some() { pass.explain(job) } else { pass.blocked(job) };
            Some(described(job, wait.filter(counts)?))
        });
        Ok(blocked.collect())
    }
}
