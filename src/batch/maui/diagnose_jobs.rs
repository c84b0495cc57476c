//! All jobs at a glance, for `diagnose -j`.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::claim::Claim;
use super::{Asked, Progress, Question, Reason, check_partition, jobs_matching};
use crate::model::{
    AccountName, Bytes, Feature, GroupName, Job, JobId, Part, PartitionName, QosName, QueueName,
    Seconds, Usage, UserName,
};
use crate::policy::AdminLevel;
use crate::sched::Pass;
use crate::wire::Rejection;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DiagnoseJobs {
    /// An id or an expression; `None` for all.
    pub jobs: Option<String>,
    pub partition: Option<String>,
    /// Whether waiting jobs get their reasons.
    pub explain: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiagnosedJob {
    pub id: JobId,
    pub state: Progress,
    /// `None` until it has started.
    pub partition: Option<PartitionName>,
    pub user: UserName,
    pub group: GroupName,
    pub account: Option<AccountName>,
    pub queue: QueueName,
    pub qos: QosName,
    pub cores: u64,
    pub memory: Bytes,
    pub walltime: Seconds,
    pub has_reservation: bool,
    pub since_eligible: Seconds,
    pub opsys: Option<SmolStr>,
    pub arch: Option<SmolStr>,
    /// Of its first part, as are the features.
    pub memory_per_task: Bytes,
    pub disk_per_task: Bytes,
    pub features: Vec<Feature>,
    /// While it runs.
    pub usage: Option<Usage>,
    pub reason: Option<Reason>,
}

impl Question for DiagnoseJobs {
    type Answer = Vec<DiagnosedJob>;

    fn answer(self, &Asked { view, caller, now }: &Asked) -> Result<Self::Answer, Rejection> {
        caller.require_admin(AdminLevel::Admin3, view)?;
        let partition = check_partition(self.partition.as_deref(), view)?;
        let jobs = match &self.jobs {
            Some(expression) => jobs_matching(view, expression)?,
            None => (view.cluster.jobs.unended().values()).collect_vec(),
        };
        let pass = Pass::run(view, now);
        let inside = jobs.into_iter().filter(|job| view.job_is_in(job, partition));
        Ok(inside.map(|job| self.describe(job, &pass)).collect())
    }
}

impl DiagnoseJobs {
    fn describe(&self, job: &Arc<Job>, pass: &Pass) -> DiagnosedJob {
        let (view, request, credentials) = (pass.view, &job.request, job.credentials.clone());
        let first = request.parts.first();
        let memory = |part: &Part| part.memory_per_task.0.saturating_mul(part.layout.tasks());
        let wait = self.explain.then(|| pass.explain(job)).flatten();
        DiagnosedJob {
            id: job.id,
            state: Progress::of(job, pass.now),
            partition: job.last_run().map(|_| view.partition_of(job)),
            user: credentials.user,
            group: credentials.group,
            account: credentials.account,
            queue: credentials.class,
            qos: credentials.qos,
            cores: request.cores(),
            memory: Bytes(request.parts.iter().map(memory).fold(0, u64::saturating_add)),
            walltime: request.walltime,
            has_reservation: Claim::of_job(job, pass).is_some(),
            since_eligible: pass.now.since(job.eligible_since),
            opsys: request.options.opsys.clone(),
            arch: request.options.arch.clone(),
            memory_per_task: first.map_or(Bytes(0), |part| part.memory_per_task),
            disk_per_task: request.options.disk_per_task,
            features: first.map(|part| part.features.clone()).unwrap_or_default(),
            usage: job.running().and_then(|run| run.usage),
            reason: wait.map(|wait| Reason::new(wait, &view.zone)),
        }
    }
}
