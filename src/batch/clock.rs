//! Following a step of the server's clock.

use itertools::Itertools;

use super::{Batch, Timer};
use crate::model::{Job, JobState, Node, Timestamp};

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
        let has_spans = |job: &&Job| {
            matches!(job.state, JobState::Running(_) | JobState::Queued { retry_at: Some(_) })
        };
        for mut job in self
            .view
            .cluster
            .jobs
            .values()
            .map(AsRef::as_ref)
            .filter(has_spans)
            .cloned()
            .collect_vec()
        {
            match &mut job.state {
                JobState::Running(run) => {
                    shift(&mut run.started);
                    run.cancelled.iter_mut().chain(&mut run.suspended).for_each(shift);
                }
                JobState::Queued { retry_at } => retry_at.iter_mut().for_each(shift),
                _ => {}
            }
            self.save(job);
        }
    }
}
