//! Holds, which are the same for Torque's commands and for Maui's.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::control::{already_complete, controlled};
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
        Hold::User => 'u',
        Hold::Operator => 'o',
        Hold::System | Hold::Batch | Hold::Stranded => 's',
    };
    if holds.is_empty() { "n".into() } else { holds.iter().map(letter).dedup().collect() }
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

    /// qrls. Its `s` stands for the batch hold too, as it does in qstat.
    pub fn release(
        &mut self,
        caller: &Caller,
        id: &str,
        types: &[Attribute],
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let job = controlled(&self.view, caller, id)?.clone();
        let mut named = self.named_holds(caller, types)?;
        named.extend(named.contains(&Hold::System).then_some(Hold::Batch));
        self.remove_holds(&job, &named, now)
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
        self.save_holds(Job { holds: &job.holds | named, ..job.clone() }, now)
    }

    /// Releasing the batch hold also ends a deferral, and forgives the failed starts.
    pub(super) fn remove_holds(
        &mut self,
        job: &Job,
        named: &BTreeSet<Hold>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        let mut released = Job { holds: &job.holds - named, ..job.clone() };
        if named.contains(&Hold::Batch) {
            if job.holds.iter().eq([&Hold::Stranded]) {
                let cause = job.comment.as_deref().unwrap_or("the job cannot run");
                return Err(
                    Code::WRONG_STATE.because(format!("{cause}; the hold ends when that does"))
                );
            }
            released.setbacks.failed_starts = 0;
            if let JobState::Queued { retry_at } = &mut released.state {
                *retry_at = None;
            }
        }
        if released.holds.is_empty() && !job.holds.is_empty() && job.running().is_none() {
            (released.eligible_since, released.comment) = (now, None);
        }
        self.save_holds(released, now)
    }

    fn save_holds(&mut self, job: Job, now: Timestamp) -> Result<(), Rejection> {
        if matches!(job.state, JobState::Complete(_)) {
            return Err(already_complete());
        }
        self.save(Job { modified: now, ..job });
        self.effects.wants_pass = true;
        Ok(())
    }
}
