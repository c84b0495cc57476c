//! `mjobctl` and `canceljob`.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Asked, Instruction, Progress, Question, jobs_matching};
use crate::batch::access::refused;
use crate::batch::{Batch, Caller};
use crate::model::{Hold, Job, JobAttribute, JobId, JobState, Resumption, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::View;
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct ControlJobs {
    pub jobs: Selection,
    pub action: Action,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    Id(String),
    Expression(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Cancel,
    Checkpoint,
    Requeue,
    Suspend,
    Resume,
}

/// What came of an instruction for one of its jobs.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub id: JobId,
    /// `None` if it was carried out.
    pub error: Option<String>,
}

/// Does `work` on the jobs that are the caller's to control. One refusal does not stop the rest.
pub(super) fn for_each_job(
    jobs: Vec<&Arc<Job>>,
    caller: &Caller,
    view: &View,
    mut work: impl FnMut(&Job) -> Result<(), Rejection>,
) -> Vec<Verdict> {
    let verdict = |job: &Arc<Job>| {
        let result = require_control(caller, job, view).and_then(|()| work(job));
        Verdict { id: job.id, error: result.err().map(|refusal| refusal.detail().into()) }
    };
    jobs.into_iter().map(verdict).collect()
}

fn require_control(caller: &Caller, job: &Job, view: &View) -> Result<(), Rejection> {
    let detail = || {
        let (user, id) = (&caller.user, job.id);
        format!("user {user} is not authorized to perform operation on job {id}; it is not theirs")
    };
    let controls = caller.owns(job) || caller.is_admin(AdminLevel::Admin2, view);
    controls.then_some(()).ok_or_else(|| refused(&detail()))
}

impl Instruction for ControlJobs {
    type Answer = Vec<Verdict>;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Vec<Verdict>, Rejection> {
        let (Selection::Expression(name) | Selection::Id(name)) = &self.jobs;
        batch.wake_named(caller, name);
        let view = batch.view().clone();
        let jobs = match &self.jobs {
            Selection::Id(id) if view.cluster.find_array(id).is_some() => jobs_matching(&view, id)?,
            Selection::Expression(expression) => jobs_matching(&view, expression)?,
            Selection::Id(id) => {
                vec![view.cluster.find_job(id).ok_or_else(|| {
                    Code::UNKNOWN_JOB.because(format!("cannot locate job '{id}'"))
                })?]
            }
        };
        if matches!(self.action, Action::Cancel) {
            let arrays = super::expression::arrays_matching(&view, name, caller);
            arrays.iter().for_each(|members| batch.drop_dormant(members));
        }
        let is_admin = caller.is_admin(AdminLevel::Admin2, &view);
        let by = |done| format!("{done} by {}@{}", caller.user, caller.host);
        Ok(for_each_job(jobs, caller, &view, |job| match self.action {
            Action::Cancel => {
                batch.note_deletion(job, &caller.user, &caller.host);
                batch.cancel(job, (!caller.owns(job)).then(|| by("deleted")), None, now)
            }
            Action::Checkpoint => Err(Code::NOT_SUPPORTED.because(
                "no checkpoint can be taken, so it goes on; -R requeues it and -s suspends it",
            )),
            Action::Requeue => batch.rerun(job.id, by("requeued"), now),
            Action::Suspend if is_admin => {
                batch.suspend(job.id, Resumption::OnRequest, by("suspended"), now)
            }
            // Else a user could keep memory and GPUs for ever.
            Action::Suspend => batch.suspend(job.id, Resumption::WhenFree, by("suspended"), now),
            Action::Resume => {
                if job.running().is_some_and(|run| run.resumption == Resumption::OnRequest) {
                    caller.require_admin(AdminLevel::Admin2, &view)?;
                }
                batch.allow_resumption(job.id, now)
            }
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueryJobs {
    pub jobs: String,
    pub attribute: Fact,
}

/// The attributes of `mjobctl -q`, by Maui's names.
#[derive(
    Clone,
    Copy,
    Debug,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
pub enum Fact {
    Account,
    AllocNodeList,
    AWDuration,
    CompletionTime,
    Group,
    Hold,
    IsRestartable,
    JobID,
    JobName,
    MasterHost,
    Messages,
    #[strum(serialize = "QOS")]
    Qos,
    QOSReq,
    ReqAWDuration,
    ReqNodes,
    ReqProcs,
    ReqReservation,
    RMXString,
    StartCount,
    StartTime,
    State,
    SubmissionTime,
    SuspendDuration,
    User,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFact {
    pub id: JobId,
    pub value: FactValue,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FactValue {
    Unset,
    Flag(bool),
    Number(u64),
    Text(String),
    State { state: Progress },
    Holds(BTreeSet<Hold>),
}

impl Question for QueryJobs {
    type Answer = Vec<JobFact>;

    fn answer(self, Asked { view, caller, now }: &Asked) -> Result<Vec<JobFact>, Rejection> {
        let mut jobs = jobs_matching(view, &self.jobs)?;
        jobs.retain(|job| caller.owns(job) || caller.is_admin(AdminLevel::Admin3, view));
        if jobs.is_empty() {
            caller.require_admin(AdminLevel::Admin3, view)?;
        }
        let fact = |job: &Arc<Job>| JobFact { id: job.id, value: self.attribute.of(job, *now) };
        Ok(jobs.into_iter().map(fact).collect())
    }
}

impl Fact {
    fn of(self, job: &Job, now: Timestamp) -> FactValue {
        fn text(value: Option<impl ToString>) -> FactValue {
            let text = value.map(|value| value.to_string()).filter(|text| !text.is_empty());
            text.map_or(FactValue::Unset, FactValue::Text)
        }
        let number = |value: Option<u64>| value.map_or(FactValue::Unset, FactValue::Number);
        let moment = |at: Option<Timestamp>| number(at.and_then(|at| at.0.try_into().ok()));
        let ended = if let JobState::Complete(it) = &job.state { Some(it.ended) } else { None };
        let (run, request, until) = (job.last_run(), &job.request, ended.unwrap_or(now));
        let hosts = run.iter().flat_map(|run| &run.allocation.hosts);
        match self {
            Self::Account => text(job.credentials.account.as_ref()),
            Self::AllocNodeList => text(Some(hosts.map(|share| &share.node).join(","))),
            Self::AWDuration => number(run.map(|run| run.time_used(until).0)),
            Self::CompletionTime => moment(ended),
            Self::Group => text(Some(&job.credentials.group)),
            Self::Hold => FactValue::Holds(job.holds.clone()),
            Self::IsRestartable => FactValue::Flag(job.is_rerunnable()),
            Self::JobID => text(Some(job.id)),
            Self::JobName => text(job.description.get(JobAttribute::Name)),
            Self::MasterHost => text(run.and_then(|run| run.allocation.first_host())),
            Self::Messages => text(job.comment.as_ref()),
            Self::Qos => text(Some(&job.credentials.qos)),
            Self::QOSReq => text(request.options.qos.as_ref()),
            Self::ReqAWDuration => number(Some(request.walltime.0)),
            Self::ReqNodes => number(Some(request.hosts())),
            Self::ReqProcs => number(Some(request.cores())),
            Self::ReqReservation => text(request.options.reservation.as_ref()),
            Self::RMXString => text(job.description.get(JobAttribute::Extensions)),
            Self::StartCount => number(Some(job.start_count.into())),
            Self::StartTime => moment(run.map(|run| run.started)),
            Self::State => FactValue::State { state: Progress::of(job, now) },
            Self::SubmissionTime => moment(Some(job.submitted)),
            Self::SuspendDuration => number(run.map(|run| run.time_suspended(until).0)),
            Self::User => text(Some(&job.credentials.user)),
        }
    }
}
