//! What is asked of the other half of the batch system, and what came of it.

use std::sync::Arc;

use itertools::Itertools;

use crate::batch::{Attempt, Batch, Delivery, Errand, Event, Force, Pause};
use crate::model::{
    Duty, HostShare, Intervention, Job, JobId, JobState, Key, Numbering, RunStage, Seconds,
    Timestamp,
};
use crate::wire::Rejection;

/// The server mails a job's owner each time.
const DELETE_AGAIN: Seconds = Seconds(60);

#[derive(Clone, Debug)]
pub enum Call {
    Start(Launch),
    /// Find out whether a start that is in doubt took place.
    Inquire(Attempt),
    Delete {
        job: JobId,
        /// For the owner.
        message: Option<String>,
    },
    Requeue(Attempt),
    Pause(Attempt, Pause),
    /// From a server without a scheduler of its own.
    WakeScheduler,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub job: Arc<Job>,
    /// `n1:ppn=2:gpus=1+n2:ppn=2:gpus=1`.
    pub hosts: String,
    /// The jobs that must still run for the server to pick the GPUs that this one is told of.
    pub presumed: Vec<JobId>,
}

#[derive(Debug)]
pub enum Outcome {
    Start(Attempt, Delivery),
    /// The server did not get the start.
    Unsent(Attempt),
    /// The server would not give the job its variables.
    Unfit(Attempt, Rejection),
    Refused(Attempt, Rejection),
    Pause(Attempt, Pause, Delivery),
    NotRequeued(Attempt, Rejection),
    NotDeleted(JobId, Rejection),
}

impl Call {
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Start(launch) => Some(launch.job.id),
            Self::Inquire(it) | Self::Requeue(it) | Self::Pause(it, _) => Some(it.job),
            Self::Delete { job, .. } => Some(*job),
            Self::WakeScheduler => None,
        }
    }
}

impl Batch {
    /// Turns what the daemon is not there to do itself into calls.
    pub(in crate::batch) fn delegate(&mut self, now: Timestamp) {
        match self.view.duty {
            Duty::Serve => {}
            Duty::ServeOnly => {
                let wakes = std::mem::take(&mut self.effects.wants_pass)
                    && self.view.cluster.settings.flag(Key::Scheduling);
                self.effects.calls.extend(wakes.then_some(Call::WakeScheduler));
            }
            Duty::Attach => {
                for order in std::mem::take(&mut self.effects.orders) {
                    self.call_for(order.errand, now);
                }
            }
            Duty::Watch => self.effects.orders.clear(),
        }
    }

    fn call_for(&mut self, errand: Errand, now: Timestamp) {
        let call = match errand {
            Errand::Start(job) => self.launch(job).map(Call::Start),
            Errand::Inquire(attempt) => Some(Call::Inquire(attempt)),
            Errand::Pause(attempt, pause) => Some(Call::Pause(attempt, pause)),
            Errand::Stop { job, force } => match self.view.cluster.find_job(&job).cloned() {
                Some(job) if job.running().is_some_and(|run| run.cancelled.is_some()) => {
                    return self.delete_there(job.id, job.comment.clone(), now);
                }
                job => {
                    job.filter(|_| force == Force::Rerun).map(|it| Call::Requeue(Attempt::of(&it)))
                }
            },
            _ => None,
        };
        self.effects.calls.extend(call);
    }

    fn launch(&self, job: Arc<Job>) -> Option<Launch> {
        let run = job.running()?;
        let assigned =
            |share: &HostShare| run.numbering == Numbering::Server && !share.gpus.is_empty();
        let host = |share: &HostShare| {
            let gpus = assigned(share).then(|| format!(":gpus={}", share.gpus.count()));
            format!("{}:ppn={}{}", share.node, share.cores.count(), gpus.unwrap_or_default())
        };
        let shares = &run.allocation.hosts;
        let below = shares.iter().filter(|it| assigned(it)).flat_map(|it| self.holders_below(it));
        let (hosts, presumed) = (shares.iter().map(host).join("+"), below.unique().collect());
        Some(Launch { job, hosts, presumed })
    }

    /// Has the server that Lanai is attached to delete the job.
    pub(in crate::batch) fn delete_there(
        &mut self,
        job: JobId,
        why: Option<String>,
        now: Timestamp,
    ) {
        let deleting = &mut self.mirror.deleting;
        if self.view.duty == Duty::Attach
            && deleting.get(&job).is_none_or(|at| now.since(*at) >= DELETE_AGAIN)
        {
            deleting.insert(job, now);
            let message = why.map(|why| format!("Cancelled by the scheduler: {why}"));
            self.effects.calls.push(Call::Delete { job, message });
        }
    }

    pub(super) fn take_outcome(&mut self, outcome: Outcome, now: Timestamp) {
        let sending = |attempt| self.current(attempt).filter(|it| it.1.stage == RunStage::Sending);
        match outcome {
            Outcome::Start(attempt, delivery) => self.delivered(attempt, delivery, now),
            Outcome::Pause(attempt, pause, delivery) => self.paused(attempt, &pause, delivery, now),
            Outcome::Unsent(attempt) => {
                if let Some((job, _)) = sending(attempt) {
                    self.requeue(job, "its start was out of date".into(), Seconds(0), now);
                }
            }
            Outcome::Unfit(attempt, refusal) => {
                if let Some((job, _)) = sending(attempt) {
                    self.blame_job(job, format!("pbs_server would not alter it: {refusal}"), now);
                }
            }
            Outcome::Refused(attempt, refusal) => {
                if let Some((job, _)) = sending(attempt) {
                    self.start_refused(job, &refusal, now);
                }
            }
            // No pass follows, which would only ask again.
            Outcome::NotRequeued(attempt, refusal) => {
                if let Some((job, mut run)) = self.current(attempt) {
                    run.pending.take_if(|pending| *pending == Intervention::Requeue);
                    let comment = Some(format!("pbs_server would not requeue it: {refusal}"));
                    self.save(Job { state: JobState::Running(Box::new(run)), comment, ..job });
                }
            }
            Outcome::NotDeleted(job, refusal) => {
                let message = format!("RMFAILURE:  cannot cancel job '{job}': {refusal}");
                self.effects.events.push(Event::Alert(message));
            }
        }
    }
}
