//! `sethold`, `releasehold` and `showhold`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::expression::arrays_matching;
use super::mjobctl::{Verdict, for_each_job};
use super::{Asked, Instruction, Question, jobs_matching};
use crate::batch::holds::{held, lifted};
use crate::batch::{Batch, Caller};
use crate::model::{Hold, JobId, JobState, Timestamp};
use crate::policy::AdminLevel;
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct AdjustHolds {
    pub jobs: String,
    pub holds: BTreeSet<Hold>,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Set,
    Release,
}

impl Instruction for AdjustHolds {
    type Answer = Vec<Verdict>;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Vec<Verdict>, Rejection> {
        batch.wake_named(caller, &self.jobs);
        let view = batch.view().clone();
        if self.holds.iter().any(|hold| *hold > Hold::Batch) {
            return Err(Code::BAD_VALUE.because("only the server sets and ends that hold"));
        }
        let jobs = jobs_matching(&view, &self.jobs)?;
        let allowed = match self.holds.iter().any(|hold| *hold != Hold::User) {
            true => {
                caller.require_admin_or_say(AdminLevel::Admin2, &view, "request not authorized")
            }
            false => Ok(()),
        };
        for members in arrays_matching(&view, &self.jobs, caller).iter().filter(|_| allowed.is_ok())
        {
            batch.edit_dormant(members, |job| match self.direction {
                Direction::Set => Ok(held(job, &self.holds, now)),
                Direction::Release => lifted(job, &self.holds, now),
            })?;
        }
        Ok(for_each_job(jobs, caller, &view, |job| {
            allowed.clone()?;
            match self.direction {
                Direction::Set => batch.add_holds(job, &self.holds, now),
                Direction::Release => batch.save_holds(lifted(job, &self.holds, now)?, now),
            }
        }))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListHolds;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldJob {
    pub id: JobId,
    pub holds: BTreeSet<Hold>,
    /// When it is tried again after a failed start.
    pub deferred_until: Option<Timestamp>,
    pub comment: Option<String>,
}

impl Question for ListHolds {
    type Answer = Vec<HeldJob>;

    fn answer(self, asked: &Asked) -> Result<Vec<HeldJob>, Rejection> {
        let held = asked.view.cluster.jobs.values().filter_map(|job| {
            let deferred_until = match job.state {
                JobState::Complete(_) => return None,
                JobState::Queued { retry_at } => retry_at.filter(|at| *at > asked.now),
                JobState::Arriving | JobState::Running(_) => None,
            };
            (deferred_until.is_some() || job.holds.iter().any(|hold| !hold.is_condition())).then(
                || HeldJob {
                    id: job.id,
                    holds: job.holds.clone(),
                    deferred_until,
                    comment: job.comment.clone(),
                },
            )
        });
        Ok(held.collect())
    }
}
