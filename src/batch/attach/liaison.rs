//! Reading the server's state, and reporting what has changed in it.

use std::collections::BTreeSet;

use super::roster::{Roster, SKIMMED, States, Urgency};
use super::sighting::{self, Phase};
use super::{Contact, Report};
use crate::model::{JobId, Seconds, Timestamp};
use crate::sched::View;
use crate::wire::{Attribute, Body, CallError, Code, Object, ObjectKind, Operator};

/// Reading a job alone costs about as much as listing this many.
const LISTED_FOR_ONE: usize = 4;
/// A stock server takes too long to list more jobs than this at each wake-up call.
const LONG_QUEUE: usize = 1000;
/// Of a long queue, so many jobs that can wait are read before the scheduler hears of them.
const SLICE: usize = 200;
/// How far the server's clock may be behind. Beyond that, a change waits for the next survey.
const SKEW: Seconds = Seconds(1);
/// These follow from the jobs.
const COUNTERS: [&str; 7] = [
    "mtime",
    "net_counter",
    "next_job_number",
    "resources_assigned",
    "server_state",
    "state_count",
    "total_jobs",
];

/// A connection to the server.
pub trait Line {
    /// The objects of a status reply go to `each` as they arrive, and so do selected jobs, without
    /// attributes.
    fn call(
        &mut self,
        body: Body,
        extension: Option<&str>,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), CallError>;

    /// An empty name means all objects of the kind.
    fn status(&mut self, kind: ObjectKind, name: &str) -> Result<Vec<Object>, CallError> {
        let mut objects = Vec::new();
        let body = Body::Status { kind, name: name.into(), wanted: Vec::new() };
        self.call(body, None, &mut |object| objects.push(object))?;
        Ok(objects)
    }

    /// The names of the jobs that meet `criterion`.
    fn select(&mut self, criterion: Attribute) -> Result<Vec<String>, CallError> {
        let (mut names, criteria) = (Vec::new(), vec![criterion]);
        // With `exec_queue_only`, 6.1 would lock a job and its queue in the wrong order.
        self.call(Body::SelectJobs { criteria }, None, &mut |job| names.push(job.name))?;
        Ok(names)
    }

    /// For a request whose reply says only whether it was carried out.
    fn ask(&mut self, body: Body) -> Result<(), CallError> {
        self.call(body, None, &mut drop)
    }
}

#[derive(Default)]
pub struct Liaison {
    pub(super) roster: Roster,
    /// As last reported.
    setup: Option<(Object, Vec<Object>)>,
    /// When it last asked what has changed. `None` until all jobs have been read.
    asked_at: Option<Timestamp>,
    has_backlog: bool,
    /// The jobs that a call was about.
    pub(super) touched: BTreeSet<JobId>,
    pub report: Report,
}

impl Liaison {
    /// `view` has the jobs that were known before a restart.
    pub fn new(view: &View) -> Self {
        let mut liaison = Self::default();
        view.cluster.jobs.keys().for_each(|job| liaison.roster.doubt(*job));
        liaison
    }

    /// Anything may happen to a server that does not answer, so all of it is read anew.
    pub fn lose_contact(&mut self) {
        self.report.contact = Contact::Lost;
        self.report.jobs.clear();
        (self.setup, self.asked_at) = (None, None);
        self.roster.doubt_all();
    }

    /// Whether a [glance](Self::glance) is worth making in the place of a survey.
    pub fn has_long_queue(&self) -> bool {
        self.asked_at.is_some() && self.roster.entries.len() > LONG_QUEUE
    }

    /// Whether jobs were left for [`Self::read_on`].
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    pub fn survey(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        self.list(line)?;
        self.read_on(line, now)?;
        self.asked_at = Some(now);
        Ok(())
    }

    /// As a survey, but it may miss a waiting job that has left the server.
    pub fn glance(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        let Some(since) = self.asked_at else { return self.survey(line, now) };
        let changed = Attribute::new("mtime", (since - SKEW).0).with(Operator::AtLeast);
        line.select(changed)?.iter().for_each(|name| self.roster.note_change(name));
        // A change of state alone, as when a dependency is met, leaves `mtime` as it is.
        for states in [self.roster.rarer_waiting_states(), States::ACTIVE] {
            let criterion = Attribute::new("job_state", states.letters).with(Operator::Equal);
            self.roster.note_states(states, &line.select(criterion)?);
        }
        self.asked_at = Some(now);
        self.read_on(line, now)
    }

    /// Jobs come first, so that every queue and node that one of them names is in the report.
    pub fn read_on(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        self.read_due_jobs(line, now)?;
        let server = line.status(ObjectKind::Server, "")?.pop().ok_or(Code::SYSTEM.plain())?;
        let queues = line.status(ObjectKind::Queue, "")?.into_iter().map(without_counters);
        let setup = Some((without_counters(server), queues.collect()));
        if setup != self.setup {
            self.setup.clone_from(&setup);
            self.report.setup = setup;
        }
        self.report.contact = Contact::Surveyed;
        Ok(())
    }

    pub fn survey_nodes(&mut self, line: &mut impl Line) -> Result<(), CallError> {
        self.report.nodes = Some(match line.status(ObjectKind::Node, "") {
            Err(CallError::Rejected(refusal)) if refusal.code == Code::NO_NODES => Vec::new(),
            nodes => nodes?,
        });
        Ok(())
    }

    /// Reads what has become of the jobs that calls were about.
    pub fn follow_up(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        std::mem::take(&mut self.touched).into_iter().try_for_each(|id| self.reread(line, id, now))
    }

    /// Finds the jobs that have come, changed or gone.
    fn list(&mut self, line: &mut impl Line) -> Result<(), CallError> {
        let Self { roster, report, .. } = self;
        roster.begin_survey();
        list_jobs(line, &SKIMMED, &mut |job| roster.skim(&job))?;
        // A second list settles many absences sooner than asking after each.
        let is_confirmed = roster.missing().len() > worth_a_list(roster);
        if is_confirmed {
            list_jobs(line, &SKIMMED, &mut |job| roster.skim(&job))?;
        }
        // A list that is made while jobs come and go may lack one that stays.
        for id in roster.missing() {
            match roster.entries.get_mut(&id) {
                Some(it)
                    if !it.name.is_empty()
                        && it.phase != Some(Phase::Complete)
                        && (!is_confirmed || it.holds_hosts()) =>
                {
                    it.flag_change("");
                }
                _ => {
                    roster.entries.remove(&id);
                    report.gone.insert(id);
                }
            }
        }
        Ok(())
    }

    /// Of a long queue it reads only some, so that no new job waits behind thousands of others.
    fn read_due_jobs(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        self.touched.clear();
        let mut due = self.roster.due(now);
        let pressing = due.partition_point(|(_, urgency)| *urgency == Urgency::Pressing);
        let most = if self.has_long_queue() { pressing + SLICE } else { due.len() };
        if most.min(due.len()) > worth_a_list(&self.roster) {
            list_jobs(line, &[], &mut |job| self.take_job(&job, now))?;
            due = self.roster.due(now);
        }
        self.has_backlog = due.len() > most;
        due.into_iter().take(most).try_for_each(|(id, _)| self.reread(line, id, now))
    }

    fn reread(&mut self, line: &mut impl Line, id: JobId, now: Timestamp) -> Result<(), CallError> {
        let is_routed =
            |job: &Object| sighting::text(job, "queue_type").is_some_and(|it| it == "R");
        match self.look_up(line, id)? {
            Some(job) if !is_routed(&job) => self.take_job(&job, now),
            _ => {
                self.roster.entries.remove(&id);
                self.report.gone.insert(id);
            }
        }
        Ok(())
    }

    fn take_job(&mut self, job: &Object, now: Timestamp) {
        if let Some(seen) = self.roster.read(job, now) {
            self.report.gone.remove(&seen.id);
            self.report.jobs.push(seen);
        }
    }

    /// All attributes of a job, if the server has it.
    pub(super) fn look_up(
        &self,
        line: &mut impl Line,
        id: JobId,
    ) -> Result<Option<Object>, CallError> {
        let Some(entry) = self.roster.entries.get(&id).filter(|it| !it.name.is_empty()) else {
            return Ok(None);
        };
        match line.status(ObjectKind::Job, &entry.name) {
            Err(CallError::Rejected(refusal))
                if matches!(refusal.code, Code::UNKNOWN_JOB | Code::JOB_NOT_FOUND) =>
            {
                Ok(None)
            }
            found => Ok(found?.into_iter().find(|job| job.name == entry.name)),
        }
    }
}

/// For more jobs than this, a list of all costs less than asking after each.
fn worth_a_list(roster: &Roster) -> usize {
    LISTED_FOR_ONE.max(roster.entries.len() / LISTED_FOR_ONE)
}

fn list_jobs(
    line: &mut impl Line,
    wanted: &[&str],
    each: &mut dyn FnMut(Object),
) -> Result<(), CallError> {
    let wanted = wanted.iter().map(|name| Attribute::new(name, "")).collect();
    let body = Body::Status { kind: ObjectKind::Job, name: String::new(), wanted };
    line.call(body, Some("exec_queue_only"), each)
}

fn without_counters(mut object: Object) -> Object {
    object.attributes.retain(|it| !COUNTERS.contains(&it.name.as_str()));
    object
}
