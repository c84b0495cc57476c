//! Teaching the predictor.

use super::{Batch, Event, Step};
use crate::model::Finished;

impl Batch {
    /// Takes the run times of the jobs that the changes at hand have ended.
    pub(super) fn learn_run_times(&mut self) {
        for event in self.effects.events.iter().filter(|_| self.view.policy.backfill.predicts) {
            if let Event::Job(Step::Ended, job) = event
                && let Some(finished) = Finished::of(job)
            {
                self.view.run_times.learn(finished);
            }
        }
    }
}
