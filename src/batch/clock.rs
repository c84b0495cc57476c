//! Following a step of the server's clock.

use super::{Batch, Timer};
use crate::model::{Array, Job, JobState, Node, Timestamp};

impl Batch {
    /// The clock has been set on by `seconds`, and no time has passed. So what measures a span moves
    /// with it, and no job overruns, no node falls silent and no timer stalls. Dates stay.
    pub fn clock_stepped(&mut self, seconds: i64) {
        let shift = |moment: &mut Timestamp| moment.0 = moment.0.saturating_add(seconds);
        let timers = std::mem::take(&mut self.timers).into_iter().map(|(mut at, timer)| {
            if !matches!(timer, Timer::Judge(_) | Timer::ExpireReservations) {
                shift(&mut at);
            }
            (at, timer)
        });
        self.timers = timers.collect();
        self.outdate_passes();
        // The times of jobs and nodes are then by another server's clock.
        if self.view.duty.is_attached() {
            return;
        }
        self.deferred.values_mut().for_each(|(_, at)| shift(at));
        self.vigil.moments().for_each(shift);
        self.shift_charge(shift);
        for node in self.view.cluster.nodes.clone() {
            let mut node = Node::clone(&node);
            node.contact.iter_mut().for_each(|contact| shift(&mut contact.heard));
            self.put_node(node);
        }
        let shifted = |job: &Job| {
            let mut job = job.clone();
            match &mut job.state {
                JobState::Running(run) => {
                    shift(&mut run.started);
                    run.cancelled.iter_mut().chain(&mut run.suspended).for_each(shift);
                }
                JobState::Complete(outcome) => {
                    shift(&mut outcome.ended);
                    outcome.run.iter_mut().for_each(|run| shift(&mut run.started));
                }
                JobState::Queued { retry_at } => retry_at.iter_mut().for_each(shift),
                JobState::Arriving => {}
            }
            job
        };
        let has_spans = |job: &Job| {
            !matches!(job.state, JobState::Queued { retry_at: None } | JobState::Arriving)
        };
        let cluster = self.view.cluster.clone();
        cluster.jobs.values().filter(|job| has_spans(job)).for_each(|job| self.save(shifted(job)));
        for array in cluster.arrays.values().filter(|array| has_spans(&array.job)) {
            self.save_array(Array { job: shifted(&array.job).into(), ..(**array).clone() });
        }
    }
}
