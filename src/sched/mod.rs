//! One scheduling pass.
//!
//! A [`Pass`] reads a [`View`] and yields a [`Plan`]. It lays running jobs and [`Reservation`]s
//! on one `Timeline` per node, turns each waiting job's request into a `Demand`, and has the
//! matcher place that on what the timelines offer. Admission runs the same matcher on the empty
//! [`Inventory`]. Every "no" is a value: a [`Shortage`], inside a [`Wait`] if time can mend it.

mod affinity;
mod amounts;
mod attached;
mod backfill;
mod board;
mod bookings;
mod calendar;
mod configuration;
mod demand;
mod devices;
mod divisions;
mod earliest;
mod entrant;
mod equivalents;
mod explain;
mod fairshare;
mod force;
mod forecast;
mod form;
mod gauges;
mod gpu_needs;
mod groups;
mod host;
mod host_rules;
mod idle_gpus;
mod inventory;
mod laying;
mod limits;
mod lineup;
mod matcher;
mod memory;
mod node_sets;
mod objection;
mod offer;
mod order;
mod outlook;
mod pass;
mod pool;
mod prediction;
mod preempt;
mod preference;
mod priority;
mod queue;
#[cfg(test)]
mod reference;
mod reservation;
mod reserved_use;
mod room;
mod shapes;
mod shortage;
mod skyline;
mod start;
mod tenancy;
mod ties;
mod timeline;
mod topology;
mod vacancies;
mod wait;
mod windows;

use std::sync::Arc;

pub use amounts::{Amounts, Resource, Slot};
pub use attached::HeldGpus;
pub use devices::has_prefix_clash;
pub use equivalents::equivalents;
pub use fairshare::{Shares, gres_rate, usage_rate};
pub use force::Disregard;
pub use forecast::Smaller;
pub use gpu_needs::{GpuNeed, stranded_gpus};
pub use inventory::{HostIndex, Inventory};
pub use laying::lay_reservations;
pub use limits::{Breach, Level, Throttle, queue_limits, running_total};
pub use matcher::Share;
#[cfg(test)]
pub use memory::Mark;
pub use memory::Memory;
pub use objection::{Bar, Objection};
pub use outlook::{NodeChance, Obstacle};
pub use pass::{Pass, Plan, PlannedJob, Preempted, Start};
pub use priority::{Breakdown, Ranking, WeightedTerm};
pub use reservation::{Confinement, Reservation};
pub use reserved_use::{ReservedUse, ReservedUses};
pub use shortage::{Shortage, could_ever_run};
pub use topology::Groups;
pub use wait::Wait;
pub use windows::{Blocker, Opening, Seeker};

use crate::model::{Attachment, Cluster, Duty, HostName, Job, JobId, Key, Node, Timestamp, Zone};
use crate::policy::{Mode, Policy};

/// Everything that a pass or a query reads. Cheap to clone.
#[derive(Clone, Debug)]
pub struct View {
    pub cluster: Cluster,
    pub policy: Arc<Policy>,
    /// Follows from the two above.
    pub inventory: Arc<Inventory>,
    pub zone: Zone,
    /// When the scheduler started.
    pub since: Timestamp,
    pub memory: Arc<Memory>,
    /// The finished jobs that were dropped last. It is not stored.
    pub history: imbl::Vector<Arc<Job>>,
    /// Each job or array with those that wait for it. It follows from the jobs.
    pub dependents: imbl::OrdSet<(JobId, JobId)>,
    pub reserved_uses: Arc<ReservedUses>,
    /// For `BFPREDICTRUNTIME`. It is not stored.
    pub run_times: crate::model::RunTimes,
    /// By `schedctl -s`.
    pub paused: bool,
    /// Rises with each change that a pass under way must not be blind to.
    pub generation: u64,
    pub duty: Duty,
    pub attachment: Attachment,
    /// For the reference pass.
    #[cfg(test)]
    pub is_plain: bool,
}

impl View {
    pub fn new(cluster: Cluster, policy: Policy, zone: Zone, since: Timestamp) -> Self {
        let inventory = Arc::new(Inventory::new(&cluster, &policy));
        Self {
            cluster,
            policy: Arc::new(policy),
            inventory,
            zone,
            since,
            memory: Arc::default(),
            history: imbl::Vector::new(),
            dependents: imbl::OrdSet::new(),
            reserved_uses: Arc::default(),
            run_times: <_>::default(),
            paused: false,
            generation: 0,
            duty: Duty::Serve,
            attachment: Attachment::default(),
            #[cfg(test)]
            is_plain: false,
        }
    }

    /// Whether a pass reuses results and skips what it knows to be vain. No shortcut may change a
    /// decision, so the tests compare each pass with one that takes none.
    fn takes_shortcuts(&self) -> bool {
        #[cfg(test)]
        if self.is_plain {
            return false;
        }
        true
    }

    /// Whether passes may start jobs.
    pub fn is_scheduling(&self) -> bool {
        let is_asked_to = match self.duty {
            Duty::Serve => self.cluster.settings.flag(Key::Scheduling),
            Duty::ServeOnly => false,
            // As under Maui, the server's `scheduling` only turns its wake-up calls on.
            Duty::Attach => {
                self.attachment.is_current && self.policy.operation.mode() != Mode::Test
            }
            Duty::Watch => self.attachment.is_current,
        };
        is_asked_to && !self.paused
    }

    pub fn dependents_of(&self, subject: JobId) -> impl Iterator<Item = JobId> {
        let pairs = self.dependents.range((subject, JobId(0))..);
        pairs.take_while(move |pair| pair.0 == subject).map(|pair| pair.1)
    }

    /// Those on which jobs may start.
    pub fn usable_hosts(&self) -> impl Iterator<Item = (HostIndex, &host::Host)> {
        self.inventory.hosts().filter(|(at, _)| self.cluster.nodes[at.0].is_usable())
    }

    pub fn node(&self, name: &HostName) -> Option<&Arc<Node>> {
        self.cluster.nodes.get(self.inventory.find(name)?.0)
    }
}
