//! Why a job waits, in its `comment` on the server.
//!
//! The server writes a job's file with each change. So a comment changes at once only when the
//! reason is of another kind, and seldom when only its figures are.

use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};

use foldhash::fast::FixedState;
use itertools::Itertools;
use smol_str::SmolStr;

use super::liaison::{Liaison, Line};
use super::requests::{answer, modify};
use super::sighting::Phase;
use crate::model::{Job, JobId, JobState, Seconds, Timestamp};
use crate::sched::{Pass, View, Wait};
use crate::wire::{Attribute, CallError};

/// As Torque's own scheduler begins them.
const PREFIX: &str = "Not Running: ";
/// Most jobs that start at all start sooner.
const FIRST_AFTER: Seconds = Seconds(2);
const LOOK_AGAIN: Seconds = Seconds(10);
const NEW_FIGURES: Seconds = Seconds(300);
/// The most jobs that one round looks at, and the most comments that it replaces.
const ROUND: usize = 200;
const REWRITES: usize = 10;

#[derive(Default)]
pub struct Remark {
    comment: Comment,
    /// The kind of reason that was last written, and when.
    written: Option<(Discriminant<Wait>, Timestamp)>,
    looked_at: Timestamp,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Comment {
    #[default]
    Absent,
    /// By its hash.
    Ours(u64),
    /// An administrator's, which stays.
    Foreign,
}

impl Comment {
    fn of(text: &str) -> Self {
        match text {
            _ if text.starts_with(PREFIX) => Self::Ours(FixedState::default().hash_one(text)),
            // What servers say of an earlier start.
            _ if text.is_empty() || text.starts_with("Job ") => Self::Absent,
            _ => Self::Foreign,
        }
    }
}

impl Remark {
    pub fn observe(&mut self, comment: Option<SmolStr>) {
        self.comment = Comment::of(&comment.unwrap_or_default());
    }

    /// The change that removes the comment, if it is the scheduler's.
    pub fn withdraw(&mut self) -> Option<Attribute> {
        matches!(self.comment, Comment::Ours(_)).then(|| {
            *self = Self::default();
            Attribute::new("comment", "")
        })
    }

    fn is_due(&self, job: &Job, now: Timestamp) -> bool {
        self.comment != Comment::Foreign
            && now.since(job.submitted) >= FIRST_AFTER
            && (now.since(self.looked_at) >= LOOK_AGAIN || job.modified >= self.looked_at)
    }

    /// Whether `text` is to be written.
    fn takes(&mut self, wait: &Wait, text: &str, now: Timestamp) -> bool {
        let kind = discriminant(wait);
        let is_told = matches!(self.comment, Comment::Ours(_))
            && !matches!(wait, Wait::Refused { .. } | Wait::Held { .. })
            && self.written.is_some_and(|(told, at)| told == kind && now.since(at) < NEW_FIGURES);
        let is_news = !is_told && self.comment != Comment::of(text);
        if is_news {
            (self.comment, self.written) = (Comment::of(text), Some((kind, now)));
        }
        is_news
    }
}

impl Liaison {
    /// The comments to change, for the jobs that were looked at longest ago.
    pub fn remarks(&mut self, view: &View, now: Timestamp) -> Vec<(JobId, Attribute)> {
        let (mut changes, mut due) = (Vec::new(), Vec::new());
        for (id, entry) in &mut self.roster.entries {
            let job = view.cluster.jobs.get(id);
            match (entry.phase, job.filter(|job| matches!(job.state, JobState::Queued { .. }))) {
                (Some(Phase::Queued), Some(job)) if entry.remark.is_due(job, now) => {
                    due.push((job, &mut entry.remark));
                }
                (Some(Phase::Running | Phase::Held), _) => {
                    changes.extend(entry.remark.withdraw().map(|change| (*id, change)));
                }
                _ => {}
            }
        }
        if due.is_empty() || !view.is_scheduling() {
            return changes;
        }
        let (pass, mut rewrites) = (Pass::run(view, now), 0);
        for (job, remark) in due.into_iter().k_smallest_by_key(ROUND, |it| it.1.looked_at) {
            let is_rewrite = remark.comment != Comment::Absent;
            if is_rewrite && rewrites == REWRITES {
                continue;
            }
            remark.looked_at = now;
            let Some(wait) = pass.explain(job).filter(|wait| *wait != Wait::Starting) else {
                continue;
            };
            let words = wait.describe(&view.zone);
            let text = format!("{PREFIX}{}", words.replace(char::is_control, " "));
            if remark.takes(&wait, &text, now) {
                changes.push((job.id, Attribute::new("comment", text)));
                rewrites += usize::from(is_rewrite);
            }
        }
        changes
    }

    /// A job that has ended meanwhile refuses, which does no harm.
    pub fn remark(
        &mut self,
        (id, change): (JobId, Attribute),
        line: &mut impl Line,
    ) -> Result<(), CallError> {
        let waits = self.roster.entries.get(&id).is_some_and(|it| it.phase == Some(Phase::Queued));
        if waits != change.value.is_empty() {
            return answer(line.ask(modify(&self.name(id), change))).map(drop);
        }
        Ok(())
    }
}
