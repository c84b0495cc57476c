//! `showstart`: when a job can start.

use serde::{Deserialize, Serialize};

use super::showgres::JobGpus;
use super::{Asked, Question, Reason};
use crate::model::{JobId, JobState, PartitionName, Seconds, Timestamp};
use crate::sched::Pass;
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct EstimateStart {
    pub job: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub now: Timestamp,
    pub job: JobId,
    pub procs: u64,
    pub gpus: Option<JobGpus>,
    /// Why it does not run now.
    pub reason: Option<Reason>,
    pub walltime: Seconds,
    pub start: Timestamp,
    /// Whether it has started or has a reservation that no job may pass on a prediction. If not,
    /// others may still go first.
    pub certain: bool,
    pub partition: PartitionName,
}

impl Question for EstimateStart {
    type Answer = Estimate;

    fn answer(self, &Asked { view, now, .. }: &Asked) -> Result<Estimate, Rejection> {
        let view = &view.revealing(&self.job);
        let unknown = || Code::UNKNOWN_JOB.because(format!("cannot locate job '{}'", self.job));
        let job = view.cluster.find_job(&self.job).ok_or_else(unknown)?;
        let cannot = |why: String| {
            Code::WRONG_STATE.because(format!(
                "cannot determine earliest start time for job '{}'; {why}",
                job.id
            ))
        };
        if matches!(job.state, JobState::Complete(_)) {
            return Err(cannot("it has ended".into()));
        }
        let pass = Pass::run(view, now);
        let (start, host) =
            pass.earliest_start(job).map_err(|wait| cannot(wait.describe(&view.zone)))?;
        let is_promised = pass.plan_of(job.id).is_some() && !view.policy.backfill.predicts;
        Ok(Estimate {
            now,
            job: job.id,
            procs: job.request.cores(),
            gpus: JobGpus::of(job, view),
            reason: (start > now)
                .then(|| pass.explain(job))
                .flatten()
                .map(|it| Reason::new(it, &view.zone)),
            walltime: job.request.walltime,
            start,
            certain: job.running().is_some()
                || view.is_scheduling() && (start <= now || is_promised),
            partition: host
                .map_or(PartitionName::DEFAULT, |it| view.inventory.host(it).partition.clone()),
        })
    }
}
