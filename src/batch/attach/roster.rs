//! The jobs that the server has, and which of them are worth reading again.
//!
//! Listing every attribute of every job takes a stock server seconds on a long queue. So a survey
//! asks only for each job's state and time of change, and then for the jobs in which those differ.
//! A glance asks for even less: the names of the jobs in some states, and of those just changed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use itertools::Itertools;
use smol_str::SmolStr;

use super::remarks::Remark;
use super::sighting::{self, Phase, Sighting};
use crate::model::{JobId, Seconds, Timestamp};
use crate::wire::Object;

/// Moms report what a job uses about this often.
const USAGE_AGE: Seconds = Seconds(45);

#[derive(Default)]
pub struct Roster {
    pub entries: BTreeMap<JobId, Entry>,
    /// Counts surveys.
    round: u64,
}

#[derive(Default)]
pub struct Entry {
    /// The server's whole id, which is empty until the job is first read.
    pub name: SmolStr,
    pub phase: Option<Phase>,
    pub remark: Remark,
    stamp: u64,
    /// Of what was last reported; `None` if it is to be reported even unchanged.
    digest: Option<u64>,
    /// When it is read again even with the same stamp.
    expires: Option<Timestamp>,
    due: Option<Urgency>,
    listed_in: u64,
}

/// Why a job is to be read, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It may have come to hold resources, or ceased to.
    Pressing,
    New,
    Changed,
    /// Nothing says that it has changed.
    Routine,
}

impl Entry {
    pub fn holds_hosts(&self) -> bool {
        self.phase.is_some_and(Phase::holds_hosts)
    }

    /// `states` are the letters of those that it may now be in, as far as that is known.
    pub fn flag_change(&mut self, states: &str) {
        let is_active = states.contains(|letter| States::ACTIVE.letters.contains(letter));
        let urgency = match self.phase {
            _ if is_active || self.holds_hosts() => Urgency::Pressing,
            Some(_) => Urgency::Changed,
            None => Urgency::New,
        };
        self.due = Some(self.due.map_or(urgency, |earlier| earlier.min(urgency)));
    }

    fn doubt(&mut self) {
        (self.digest, self.due) = (None, Some(Urgency::Pressing));
    }
}

pub const SKIMMED: [&str; 2] = ["job_state", "mtime"];

/// Some of the server's job states, and the phases that jobs in them have.
#[derive(Clone, Copy)]
pub struct States {
    pub letters: &'static str,
    has: fn(Phase) -> bool,
}

impl States {
    pub const ACTIVE: Self = Self { letters: "RSE", has: Phase::holds_hosts };
    const QUEUED: Self = Self { letters: "Q", has: |phase| phase == Phase::Queued };
    const HELD: Self = Self { letters: "HWT", has: |phase| phase == Phase::Held };
}

fn digest(job: &Object, counts: impl Fn(&str) -> bool) -> u64 {
    let counted = job.attributes.iter().filter(|it| counts(&it.name));
    let each =
        counted.map(|it| FixedState::default().hash_one((&it.name, &it.resource, &it.value)));
    each.fold(0, u64::wrapping_add)
}

fn stamp(job: &Object) -> u64 {
    digest(job, |name| SKIMMED.contains(&name))
}

impl Roster {
    pub fn begin_survey(&mut self) {
        self.round += 1;
    }

    /// The entry of a listed job. A job of another server may have the number of one of this.
    fn entry(&mut self, name: &str) -> Option<(JobId, &mut Entry)> {
        let id = sighting::job_id(name)?;
        let entry = self.entries.entry(id).or_default();
        if entry.name.is_empty() {
            entry.name = name.into();
        }
        (entry.name == name).then(|| {
            entry.listed_in = self.round;
            (id, entry)
        })
    }

    /// Takes a job with only the attributes of [`SKIMMED`].
    pub fn skim(&mut self, job: &Object) {
        if let Some((_, entry)) = self.entry(&job.name)
            && entry.stamp != stamp(job)
        {
            entry.flag_change(&sighting::text(job, "job_state").unwrap_or_default());
        }
    }

    pub fn note_change(&mut self, name: &str) {
        self.entry(name).into_iter().for_each(|(_, entry)| entry.flag_change(""));
    }

    /// Takes the names of all jobs in `states`.
    pub fn note_states(&mut self, states: States, names: &[String]) {
        let listed: BTreeSet<JobId> =
            names.iter().filter_map(|name| Some(self.entry(name)?.0)).collect();
        for (id, entry) in &mut self.entries {
            match (entry.phase.is_some_and(states.has), listed.contains(id)) {
                (false, true) => entry.flag_change(states.letters),
                (true, false) => entry.flag_change(""),
                _ => {}
            }
        }
    }

    /// Either list shows which jobs were held or released, so the shorter one will do.
    pub fn rarer_waiting_states(&self) -> States {
        let phases = || self.entries.values().filter_map(|entry| entry.phase);
        let count = |states: States| phases().filter(|phase| (states.has)(*phase)).count();
        if count(States::HELD) < count(States::QUEUED) { States::HELD } else { States::QUEUED }
    }

    /// Takes a job with all its attributes. Gives it if there is news.
    pub fn read(&mut self, job: &Object, now: Timestamp) -> Option<Sighting> {
        let (id, entry) = self.entry(&job.name)?;
        let seen = Sighting::read(id, job);
        let is_new_stamp = std::mem::replace(&mut entry.stamp, stamp(job)) != entry.stamp;
        // The stamp counts whole seconds, so it hides a second change within the same one.
        let is_fresh =
            sighting::number(job, "mtime").is_some_and(|at| now.since(Timestamp(at)) < USAGE_AGE);
        entry.expires = match seen.phase {
            Phase::Complete => None,
            phase if phase.holds_hosts() => Some(now + USAGE_AGE),
            _ if is_new_stamp => is_fresh.then(|| now + Seconds(2)),
            _ => entry.expires.filter(|at| *at > now),
        };
        (entry.phase, entry.due) = (Some(seen.phase), None);
        entry.remark.observe(sighting::text(job, "comment"));
        let news = Some(digest(job, |name| !matches!(name, "mtime" | "comment" | "Walltime")));
        (std::mem::replace(&mut entry.digest, news) != news).then_some(seen)
    }

    /// Has the job read and reported with the next report.
    pub fn doubt(&mut self, id: JobId) {
        self.entries.entry(id).or_default().doubt();
    }

    pub fn doubt_all(&mut self) {
        self.entries.values_mut().for_each(Entry::doubt);
    }

    /// The jobs to be read, in order. Large arrays take turns with all other jobs.
    pub fn due(&self, now: Timestamp) -> Vec<(JobId, Urgency)> {
        let due = self.entries.iter().filter_map(|(id, entry)| {
            let expired = entry.expires.filter(|at| *at <= now).map(|_| Urgency::Routine);
            Some((*id, entry.due.or(expired)?))
        });
        let mut turns = Vec::new();
        for (_, members) in &due.chunk_by(|(id, _)| id.number()) {
            turns.extend(members.enumerate().map(|(turn, (id, urgency))| {
                let (is_routine, can_wait) =
                    (urgency == Urgency::Routine, urgency != Urgency::Pressing);
                (can_wait, is_routine, turn, urgency, id)
            }));
        }
        turns.into_iter().sorted_unstable().map(|(.., urgency, id)| (id, urgency)).collect()
    }

    /// The jobs that this survey has not listed.
    pub fn missing(&self) -> Vec<JobId> {
        let missing = self.entries.iter().filter(|(_, entry)| entry.listed_in != self.round);
        missing.map(|(id, _)| *id).collect()
    }
}
