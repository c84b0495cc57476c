//! Running a job again: on qrerun's word, or on that of its own exit status.

use std::sync::Arc;

use super::alter::queue_of;
use super::control::{controlled, names_all, operated_on};
use super::{Batch, Caller, Change, Role, status};
use crate::model::{Array, ExitStatus, Intervention, Job, JobState, Key, Run, Setbacks, Timestamp};
use crate::wire::{Code, Rejection};

/// As the extension of qrerun: a node that is down need not confirm the kill.
const FORCE: &str = "force";
/// How often `automatic_requeue_exit_code` puts one job back.
const MOST_REQUEUES: u32 = 1000;

pub(super) fn not_rerunnable() -> Rejection {
    Code::NOT_RERUNNABLE.because("it was submitted with -r n")
}

impl Batch {
    /// qrerun. Any extension but `force` says why.
    pub fn rerun_for(
        &mut self,
        caller: &Caller,
        id: &str,
        extension: Option<&str>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let view = self.view.clone();
        let several = match self.members_named(caller, id, None)? {
            Some(members) => {
                let jobs = self.live_members(&members);
                if !jobs.iter().any(|job| job.is_rerunnable()) {
                    return Err(not_rerunnable());
                }
                Some(jobs)
            }
            None if names_all(id) => {
                caller.require(Role::Manager, &view)?;
                Some(view.cluster.running().map(|(job, _)| job.clone()).collect())
            }
            None => None,
        };
        if let Some(jobs) = several {
            let fit = |job: &&Arc<Job>| {
                job.is_rerunnable() && job.running().is_some_and(|run| !run.is_doomed())
            };
            return (jobs.iter().filter(fit))
                .try_for_each(|job| self.rerun_for(caller, &job.id.to_string(), extension, now));
        }
        let job = controlled(&view, caller, id)?;
        if status::state_letter(job) == 'Q' {
            return Ok(());
        }
        let (id, mut why) = operated_on(&view, caller, id, "requeued")?;
        if let Some(message) = extension.filter(|text| *text != FORCE && !text.is_empty()) {
            why = format!("{why}: {}", message.replace(char::is_control, " "));
        }
        if matches!(job.state, JobState::Complete(_)) {
            return self.revive(job, why, now);
        }
        if job.running().is_none_or(|run| run.pending != Some(Intervention::Requeue)) {
            self.rerun(id, why, now)?;
        }
        let is_given_up = |run: &&Run| extension == Some(FORCE) && self.is_out_of_reach(run);
        if let Some(run) = job.running().filter(is_given_up) {
            self.abandon(id, run);
            self.queue_again((*self.view.cluster.jobs[&id]).clone(), now);
        }
        Ok(())
    }

    /// Puts a completed job at the end of its queue.
    fn revive(&mut self, job: &Job, why: String, now: Timestamp) -> Result<(), Rejection> {
        if !job.is_rerunnable() {
            return Err(not_rerunnable());
        }
        queue_of(job, &self.view)?;
        let page = self.view.cluster.endings.clear(job.id);
        self.effects.changes.extend(page.map(|(page, bits)| Change::Endings(page, bits)));
        if let Some(array) = job.id.array().and_then(|id| self.array(id)) {
            let job = Arc::new(Job { state: JobState::QUEUED, ..(*array.job).clone() });
            self.save_array(Array { job, ..array });
        }
        let killed_session = job.last_run().and_then(|run| run.session);
        self.save(Job {
            state: JobState::QUEUED,
            comment: Some(why),
            setbacks: Setbacks { killed_session, failed_starts: 0, lost_nodes: 0, ..job.setbacks },
            eligible_since: now,
            modified: now,
            ..job.clone()
        });
        // The nodes and the policy may have changed since it ended.
        self.reconfigured = true;
        Ok(())
    }

    /// Why a job that has ended so is to run again, by `automatic_requeue_exit_code`.
    pub(super) fn asks_for_rerun(
        &self,
        job: &Job,
        ExitStatus(status): ExitStatus,
    ) -> Option<String> {
        let asks = self.view.cluster.settings.number(Key::AutomaticRequeueExitCode) == Some(status)
            && status > 0
            && job.is_rerunnable()
            && job.setbacks.requeues < MOST_REQUEUES
            && job.running().is_some_and(|run| run.cancelled.is_none());
        asks.then(|| format!("it exited with {status}, the server's automatic_requeue_exit_code"))
    }
}
