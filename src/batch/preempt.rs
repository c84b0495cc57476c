//! Taking a running job's resources away: by requeue, by suspension, or for good.
//!
//! What is wanted of a run is stored before its mom hears of it, and is asked for until it is done.

use super::{Attempt, Batch, Delivery, Errand, Force, Timer, life};
use crate::model::{
    ExitStatus, Intervention, Job, JobId, JobState, MomKind, Resumption, Run, RunStage, Seconds,
    Setbacks, Timestamp,
};
use crate::policy::Preemption;
use crate::wire::{Code, Rejection, Stamp};

impl Batch {
    /// Makes room for `by`, as `PREEMPTPOLICY` says. A victim that is about to end is left alone.
    pub fn preempt(&mut self, victim: JobId, by: JobId, now: Timestamp) {
        let job = self.view.cluster.jobs.get(&victim);
        let lingers = |run: &Run| run.cancelled.is_some() && !run.is_leaving(now);
        if let Some(job) = job.filter(|job| job.running().is_some_and(lingers)) {
            return self.stop(Attempt::of(job), Force::Kill, now);
        }
        let why = format!("preempted by job {by}");
        // The plan may be older than the victim's end.
        let _ = match self.view.policy.control.preemption {
            Preemption::Suspend => self.suspend(victim, Resumption::WhenFree, why, now),
            Preemption::Checkpoint => Ok(()),
            Preemption::Requeue | Preemption::Overcommit => self.rerun(victim, why, now),
        };
    }

    /// Cancels a waiting or running job, with `why` as its comment.
    pub fn cancel_for(&mut self, id: JobId, why: String, now: Timestamp) {
        if let Some(job) = self.view.cluster.jobs.get(&id).cloned() {
            self.note_deletion(&job, "root", &self.view.cluster.server.clone());
            // It fails only for a job that has ended.
            let _ = self.cancel(&job, Some(why), None, now);
        }
    }

    /// Kills a running job. It is queued again when its obituary comes.
    pub fn rerun(&mut self, id: JobId, why: String, now: Timestamp) -> Result<(), Rejection> {
        let (job, mut run) = self.live_run(id)?;
        if !job.is_rerunnable() {
            return Err(super::rerun::not_rerunnable());
        }
        run.pending = Some(Intervention::Requeue);
        self.save_run(Job { comment: Some(why), modified: now, ..job }, run);
        self.pursue_latest(id, now);
        Ok(())
    }

    /// Has the mom stop a job. Its cores are free once the mom has confirmed that.
    pub fn suspend(
        &mut self,
        id: JobId,
        resumption: Resumption,
        why: String,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let (job, mut run) = self.live_run(id)?;
        if run.suspended.is_some() || run.pending == Some(Intervention::Suspend) {
            return Err(Code::WRONG_STATE.because("it is already suspended"));
        }
        if !self.view.can_suspend(&run) {
            let detail = "pbs_server would give its GPUs to other jobs; requeue or cancel it";
            return Err(Code::NOT_SUPPORTED.because(detail));
        }
        // Two signals on their way could overtake each other, so this waits for the first's answer.
        let is_resuming = run.pending.replace(Intervention::Suspend).is_some();
        (run.resumption, run.steps) = (resumption, run.steps.saturating_add(1));
        self.save_run(Job { comment: Some(why), modified: now, ..job }, run);
        if !is_resuming {
            self.pursue_latest(id, now);
        }
        Ok(())
    }

    /// Lets the next pass that finds the job's cores free resume it.
    pub fn allow_resumption(&mut self, id: JobId, now: Timestamp) -> Result<(), Rejection> {
        let (job, run) = self.live_run(id)?;
        if run.suspended.is_none() && run.pending != Some(Intervention::Suspend) {
            return Err(Code::WRONG_STATE.because("it is not suspended"));
        }
        let comment = Some("it resumes when its cores are free".into());
        let run = Run { resumption: Resumption::WhenFree, ..run };
        self.save_run(Job { comment, modified: now, ..job }, run);
        self.effects.wants_pass = true;
        Ok(())
    }

    /// Gives a suspended job its cores back, which a pass must have found free.
    pub fn resume_suspended(&mut self, id: JobId, now: Timestamp) {
        let Ok((job, mut run)) = self.live_run(id) else { return };
        if !run.awaits_cores() {
            return;
        }
        run.paused = run.time_suspended(now);
        (run.suspended, run.pending) = (None, Some(Intervention::Resume));
        run.steps = run.steps.saturating_add(1);
        self.save_run(Job { comment: None, modified: now, ..job }, run);
        self.pursue_latest(id, now);
    }

    /// As [`Batch::paused`], but the answer to an earlier step says nothing of the latest.
    pub fn pause_answered(
        &mut self,
        attempt: Attempt,
        pause: &Pause,
        stamp: Option<Stamp>,
        answer: Delivery,
        now: Timestamp,
    ) {
        match self.current(attempt).zip(stamp) {
            Some(((_, run), stamp)) if stamp.step != run.steps && !run.is_doomed() => {
                self.pursue(attempt, now)
            }
            _ => self.paused(attempt, pause, answer, now),
        }
    }

    /// Takes a mom's answer to [`Errand::Pause`].
    pub fn paused(&mut self, attempt: Attempt, pause: &Pause, answer: Delivery, now: Timestamp) {
        let Some((job, mut run)) = self.current(attempt).filter(|(_, run)| !run.is_doomed()) else {
            return;
        };
        let asked = match pause {
            Pause::Begin(_) => Intervention::Suspend,
            Pause::End => Intervention::Resume,
        };
        match (answer, asked) {
            _ if run.pending != Some(asked) => self.pursue(attempt, now),
            (Delivery::Present { .. }, _) => {
                run.pending = None;
                run.suspended = (asked == Intervention::Suspend).then_some(now);
                self.save_run(job, run);
                self.effects.wants_pass = true;
            }
            (Delivery::Absent, _) => self.delivered(attempt, Delivery::Absent, now),
            // No pass follows, which would only ask again.
            (Delivery::Refused(why), Intervention::Suspend) => {
                let comment = Some(format!("its mom would not suspend it: {why}"));
                self.save_run(Job { comment, ..job }, Run { pending: None, ..run });
            }
            _ => drop(self.timers.insert((now + life::REPEAT, Timer::Pursue(attempt)))),
        }
    }

    /// Asks the mom for whatever is wanted of a run. One that is being sent is asked for later.
    pub(super) fn pursue(&mut self, attempt: Attempt, now: Timestamp) {
        let Some((_, run)) = self.current(attempt) else { return };
        self.tell_of_amendment(attempt);
        let signal = self.view.policy.control.suspend_signal.clone();
        match run.pending {
            _ if run.stage == RunStage::Sending => {}
            Some(Intervention::Requeue) => self.stop(attempt, Force::Kill, now),
            _ if run.cancelled.is_some() => self.stop(attempt, Force::Ask, now),
            Some(Intervention::Suspend) => {
                self.tell_first_host(attempt, Errand::Pause(attempt, Pause::Begin(signal)));
            }
            Some(Intervention::Resume) => {
                self.tell_first_host(attempt, Errand::Pause(attempt, Pause::End));
            }
            None => {}
        }
    }

    fn pursue_latest(&mut self, id: JobId, now: Timestamp) {
        if let Some(attempt) = self.view.cluster.jobs.get(&id).map(|job| Attempt::of(job)) {
            self.pursue(attempt, now);
        }
    }

    /// Whether a run ended by the kill of a requeue, rather than by itself just before it.
    ///
    /// Lanai's mom then reports the signal. A stock mom reports 0, or the shell's code for SIGKILL.
    pub(super) fn was_killed_for_rerun(&self, run: &Run, status: ExitStatus) -> bool {
        let node = run.allocation.first_host().and_then(|host| self.view.node(host));
        let is_own_end = match (node.map(|node| node.mom), status) {
            (Some(MomKind::Stock), ExitStatus(0 | 137)) => false,
            (_, ExitStatus(code)) => (0..256).contains(&code),
        };
        run.pending == Some(Intervention::Requeue) && !is_own_end
    }

    /// Puts a job whose run was killed at the end of the queue.
    pub(super) fn queue_again(&mut self, job: Job, now: Timestamp) {
        if job.running().is_some_and(|run| run.cancelled.is_some()) {
            return self.complete(job, ExitStatus::DELETED, now);
        }
        let setbacks = Setbacks {
            failed_starts: 0,
            requeues: job.setbacks.requeues + 1,
            killed_session: job.running().and_then(|run| run.session),
            lost_nodes: job.setbacks.lost_nodes,
        };
        let why = job.comment.clone().unwrap_or_else(|| "requeued".into());
        self.requeue(Job { setbacks, eligible_since: now, ..job }, why, Seconds(0), now);
    }

    fn live_run(&self, id: JobId) -> Result<(Job, Run), Rejection> {
        let job = self.view.cluster.jobs.get(&id).ok_or_else(|| Code::UNKNOWN_JOB.plain())?;
        match job.running() {
            None => Err(Code::WRONG_STATE.because("it is not running")),
            Some(run) if run.is_doomed() => Err(Code::WRONG_STATE.because("it is being killed")),
            Some(run) => Ok(((**job).clone(), run.clone())),
        }
    }

    fn save_run(&mut self, job: Job, run: Run) {
        self.save(Job { state: JobState::Running(Box::new(run)), ..job });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pause {
    /// With `SUSPENDSIG`, if the site has one.
    Begin(Option<smol_str::SmolStr>),
    End,
}
