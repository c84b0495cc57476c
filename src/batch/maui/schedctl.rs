//! `schedctl`: pausing, stepping and resuming the scheduler.

use serde::{Deserialize, Serialize};

use super::Instruction;
use crate::batch::{Batch, Caller, Timer};
use crate::model::{Seconds, Timestamp};
use crate::policy::AdminLevel;
use crate::sched::Pass;
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedctl {
    Pause,
    /// One pass, and then a pause.
    Step,
    Resume {
        after: Seconds,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Scheduling {
    pub paused: bool,
    /// How many passes have run since the server started.
    pub iteration: u64,
}

impl Instruction for Schedctl {
    type Answer = Scheduling;

    fn carry_out(
        self,
        batch: &mut Batch,
        caller: &Caller,
        now: Timestamp,
    ) -> Result<Scheduling, Rejection> {
        caller.require_admin(AdminLevel::Admin1, &batch.view)?;
        batch.timers.retain(|(_, timer)| *timer != Timer::Resume);
        match self {
            Self::Pause => batch.set_paused(true),
            Self::Step => {
                batch.set_paused(false);
                batch.carry_out(Pass::run(&batch.view, now).into_plan(), now);
                batch.set_paused(true);
            }
            Self::Resume { after: Seconds(0) } => batch.set_paused(false),
            Self::Resume { after } => drop(batch.timers.insert((now + after, Timer::Resume))),
        }
        Ok(Scheduling { paused: batch.view.paused, iteration: batch.view.memory.passes })
    }
}

impl Batch {
    pub(in crate::batch) fn set_paused(&mut self, paused: bool) {
        self.view.paused = paused;
        self.outdate_passes();
    }
}
