//! What has happened, for the log, the workload records and a site's programs.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use super::Batch;
use crate::model::{
    Administrative, ExitStatus, Finished, Hold, HostName, Job, JobState, Outcome, Run, Timestamp,
};
use crate::sched::{Level, Throttle, Wait};

#[derive(Clone, Debug)]
pub enum Event {
    /// With the job as it is after the step.
    Job(Step, Arc<Job>),
    /// The message for `NOTIFICATIONPROGRAM`, which begins as Maui's.
    Alert(String),
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Submitted,
    Started,
    Suspended,
    Resumed,
    Requeued {
        before: Arc<Job>,
    },
    Held,
    Released,
    /// To another queue.
    Moved,
    /// qdel or the scheduler has asked for its end; `by` is `user@host`.
    Deleted {
        by: String,
    },
    /// The server ends it, since it can never run.
    Aborted,
    Ended,
}

/// The line of the log.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (step, job) = match self {
            Self::Alert(message) => return f.write_str(message),
            Self::Job(step, job) => (step, job),
        };
        let (who, request) = (&job.credentials, &job.request);
        let hosts = || job.running().into_iter().flat_map(|run| &run.allocation.hosts);
        let words = match step {
            Step::Submitted => format!(
                "is submitted by {}@{} to {} (cores {}, walltime {})",
                who.user,
                job.submit_host,
                who.class,
                request.cores(),
                request.walltime
            ),
            Step::Started => format!("starts on {}", hosts().map(|it| &it.node).join(",")),
            Step::Suspended => "is suspended".into(),
            Step::Resumed => "resumes".into(),
            Step::Requeued { .. } => "is requeued".into(),
            Step::Held => format!("is held ({})", job.holds.iter().join(", ")),
            Step::Released => "is released".into(),
            Step::Deleted { by } => format!("is to be deleted for {by}"),
            Step::Moved => format!("moves to {}", who.class),
            Step::Aborted => "can never run".into(),
            Step::Ended => match Finished::of(job) {
                Some(it) => {
                    let (state, status) = (it.state(), it.outcome.exit_status.0);
                    format!("ends after {} with status {status} ({state})", it.run_time())
                }
                None => "is deleted while it waits".into(),
            },
        };
        write!(f, "job {} {words}", job.id)?;
        job.comment.iter().try_for_each(|comment| write!(f, ": {comment}"))
    }
}

impl Batch {
    /// Tells what `job` has done since it was `before`.
    pub(super) fn note_steps(&mut self, before: &Arc<Job>, job: &Arc<Job>) {
        use JobState::{Arriving, Complete, Queued, Running};
        self.count_cores(before, job);
        self.note_on_agenda(before, job);
        let step = match (&before.state, &job.state) {
            (Arriving, Queued { .. }) => Some(Step::Submitted),
            (Queued { .. }, Queued { .. }) if before.credentials.class != job.credentials.class => {
                Some(Step::Moved)
            }
            (Queued { .. }, Running(_)) => Some(Step::Started),
            (Running(_) | Complete(_), Queued { .. }) => {
                Some(Step::Requeued { before: before.clone() })
            }
            (Running(old), Running(new)) => match (old.suspended, new.suspended) {
                (None, Some(_)) => Some(Step::Suspended),
                (Some(_), None) => Some(Step::Resumed),
                _ => None,
            },
            (Queued { .. } | Running(_), Complete(_)) => Some(Step::Ended),
            _ => None,
        };
        let is_new = |hold: &Hold| before.state == Arriving || !before.holds.contains(hold);
        let new_holds = job.holds.iter().copied().filter(is_new).collect_vec();
        let held = (!new_holds.is_empty()).then_some(Step::Held);
        let released = (job.holds.is_empty() && !before.holds.is_empty()).then_some(Step::Released);
        let steps = [step, held, released].into_iter().flatten();
        self.effects.events.extend(steps.map(|step| Event::Job(step, job.clone())));

        let (id, reason) = (job.id, job.comment.as_deref().unwrap_or("set by an administrator"));
        let message = match (before.running(), &job.state) {
            _ if new_holds.iter().any(|hold| matches!(hold, Hold::Batch | Hold::Stranded)) => {
                let count = job.setbacks.failed_starts;
                format!(
                    "JOBHOLD:  batch hold placed on job '{id}'.  defercount: {count}  reason: '{reason}'"
                )
            }
            // The tries that follow come within seconds.
            (Some(_), Queued { retry_at: Some(_) }) if job.setbacks.failed_starts == 1 => {
                format!("JOBDEFER:  defer hold placed on job '{id}'.   reason: '{reason}'")
            }
            (Some(run), Complete(end))
                if end.exit_status == ExitStatus::OVER_WALLTIME && run.cancelled.is_none() =>
            {
                format!("JOBWCVIOLATION:  job '{id}' exceeded WC limit {}", job.request.walltime)
            }
            _ => return,
        };
        self.alert(message);
    }

    /// A job that is purged ends without having been complete.
    pub(super) fn note_purge(&mut self, job: &Job, now: Timestamp) {
        let run = job.running().map(|run| Run { cancelled: Some(now), ..run.clone() });
        let outcome = Outcome { ended: now, exit_status: ExitStatus::DELETED, run };
        let (state, comment) = (JobState::Complete(Box::new(outcome)), Some("purged".into()));
        self.note_steps(&Arc::new(job.clone()), &Arc::new(Job { state, comment, ..job.clone() }));
    }

    pub(super) fn note_deletion(&mut self, job: &Job, user: impl fmt::Display, host: &HostName) {
        let is_new = job.last_run().is_none_or(|run| run.cancelled.is_none());
        if is_new && !matches!(job.state, JobState::Complete(_)) {
            let step = Step::Deleted { by: format!("{user}@{host}") };
            self.effects.events.push(Event::Job(step, Arc::new(job.clone())));
        }
    }

    pub(super) fn alert(&mut self, message: String) {
        self.effects.events.push(Event::Alert(message));
    }

    /// Tells of the reservations of `setres` that have come or gone.
    pub(super) fn note_reservations(&mut self, Timestamp(now): Timestamp) {
        let all = self.view.cluster.reservations.clone();
        if Arc::ptr_eq(&all, &self.census.reservations) {
            return;
        }
        let before = std::mem::replace(&mut self.census.reservations, all.clone());
        let before = &before.administrative;
        let lacks = |list: &[Arc<Administrative>], one: &Administrative| {
            !list.iter().any(|it| (&it.base, it.serial) == (&one.base, one.serial))
        };
        let extent = |it: &Administrative| {
            format!("{now} {} {} {}", it.interval.start.0, it.interval.end.0, it.tasks.len())
        };
        for it in before.iter().filter(|it| lacks(&all.administrative, it)) {
            self.alert(format!("RESERVATIONDESTROYED:  {} User {}", it.name(), extent(it)));
        }
        for it in all.administrative.iter().filter(|it| lacks(before, it)) {
            let (name, base) = (it.name(), &it.base);
            self.alert(format!("RESERVATIONCREATED:  {name} User {base} {}", extent(it)));
        }
    }

    /// Tells, every `NOTIFICATIONINTERVAL`, of each waiting job that alone exceeds a hard limit.
    pub(super) fn remind_of_oversized_jobs(&mut self, now: Timestamp) {
        let view = self.view.clone();
        if view.policy.records.programs.notification.is_none() {
            return;
        }
        let empty_cluster = Throttle::new(&view, now);
        let earlier = std::mem::take(&mut self.census.reminded);
        for job in view.cluster.jobs.values().filter(|job| job.state == JobState::QUEUED) {
            let Err(Wait::Limit(breach)) = empty_cluster.check(job, Level::Hard) else { continue };
            let recent = (earlier.get(&job.id).copied())
                .filter(|at| now.since(*at) < view.policy.records.reminder_interval);
            if recent.is_none() {
                self.alert(format!("job {} {}", job.id, breach.in_maui_words(Level::Hard)));
            }
            self.census.reminded.insert(job.id, recent.unwrap_or(now));
        }
    }
}
