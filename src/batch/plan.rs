//! Carrying out what a pass has decided.

use std::sync::Arc;

use super::{Batch, Errand};
use crate::model::{Duty, HostShare, Job, JobState, Key, Run, Timestamp};
use crate::sched::{Memory, Plan, Start};

impl Batch {
    /// The pass ran beside other events. Only passes hand out resources, and one runs at a time,
    /// so what it saw free is still free unless [`Batch::outdate_passes`] was called meanwhile.
    pub fn carry_out(&mut self, plan: Plan, now: Timestamp) {
        if plan.generation != self.view.generation {
            return;
        }
        if self.view.duty == Duty::Watch {
            self.note_intents(&plan, now);
            return self.remember(plan.memory, now);
        }
        plan.resumptions.into_iter().for_each(|job| self.resume_suspended(job, now));
        plan.starts.into_iter().for_each(|start| self.start(start, now));
        for preempted in plan.preemptions {
            if self.waiting(preempted.by).is_some() {
                self.preempt(preempted.victim, preempted.by, now);
            }
        }
        for (job, why) in plan.impatient {
            if self.waiting(job).is_some() {
                self.cancel_for(job, why, now);
            }
        }
        self.remember(plan.memory, now);
    }

    /// Makes the plan of a pass that is under way void, and asks for a new one.
    pub(super) fn outdate_passes(&mut self) {
        self.view.generation += 1;
        self.effects.wants_pass = true;
    }

    fn waiting(&self, id: crate::model::JobId) -> Option<&Arc<Job>> {
        self.view.cluster.jobs.get(&id).filter(|job| matches!(job.state, JobState::Queued { .. }))
    }

    pub(super) fn start(&mut self, Start { job, allocation, manner }: Start, now: Timestamp) {
        let unchanged = self.waiting(job.id).is_some_and(|it| Arc::ptr_eq(it, &job));
        let queue = self.view.cluster.queue(&job.credentials.class);
        let usable = |share: &HostShare| {
            self.view.node(&share.node).is_some_and(|node| {
                node.is_usable() && !node.withheld_gpus().keys().any(|it| share.gpus.contains(*it))
            })
        };
        let still_holds = unchanged
            && queue.is_some_and(|queue| queue.settings.flag(Key::Started))
            && allocation.hosts.iter().all(usable);
        let first_host = allocation.first_host().cloned().filter(|_| still_holds);
        let Some((first_host, (allocation, numbering))) =
            first_host.zip(self.number_gpus(&job, allocation))
        else {
            self.effects.wants_pass = true;
            return;
        };
        let stood_still = self.view.memory.marks.of(job.id).stands_still;
        let started = Job {
            state: JobState::Running(Box::new(Run {
                numbering,
                ..Run::new(allocation, now, manner)
            })),
            start_count: job.start_count + 1,
            eligible_since: if stood_still { now } else { job.eligible_since },
            modified: now,
            comment: None,
            ..(*job).clone()
        };
        let errand = Errand::Start(Arc::new(started.clone()));
        self.order_about(super::stamp(&started), &first_host, errand);
        self.save(started);
        self.claim_gpus(job.id, now);
    }

    /// A job's queue time starts anew when what blocked it ends. That can happen to thousands at
    /// once, so it is stored only with the job's next change.
    fn remember(&mut self, memory: Memory, now: Timestamp) {
        let before = self.view.memory.clone();
        for id in before.marks.freed_by(&memory.marks) {
            if let Some(job) = self.waiting(id) {
                let job = Job { eligible_since: now, ..(**job).clone() };
                self.view.cluster.jobs.insert(job.id, Arc::new(job));
            }
        }
        let passes = if self.view.paused { before.passes } else { memory.passes };
        self.view.memory = Arc::new(Memory { last_job_end: before.last_job_end, passes, ..memory });
    }
}
