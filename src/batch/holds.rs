//! Holds, which are the same for Torque's commands and for Maui's.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::control::{already_complete, controlled};
use super::members::Members;
use super::resources::bad_value;
use super::{Batch, Caller, Role};
use crate::model::{Hold, Job, JobState, Timestamp};
use crate::wire::{Attribute, Code, Rejection};

pub fn parse(letters: &str) -> Result<BTreeSet<Hold>, Rejection> {
    let hold = |letter| match letter {
        'u' => Ok(Hold::User),
        'o' => Ok(Hold::Operator),
        's' => Ok(Hold::System),
        _ => Err(bad_value("Hold_Types", letters, "expected n, or some of u, o and s")),
    };
    letters.chars().filter(|letter| *letter != 'n').map(hold).collect()
}

pub fn letters(holds: &BTreeSet<Hold>) -> String {
    let letter = |hold: &Hold| match hold {
        Hold::User => Some('u'),
        Hold::Operator => Some('o'),
        Hold::System | Hold::Batch | Hold::Server | Hold::Stranded | Hold::Dependency => Some('s'),
        Hold::SlotLimit => Some('l'),
        Hold::StartTime | Hold::Routing => None,
    };
    let letters: String = holds.iter().filter_map(letter).dedup().collect();
    if letters.is_empty() { "n".into() } else { letters }
}

impl Batch {
    /// qhold.
    pub fn hold(
        &mut self,
        caller: &Caller,
        id: &str,
        types: &[Attribute],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let job = controlled(&self.view, caller, id)?.clone();
        self.add_holds(&job, &self.named_holds(caller, types)?, now)
    }

    /// qrls.
    pub fn release(
        &mut self,
        caller: &Caller,
        id: &str,
        types: &[Attribute],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let job = controlled(&self.view, caller, id)?.clone();
        self.remove_holds(&job, &self.holds_to_release(caller, types)?, now)
    }

    /// qhold on an array.
    pub fn hold_members(
        &mut self,
        caller: &Caller,
        members: &Members,
        types: &[Attribute],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let named = self.named_holds(caller, types)?;
        self.edit_members(members, |job| Ok(held(job, &named, now)))
    }

    /// qrls on an array.
    pub fn release_members(
        &mut self,
        caller: &Caller,
        members: &Members,
        types: &[Attribute],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let named = self.holds_to_release(caller, types)?;
        self.edit_members(members, |job| released(job, &named, now))
    }

    /// `s` stands for the batch hold and for dependencies too, as it does in qstat.
    fn holds_to_release(
        &self,
        caller: &Caller,
        types: &[Attribute],
    ) -> Result<BTreeSet<Hold>, Rejection> {
        let mut named = self.named_holds(caller, types)?;
        if named.contains(&Hold::System) {
            named.extend([Hold::Batch, Hold::Dependency]);
        }
        Ok(named)
    }

    fn named_holds(
        &self,
        caller: &Caller,
        types: &[Attribute],
    ) -> Result<BTreeSet<Hold>, Rejection> {
        let named =
            parse(&Attribute::find(types, "Hold_Types").map_or("u".into(), Attribute::text))?;
        match named.last() {
            Some(Hold::System) => caller.require(Role::Manager, &self.view)?,
            Some(Hold::Operator) => caller.require(Role::Operator, &self.view)?,
            _ => {}
        }
        Ok(named)
    }

    pub(super) fn add_holds(
        &mut self,
        job: &Job,
        named: &BTreeSet<Hold>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        self.save_holds(held(job, named, now), now)
    }

    pub(super) fn remove_holds(
        &mut self,
        job: &Job,
        named: &BTreeSet<Hold>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        self.save_holds(released(job, named, now)?, now)
    }

    pub(super) fn save_holds(&mut self, job: Job, now: Timestamp) -> Result<(), Rejection> {
        if matches!(job.state, JobState::Complete(_)) {
            return Err(already_complete());
        }
        self.save(Job { modified: now, ..job });
        self.effects.wants_pass = true;
        Ok(())
    }
}

pub(super) fn held(job: &Job, named: &BTreeSet<Hold>, now: Timestamp) -> Job {
    Job { holds: &job.holds | named, modified: now, ..job.clone() }
}

/// By Torque's commands, after which the job's queue time starts anew.
pub(super) fn released(
    job: &Job,
    named: &BTreeSet<Hold>,
    now: Timestamp,
) -> Result<Job, Rejection> {
    let released = lifted(job, named, now)?;
    let restarts = released.holds != job.holds && job.running().is_none();
    Ok(Job { eligible_since: if restarts { now } else { job.eligible_since }, ..released })
}

/// Releasing the batch hold also ends a deferral, and forgives the failed starts.
pub(super) fn lifted(job: &Job, named: &BTreeSet<Hold>, now: Timestamp) -> Result<Job, Rejection> {
    let mut released = Job { holds: &job.holds - named, modified: now, ..job.clone() };
    if named.contains(&Hold::Batch) {
        if job.holds.iter().eq([&Hold::Stranded]) {
            let cause = job.comment.as_deref().unwrap_or("the job cannot run");
            return Err(Code::WRONG_STATE.because(format!("{cause}; the hold ends when that does")));
        }
        released.setbacks.failed_starts = 0;
        if let JobState::Queued { retry_at } = &mut released.state {
            *retry_at = None;
        }
    }
    if released.holds.is_empty() && !job.holds.is_empty() && job.running().is_none() {
        released.comment = None;
    }
    if named.contains(&Hold::Dependency) {
        released.drop_awaited_dependencies();
    }
    Ok(released)
}
