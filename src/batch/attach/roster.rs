//! The jobs that the server has, and which of them are worth reading again.
//!
//! Listing every attribute of every job takes a stock server seconds on a long queue. So a survey
//! asks only for each job's state and time of change, and then for the jobs in which those differ.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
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
    listed_in: u64,
}

pub const SKIMMED: [&str; 2] = ["job_state", "mtime"];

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
    fn entry(&mut self, job: &Object) -> Option<(JobId, &mut Entry)> {
        let id = sighting::job_id(&job.name)?;
        let entry = self.entries.entry(id).or_default();
        if entry.name.is_empty() {
            entry.name = job.name.as_str().into();
        }
        (entry.name == job.name).then(|| {
            entry.listed_in = self.round;
            (id, entry)
        })
    }

    /// Takes a job with only the attributes of [`SKIMMED`].
    pub fn skim(&mut self, job: &Object, now: Timestamp) {
        if let Some((_, entry)) = self.entry(job)
            && (entry.stamp != stamp(job) || entry.expires.is_some_and(|at| at <= now))
        {
            entry.expires = Some(Timestamp::default());
        }
    }

    /// Takes a job with all its attributes. Gives it if there is news.
    pub fn read(&mut self, job: &Object, now: Timestamp) -> Option<Sighting> {
        let (id, entry) = self.entry(job)?;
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
        entry.phase = Some(seen.phase);
        entry.remark.observe(sighting::text(job, "comment"));
        let news = Some(digest(job, |name| !matches!(name, "mtime" | "comment" | "Walltime")));
        (std::mem::replace(&mut entry.digest, news) != news).then_some(seen)
    }

    /// Has the job read and reported with the next report.
    pub fn doubt(&mut self, id: JobId) {
        self.entries.entry(id).or_default().digest = None;
    }

    pub fn doubt_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.digest = None);
    }

    /// The listed jobs that may have changed.
    pub fn due(&self) -> Vec<JobId> {
        let is_due = |it: &Entry| it.digest.is_none() || it.expires == Some(Timestamp::default());
        self.ids(|entry| entry.listed_in == self.round && is_due(entry))
    }

    /// The jobs that this survey has not listed.
    pub fn missing(&self) -> Vec<JobId> {
        self.ids(|entry| entry.listed_in != self.round)
    }

    fn ids(&self, chosen: impl Fn(&Entry) -> bool) -> Vec<JobId> {
        self.entries.iter().filter(|(_, entry)| chosen(entry)).map(|(id, _)| *id).collect()
    }
}
