//! The timelines of all nodes, and the questions that a pass asks of them.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::amounts::{Amounts, Slot};
use super::demand::Demand;
use super::matcher::{Offer, Placement, place};
use super::timeline::{Booking, Layer, Timeline};
use super::{HostIndex, Reservation, Shortage, View, Wait};
use crate::model::{Affinity, Interval, Job, Timestamp};
use crate::policy::Terms;

pub struct Board<'a> {
    view: &'a View,
    now: Timestamp,
    pub hosts: Vec<Timeline>,
    pub pool: Timeline,
    /// The nodes that are neither down nor offline.
    pub usable: Vec<HostIndex>,
}

/// A waiting job with its demand.
pub struct Candidate<'a> {
    pub job: &'a Arc<Job>,
    pub terms: Arc<Terms>,
    pub demand: Demand<'a>,
}

impl Candidate<'_> {
    pub fn interval(&self, start: Timestamp) -> Interval {
        Interval::starting(start, self.job.request.walltime)
    }
}

impl<'a> Board<'a> {
    pub fn new(view: &'a View, now: Timestamp, reservations: &[Arc<Reservation>]) -> Self {
        let inventory = &view.inventory;
        let mut hosts: Vec<_> =
            inventory.hosts().map(|(_, host)| Timeline::new(host.capacity.clone())).collect();
        for reservation in reservations {
            for share in &reservation.shares {
                hosts[share.host.0].reservations.push((reservation.clone(), share.amounts.clone()));
            }
        }
        let usable = view.cluster.nodes.iter().positions(|node| node.is_usable());
        let pool = Timeline::new(inventory.floating.clone());
        Self { view, now, hosts, pool, usable: usable.map(HostIndex).collect() }
    }

    pub fn book(
        &mut self,
        job: &Arc<Job>,
        terms: &Arc<Terms>,
        layer: Layer,
        interval: Interval,
        on: &Placement,
    ) {
        let booking =
            |amounts| Booking { job: job.clone(), terms: terms.clone(), layer, interval, amounts };
        for share in &on.shares {
            let amounts = share.amounts.clone().with(Slot::CORES, self.cores_held(job, share));
            self.hosts[share.host.0].bookings.push(booking(amounts));
        }
        if !on.floating.is_zero() {
            self.pool.bookings.push(booking(on.floating.clone()));
        }
    }

    pub fn cores(&self, host: HostIndex) -> u64 {
        self.view.inventory.host(host).capacity.get(Slot::CORES)
    }

    /// A job that must be alone holds the cores that it does not use, too.
    pub fn cores_held(&self, job: &Job, share: &super::matcher::Share) -> u64 {
        match job.request.access.takes_whole_nodes() {
            false => share.amounts.get(Slot::CORES),
            true => self.cores(share.host),
        }
    }

    pub fn idle_cores(&self, host: HostIndex) -> u64 {
        self.hosts[host.0].idle_at(self.now).get(Slot::CORES)
    }

    pub fn offer(&self, it: &Candidate, host: HostIndex, start: Timestamp, layer: Layer) -> Offer {
        let free = self.hosts[host.0].free(it.interval(start), it.job, &it.terms, layer);
        Offer { host, free: it.demand.usable(host, free) }
    }

    pub fn pool_offer(&self, it: &Candidate, start: Timestamp, layer: Layer) -> Amounts {
        self.pool.free(it.interval(start), it.job, &it.terms, layer)
    }

    /// Those of `hosts` that could carry some of the job.
    pub fn suitable(&self, it: &Candidate, hosts: &[HostIndex]) -> Vec<HostIndex> {
        hosts.iter().copied().filter(|host| it.demand.could_use(*host)).collect()
    }

    /// The best place among `hosts` for a job that starts at `start`.
    pub fn place(
        &self,
        it: &Candidate,
        hosts: &[HostIndex],
        start: Timestamp,
    ) -> Option<Placement> {
        self.place_on(it, hosts, start, Layer::PlannedJobs)
    }

    /// As [`Board::place`], given only the entries up to `layer`, and with a reason.
    pub fn fit(
        &self,
        it: &Candidate,
        hosts: &[HostIndex],
        start: Timestamp,
        layer: Layer,
    ) -> Result<Placement, Shortage> {
        self.place_on(it, hosts, start, layer).ok_or_else(|| {
            let offers = hosts.iter().map(|host| self.offer(it, *host, start, layer)).collect_vec();
            Shortage::find(&it.demand, &offers, &self.pool_offer(it, start, layer))
        })
    }

    /// The node limit, access policy or load that now keeps the job off a host that has room.
    pub fn host_objection(&self, _it: &Candidate, _host: HostIndex) -> Option<Wait> {
        None
    }

    fn place_on(
        &self,
        it: &Candidate,
        hosts: &[HostIndex],
        start: Timestamp,
        layer: Layer,
    ) -> Option<Placement> {
        let mut room = 0_u64;
        let mut offers = Vec::new();
        for offer in hosts.iter().map(|host| self.offer(it, *host, start, layer)) {
            let tasks = it.demand.most_tasks_within(&offer.free);
            room = room.saturating_add(tasks);
            offers.extend((tasks > 0).then_some(offer));
        }
        if room < it.job.request.tasks() {
            return None;
        }
        offers.sort_by_cached_key(|offer| self.preference(it, offer, start));

        // The two kinds of mom cannot run one job together.
        let pool = self.pool_offer(it, start, layer);
        let mom = |offer: &Offer| self.view.inventory.host(offer.host).mom;
        let preferred = mom(offers.first()?);
        let (first, second): (Vec<_>, Vec<_>) =
            offers.into_iter().partition(|o| mom(o) == preferred);
        place(&it.demand, &first, &pool).or_else(|| place(&it.demand, &second, &pool))
    }

    /// Lower is better.
    fn preference(&self, it: &Candidate, offer: &Offer, start: Timestamp) -> impl Ord + use<> {
        let affinity =
            match self.hosts[offer.host.0].affinity(it.interval(start), it.job, &it.terms) {
                Some(Affinity::Positive) => 0,
                Some(Affinity::Neutral) => 1,
                None => 2,
                Some(Affinity::Negative) => 3,
            };
        // A later start takes the nodes that are busy until then, and leaves the idle for backfill.
        let idle = if start > self.now { self.idle_cores(offer.host) } else { 0 };
        // GPU jobs fill partly used nodes; the others stay off GPU nodes.
        let gpus = match it.job.request.wants_gpus() {
            true => offer.free.get(Slot::GPU),
            false => self.view.inventory.gpus(offer.host),
        };
        (affinity, idle, gpus, Reverse(offer.host))
    }

    /// The first moment from `from` on at which the job fits, and where.
    pub fn earliest(&self, it: &Candidate, from: Timestamp) -> Option<(Timestamp, Placement)> {
        let hosts = self.suitable(it, &self.usable);
        let of_hosts = hosts.iter().flat_map(|host| {
            self.hosts[host.0].openings().chain([from]).map(|moment| (moment, Some(*host)))
        });
        let openings = of_hosts.chain(self.pool.openings().map(|moment| (moment, None)));
        let openings: Vec<_> = openings.filter(|(at, _)| *at >= from).sorted_unstable().collect();

        // A host's room grows only at its own openings, so this sum is never too small. It spares
        // the matcher nearly all of the moments.
        let mut room = vec![0; self.hosts.len()];
        let mut total = 0_u128;
        openings.chunk_by(|a, b| a.0 == b.0).find_map(|opening| {
            let start = opening.first()?.0;
            for host in opening.iter().filter_map(|(_, host)| *host) {
                let free = self.offer(it, host, start, Layer::PlannedJobs).free;
                let tasks = u128::from(it.demand.most_tasks_within(&free));
                total = total + tasks - std::mem::replace(&mut room[host.0], tasks);
            }
            if total < u128::from(it.job.request.tasks()) {
                return None;
            }
            Some((start, self.place(it, &hosts, start)?))
        })
    }
}
