//! An administrator's word on a job's priority.

use std::ops::RangeInclusive;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::expression::arrays_matching;
use super::{Instruction, jobs_matching};
use crate::batch::{Batch, Caller};
use crate::model::{Job, JobId, JobState, SystemPriority, Timestamp};
use crate::policy::AdminLevel;
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct SetPriority {
    pub jobs: String,
    /// Zero, of either kind, clears it.
    pub priority: SystemPriority,
}

impl Instruction for SetPriority {
    type Answer = Vec<JobId>;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Vec<JobId>, Rejection> {
        let refusal = "not authorized to run this command";
        caller.require_admin_or_say(AdminLevel::Admin2, batch.view(), refusal)?;
        let system_priority = match self.priority {
            SystemPriority::Absolute(0) | SystemPriority::Relative(0) => None,
            SystemPriority::Absolute(value) => Some(self.within(value, 0..=1000)?),
            SystemPriority::Relative(value) => {
                Some(self.within(value, -1_000_000_000..=1_000_000_000)?)
            }
        };
        batch.wake_named(caller, &self.jobs);
        let jobs = jobs_matching(batch.view(), &self.jobs)?.into_iter().cloned().collect_vec();
        if let Some(job) = jobs.iter().find(|job| matches!(job.state, JobState::Complete(_))) {
            return Err(Code::WRONG_STATE.because(format!("job {} has ended", job.id)));
        }
        for job in &jobs {
            batch.save(Job { system_priority, modified: now, ..(**job).clone() });
        }
        for members in arrays_matching(batch.view(), &self.jobs, caller) {
            batch.edit_dormant(&members, |job| Ok(Job { system_priority, ..job.clone() }))?;
        }
        batch.effects.wants_pass = true;
        Ok(jobs.iter().map(|job| job.id).collect())
    }
}

impl SetPriority {
    fn within(&self, value: i64, range: RangeInclusive<i64>) -> Result<SystemPriority, Rejection> {
        let (least, most) = (range.start(), range.end());
        range.contains(&value).then_some(self.priority).ok_or_else(|| {
            Code::BAD_VALUE
                .because(format!("system priority must be in the range {least} - {most}"))
        })
    }
}
