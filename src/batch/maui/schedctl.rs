//! `schedctl`: pausing and resuming the scheduler.

use serde::{Deserialize, Serialize};

use super::Instruction;
use crate::batch::{Batch, Caller};
use crate::model::Timestamp;
use crate::policy::AdminLevel;
use crate::wire::Rejection;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedctl {
    Pause,
    Resume,
}

impl Instruction for Schedctl {
    type Answer = ();

    fn carry_out(self, batch: &mut Batch, caller: &Caller, _: Timestamp) -> Result<(), Rejection> {
        caller.require_admin(AdminLevel::Admin1, &batch.view)?;
        batch.view.paused = matches!(self, Self::Pause);
        batch.outdate_passes();
        Ok(())
    }
}
