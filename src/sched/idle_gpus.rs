//! Why the GPUs that no job holds are idle.

use super::amounts::{Amounts, Resource, Slot};
use super::timeline::Layer;
use super::{Blocker, HostIndex, Inventory, Pass};
use crate::model::{GpuType, Interval, Numbers, Seconds, Timestamp};

/// A node counts as out of memory when less than this part of it is left.
const MEMORY_PARTS: u64 = 100;

/// Of one host, leaving out the GPUs that are withheld.
#[derive(Debug, Default)]
pub struct IdleGpus {
    /// What jobs have taken all of, so that no GPU can be used.
    pub lacking: Option<Resource>,
    /// How many are claimed by neither a present reservation nor a waiting job.
    pub unclaimed: u64,
    /// Those that a waiting job claims by number.
    pub named: Numbers,
    /// A claimant of the others.
    pub claimant: Option<Blocker>,
}

impl Inventory {
    /// In alphabetical order.
    pub fn gpu_types(&self) -> Vec<GpuType> {
        let kinds = self.hosts().flat_map(|(_, host)| &host.gpus).filter_map(|it| it.kind.as_ref());
        kinds.collect::<std::collections::BTreeSet<_>>().into_iter().cloned().collect()
    }
}

impl Pass<'_> {
    fn lacking(&self, host: HostIndex, idle: &Amounts) -> Option<Resource> {
        match self.view.inventory.host(host).known(Slot::MEMORY) {
            _ if idle.get(Slot::CORES) == 0 => Some(Resource::Cores),
            Some(all) if idle.get(Slot::MEMORY) < all / MEMORY_PARTS => Some(Resource::Memory),
            _ => None,
        }
    }

    pub fn idle_gpus(&self, host: HostIndex) -> IdleGpus {
        let (timeline, now) = (&self.board.hosts[host.0], self.now);
        let idle = timeline.idle_at(now);
        let lacking = self.lacking(host, &idle);

        let present = Interval::starting(now, Seconds(1));
        let outside = timeline.free_outside(present, Layer::Reservations, |_| true);
        let unreserved = if outside.get(Slot::CORES) > 0 { outside.get(Slot::GPU) } else { 0 };
        let ahead = Interval { start: now, end: Timestamp::NEVER };
        let unplanned = timeline.free_outside(ahead, Layer::PlannedJobs, |_| false).get(Slot::GPU);
        let claimant = if unreserved < idle.get(Slot::GPU) {
            let active = timeline.reservations.iter().filter(|(it, _)| it.interval.contains(now));
            let largest =
                active.max_by_key(|(_, held)| (held.get(Slot::GPU), held.get(Slot::CORES)));
            largest.map(|(it, _)| Blocker::Reservation(it.name.clone()))
        } else {
            let waiting = timeline.bookings.iter().filter(|it| it.job.running().is_none());
            let waiting = waiting.filter(|it| it.amounts.get(Slot::GPU) > 0);
            waiting.min_by_key(|it| it.interval.start).map(|it| Blocker::Job(it.job.id))
        };
        let planned = timeline.bookings.iter().filter(|it| it.layer == Layer::PlannedJobs);
        let named = planned.flat_map(|it| it.gpus.iter()).collect();
        IdleGpus { lacking, unclaimed: unreserved.min(unplanned), named, claimant }
    }
}
