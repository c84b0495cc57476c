//! The requests of qalter, qmove, qorder, qrun and qrerun, and others that are passed on to a job's mom.

use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::timeout;

use super::courier::USER;
use super::{Server, lock};
use crate::batch::{self, Alteration, Attempt, Batch, Caller, Recipient, Standing, Submitter};
use crate::model::{Job, JobState, RunStage};
use crate::net::CallError;
use crate::sched::View;
use crate::wire::{Attribute, Body, Code, Operator, Rejection, Request, Stamp};

/// How long the reply to RunJob waits for the mom. After that the start is still under way.
const START_TIME: Duration = Duration::from_secs(120);

impl Server {
    /// The owner of a job, as if they submitted it again.
    fn owner(&self, id: &str) -> Result<Submitter, Rejection> {
        let view = self.engine.view();
        let job = view.cluster.job_id(id).and_then(|id| view.cluster.job_or_pattern(id));
        let job = job.ok_or_else(|| Code::UNKNOWN_JOB.plain())?;
        let (user, host) = (job.credentials.user.clone(), job.submit_host.clone());
        let is_local = host.is_same_host(&view.cluster.server);
        let standing = if is_local { Standing::Local } else { Standing::Remote };
        let caller = Caller { user, host, standing };
        // The account may have gone since.
        Ok(self.accounts.submitter(caller.clone()).unwrap_or_else(|_| Submitter {
            caller,
            is_root: false,
            group: job.effective_group().clone(),
            other_groups: Vec::new(),
        }))
    }

    pub(super) async fn alter(
        &self,
        caller: Caller,
        id: String,
        changes: Vec<Attribute>,
        extension: Option<String>,
    ) -> Result<(), Rejection> {
        let owner = self.owner(&id)?;
        let adds = |it: &Attribute| it.name == "Variable_List" && it.operator != Operator::Set;
        let job = self.engine.view().cluster.job_id(&id).filter(|_| changes.iter().any(adds));
        let variables = job.map(|job| block_in_place(|| lock(&self.reader).variables(job)));
        let variables = variables.transpose().map_err(|it| Code::SYSTEM.because(it))?;
        let alter = move |batch: &mut Batch, now| {
            let (changes, variables) = (&changes, variables.unwrap_or_default());
            let alteration = Alteration { changes, owner: &owner, variables };
            match batch.members_named(&caller, &id, extension.as_deref())? {
                Some(members) => batch.alter_members(&caller, &members, &alteration, now),
                None => batch.alter(&caller, &id, &alteration, now),
            }
        };
        self.engine.run(alter).await
    }

    pub(super) async fn move_job(
        &self,
        caller: Caller,
        id: String,
        queue: String,
    ) -> Result<(), Rejection> {
        let owner = self.owner(&id)?;
        self.engine.run(move |batch, now| batch.move_job(&caller, &id, &queue, &owner, now)).await
    }

    pub(super) async fn swap_jobs(
        &self,
        caller: Caller,
        ids: [String; 2],
    ) -> Result<(), Rejection> {
        let owners = [self.owner(&ids[0])?, self.owner(&ids[1])?];
        let swap = move |batch: &mut Batch, now| {
            batch.swap_jobs(&caller, [0, 1].map(|at| (ids[at].as_str(), &owners[at])), now)
        };
        self.engine.run(swap).await
    }

    pub(super) async fn run_job(
        &self,
        caller: Caller,
        id: String,
        hosts: String,
    ) -> Result<Attempt, Rejection> {
        self.engine.run(move |batch, now| batch.run_job(&caller, &id, &hosts, now)).await
    }

    pub(super) async fn rerun(
        &self,
        caller: Caller,
        id: String,
        extension: Option<String>,
    ) -> Result<(), Rejection> {
        let cluster = self.engine.view().cluster;
        // An earlier version dropped a job's script when it ended.
        let is_lost = |job: &Job| {
            matches!(job.state, JobState::Complete(_))
                && job.is_rerunnable()
                && block_in_place(|| lock(&self.reader).payload(job.id))
                    .is_ok_and(|it| it.script.is_empty())
        };
        if cluster.find_job(&id).is_some_and(|job| is_lost(job)) {
            return Err(Code::NOT_RERUNNABLE.because("its script was not kept; submit it again"));
        }
        self.engine
            .run(move |batch, now| batch.rerun_for(&caller, &id, extension.as_deref(), now))
            .await
    }

    /// Waits until the mom has the job, or the job is back in its queue.
    pub(super) async fn await_start(&self, attempt: Attempt) -> Result<(), Rejection> {
        let is_settled = |view: &View| {
            let run = of_attempt(view, attempt).and_then(Job::running);
            run.is_none_or(|run| run.stage != RunStage::Sending)
        };
        let Ok(view) = timeout(START_TIME, self.engine.until(is_settled)).await else {
            return Ok(());
        };
        match of_attempt(&view, attempt) {
            Some(Job { state: JobState::Queued { .. }, comment: Some(why), .. }) => {
                Err(Code::MOM_REFUSED.because(why))
            }
            _ => Ok(()),
        }
    }

    /// Sends the request that `body` makes of the job's full id to its mom.
    pub(super) async fn relay(
        &self,
        caller: &Caller,
        id: &str,
        body: impl FnOnce(String) -> Body,
    ) -> Result<(), Rejection> {
        let Recipient { node, job, stamp } = batch::recipient(&self.engine.view(), caller, id)?;
        match self.ask(&node, Request::new(&Stamp::sign(stamp, USER), body(job))).await {
            Ok(_) => Ok(()),
            Err(CallError::Rejected(refusal)) => Err(refusal),
            Err(error) => {
                Err(Code::MOM_UNREACHABLE
                    .because(format!("no answer from {}: {error}", node.name())))
            }
        }
    }
}

fn of_attempt(view: &View, attempt: Attempt) -> Option<&Job> {
    view.cluster.jobs.get(&attempt.job).map(AsRef::as_ref).filter(|job| Attempt::of(job) == attempt)
}
