//! What users do to their jobs: qdel, qsig and qchkpt.

use std::sync::Arc;

use super::access::{Caller, Role, refused};
use super::members::Members;
use super::{Attempt, Batch, Errand, Force};
use crate::model::{
    ExitStatus, Job, JobAttribute, JobId, JobState, Key, MomKind, Node, Resumption, RunStage,
    Seconds, Timestamp,
};
use crate::sched::View;
use crate::wire::{ARRAY_RANGE, Code, Rejection, Stamp};

const PURGE: &str = "delpurge";

pub(super) fn names_all(id: &str) -> bool {
    id.split('.').next().is_some_and(|id| id.eq_ignore_ascii_case("all"))
}

/// The one job that a request names, if the caller may control it.
pub(super) fn controlled<'a>(
    view: &'a View,
    caller: &Caller,
    id: &str,
) -> Result<&'a Job, Rejection> {
    let cluster = &view.cluster;
    let named = cluster.job_id(id).and_then(|id| Some((id, cluster.job_or_pattern(id)?)));
    let (id, job) = named.ok_or_else(|| Code::UNKNOWN_JOB.plain())?;
    match cluster.jobs.contains_key(&id) {
        _ if !caller.controls(job, view) => Err(refused("operation not permitted")),
        true => Ok(job),
        false if id.is_array() => Err(Code::WRONG_STATE
            .because(format!("this takes the members of an array, which qstat -t '{id}' lists"))),
        false => Err(Code::WRONG_STATE.because("it has not started")),
    }
}

pub(super) fn already_complete() -> Rejection {
    Code::WRONG_STATE.because("invalid state for job - COMPLETE")
}

/// The run to which a user's signal or message is passed on.
pub struct Recipient {
    pub node: Arc<Node>,
    /// The job's full id.
    pub job: String,
    pub stamp: Option<Stamp>,
}

pub fn recipient(view: &View, caller: &Caller, id: &str) -> Result<Recipient, Rejection> {
    let job = controlled(view, caller, id)?;
    if matches!(job.state, JobState::Complete(_)) {
        return Err(already_complete());
    }
    let node = job.running().and_then(|run| view.node(run.allocation.first_host()?));
    let node = node.ok_or_else(|| Code::WRONG_STATE.plain())?.clone();
    let stamp = super::stamp(job).filter(|_| node.mom == MomKind::Lanai);
    Ok(Recipient { node, job: view.cluster.full_id(job.id), stamp })
}

/// qchkpt. Torque without BLCR takes it for a job that runs with such a `-c`, and does nothing.
/// The answer is a warning of that.
pub fn checkpoint(view: &View, caller: &Caller, id: &str) -> Result<String, Rejection> {
    let job = controlled(view, caller, id)?;
    let options = job.description.get(JobAttribute::Checkpoint).unwrap_or_default();
    let allows = |option: &str| {
        ["s", "c", "enabled"].contains(&option.split('=').next().unwrap_or_default().trim())
    };
    match job.state {
        JobState::Complete(_) => Err(already_complete()),
        JobState::Running(_) if options.split(',').any(allows) => {
            Ok("no checkpoint is taken, and the job runs on".into())
        }
        _ => Err(Code::INVALID_REQUEST.because("job is not checkpointable")),
    }
}

impl Batch {
    /// `extension` may be `deldelay=SECONDS`, `delpurge=1`, `purgecomplete=TIME` or a message for the owner.
    pub fn delete(
        &mut self,
        caller: &Caller,
        id: &str,
        extension: Option<&str>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        if extension.is_some_and(|text| text.starts_with("purgecomplete=")) {
            caller.require(Role::Operator, &view)?;
            let ended =
                view.cluster.jobs.values().filter(|it| matches!(it.state, JobState::Complete(_)));
            ended.for_each(|job| self.forget(job.id, now));
            return Ok(());
        }
        if extension.is_some_and(|text| text.starts_with(PURGE))
            && !view.cluster.settings.flag(Key::OwnerPurge)
        {
            caller.require(Role::Operator, &view)?;
        }
        if names_all(id) {
            if extension.is_some_and(|text| text.starts_with(ARRAY_RANGE)) {
                return Err(Code::INVALID_REQUEST.because("-t needs an array, such as 12[]"));
            }
            let arrays = view.cluster.arrays.values().filter(|it| caller.controls(&it.job, &view));
            arrays.for_each(|array| self.drop_dormant(&Members::all(array.job.id)));
            let jobs = view.cluster.jobs.unended().values();
            return (jobs.filter(|job| caller.controls(job, &view)))
                .try_for_each(|job| self.delete_one(caller, job, extension, now));
        }
        if let Some(members) = self.members_named(caller, id, extension)? {
            if members.slot_limit.is_some() {
                return Err(Code::INVALID_REQUEST.because("only qalter takes a slot limit"));
            }
            let jobs = self.live_members(&members);
            jobs.iter().try_for_each(|job| self.delete_one(caller, job, extension, now))?;
            self.drop_dormant(&members);
            return Ok(());
        }
        self.delete_one(caller, controlled(&view, caller, id)?, extension, now)
    }

    fn delete_one(
        &mut self,
        caller: &Caller,
        job: &Job,
        extension: Option<&str>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let option = |name| extension.and_then(|text| text.strip_prefix(name));
        if option(PURGE).is_some() {
            if let Some(run) = job.running() {
                self.abandon(job.id, run);
            }
            if let Some(node) = job.running().and_then(|run| run.allocation.first_host()) {
                let id = self.view.cluster.full_id(job.id);
                self.order_about(
                    super::stamp(job),
                    node,
                    Errand::Stop { job: id, force: Force::Kill },
                );
            }
            self.note_deletion(job, &caller.user, &caller.host);
            self.note_purge(job, now);
            self.forget(job.id, now);
            self.effects.wants_pass = true;
            return Ok(());
        }
        let is_message = |text: &&str| {
            !["deldelay=", "delasync", ARRAY_RANGE].iter().any(|it| text.starts_with(it))
        };
        let message = extension.filter(is_message).map(|text| text.replace(char::is_control, " "));
        let by_another = (message.is_some() || !caller.owns(job)).then(|| {
            let why = message.map(|text| format!(": {text}")).unwrap_or_default();
            format!("deleted by {}@{}{why}", caller.user, caller.host)
        });
        let delay = option("deldelay=").and_then(|delay| delay.parse().ok()).map(Seconds);
        self.note_deletion(job, &caller.user, &caller.host);
        self.cancel(job, by_another, delay, now)
    }

    /// `delay` replaces `kill_delay`.
    pub(super) fn cancel(
        &mut self,
        job: &Job,
        comment: Option<String>,
        delay: Option<Seconds>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        if !matches!(job.state, JobState::Complete(_)) {
            self.delete_there(job.id, comment.clone(), now);
        }
        let mut deleted = Job { comment, modified: now, ..job.clone() };
        match &mut deleted.state {
            JobState::Complete(_) => return Err(already_complete()),
            JobState::Arriving => {
                // qrerun must not find half of it.
                self.effects.changes.push(super::Change::DropScript(job.id));
                self.complete(deleted, ExitStatus::DELETED, now)
            }
            JobState::Queued { .. } => self.complete(deleted, ExitStatus::DELETED, now),
            // The first deletion may have allowed it any time.
            JobState::Running(run) if run.cancelled.is_some() => {
                if let Some(delay) = delay.filter(|_| run.stage == RunStage::Delivered) {
                    self.stop_within(Attempt::of(job), Force::Ask, delay, now);
                }
            }
            JobState::Running(run) => {
                run.cancelled = Some(now);
                match (run.stage, delay) {
                    // It is stopped once its mom has it.
                    (RunStage::Sending, _) => {}
                    (_, Some(delay)) => self.stop_within(Attempt::of(job), Force::Ask, delay, now),
                    (_, None) => self.stop(Attempt::of(job), Force::Ask, now),
                }
                self.save(deleted);
            }
        }
        Ok(())
    }

    /// `qsig -s suspend`.
    pub fn suspend_for(
        &mut self,
        caller: &Caller,
        id: &str,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let (id, why) = operated_on(&self.view, caller, id, "suspended")?;
        self.suspend(id, Resumption::OnRequest, why, now)
    }

    /// `qsig -s resume`.
    pub fn resume_for(
        &mut self,
        caller: &Caller,
        id: &str,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let (id, _) = operated_on(&self.view, caller, id, "resumed")?;
        self.allow_resumption(id, now)
    }
}

/// The job that an operator names, and its new comment.
pub(super) fn operated_on(
    view: &View,
    caller: &Caller,
    id: &str,
    done: &str,
) -> Result<(JobId, String), Rejection> {
    let job = controlled(view, caller, id)?;
    caller.require(Role::Operator, view)?;
    Ok((job.id, format!("{done} by {}@{}", caller.user, caller.host)))
}
