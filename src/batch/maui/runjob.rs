//! `runjob`: starting a job out of turn.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Instruction;
use crate::batch::{Batch, Caller};
use crate::model::{HostName, Job, JobFlag, JobId, JobState, PartitionName, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::{Disregard, Pass};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct RunJob {
    pub job: String,
    pub disregard: Disregard,
    /// Empty for all.
    pub nodes: Vec<HostName>,
    pub partition: Option<PartitionName>,
    /// If it cannot start, make it a preemptor.
    pub preempt: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "outcome")]
pub enum Ran {
    Started { job: JobId, procs: u64 },
    Preempting { job: JobId, victims: Vec<JobId> },
}

impl Instruction for RunJob {
    type Answer = Ran;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Ran, Rejection> {
        batch.wake_named(caller, &self.job);
        let view = batch.view.clone();
        caller.require_admin(AdminLevel::Admin2, &view)?;
        let unknown = || Code::UNKNOWN_JOB.because(format!("cannot locate job '{}'", self.job));
        let job = view.cluster.find_job(&self.job).ok_or_else(unknown)?;
        if !matches!(job.state, JobState::Queued { .. }) {
            return Err(Code::WRONG_STATE
                .because(format!("job '{}' is not waiting (state must be idle)", job.id)));
        }
        let find = |name| {
            view.inventory
                .find(name)
                .ok_or_else(|| Code::UNKNOWN_NODE.because(format!("cannot locate node '{name}'")))
        };
        let nodes: Vec<_> = self.nodes.iter().map(find).try_collect()?;
        let partition =
            super::check_partition(self.partition.as_ref().map(PartitionName::as_str), &view)?;
        let allowed =
            |host| (nodes.is_empty() || nodes.contains(&host)) && view.host_is_in(host, partition);
        match Pass::survey(&view, now).force(job, self.disregard, allowed) {
            Ok(start) => {
                batch.outdate_passes();
                batch.start(start, now);
                Ok(Ran::Started { job: job.id, procs: job.request.cores() })
            }
            Err(wait) => self.preempt.then(|| batch.promote(job, now)).flatten().ok_or_else(|| {
                Code::WRONG_STATE.because(format!("job cannot run: {}", wait.describe(&view.zone)))
            }),
        }
    }
}

impl Batch {
    /// Makes the job a preemptor, if a pass would then make room for it.
    fn promote(&mut self, job: &Job, now: Timestamp) -> Option<Ran> {
        let mut promoted = job.clone();
        Arc::make_mut(&mut promoted.request).options.flags |= JobFlag::Preemptor;
        let mut trial = self.view.clone();
        trial.cluster.jobs.insert(job.id, Arc::new(promoted.clone()));
        let preemptions = Pass::run(&trial, now).into_plan().preemptions;
        let victims =
            preemptions.iter().filter(|it| it.by == job.id).map(|it| it.victim).collect_vec();
        (!victims.is_empty()).then(|| {
            self.save(promoted);
            self.outdate_passes();
            Ran::Preempting { job: job.id, victims }
        })
    }
}
