//! Books on each job, against which every committed change and every act of a mom is checked.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use itertools::Itertools;

use super::moms::Phase;
use super::shares::Window;
use super::site::{PATIENCE, Rules};
use super::world::{SECOND, STORM, World};
use super::{Broken, Count, Verdict, Violation, require};
use crate::batch::{Attempt, Change};
use crate::model::{ExitStatus, Intervention, Job, JobId, JobState, Run};

/// In so many seconds after the storm, all jobs can run one after another.
const DRAIN: u64 = 2400;

#[derive(Default)]
pub struct Audit {
    pub promises: BTreeMap<JobId, Promise>,
    pub windows: Vec<Window>,
    /// Each step of the clock, with the server's life and whether it ran.
    pub steps: Vec<(u32, bool, i64)>,
    /// The runs that the server has written off without word of their end.
    pub given_up: BTreeSet<Attempt>,
    /// Those of which no trace is left on their node.
    pub wiped: BTreeSet<Attempt>,
    sightings: BTreeMap<(usize, usize), u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Promise {
    pub script: BString,
    pub is_rerunnable: bool,
    pub slots: Option<usize>,
    pub awaited: Option<Awaited>,
    pub is_deleted: bool,
    pub is_taken_by_force: bool,
    pub is_run_by_force: bool,
    pub end: Option<ExitStatus>,
}

#[derive(Clone, Copy, Debug)]
pub struct Awaited {
    pub subject: JobId,
    pub needs_success: bool,
}

/// As they were when the server decided, which is before the commit.
#[derive(Default)]
pub struct Circumstances {
    pub rules: Rules,
    is_silent: Vec<bool>,
}

impl Audit {
    pub fn promise(&mut self, new: Vec<(JobId, Promise)>) -> Verdict {
        for (id, _) in &new {
            let is_new = self.promises.keys().all(|old| old.number() != id.number());
            require(is_new, Broken::Lost, || format!("the number of {id} is given out again"))?;
        }
        self.promises.extend(new);
        Ok(())
    }

    fn awaited_by(&self, promise: &Promise) -> impl Iterator<Item = (&JobId, &Promise)> {
        let number = promise.awaited.map(|it| it.subject.number());
        self.promises.iter().filter(move |(id, _)| Some(id.number()) == number)
    }

    /// Whether it was deleted, or needs the success of a job that may have failed.
    fn may_be_dropped(&self, promise: &Promise) -> bool {
        let may_fail = |it: &Promise| it.end.map_or(self.may_be_dropped(it), |end| end.0 != 0);
        promise.is_deleted
            || promise.awaited.is_some_and(|it| it.needs_success)
                && self.awaited_by(promise).any(|(_, it)| may_fail(it))
    }
}

impl World {
    pub fn circumstances(&self, rules: Rules) -> Circumstances {
        let is_silent = self.moms.iter().map(|it| self.now - it.heard >= (PATIENCE - 1) * SECOND);
        Circumstances { rules, is_silent: is_silent.collect() }
    }

    /// By how many seconds the clock was stepped where a server may not have lived to store it.
    fn unseen_steps(&self) -> u64 {
        let unseen = self.audit.steps.iter().filter(|(life, ran, _)| !ran || *life != self.boots);
        unseen.map(|(.., step)| step.unsigned_abs()).sum()
    }

    fn is_live(&self, id: JobId) -> bool {
        let job = self.disk.job(id).or_else(|| self.disk.cluster.pattern_of(id));
        job.is_some_and(|job| !matches!(job.state, JobState::Complete(_)))
    }

    fn stored_run(&self, attempt: Attempt) -> Option<&Run> {
        self.disk.job(attempt.job).filter(|job| job.start_count == attempt.number)?.running()
    }

    pub fn check_promises(&self) -> Verdict {
        let is_kept = |(id, it): &(&JobId, &Promise)| {
            it.end.is_some() || self.is_live(**id) || self.audit.may_be_dropped(it)
        };
        let missing = self.audit.promises.iter().find(|it| !is_kept(it));
        missing
            .map_or(Ok(()), |(id, _)| Err(Violation(Broken::Lost, format!("{id} is not stored"))))
    }

    /// So a crash at this boundary would lose nothing.
    pub fn check_all_is_stored(&self) -> Verdict {
        let Some(server) = &self.server else { return Ok(()) };
        fn gist(job: &Job) -> impl PartialEq {
            let run = job
                .running()
                .map(|it| (&it.allocation, it.stage, it.pending, it.cancelled, it.suspended));
            (job.id, job.start_count, &job.holds, std::mem::discriminant(&job.state), run)
        }
        let [known, stored] =
            [&server.batch.view().cluster, &self.disk.cluster].map(|it| it.jobs.values());
        let is_same = known.map(|job| gist(job)).eq(stored.map(|job| gist(job)));
        require(is_same, Broken::Lost, || "the store differs from the server's memory".into())
    }

    pub fn check_change(&mut self, change: &Change, then: &Circumstances) -> Verdict {
        let (id, after) = match change {
            Change::Job(job) => (job.id, Some(job)),
            Change::DropJob(id) => (*id, None),
            _ => return Ok(()),
        };
        let (Some(before), Some(promise)) =
            (self.disk.job(id).cloned(), self.audit.promises.get(&id))
        else {
            return Ok(());
        };
        let may_be_dropped = self.audit.may_be_dropped(promise);
        let end = match after.map(|job| &job.state) {
            Some(JobState::Complete(outcome)) => Some(outcome.exit_status),
            Some(_) => None,
            None => Some(promise.end.unwrap_or(ExitStatus::DELETED)),
        };
        let (had_ended, runs) =
            (promise.end.is_some(), after.and_then(|job| Some((job, job.running()?))));
        require(!had_ended || end == promise.end, Broken::StartedTwice, || {
            format!("{id} is revived")
        })?;
        if self.story.is_traced {
            self.note(format_args!(
                "stored: {id} {}",
                after.map_or("is gone".into(), |it| in_words(it))
            ));
        }
        match (before.running(), runs) {
            (None, Some((job, run))) => {
                self.count(Count::Starts);
                self.check_readiness(&before)?;
                self.check_share(job, run)?;
                self.check_rules(job, run, then.rules)?;
            }
            (Some(old), Some((job, run))) => {
                require(job.start_count == before.start_count, Broken::StartedTwice, || {
                    format!("{id} restarts")
                })?;
                self.check_share(job, run)?;
                let hosts = || run.allocation.hosts.iter().map(|it| self.site.position(&it.node));
                let has_cause = || {
                    may_be_dropped
                        || hosts().any(|it| then.is_silent[it])
                        || self.unseen_steps() > 0
                };
                let is_cancelled = old.cancelled.is_none() && run.cancelled.is_some();
                require(!is_cancelled || has_cause(), Broken::Lost, || {
                    format!("{id} is cancelled")
                })?;
            }
            (Some(old), None) => self.check_run_is_over(Attempt::of(&before), old, end, then)?,
            (None, None) => {
                let is_dropped = end.is_some() && !had_ended;
                require(!is_dropped || may_be_dropped, Broken::Lost, || {
                    format!("{id} ends unrun")
                })?;
            }
        }
        self.audit.promises.entry(id).and_modify(|promise| promise.end = end);
        Ok(())
    }

    fn check_readiness(&self, job: &Job) -> Verdict {
        let promise = &self.audit.promises[&job.id];
        let is_met = |(id, it): (&JobId, &Promise)| match promise.awaited {
            Some(Awaited { needs_success: true, .. }) => it.end == Some(ExitStatus(0)),
            _ => !self.is_live(*id),
        };
        let is_ready = job.holds.is_empty() && self.audit.awaited_by(promise).all(is_met);
        require(is_ready || promise.is_run_by_force, Broken::StartedTooSoon, || job.id.to_string())
    }

    /// The job ends so, or else is queued again.
    fn check_run_is_over(
        &mut self,
        attempt: Attempt,
        run: &Run,
        end: Option<ExitStatus>,
        then: &Circumstances,
    ) -> Verdict {
        let phase = self.processes.iter().find(|it| it.attempt == attempt).map(|it| it.phase);
        let is_requeued = run.pending == Some(Intervention::Requeue);
        let is_true = match (phase, end) {
            (Some(Phase::Ended(real)), Some(told)) if real == told => true,
            (None | Some(Phase::Ended(ExitStatus::RETRY)), _) => {
                end.is_none() || run.cancelled.is_some()
            }
            (Some(Phase::Ended(ExitStatus::LOST)), None) => {
                self.audit.promises[&attempt.job].is_rerunnable
            }
            (Some(Phase::Ended(ExitStatus(..0 | 256..))), _) => {
                is_requeued && (end.is_none() || run.cancelled.is_some())
            }
            _ => false,
        };
        if end.is_none() {
            self.count(Count::Requeues);
        }
        let first = run.allocation.first_host().map(|name| self.site.position(name));
        let is_excused = first.is_some_and(|node| then.is_silent[node])
            || self.audit.promises[&attempt.job].is_taken_by_force
            || self.audit.wiped.contains(&attempt);
        // A start that has not arrived may do so yet.
        if is_excused && (!is_true || phase.is_none()) {
            self.count(Count::RunsGivenUp);
            self.audit.given_up.insert(attempt);
        }
        let broken = if end.is_some() { Broken::Lost } else { Broken::StartedTwice };
        require(is_true || is_excused, broken, || {
            format!("{attempt:?} is {phase:?}, and the server says {end:?}")
        })
    }

    pub fn check_launch(&self, process: usize, script: &[u8]) -> Verdict {
        let (attempt, audit) = (self.processes[process].attempt, &self.audit);
        if audit.given_up.contains(&attempt) {
            return Ok(());
        }
        require(self.stored_run(attempt).is_some(), Broken::StartedTwice, || {
            format!("{attempt:?} runs, and the store does not have it running")
        })?;
        let promise = &audit.promises[&attempt.job];
        require(promise.script == script, Broken::Lost, || {
            format!("{attempt:?} has another script")
        })?;
        for earlier in self.processes[..process].iter().filter(|it| it.attempt.job == attempt.job) {
            let is_void = match earlier.phase {
                Phase::Ended(ExitStatus::RETRY) => true,
                _ if audit.wiped.contains(&earlier.attempt) => true,
                Phase::Ended(ExitStatus(..0 | 256..)) => promise.is_rerunnable,
                _ => promise.is_rerunnable && audit.given_up.contains(&earlier.attempt),
            };
            require(is_void, Broken::StartedTwice, || {
                format!("{attempt:?} follows one that is {:?}", earlier.phase)
            })?;
        }
        self.check_machines(process)
    }

    pub fn check_kill(&self, process: usize) -> Verdict {
        let attempt = self.processes[process].attempt;
        let is_wanted =
            |run: &Run| run.cancelled.is_some() || run.pending == Some(Intervention::Requeue);
        require(self.stored_run(attempt).is_none_or(is_wanted), Broken::Lost, || {
            format!("{attempt:?} is killed, and nobody asked for that")
        })
    }

    pub fn is_leftover(&self, process: usize) -> bool {
        let it = &self.processes[process];
        it.is_alive() && self.audit.given_up.contains(&it.attempt)
    }

    /// In calm weather one status is enough to have a run killed that was given up.
    pub fn check_leftovers(&mut self, node: usize) -> Verdict {
        for process in self.listed_by(node) {
            if self.is_leftover(process) {
                let sightings = self.audit.sightings.entry((node, process)).or_default();
                *sightings += 1;
                let attempt = self.processes[process].attempt;
                require(*sightings < 2, Broken::Leaked, || format!("{attempt:?} runs on"))?;
            }
        }
        Ok(())
    }

    /// Ends the story once nothing is left.
    pub fn check_end(&mut self) -> Verdict {
        let Some(view) = self.server.as_ref().map(|server| server.batch.view()) else {
            return Ok(());
        };
        let is_late = self.now > STORM + (DRAIN + self.unseen_steps()) * SECOND;
        let unfinished = self.audit.promises.keys().find(|id| self.is_live(**id));
        let left = [
            ("jobs", !view.cluster.jobs.is_empty() || !self.disk.cluster.jobs.is_empty()),
            ("arrays", !view.cluster.arrays.is_empty() || !self.disk.cluster.arrays.is_empty()),
            ("scripts", !self.disk.scripts.is_empty()),
            ("environments", !self.disk.environments.is_empty()),
            ("dependents", !view.dependents.is_empty()),
            (
                "reservations",
                !view.cluster.reservations.administrative.is_empty() && self.audit.steps.is_empty(),
            ),
            ("remains on deleted nodes", !view.cluster.remains.is_empty()),
            ("runs on moms", self.processes.iter().any(|it| it.is_spooled)),
            (
                "nodes in trouble",
                view.cluster.nodes.iter().any(|it| !it.is_usable() || !it.abandoned.is_empty()),
            ),
        ];
        let left = left.iter().filter(|(_, is_left)| *is_left).map(|(what, _)| what).collect_vec();
        if let Some(id) = unfinished.filter(|_| is_late) {
            let job = self.disk.job(*id).map(|job| in_words(job)).unwrap_or_default();
            return Err(Violation(Broken::Unfinished, format!("{id} {job}")));
        }
        require(!is_late || left.is_empty(), Broken::Leaked, || left.iter().join(", "))?;
        self.is_over = left.is_empty();
        self.counts.insert(Count::Jobs, self.audit.promises.len() as u64);
        Ok(())
    }
}

fn in_words(job: &Job) -> String {
    let state = match &job.state {
        JobState::Running(run) => {
            let Run { stage, pending, cancelled, suspended, .. } = **run;
            let hosts = crate::wire::hosts::exec_host(&run.allocation);
            let (cancelled, suspended) = (cancelled.is_some(), suspended.is_some());
            format!(
                "{stage:?} on {hosts}, {pending:?}, cancelled {cancelled}, suspended {suspended}"
            )
        }
        JobState::Complete(outcome) => format!("complete with {}", outcome.exit_status.0),
        waiting => format!("{waiting:?} {:?}", job.holds),
    };
    format!("#{} {state} {}", job.start_count, job.comment.as_deref().unwrap_or_default())
}
