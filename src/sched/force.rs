//! Starting one job out of turn, on an administrator's word.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::timeline::Layer;
use super::{HostIndex, Level, Pass, Start, Wait};
use crate::model::{Job, StartManner};

/// What may be disregarded. Each includes those before it. Another job's cores and devices never are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disregard {
    Order,
    Limits,
    Reservations,
}

impl<'a> Pass<'a> {
    /// For a pass from [`Pass::survey`]. `among` says which hosts may be used.
    pub fn force(
        &self,
        job: &'a Arc<Job>,
        disregard: Disregard,
        among: impl Fn(HostIndex) -> bool,
    ) -> Result<Start, Wait> {
        let barred = || self.barred(job).filter(|wait| !wait.is_limit());
        let at_limit = || barred().or_else(|| self.throttle.check(job, Level::Hard).err());
        let held = self.set_aside(job).filter(|wait| !matches!(wait, Wait::Retry { .. }));
        if let Some(wait) =
            held.or_else(|| (disregard < Disregard::Limits).then(at_limit).flatten())
        {
            return Err(wait);
        }
        let layer = if disregard == Disregard::Reservations {
            Layer::RunningJobs
        } else {
            Layer::Reservations
        };
        let hosts: Vec<_> = self.board.usable.iter().copied().filter(|host| among(*host)).collect();
        let allocation = self.candidate(job).and_then(|it| self.allocate(&it, &hosts, layer));
        match allocation {
            Some(allocation) => {
                Ok(Start { job: job.clone(), allocation, manner: StartManner::default() })
            }
            None => Err(self.impossible(job).unwrap_or_else(|| self.lack_of_room(job, &hosts))),
        }
    }
}
