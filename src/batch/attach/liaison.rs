//! Reading the server's state, and reporting what has changed in it.

use std::collections::BTreeSet;

use super::roster::{Roster, SKIMMED};
use super::sighting::Phase;
use super::{Contact, Report};
use crate::model::{JobId, Timestamp};
use crate::sched::View;
use crate::wire::{Attribute, Body, CallError, Code, Object, ObjectKind};

/// Reading a job alone costs about as much as listing this many.
const LISTED_FOR_ONE: usize = 4;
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
    /// The objects of a status reply go to `each` as they arrive.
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
        self.setup = None;
        self.roster.doubt_all();
    }

    /// Jobs come first, so that every queue and node that one of them names is in the report.
    pub fn survey(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        let server = line.status(ObjectKind::Server, "")?.pop().ok_or(Code::SYSTEM.plain())?;
        self.survey_jobs(line, now)?;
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

    fn survey_jobs(&mut self, line: &mut impl Line, now: Timestamp) -> Result<(), CallError> {
        self.touched.clear();
        let Self { roster, report, .. } = self;
        roster.begin_survey();
        list_jobs(line, &SKIMMED, &mut |job| roster.skim(&job, now))?;
        // A second list settles many absences sooner than asking after each.
        let many = LISTED_FOR_ONE.max(roster.entries.len() / LISTED_FOR_ONE);
        let is_confirmed = roster.missing().len() > many;
        if is_confirmed {
            list_jobs(line, &SKIMMED, &mut |job| roster.skim(&job, now))?;
        }
        let mut due = roster.due();
        if due.len() > many {
            list_jobs(line, &[], &mut |job| report.jobs.extend(roster.read(&job, now)))?;
            due = roster.due();
        }
        // A list that is made while jobs come and go may lack one that stays.
        for id in roster.missing() {
            match &roster.entries[&id] {
                it if it.name.is_empty()
                    || it.phase == Some(Phase::Complete)
                    || is_confirmed && !it.phase.is_some_and(Phase::holds_hosts) =>
                {
                    roster.entries.remove(&id);
                    report.gone.push(id);
                }
                _ => due.push(id),
            }
        }
        due.into_iter().try_for_each(|id| self.reread(line, id, now))
    }

    fn reread(&mut self, line: &mut impl Line, id: JobId, now: Timestamp) -> Result<(), CallError> {
        match self.look_up(line, id)? {
            Some(job) => self.report.jobs.extend(self.roster.read(&job, now)),
            None => {
                self.roster.entries.remove(&id);
                self.report.jobs.retain(|seen| seen.id != id);
                self.report.gone.push(id);
            }
        }
        Ok(())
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
