//! The timelines of all nodes, and the questions that a pass asks of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use itertools::Itertools;

use super::amounts::{Amounts, Slot};
use super::demand::Demand;
use super::groups::{Choice, Tally, place_inside, shortage_inside};
use super::matcher::{Placement, Share};
use super::objection::Objection;
use super::offer::Offer;
use super::timeline::{Booking, Layer, Timeline};
use super::{HostIndex, Reservation, Shortage, View};
use crate::model::{Contact, Interval, Job, NodeAccess, Numbers, Seconds, Timestamp};
use crate::policy::Terms;

pub struct Board<'a> {
    pub(super) view: &'a View,
    pub(super) now: Timestamp,
    /// By host.
    pub(super) contacts: Vec<Option<&'a Contact>>,
    /// Spares the other jobs a look at their neighbours while it is false.
    pub(super) has_single_user_jobs: bool,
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
        let timelines = inventory.hosts().zip(&view.cluster.nodes).map(|((_, host), node)| {
            let withheld = (!host.gpus.is_empty()).then(|| {
                let (all, withheld) = (host.gpus.iter().map(|it| it.number), node.withheld_gpus());
                all.filter(|number| withheld.contains_key(number)).collect()
            });
            Timeline::new(host.capacity.clone(), withheld.unwrap_or_default())
        });
        let mut hosts = timelines.collect_vec();
        for reservation in reservations {
            for share in &reservation.shares {
                hosts[share.host.0].reservations.push((reservation.clone(), share.amounts.clone()));
            }
        }
        let usable = view.cluster.nodes.iter().positions(|node| node.is_usable());
        let mut pool = Timeline::new(inventory.floating.clone(), Numbers::default());
        let floating = reservations.iter().filter(|it| !it.floating.is_zero());
        pool.reservations.extend(floating.map(|it| (it.clone(), it.floating.clone())));
        let contacts = view.cluster.nodes.iter().map(|node| node.contact.as_ref()).collect();
        Self {
            view,
            now,
            contacts,
            has_single_user_jobs: false,
            hosts,
            pool,
            usable: usable.map(HostIndex).collect(),
        }
    }

    /// `numbers` gives the cores and the GPUs of each share, and may end early.
    pub fn book(
        &mut self,
        job: &Arc<Job>,
        terms: &Arc<Terms>,
        layer: Layer,
        interval: Interval,
        on: &Placement,
        numbers: impl IntoIterator<Item = (Numbers, Numbers)>,
    ) {
        let booking = |amounts, (cores, gpus)| {
            let (job, terms) = (job.clone(), terms.clone());
            Booking { job, terms, layer, interval, amounts, cores, gpus }
        };
        let mut numbers = numbers.into_iter();
        let (access, options) =
            (self.view.inventory.access(&job.request, terms), &job.request.options);
        self.has_single_user_jobs |= access == NodeAccess::SingleUser;
        for share in &on.shares {
            let amounts = (share.amounts.clone())
                .with(Slot::CORES, self.cores_under(access, share))
                .with(Slot::SWAP, options.swap_per_task.0.saturating_mul(share.tasks))
                .with(Slot::DISK, options.disk_per_task.0.saturating_mul(share.tasks));
            self.hosts[share.host.0]
                .bookings
                .push(booking(amounts, numbers.next().unwrap_or_default()));
        }
        if !on.floating.is_zero() {
            self.pool.bookings.push(booking(on.floating.clone(), <_>::default()));
        }
    }

    pub fn cores(&self, host: HostIndex) -> u64 {
        self.view.inventory.host(host).capacity.get(Slot::CORES)
    }

    /// A job that must be alone holds the cores that it does not use, too. A suspended one uses
    /// none, and then holds none.
    pub(super) fn cores_under(&self, access: NodeAccess, share: &Share) -> u64 {
        match share.amounts.get(Slot::CORES) {
            1.. if access.takes_whole_nodes() => self.cores(share.host),
            used => used,
        }
    }

    pub fn idle_cores(&self, host: HostIndex) -> u64 {
        self.hosts[host.0].idle_at(self.now).get(Slot::CORES)
    }

    pub fn offer(&self, it: &Candidate, host: HostIndex, start: Timestamp, layer: Layer) -> Offer {
        let (timeline, interval) = (&self.hosts[host.0], it.interval(start));
        let mut free =
            it.demand.usable(host, self.free_on(host, interval, it.job, &it.terms, layer));
        if free.get(Slot::CORES) == 0 {
            return Offer::untied(host, free);
        }
        self.ceilings(it, host, start, layer, &mut |slot, most, _: &dyn Fn() -> Objection| {
            free.lower(slot, most);
        });
        let idle = || self.idle(host, it.demand.gpu_type(), interval, layer);
        if self.is_particular(host) {
            let idle = idle();
            free.lower(Slot::CORES, idle.cores.count());
            free.lower(Slot::GPU, idle.gpus.len() as u64);
        }
        let keeps_out = |reservation: &Reservation| {
            layer >= Layer::Reservations
                && reservation.admits(it.job, &it.terms, interval).is_none()
        };
        let unkept =
            || timeline.unkept(&self.view.inventory.policy.gpus, interval, layer, keeps_out);
        Offer { ties: it.demand.ties(host, unkept, idle), ..Offer::untied(host, free) }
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
            let pool = self.pool_offer(it, start, layer);
            shortage_inside(&it.demand.fences, &it.demand, &offers, &pool, self.waited(it, start))
        })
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
            let tasks = it.demand.most_tasks_within(&offer);
            room = room.saturating_add(tasks);
            offers.extend((tasks > 0).then_some(offer));
        }
        if room < it.job.request.tasks() {
            return None;
        }
        offers.sort_by_cached_key(|offer| self.preference(it, offer, start));
        if it.demand.fences.iter().any(|fence| fence.division.choice == Choice::Snuggest) {
            let standing = |offer: &Offer| self.preference(it, offer, start).0;
            let best = standing(offers.first()?);
            let ties = offers.partition_point(|offer| standing(offer) == best);
            offers[ties..].iter_mut().for_each(|offer| offer.is_first_choice = false);
        }
        let pool = self.pool_offer(it, start, layer);
        place_inside(&it.demand.fences, &it.demand, &offers, &pool, self.waited(it, start))
    }

    fn waited(&self, it: &Candidate, start: Timestamp) -> Seconds {
        start.since(self.view.waiting_since(it.job, self.now))
    }

    /// The first moment from `from` on at which the job fits, and where.
    pub fn earliest(&self, it: &Candidate, from: Timestamp) -> Option<(Timestamp, Placement)> {
        let hosts = self.suitable(it, &self.usable);
        let of_hosts = hosts.iter().flat_map(|host| {
            self.hosts[host.0]
                .openings()
                .chain([self.gauges_expire(*host), from])
                .map(|moment| (moment, Some(*host)))
        });
        let general = self.pool.openings().chain(self.view.ends_of_patience(it.job, self.now));
        let sheltered = self.shelters(it.job, &it.terms).flat_map(Reservation::openings);
        let sheltered = sheltered.cartesian_product(hosts.iter().copied().map(Some));
        let openings = of_hosts.chain(general.map(|moment| (moment, None))).chain(sheltered);
        let mut openings: BinaryHeap<_> =
            openings.filter(|(at, _)| *at >= from).map(Reverse).collect();

        // A host's room grows only at its own openings, so this sum is never too small. It spares
        // the matcher nearly all of the moments.
        let mut room = Tally::new(&it.demand, self.hosts.len());
        while let Some(Reverse((start, host))) = openings.pop() {
            if let Some(host) = host {
                let offer = self.offer(it, host, start, Layer::PlannedJobs);
                room.set(host, it.demand.most_tasks_within(&offer));
            }
            let is_last_then = openings.peek().is_none_or(|Reverse((next, _))| *next > start);
            if is_last_then
                && room.may_suffice(self.waited(it, start))
                && let Some(placement) = self.place(it, &room.hosts(), start)
            {
                return Some((start, placement));
            }
        }
        None
    }
}
