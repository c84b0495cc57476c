//! What the site's scheduler has kept: Maui in maui.ck, or `lanai attach` in its own store.

use std::sync::Arc;

use super::Import;
use crate::batch::{Change, Event, Stored};
use crate::model::{Hold, Job, StatisticsRow};
use crate::syntax::checkpoint::Checkpoint;

/// Those that Maui's commands set.
const SCHEDULERS_HOLDS: [Hold; 3] = [Hold::User, Hold::System, Hold::Batch];

impl<'a> Import<'a> {
    pub(super) fn kept_job(&self, job: &Job) -> Option<&'a Job> {
        let kept = self.attached?.cluster.jobs.get(&job.id)?;
        (kept.submitted == job.submitted).then_some(&**kept)
    }

    /// Once all jobs are there. A maui.ck that `lanai attach` has already taken counts no more.
    pub(super) fn take_scheduler_state(&mut self, checkpoint: Option<&Checkpoint>) {
        if let Some(attached) = self.attached {
            self.take_attached(attached);
        }
        if let Some(checkpoint) = checkpoint {
            self.batch.adopt_checkpoint(checkpoint, self.now);
        }
        let lost = self.batch.effects.events.iter().filter_map(|event| match event {
            Event::Alert(alert) => alert.strip_prefix("RESERVATIONLOST:"),
            _ => None,
        });
        self.notes.extend(lost.map(|why| format!("reservation {}", why.trim())));
    }

    fn take_attached(&mut self, Stored { cluster: kept, .. }: &Stored) {
        for job in self.batch.view.cluster.jobs.clone().values() {
            let Some(kept) = self.kept_job(job) else { continue };
            let mut job = Job {
                holds: &job.holds | &(&kept.holds & &SCHEDULERS_HOLDS.into()),
                eligible_since: kept.eligible_since,
                setbacks: kept.setbacks,
                system_priority: kept.system_priority,
                ..(**job).clone()
            };
            job.credentials.qos = kept.credentials.qos.clone();
            Arc::make_mut(&mut job.request).options.qos.clone_from(&kept.request.options.qos);
            self.replace(job);
        }
        self.batch.view.cluster.reservations = kept.reservations.clone();
        let statistics = kept.statistics.clone();
        let tallies = statistics.tallies.into_iter().map(|(of, it)| StatisticsRow::Tally(of, it));
        let nodes = statistics.nodes.into_iter().map(|(of, it)| StatisticsRow::Node(of, it));
        let rows = tallies.chain(nodes).chain([StatisticsRow::Period(statistics.period)]);
        let changes = &mut self.batch.effects.changes;
        changes.extend([Change::Reservations(kept.reservations.clone()), Change::DropStatistics]);
        changes.extend(rows.map(|row| Change::Statistic(Box::new(row))));
    }
}
