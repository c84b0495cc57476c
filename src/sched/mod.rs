//! One scheduling pass.
//!
//! A [`Pass`] reads a [`View`] and yields a [`Plan`]. It lays running jobs and [`Reservation`]s
//! on one `Timeline` per node, turns each waiting job's request into a `Demand`, and has the
//! matcher place that on what the timelines offer. Admission runs the same matcher on the empty
//! [`Inventory`]. Every "no" is a value: a [`Shortage`], inside a [`Wait`] if time can mend it.

mod amounts;
mod board;
mod calendar;
mod demand;
mod devices;
mod equivalents;
mod explain;
mod fairshare;
mod inventory;
mod limits;
mod matcher;
mod memory;
mod outlook;
mod pass;
mod priority;
mod reservation;
mod shortage;
mod timeline;
mod wait;

use std::sync::Arc;

pub use amounts::Resource;
pub use devices::has_prefix_clash;
pub use equivalents::equivalents;
pub use fairshare::{Shares, usage_rate};
pub use inventory::{HostIndex, Inventory};
pub use limits::{Level, Throttle};
pub use memory::Memory;
pub use pass::{Pass, Plan, PlannedJob};
pub use priority::{Breakdown, Ranking};
pub use reservation::Reservation;
pub use shortage::{Shortage, could_ever_run};
pub use wait::Wait;

use crate::model::{Cluster, HostName, Key, Node, Timestamp, Zone};
use crate::policy::Policy;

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
}

impl View {
    pub fn new(cluster: Cluster, policy: Policy, zone: Zone, since: Timestamp) -> Self {
        let inventory = Arc::new(Inventory::new(&cluster, &policy));
        Self { cluster, policy: Arc::new(policy), inventory, zone, since, memory: Arc::default() }
    }

    /// Whether passes may start jobs.
    pub fn is_scheduling(&self) -> bool {
        self.cluster.settings.flag(Key::Scheduling)
    }

    pub fn node(&self, name: &HostName) -> Option<&Arc<Node>> {
        self.cluster.nodes.get(self.inventory.find(name)?.0)
    }
}
