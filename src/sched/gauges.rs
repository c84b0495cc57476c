//! What a mom's load and free space mean for the jobs that could start on its node.

use super::amounts::Slot;
use super::board::Board;
use super::bookings::Booking;
use super::host_rules::Ceilings;
use super::objection::Objection;
use super::{HostIndex, View};
use crate::model::{Appetite, Bytes, Contact, Gauges, Load, NodeAllocation, Seconds, Timestamp};
use crate::policy::LoadPolicy;

/// With less virtual memory free than this a node takes no job.
const LEAST_FREE_SWAP: Bytes = Bytes::from_mb(10);

pub(super) fn free(gauges: &Gauges, slot: Slot) -> Option<u64> {
    let size = match slot {
        Slot::SWAP => gauges.free_swap,
        Slot::DISK => gauges.free_disk,
        _ => None,
    };
    size.map(|size| size.0)
}

impl View {
    /// Why the node takes no job at all with these readings.
    pub fn overload(&self, index: HostIndex, gauges: &Gauges) -> Option<Objection> {
        let (host, policy) = (self.inventory.host(index), &self.inventory.policy);
        if gauges.is_busy {
            return Some(Objection::Busy);
        }
        if let Some(free) = gauges.free_swap.filter(|free| *free < LEAST_FREE_SWAP)
            && policy.availability.swap
        {
            return Some(Objection::Measured { resource: super::Resource::Swap, free: free.0 });
        }
        let load = gauges.load?;
        let closing =
            host.max_load.as_ref().filter(|_| policy.load_policy == LoadPolicy::AdjustState);
        if let Some(most) = closing.filter(|most| load >= most.value) {
            return Some(Objection::Load {
                load,
                most: most.value,
                origin: Some(most.origin.clone()),
            });
        }
        if host.allocation != NodeAllocation::CpuLoad {
            return None;
        }
        let most = Load::new(host.capacity.get(Slot::CORES) as f64);
        (load >= most).then_some(Objection::Load { load, most, origin: None })
    }

    /// The sizes that count for this resource, scaled as the node's capacity is.
    fn measured(&self, gauges: &Gauges, slot: Slot) -> Option<u64> {
        let policy = &self.inventory.policy;
        match (slot, policy.memory_overcommit) {
            (Slot::SWAP, _) if !policy.availability.swap => None,
            (Slot::DISK, _) if !policy.availability.disk => None,
            (Slot::SWAP, Some(factor)) => Some((free(gauges, slot)? as f64 * factor) as u64),
            _ => free(gauges, slot),
        }
    }

    fn load_takes_cores(&self, host: HostIndex) -> bool {
        let policy = &self.inventory.policy;
        policy.availability.cores.is_some()
            || policy.load_policy == LoadPolicy::AdjustProcs
                && self.inventory.host(host).max_load.is_some()
    }

    /// Whether a waiting job may find more on the host with `new` readings than after `old`.
    /// Readings change with every report, and most changes are not worth a pass.
    pub fn gauges_open(&self, host: HostIndex, old: &Contact, new: &Gauges) -> bool {
        if self.overload(host, new).is_some() {
            return false;
        }
        if self.overload(host, &old.gauges).is_some() {
            return true;
        }
        let (name, by_load) = (&self.inventory.host(host).name, self.load_takes_cores(host));
        let sizes = |swap: Bytes, disk: Bytes| {
            [(Slot::SWAP, swap), (Slot::DISK, disk)].into_iter().filter(|(_, size)| size.0 > 0)
        };
        // What was set aside for it is now part of the readings.
        let has_newcomer = self.cluster.running_on(name).any(|(job, run)| {
            let options = &job.request.options;
            let is_measured = sizes(options.swap_per_task, options.disk_per_task).next().is_some();
            run.started >= old.heard && (by_load || is_measured)
        });
        let has_more_room = |it: &Appetite| {
            sizes(it.swap_per_task, it.disk_per_task).any(|(slot, size)| {
                let fit = |gauges| self.measured(gauges, slot).map_or(u64::MAX, |n| n / size.0);
                fit(new).min(it.tasks) > fit(&old.gauges)
            })
        };
        has_newcomer
            || by_load && new.load != old.gauges.load && self.cluster.jobs.has_queued()
            || self.cluster.jobs.appetites().any(has_more_room)
    }
}

impl Board<'_> {
    pub(super) fn gauges(&self, host: HostIndex) -> Option<&Gauges> {
        self.contacts[host.0].map(|contact| &contact.gauges)
    }

    /// From when on plans no longer believe the readings: the end of a job there changes them.
    pub(super) fn gauges_expire(&self, host: HostIndex) -> Timestamp {
        let trust = self.view.inventory.policy.trust_in_gauges.max(Seconds(1));
        self.running_on(host).map(|it| it.interval.end).fold(self.now + trust, Timestamp::min)
    }

    pub(super) fn gauge_ceilings(
        &self,
        host: HostIndex,
        start: Timestamp,
        tell: &mut impl Ceilings,
    ) {
        let Some(Contact { gauges, heard, .. }) = self.contacts[host.0] else { return };
        if start > self.now && start >= self.gauges_expire(host) {
            return;
        }
        if let Some(objection) = self.view.overload(host, gauges) {
            return tell(Slot::CORES, 0, &|| objection.clone());
        }
        let unmeasured = |slot| {
            let newcomers = self.running_on(host).filter(|it| it.interval.start >= *heard);
            newcomers.map(|it| it.amounts.get(slot)).fold(0, u64::saturating_add)
        };
        for slot in [Slot::SWAP, Slot::DISK] {
            if let Some(measured) = self.view.measured(gauges, slot) {
                let free = measured.saturating_sub(unmeasured(slot));
                let resource = self.view.inventory.resource(slot);
                tell(slot, free, &|| Objection::Measured { resource: resource.clone(), free });
            }
        }
        let Some(load) = gauges.load else { return };
        let policy = &self.view.inventory.policy;
        if let Some(most) = &self.view.inventory.host(host).max_load
            && policy.load_policy == LoadPolicy::AdjustProcs
        {
            let cores = (most.value.value() + 0.5 - load.value()) as u64;
            let why =
                || Objection::Load { load, most: most.value, origin: Some(most.origin.clone()) };
            tell(Slot::CORES, cores.saturating_sub(unmeasured(Slot::CORES)), &why);
        }
        if let Some(origin) = &policy.availability.cores {
            let explained: f64 = self.running_on(host).map(busy_cores).sum();
            let untracked = (load.value() - explained).max(0.0);
            let cores = self.idle_cores(host) as f64 - untracked * policy.untracked_load_factor;
            let why =
                || Objection::UntrackedLoad { load: Load::new(untracked), origin: origin.clone() };
            tell(Slot::CORES, cores.round() as u64, &why);
        }
    }
}

/// The load that a job has caused on average, on the booking's host.
fn busy_cores(booking: &Booking) -> f64 {
    let Some(usage) = booking.job.running().and_then(|run| run.usage) else { return 0.0 };
    let here = booking.amounts.get(Slot::CORES) as f64 / booking.job.request.cores() as f64;
    usage.cpu_time.0 as f64 / usage.walltime.0.max(1) as f64 * here.min(1.0)
}
