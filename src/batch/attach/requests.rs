//! The requests that carry out a [`Call`].
//!
//! A stock server starts a held job and requeues a finished one if it is asked to. So each job is
//! looked up just before, and left alone if it is no longer as the scheduler saw it.

use bstr::BString;

use super::calls::{Call, Launch, Outcome};
use super::liaison::{Liaison, Line};
use super::sighting::{Phase, Sighting};
use crate::batch::launch::with_gpu_selector;
use crate::batch::{Attempt, Delivery, Pause};
use crate::model::JobId;
use crate::sched::View;
use crate::wire::{
    Attribute, Body, CallError, Code, JobAction, Manage, ManageAction, Object, ObjectKind,
    Operator, Rejection, Verb, list,
};

/// The answer of a server that is there.
type Answered = Result<Result<(), Rejection>, CallError>;

impl Liaison {
    /// An error is about the server, not the job. A call that is then given back is to be made again.
    pub fn make(
        &mut self,
        call: Call,
        line: &mut impl Line,
        view: &View,
    ) -> Result<(), (CallError, Option<Call>)> {
        let Some(id) = call.job() else { return Ok(()) };
        self.roster.doubt(id);
        self.touched.insert(id);
        let outcome = match &call {
            Call::Start(launch) => return self.start(launch, line, view).map_err(|it| (it, None)),
            Call::Inquire(attempt) => self.inquire(*attempt, line).map(Some),
            Call::Delete { message, .. } => self.delete(id, message.as_deref(), line),
            Call::Requeue(attempt) => self.requeue(*attempt, line),
            Call::Pause(attempt, pause) => self.pause(*attempt, pause, line).map(Some),
            Call::WakeScheduler => Ok(None),
        };
        outcome.map(|it| self.report.outcomes.extend(it)).map_err(|error| (error, Some(call)))
    }

    /// For a call that cannot be made now. Gives it back unless it would be stale by then.
    pub fn postpone(&mut self, call: Call) -> Option<Call> {
        let Call::Start(launch) = call else { return Some(call) };
        self.report.outcomes.push(Outcome::Unsent(Attempt::of(&launch.job)));
        None
    }

    fn start(
        &mut self,
        launch: &Launch,
        line: &mut impl Line,
        view: &View,
    ) -> Result<(), CallError> {
        let attempt = Attempt::of(&launch.job);
        let (outcome, result) = match self.prepare(launch, line, view) {
            Err(error) => (Outcome::Unsent(attempt), Err(error)),
            Ok(Err(None)) => (Outcome::Unsent(attempt), Ok(())),
            Ok(Err(Some(refusal))) => (Outcome::Unfit(attempt, refusal), Ok(())),
            Ok(Ok(job)) => {
                match answer(line.ask(Body::RunJob { job, hosts: launch.hosts.clone() })) {
                    Ok(Ok(())) => {
                        (Outcome::Start(attempt, Delivery::Present { session: None }), Ok(()))
                    }
                    Ok(Err(refusal)) => (Outcome::Refused(attempt, refusal), Ok(())),
                    Err(error @ CallError::Rejected(_)) => (Outcome::Unsent(attempt), Err(error)),
                    Err(error) => (Outcome::Start(attempt, Delivery::InDoubt), Err(error)),
                }
            }
        };
        self.report.outcomes.push(outcome);
        result
    }

    /// Gives the job's name once it is ready to run, and no refusal if the start is out of date.
    fn prepare(
        &mut self,
        launch: &Launch,
        line: &mut impl Line,
        view: &View,
    ) -> Result<Result<String, Option<Rejection>>, CallError> {
        let (id, run) = (launch.job.id, launch.job.running());
        for neighbour in &launch.presumed {
            if !matches!(self.phase(*neighbour, line)?, Some(Phase::Running | Phase::Leaving)) {
                self.roster.doubt(*neighbour);
                self.touched.insert(*neighbour);
                return Ok(Err(None));
            }
        }
        let is_unchanged = |job: &Object| {
            let seen = Sighting::read(id, job);
            seen.phase == Phase::Queued && seen.describes(&launch.job)
        };
        let Some((job, run)) = self.look_up(line, id)?.filter(is_unchanged).zip(run) else {
            return Ok(Err(None));
        };
        let old = Attribute::find(&job.attributes, "Variable_List").map_or(&[][..], |it| &it.value);
        let mut changes = variable_changes(old, &with_gpu_selector(view, &run.allocation, old));
        changes.extend(self.roster.entries.get_mut(&id).and_then(|it| it.remark.withdraw()));
        // A 6.1 server applies the later changes of one request more than once.
        for change in changes {
            if let Err(refusal) = answer(line.ask(modify(&job.name, change)))? {
                return Ok(Err(Some(refusal)));
            }
        }
        Ok(Ok(job.name))
    }

    fn phase(&self, id: JobId, line: &mut impl Line) -> Result<Option<Phase>, CallError> {
        Ok(self.look_up(line, id)?.map(|job| Sighting::read(id, &job).phase))
    }

    pub(super) fn name(&self, id: JobId) -> String {
        self.roster.entries.get(&id).map(|entry| entry.name.to_string()).unwrap_or_default()
    }

    fn inquire(&self, attempt: Attempt, line: &mut impl Line) -> Result<Outcome, CallError> {
        Ok(match self.phase(attempt.job, line)? {
            Some(Phase::Queued | Phase::Held) => Outcome::Unsent(attempt),
            _ => Outcome::Start(attempt, Delivery::Present { session: None }),
        })
    }

    fn delete(
        &self,
        id: JobId,
        message: Option<&str>,
        line: &mut impl Line,
    ) -> Result<Option<Outcome>, CallError> {
        if matches!(self.phase(id, line)?, None | Some(Phase::Complete)) {
            return Ok(None);
        }
        let body =
            Body::Manage(ManageAction::DeleteJob, on_job(Verb::Delete, &self.name(id), None));
        let refusal = answer(line.call(body, message, &mut drop))?.err();
        Ok(refusal.map(|refusal| Outcome::NotDeleted(id, refusal)))
    }

    fn requeue(
        &self,
        attempt: Attempt,
        line: &mut impl Line,
    ) -> Result<Option<Outcome>, CallError> {
        if !matches!(self.phase(attempt.job, line)?, Some(Phase::Running | Phase::Suspended)) {
            return Ok(None);
        }
        let refusal = answer(line.ask(Body::Job(JobAction::Rerun, self.name(attempt.job))))?.err();
        Ok(refusal.map(|refusal| Outcome::NotRequeued(attempt, refusal)))
    }

    fn pause(
        &self,
        attempt: Attempt,
        pause: &Pause,
        line: &mut impl Line,
    ) -> Result<Outcome, CallError> {
        // Only the word `suspend` makes the server free the job's slots.
        let signals = match pause {
            Pause::Begin(own) => [own.as_deref(), Some("suspend")],
            Pause::End => [None, Some("resume")],
        };
        let mut delivery = Delivery::Present { session: None };
        for signal in signals.into_iter().flatten() {
            let body = Body::SignalJob { job: self.name(attempt.job), signal: signal.into() };
            if let Err(refusal) = answer(line.ask(body))? {
                delivery = Delivery::Refused(refusal.text);
                break;
            }
        }
        Ok(Outcome::Pause(attempt, pause.clone(), delivery))
    }
}

/// Tells a refusal of the request from one that any request would have met.
pub(super) fn answer(result: Result<(), CallError>) -> Answered {
    const OF_ANY: [Code; 4] =
        [Code::NOT_PERMITTED, Code::NOT_AUTHENTICATED, Code::SHUTTING_DOWN, Code::BUSY];
    match result {
        Err(CallError::Rejected(refusal)) if !OF_ANY.contains(&refusal.code) => Ok(Err(refusal)),
        result => result.map(Ok),
    }
}

/// The server edits the list, so that no other variable is encoded anew. The operator `Add` would
/// replace in one step, but 2.5 then also drops a variable such as `CUDA`, whose name begins ours.
fn variable_changes(old: &[u8], new: &[u8]) -> Vec<Attribute> {
    let (old, new) = (list::split(old), list::split(new));
    let only_in = |these: &[BString], others: &[BString], operator| {
        let items = list::join(these.iter().filter(|item| !others.contains(item)));
        (!items.is_empty()).then(|| Attribute::bytes("Variable_List", items).with(operator))
    };
    let changes = [only_in(&old, &new, Operator::Subtract), only_in(&new, &old, Operator::AddOld)];
    changes.into_iter().flatten().collect()
}

pub(super) fn modify(job: &str, change: Attribute) -> Body {
    Body::Manage(ManageAction::ModifyJob, on_job(Verb::Set, job, Some(change)))
}

fn on_job(verb: Verb, job: &str, change: Option<Attribute>) -> Manage {
    Manage { verb, kind: ObjectKind::Job, name: job.into(), attributes: Vec::from_iter(change) }
}
