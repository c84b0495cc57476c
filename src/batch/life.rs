//! A job's way from the queue to a node and to its end.
//!
//! A start is durable before the mom hears of it, and a job goes back to the queue only when its
//! mom has said that it does not have it. So no crash makes a job run twice.

use std::collections::HashMap;
use std::sync::Arc;

use super::outage::Fate;
use super::{Admitted, Attempt, Batch, Change, Errand, Force, Timer};
use crate::model::{
    Bytes, Duty, ExitStatus, Hold, HostName, Intervention, Job, JobAttribute, JobId, JobState, Key,
    Outcome, Run, RunStage, Seconds, Timestamp, Usage,
};
use crate::sched::could_ever_run;
use crate::syntax::quantity;
use crate::wire::{Attribute, Code, Rejection, Stamp};

/// How often an unanswered question or an unheeded SIGKILL is repeated.
pub(super) const REPEAT: Seconds = Seconds(5);
/// How many jobs checkjob still knows after `keep_completed`.
const HISTORY: usize = 1000;
/// How old a mom's status may be when it arrives.
pub(super) const STATUS_AGE: Seconds = Seconds(60);
const DEFAULT_KILL_DELAY: Seconds = Seconds(2);

/// What came of handing a job to its mom, or of asking for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Present {
        session: Option<u32>,
    },
    /// The mom said that it does not have the job.
    Absent,
    Refused(String),
    /// Refused for a fault of the job, which no other try would mend.
    Unfit(String),
    /// The job was not committed, so it cannot have started.
    Unreachable(String),
    /// The mom may or may not have it.
    InDoubt,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obituary {
    pub exit_status: ExitStatus,
    pub usage: Usage,
    pub session: Option<u32>,
    /// What went wrong, in the mom's words.
    pub reason: Option<String>,
}

impl Obituary {
    pub fn read(exit_status: i64, attributes: &[Attribute]) -> Self {
        let text =
            |name| Attribute::find(attributes, name).map(Attribute::text).unwrap_or_default();
        let time = |name| quantity::duration(&text(name)).unwrap_or_default();
        let size = |name| quantity::size(&text(name)).unwrap_or(Bytes(0));
        Self {
            exit_status: ExitStatus(exit_status),
            usage: Usage {
                cpu_time: time("resources_used.cput"),
                walltime: time("resources_used.walltime"),
                memory: size("resources_used.mem"),
                virtual_memory: size("resources_used.vmem"),
            },
            session: text("session_id").parse().ok(),
            reason: Some(text("sched_hint").into_owned()).filter(|reason| !reason.is_empty()),
        }
    }
}

impl Batch {
    /// Stores an admitted job. It stays out of the queue until [`Batch::finish_arrival`].
    pub fn receive(&mut self, Admitted { job, variables }: Admitted) -> Result<(), Rejection> {
        if self.view.cluster.queue(&job.credentials.class).is_none() {
            return Err(Code::UNKNOWN_QUEUE.because("the queue was deleted during the submission"));
        }
        let (cluster, plain) = (&self.view.cluster, JobId(job.id.number()));
        let is_taken = |id| cluster.jobs.contains_key(&id) || cluster.arrays.contains_key(&id);
        if is_taken(plain) || is_taken(plain.as_array()) {
            return Err(Code::JOB_EXISTS.because("another job has taken its number; submit again"));
        }
        self.effects.changes.push(Change::Variables(job.id, variables));
        self.effects.changes.push(Change::NextJob(self.view.cluster.next_job));
        self.save(job);
        Ok(())
    }

    fn arriving(&self, id: JobId) -> Result<&Job, Rejection> {
        let job = self.view.cluster.jobs.get(&id).filter(|job| job.state == JobState::Arriving);
        job.map(Arc::as_ref)
            .ok_or_else(|| Code::WRONG_STATE.because("it was deleted while it arrived"))
    }

    pub fn extend_script(&mut self, id: JobId, part: Vec<u8>) -> Result<(), Rejection> {
        self.arriving(id)?;
        self.effects.changes.push(Change::ScriptPart(id, part));
        Ok(())
    }

    pub fn finish_arrival(&mut self, id: JobId) -> Result<(), Rejection> {
        self.enqueue(self.arriving(id)?.clone())
    }

    fn enqueue(&mut self, job: Job) -> Result<(), Rejection> {
        let job = Job { state: JobState::QUEUED, ..job };
        self.effects.wants_pass |= job.holds.is_empty();
        if job.id.is_array() {
            let (id, now) = (job.id, job.submitted);
            // The server's limits may have changed since it was admitted.
            return self.found_array(job).inspect_err(|_| self.forget(id, now));
        }
        self.save(job);
        Ok(())
    }

    /// The submitter left after a full chunk: it may have printed the id, or have had more to send.
    pub fn break_off_arrival(&mut self, id: JobId) {
        let Ok(job) = self.arriving(id) else { return };
        let mut job = job.clone();
        job.holds.insert(Hold::User);
        job.comment = Some("qsub broke off, so the script may be incomplete".into());
        let _ = self.enqueue(job);
    }

    /// The submission was refused half way.
    pub fn drop_arrival(&mut self, id: JobId, now: Timestamp) {
        if self.arriving(id).is_ok() {
            self.forget(id, now);
        }
    }

    /// The job and its run, unless that attempt is over.
    pub(super) fn current(&self, attempt: Attempt) -> Option<(Job, Run)> {
        let job =
            self.view.cluster.jobs.get(&attempt.job).filter(|job| Attempt::of(job) == attempt)?;
        Some(((**job).clone(), job.running()?.clone()))
    }

    pub fn delivered(&mut self, attempt: Attempt, delivery: Delivery, now: Timestamp) {
        let Some((job, mut run)) = self.current(attempt) else { return };
        let Some(node) = run.allocation.first_host().cloned() else { return };
        match (delivery, run.stage) {
            (Delivery::Present { session }, RunStage::Sending) => {
                (run.stage, run.session) = (RunStage::Delivered, session.or(run.session));
                self.save(Job { state: JobState::Running(Box::new(run)), ..job });
                self.pursue(attempt, now);
            }
            (Delivery::Absent, RunStage::Sending) => {
                self.requeue(job, format!("its start did not reach {node}"), Seconds(0), now);
            }
            (Delivery::Absent, RunStage::Delivered)
                if run.pending == Some(Intervention::Requeue) =>
            {
                self.queue_again(job, now);
            }
            (Delivery::Absent, RunStage::Delivered) => {
                let comment = Some(format!("the mom of {node} no longer knows the job"));
                self.complete(Job { comment, ..job }, ExitStatus::LOST, now);
            }
            (Delivery::Refused(why), RunStage::Sending) => {
                self.defer(job, &node, format!("{node} refused it: {why}"), now);
            }
            (Delivery::Unfit(why), RunStage::Sending) => {
                let comment = Some(format!("the job cannot start on {node}: {why}"));
                self.complete(Job { comment, ..job }, ExitStatus::FAILED_BEFORE_FILES, now);
            }
            (Delivery::Unreachable(why), RunStage::Sending) => {
                self.mark_down(&node);
                self.requeue(job, format!("{node} could not be reached: {why}"), Seconds(0), now);
            }
            (Delivery::InDoubt, RunStage::Sending) => {
                self.timers.insert((now + REPEAT, Timer::Inquire(attempt)));
            }
            (_, RunStage::Delivered) => {}
        }
    }

    pub(super) fn inquire(&mut self, attempt: Attempt) {
        self.tell_first_host(attempt, Errand::Inquire(attempt));
    }

    pub(super) fn tell_first_host(&mut self, attempt: Attempt, errand: Errand) {
        if let Some((job, run)) = self.current(attempt)
            && let Some(node) = run.allocation.first_host()
        {
            self.order_about(super::stamp(&job), node, errand);
        }
    }

    /// Signals a running job, and goes on to SIGKILL until its obituary comes.
    pub(super) fn stop(&mut self, attempt: Attempt, force: Force, now: Timestamp) {
        let Some((job, run)) = self.current(attempt) else { return };
        let force = if run.pending == Some(Intervention::Requeue) { Force::Rerun } else { force };
        let delay = match force {
            Force::Ask => (job.description.get(JobAttribute::UserKillDelay))
                .and_then(|own| own.parse().ok().map(Seconds))
                .or(self.queue_or_server(&job, Key::KillDelay))
                .unwrap_or(DEFAULT_KILL_DELAY),
            Force::Kill | Force::Rerun => REPEAT,
        };
        self.stop_within(attempt, force, delay, now);
    }

    pub(super) fn stop_within(
        &mut self,
        attempt: Attempt,
        force: Force,
        delay: Seconds,
        now: Timestamp,
    ) {
        let job = self.view.cluster.full_id(attempt.job);
        self.tell_first_host(attempt, Errand::Stop { job, force });
        // The clock counts whole seconds, and the job is owed all of its delay.
        self.timers.insert((now + delay + Seconds(1), Timer::Kill(attempt)));
    }

    /// As [`Batch::ended`], but an obituary with the stamp of an earlier run is ignored.
    pub fn run_ended(
        &mut self,
        id: JobId,
        stamp: Option<Stamp>,
        from: &HostName,
        obituary: Obituary,
        now: Timestamp,
    ) {
        if Stamp::agree(stamp, self.view.cluster.jobs.get(&id).and_then(|job| super::stamp(job))) {
            self.ended(id, from, obituary, now);
        }
    }

    /// Takes a job's obituary. One that is repeated, or from a host that does not run it, is ignored.
    pub fn ended(&mut self, id: JobId, from: &HostName, obituary: Obituary, now: Timestamp) {
        let Some((mut job, mut run)) =
            self.view.cluster.jobs.get(&id).and_then(|job| self.current(Attempt::of(job)))
        else {
            return;
        };
        let is_repeated = obituary.session.is_some()
            && obituary.session == job.setbacks.killed_session
            && obituary.session != run.session;
        if is_repeated || run.allocation.first_host() != Some(from) {
            return;
        }
        let Obituary { exit_status, usage, session, reason } = obituary;
        if exit_status.asks_for_retry()
            && !self.view.cluster.settings.flag(Key::DisableAutomaticRequeue)
        {
            let why = reason.unwrap_or_else(|| format!("exit status {}", exit_status.0));
            return self.defer(job, from, format!("{from} could not start it: {why}"), now);
        }
        let reason = reason.or_else(|| exit_status.cause().map(|cause| format!("{from} {cause}")));
        if exit_status.0 >= 0 {
            run.allocation.hosts.iter().for_each(|share| self.clear_blame(&share.node));
        }
        (run.usage, run.session) = (Some(usage), session.or(run.session));
        let own_wish = self.asks_for_rerun(&job, exit_status);
        let mut runs_again = self.was_killed_for_rerun(&run, exit_status) || own_wish.is_some();
        let mut reason = own_wish.or(reason);
        if exit_status == ExitStatus::LOST && !run.is_doomed() {
            let what = reason.unwrap_or_else(|| format!("{from} has lost it"));
            let (fate, why) = self.judge_loss(&mut job, &run, what);
            (runs_again, reason) = (fate == Fate::RunsAgain, Some(why));
        }
        // What was asked for came too late.
        job.comment.take_if(|_| run.pending.is_some() && run.cancelled.is_none() && !runs_again);
        (job.state, job.comment) = (JobState::Running(Box::new(run)), reason.or(job.comment));
        if runs_again { self.queue_again(job, now) } else { self.complete(job, exit_status, now) }
    }

    /// For a job of which nothing runs.
    pub(super) fn requeue(&mut self, job: Job, why: String, pause: Seconds, now: Timestamp) {
        if job.running().is_some_and(|run| run.cancelled.is_some()) {
            return self.complete(Job { state: JobState::QUEUED, ..job }, ExitStatus::DELETED, now);
        }
        let state = JobState::Queued { retry_at: (pause.0 > 0).then(|| now + pause) };
        self.save(Job { state, comment: Some(why), modified: now, ..job });
        self.effects.wants_pass = true;
    }

    pub(super) fn complete(&mut self, job: Job, exit_status: ExitStatus, now: Timestamp) {
        if job.running().is_some() && self.view.policy.backfill.chunk_size > 0 {
            Arc::make_mut(&mut self.view.memory).last_job_end = Some(now);
        }
        self.spend_reservation(&job, now);
        let is_deleted =
            job.running().map_or(exit_status == ExitStatus::DELETED, |run| run.cancelled.is_some());
        let fixed = self.view.cluster.settings.number(Key::ExitCodeCanceledJob);
        let exit_status = fixed.filter(|it| is_deleted && *it != 0).map_or(exit_status, ExitStatus);
        let outcome = Outcome { ended: now, exit_status, run: job.running().cloned() };
        let job = Job { state: JobState::Complete(Box::new(outcome)), modified: now, ..job };
        let id = job.id;
        self.effects.changes.extend((!job.is_rerunnable()).then_some(Change::DropScript(id)));
        self.effects.wants_pass = true;
        self.save(job);
        self.forget_if_due(id, now);
    }

    /// Forgets a job or an array that has been complete for `keep_completed`, or else plans to.
    pub(super) fn forget_if_due(&mut self, id: JobId, now: Timestamp) {
        let cluster = &self.view.cluster;
        let array = cluster.arrays.get(&id).map(|array| &array.job);
        // qrerun may have brought it back.
        let Some(job) = array.or(cluster.jobs.get(&id)) else { return };
        let JobState::Complete(outcome) = &job.state else { return };
        let due = outcome.ended + self.queue_or_server(job, Key::KeepCompleted).unwrap_or_default();
        match array {
            _ if due > now => drop(self.timers.insert((due, Timer::Forget(id)))),
            Some(_) => self.forget_array(id, now),
            None => self.forget(id, now),
        }
    }

    pub(super) fn plan_to_forget(&mut self, job: &Job, ended: Timestamp) {
        let kept = self.queue_or_server(job, Key::KeepCompleted).unwrap_or_default();
        self.timers.insert((ended + kept, Timer::Forget(job.id)));
    }

    pub(super) fn forget(&mut self, id: JobId, now: Timestamp) {
        self.departed.insert(id);
        self.timers.insert((now + STATUS_AGE, Timer::Departed(id)));
        let job = self.view.cluster.jobs.remove(&id);
        let history = &mut self.view.history;
        history.extend(job.filter(|job| matches!(job.state, JobState::Complete(_))));
        if history.len() > HISTORY {
            history.pop_front();
        }
        self.effects.changes.push(Change::DropJob(id));
    }

    fn queue_or_server(&self, job: &Job, key: Key) -> Option<Seconds> {
        let cluster = &self.view.cluster;
        let of_queue =
            cluster.queue(&job.credentials.class).and_then(|queue| queue.settings.count(key));
        of_queue.or(cluster.settings.count(key)).map(Seconds)
    }

    /// Holds the queued jobs that the configuration no longer lets run, and releases those it does.
    pub(super) fn hold_stranded_jobs(&mut self, now: Timestamp) {
        match self.view.duty {
            Duty::Serve => {}
            Duty::ServeOnly => return,
            Duty::Attach | Duty::Watch => return self.review_waiting_jobs(now),
        }
        let view = self.view.clone();
        let mut verdicts = HashMap::new();
        for job in
            view.cluster.jobs.values().filter(|it| matches!(it.state, JobState::Queued { .. }))
        {
            let Some(queue) = view.cluster.queue(&job.credentials.class) else { continue };
            let terms = view.terms(job);
            let shortage =
                verdicts.entry((&job.request, &queue.name, terms.flags)).or_insert_with(|| {
                    could_ever_run(&job.request, queue, &terms, &view.inventory)
                        .err()
                        .map(|it| it.for_ever())
                });
            if shortage.is_some() != job.holds.contains(&Hold::Stranded) {
                let comment = shortage.as_ref().map(|shortage| format!("the job {shortage}"));
                let mut job = Job { comment, modified: now, ..(**job).clone() };
                if !job.holds.remove(&Hold::Stranded) {
                    job.holds.insert(Hold::Stranded);
                }
                self.save(job);
            }
        }
    }
}
