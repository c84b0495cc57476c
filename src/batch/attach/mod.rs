//! The scheduler of another batch server, on a copy of that server's state.
//!
//! The [`Liaison`] talks to the server over a [`Line`], and sums up what has changed in a
//! [`Report`]. [`Batch::mirror`] takes that in, so that passes, holds, reservations, fairshare and
//! Maui's commands work as they do in Lanai's own server. What a `Batch` would order a mom to do
//! becomes a [`Call`], which the liaison makes once it is durable.

mod calls;
mod checkpoint;
mod cluster;
mod failures;
mod gpus;
mod jobs;
mod liaison;
mod remarks;
mod requests;
mod roster;
mod runs;
mod sighting;
#[cfg(test)]
mod tests;
pub mod watch;

use std::collections::{BTreeSet, HashMap};

pub use calls::Call;
use calls::Outcome;
pub use cluster::node_spec;
pub use jobs::Groups;
pub(super) use jobs::rough_request;
pub use liaison::{Liaison, Line};
use sighting::Sighting;

use super::Batch;
use crate::model::{Duty, HostName, JobId, Timestamp, UserName};
use crate::syntax::checkpoint::Checkpoint;
use crate::wire::Object;

/// What an attached scheduler remembers beside its view. None of it needs to outlast a restart.
#[derive(Default)]
pub(super) struct Mirror {
    /// The jobs that hold GPUs, and some that did.
    gpu_holders: HashMap<HostName, BTreeSet<JobId>>,
    faults: failures::Faults,
    /// When the server was last asked to delete each job.
    deleting: HashMap<JobId, Timestamp>,
    intents: watch::Intents,
}

/// What the liaison has learned since its last report.
#[derive(Debug, Default)]
pub struct Report {
    outcomes: Vec<Outcome>,
    /// The server and its queues, if they have changed.
    setup: Option<(Object, Vec<Object>)>,
    nodes: Option<Vec<Object>>,
    jobs: Vec<Sighting>,
    /// What `jobs` says of these is out of date.
    gone: BTreeSet<JobId>,
    contact: Contact,
    /// Those of [`Report::users`], from this host's accounts.
    pub groups: HashMap<UserName, Groups>,
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Contact {
    /// Only some jobs were asked for.
    #[default]
    Partial,
    Surveyed,
    Lost,
}

impl Report {
    pub fn users(&self) -> BTreeSet<UserName> {
        self.jobs.iter().map(|job| job.user.clone()).collect()
    }
}

impl Batch {
    /// To be called before anything else, for any duty but the usual one.
    pub fn take_duty(&mut self, duty: Duty) {
        self.view.duty = duty;
        if duty != Duty::Serve {
            self.view.paused = false;
            self.view.cluster.jobs.clone().values().for_each(|job| self.enter_gpus(job));
        }
    }

    pub fn mirror(&mut self, report: Report, now: Timestamp) {
        let Report { outcomes, setup, nodes, jobs, gone, contact, groups, checkpoint } = report;
        outcomes.into_iter().for_each(|outcome| self.take_outcome(outcome, now));
        if let Some((server, queues)) = setup {
            self.mirror_setup(&server, &queues, now);
        }
        if let Some(nodes) = nodes {
            self.mirror_nodes(&nodes, now);
        }
        gone.iter().for_each(|job| self.vanish(*job, now));
        let mut shapes = jobs::Shapes::default();
        let mut started = Vec::new();
        for seen in jobs.into_iter().filter(|seen| !gone.contains(&seen.id)) {
            self.mirror_job(&seen, groups.get(&seen.user), &mut shapes, now);
            if self.follow_run(&seen, now) == runs::Found::StartedByOthers {
                started.push(seen);
            }
        }
        if let Some(checkpoint) = checkpoint {
            self.adopt_checkpoint(&checkpoint, now);
        }
        if self.view.duty == Duty::Watch && self.view.attachment.is_current {
            self.compare_starts(&started, now);
        }
        started.sort_by_key(|seen| seen.started);
        started.iter().for_each(|seen| self.adopt_run(seen, now));

        let was_current = self.view.attachment.is_current;
        let is_current = contact == Contact::Surveyed || was_current && contact != Contact::Lost;
        if is_current != was_current {
            self.view.attachment.is_current = is_current;
            self.outdate_passes();
        }
    }
}
