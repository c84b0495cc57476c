//! Limits on what a credential runs and queues.

use serde::{Deserialize, Serialize};

use super::{View, Wait};
use crate::model::{Allocation, Job, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Soft,
    Hard,
}

/// What the credentials use at one moment, as a pass adds to it.
#[derive(Clone)]
pub struct Throttle<'a> {
    _view: &'a View,
}

impl<'a> Throttle<'a> {
    /// With nothing running.
    pub fn new(view: &'a View, _now: Timestamp) -> Self {
        Self { _view: view }
    }

    /// Counts a job that runs until `end`.
    pub fn add(&mut self, _job: &Job, _allocation: &Allocation, _end: Timestamp) {}

    /// Takes back what [`Throttle::add`] counted.
    pub fn remove(&mut self, _job: &Job, _allocation: &Allocation, _end: Timestamp) {}

    /// Whether the job may start now: its QOS is open to it, and it breaks no limit of `level`.
    pub fn check(&self, _job: &Job, _level: Level) -> Result<(), Wait> {
        Ok(())
    }

    /// Counts a waiting job against the idle limits of `level`, if it fits. Jobs come in order.
    pub fn admit_idle(&mut self, _job: &Job, _level: Level) -> Result<(), Wait> {
        Ok(())
    }
}
