//! The order in which a job takes nodes.

use super::HostIndex;
use super::amounts::Slot;
use super::board::{Board, Candidate};
use super::bookings::Booking;
use super::offer::Offer;
use crate::model::{Affinity, Bytes, JobFlag, Load, NodeAllocation, Timestamp};
use crate::policy::NodeFigure;

/// How well a host suits a job. Lower is better.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Merit {
    place_in_host_list: usize,
    affinity: u8,
    rank: [i64; 2],
    gpus: (bool, u64),
    gap: Option<Timestamp>,
}

impl Board<'_> {
    /// Lower is better. The number only breaks ties.
    pub(super) fn preference(
        &self,
        it: &Candidate,
        offer: &Offer,
        start: Timestamp,
    ) -> (Merit, i64) {
        use NodeAllocation::*;
        let (index, inventory) = (offer.host, &self.view.inventory);
        let (host, options) = (inventory.host(index), &it.job.request.options);
        let affinity = match self.hosts[index.0].affinity(it.interval(start), it.job, &it.terms) {
            Some(Affinity::Positive) => 0_u8,
            Some(Affinity::Neutral) => 1,
            None => 2,
            Some(Affinity::Negative) => 3,
        };
        let spans = it.terms.flags.contains(JobFlag::Span);
        let general = if spans { inventory.policy.allocation } else { host.allocation };
        let policy = options.allocation.unwrap_or(general);
        // A later start takes the nodes that are busy until then, and leaves the idle for backfill.
        let later = start > self.now;
        let idle = if later { self.idle_cores(index).cast_signed() } else { 0 };
        let position = index.0 as i64;
        let rank = match policy {
            LastAvailable => [idle, 0],
            FirstAvailable => [position, 0],
            CpuLoad if !later => [-self.unloaded_tenths(index), 0],
            MinResource | CpuLoad => [memory_band(host.capacity.get(Slot::MEMORY)), idle],
            Priority => [millionths(-self.node_priority(it, index, later)), idle],
            Fastest => [millionths(-host.speed), -host.clock.cast_signed()],
            MaxBalance => [host.clock.cast_signed(), idle],
            Contiguous => [host.rack_order as i64, 0],
        };
        // GPU jobs fill partly used nodes; the others stay off GPU nodes.
        let (all_gpus, free_gpus) = (inventory.gpus(index), offer.free.get(Slot::GPU));
        let gpus = match it.demand.wants_gpus {
            true => (free_gpus == all_gpus, free_gpus),
            false => (false, all_gpus),
        };
        let gap = (policy == LastAvailable).then(|| self.next_claim(index, it.interval(start).end));
        let from_the_end = matches!(policy, LastAvailable | MinResource | CpuLoad);
        let tie = if from_the_end { -position } else { position };
        let place_in_host_list = it.demand.place_in_host_list(index);
        (Merit { place_in_host_list, affinity, rank, gpus, gap }, tie)
    }

    /// When a reservation or a planned job next wants the host, from `moment` on.
    fn next_claim(&self, host: HostIndex, moment: Timestamp) -> Timestamp {
        let timeline = &self.hosts[host.0];
        let jobs = timeline.bookings.planned_from(moment).first().map(|it| it.interval.start);
        let starts = timeline.reservations.iter().map(|(it, _)| it.interval.start).chain(jobs);
        starts.filter(|start| *start >= moment).min().unwrap_or(Timestamp::NEVER)
    }

    fn load(&self, host: HostIndex) -> f64 {
        self.gauges(host).and_then(|it| it.load).map_or(0.0, Load::value)
    }

    fn unloaded_tenths(&self, host: HostIndex) -> i64 {
        let unloaded = self.cores(host) as f64 - self.load(host);
        (unloaded.min(self.idle_cores(host) as f64) * 10.0).round() as i64
    }

    pub(super) fn running_on(&self, host: HostIndex) -> impl Iterator<Item = &Booking> {
        let bookings = self.hosts[host.0].bookings.running().iter();
        bookings.filter(|it| it.interval.contains(self.now))
    }

    /// `PRIORITYF`. What changes by the minute says nothing about a `later` start.
    fn node_priority(&self, it: &Candidate, index: HostIndex, later: bool) -> f64 {
        use NodeFigure::*;
        let host = self.view.inventory.host(index);
        let megabytes = |bytes: Option<u64>| Bytes(bytes.unwrap_or(0)).mb() as f64;
        let idle = |slot| host.known(slot).map(|_| self.hosts[index.0].idle_at(self.now).get(slot));
        let free = |slot| {
            let measured = self.gauges(index).and_then(|gauges| super::gauges::free(gauges, slot));
            megabytes(measured.into_iter().chain(idle(slot)).min())
        };
        let preferred = &it.job.request.options.preferred;
        let value = |figure| match figure {
            ADisk | AMem | AProcs | ASwap | JobCount | Load | Usage if later => 0.0,
            ADisk => free(Slot::DISK),
            AMem => free(Slot::MEMORY),
            ASwap => free(Slot::SWAP),
            AProcs => self.idle_cores(index) as f64,
            CDisk => megabytes(host.known(Slot::DISK)),
            CMem => megabytes(host.known(Slot::MEMORY)),
            CSwap => megabytes(host.known(Slot::SWAP)),
            CProcs => self.cores(index) as f64,
            JobCount => self.running_on(index).count() as f64,
            Load => self.load(index),
            Pref => f64::from(preferred.iter().all(|it| host.features.contains(it))),
            Priority => host.priority,
            // Affinity has already sorted the nodes, so the term is equal among rivals.
            ResAffinity => 0.0,
            Speed => host.speed,
            Usage => self.view.cluster.nodes[index.0].busy_share(),
        };
        host.formula.iter().map(|(figure, weight)| weight * value(*figure)).sum()
    }
}

fn millionths(value: f64) -> i64 {
    (value * 1e6) as i64
}

/// Maui's bands: up to 64mb, up to 128mb and so on to 4gb, and then all others.
fn memory_band(bytes: u64) -> i64 {
    Bytes(bytes).mb().clamp(64, 8192).next_power_of_two().cast_signed()
}
