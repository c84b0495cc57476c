//! The timelines of all nodes, and the questions that a pass asks of them.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::amounts::{Amounts, Slot};
use super::bookings::{Booking, Bookings};
use super::demand::Demand;
use super::earliest::Timetable;
use super::groups::{Choice, place_preferring, shortage_inside};
use super::matcher::{Placement, Share};
use super::objection::Objection;
use super::offer::Offer;
use super::room::Need;
use super::skyline::Skyline;
use super::timeline::{Layer, Timeline};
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
    pub(super) withholds_gpus: bool,
    pub hosts: Vec<Timeline>,
    pub pool: Timeline,
    /// The nodes that are neither down nor offline.
    pub usable: Vec<HostIndex>,
    /// The hosts of the bookings that this pass has made, in turn.
    pub(super) booked: Vec<HostIndex>,
    /// How often a host may have come to offer more than before. What a pass has learnt from vain
    /// tries holds only while this stays the same.
    pub(super) reliefs: u32,
    /// How often bookings that were there have been changed.
    pub(super) edits: u64,
    pub(super) timetable: OnceCell<Timetable>,
}

/// The bookings of one job, each for a host or else for the pool.
pub type Entries = SmallVec<[(Option<HostIndex>, Booking); 1]>;

/// A waiting job with its demand.
pub struct Candidate<'a> {
    pub job: &'a Arc<Job>,
    pub terms: Arc<Terms>,
    pub demand: Demand<'a>,
    pub need: Need,
}

impl Candidate<'_> {
    pub fn interval(&self, start: Timestamp) -> Interval {
        Interval::starting(start, self.job.request.walltime)
    }

    pub(super) fn is_kept_out_of(&self, reservation: &Reservation, interval: Interval) -> bool {
        reservation.interval.overlaps(interval)
            && reservation.admits(self.job, &self.terms, interval).is_none()
    }
}

impl<'a> Board<'a> {
    pub fn new(view: &'a View, now: Timestamp, reservations: &[Arc<Reservation>]) -> Self {
        let inventory = &view.inventory;
        let (mut hosts, mut contacts) = (Vec::with_capacity(view.cluster.nodes.len()), Vec::new());
        let mut usable = Vec::new();
        for ((index, host), node) in inventory.hosts().zip(&view.cluster.nodes) {
            let withheld = node
                .each_withheld_gpu()
                .map(|(number, _)| number)
                .filter(|number| host.has_gpu(*number))
                .collect();
            hosts.push(Timeline::new(host.capacity.clone(), withheld));
            contacts.push(node.contact.as_ref());
            usable.extend(node.is_usable().then_some(index));
        }
        for reservation in reservations {
            for share in &reservation.shares {
                hosts[share.host.0].reservations.push((reservation.clone(), share.amounts.clone()));
            }
        }
        let mut pool = Timeline::new(inventory.floating.clone(), Numbers::default());
        let floating = reservations.iter().filter(|it| !it.floating.is_zero());
        pool.reservations.extend(floating.map(|it| (it.clone(), it.floating.clone())));
        Self {
            view,
            now,
            contacts,
            has_single_user_jobs: false,
            withholds_gpus: hosts.iter().any(|it| !it.withheld.is_empty()),
            hosts,
            pool,
            usable,
            booked: Vec::new(),
            reliefs: 0,
            edits: 0,
            timetable: OnceCell::new(),
        }
    }

    /// `shares` come with their cores and GPUs.
    pub(super) fn entries(
        &self,
        (job, terms): (&Arc<Job>, &Arc<Terms>),
        layer: Layer,
        interval: Interval,
        shares: impl Iterator<Item = (Share, (Numbers, Numbers))>,
        floating: &Amounts,
    ) -> Entries {
        let (inventory, options) = (&self.view.inventory, &job.request.options);
        let access = inventory.access(&job.request, terms);
        let may_borrow = inventory.policy.gpus.lends_to(&job.request);
        let booking = |amounts, (cores, gpus)| {
            let (job, terms) = (job.clone(), terms.clone());
            Booking { job, terms, layer, interval, amounts, access, may_borrow, cores, gpus }
        };
        let on_hosts = shares.map(|(share, numbers)| {
            let cores = self.cores_under(access, &share);
            let amounts = (share.amounts)
                .with(Slot::DISK, options.disk_per_task.0.saturating_mul(share.tasks))
                .with(Slot::SWAP, options.swap_per_task.0.saturating_mul(share.tasks))
                .with(Slot::CORES, cores);
            (Some(share.host), booking(amounts, numbers))
        });
        let in_pool = (!floating.is_zero()).then(|| booking(floating.clone(), <_>::default()));
        on_hosts.chain(in_pool.map(|booking| (None, booking))).collect()
    }

    /// For what was there before the pass.
    pub(super) fn enter(&mut self, host: Option<HostIndex>, booking: Booking) {
        let (policy, now) = (&self.view.inventory.policy.gpus, self.now);
        self.has_single_user_jobs |= booking.access == NodeAccess::SingleUser;
        self.timeline(host).book(booking, policy, now);
    }

    pub(super) fn book(&mut self, entries: Entries) {
        for (host, booking) in entries {
            self.booked.extend(host);
            if let Some(timetable) = self.timetable.get_mut() {
                timetable.outdated.extend(host);
            }
            let policy = &self.view.inventory.policy.gpus;
            self.reliefs += u32::from(policy.leaves_some_kept(&booking.amounts));
            self.enter(host, booking);
        }
    }

    /// For any other change than a new booking.
    pub(super) fn edit(&mut self, host: Option<HostIndex>) -> &mut Bookings {
        self.edits += 1;
        self.timetable.take();
        self.timeline(host).edit()
    }

    fn timeline(&mut self, host: Option<HostIndex>) -> &mut Timeline {
        host.map_or(&mut self.pool, |host| &mut self.hosts[host.0])
    }

    pub(super) fn skyline(&self, host: HostIndex) -> &Skyline {
        self.hosts[host.0].skyline(&self.view.inventory.policy.gpus, self.now)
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

    /// The host's offer and the most tasks that it takes, unless it takes none.
    pub(super) fn useful_offer(
        &self,
        it: &Candidate,
        host: HostIndex,
        start: Timestamp,
        layer: Layer,
    ) -> Option<(Offer, u64)> {
        let is_hopeless = || {
            self.shut_by(it, host, start).is_some()
                || !self.skyline(host).holds(&it.need, it.interval(start))
        };
        if layer == Layer::PlannedJobs && self.view.takes_shortcuts() && is_hopeless() {
            return None;
        }
        let offer = self.offer(it, host, start, layer);
        let tasks = it.demand.most_tasks_within(&offer);
        (tasks > 0).then_some((offer, tasks))
    }

    /// A reservation that alone leaves the job too few of the host's cores.
    pub(super) fn shut_by(
        &self,
        it: &Candidate,
        host: HostIndex,
        start: Timestamp,
    ) -> Option<&Arc<Reservation>> {
        let (timeline, interval) = (&self.hosts[host.0], it.interval(start));
        let shuts = |(reservation, held): &&(Arc<Reservation>, Amounts)| {
            let left = timeline.capacity.get(Slot::CORES).saturating_sub(held.get(Slot::CORES));
            left < it.need.cores() && it.is_kept_out_of(reservation, interval)
        };
        timeline.reservations.iter().find(shuts).map(|(reservation, _)| reservation)
    }

    pub(super) fn pool_may_suffice(&self, it: &Candidate, start: Timestamp, layer: Layer) -> bool {
        let least = || it.demand.floating(it.job.request.hosts());
        !it.demand.wants_floating() || self.pool_offer(it, start, layer).covers(&least())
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
        if !self.pool_may_suffice(it, start, layer) {
            return None;
        }
        let (mut room, mut offers) = (0_u64, Vec::new());
        for (offer, tasks) in hosts.iter().filter_map(|at| self.useful_offer(it, *at, start, layer))
        {
            room = room.saturating_add(tasks);
            offers.push(offer);
        }
        if room < it.job.request.tasks() {
            return None;
        }
        offers.sort_by_cached_key(|offer| self.preference(it, offer, start));
        let mut first_choices = offers.len();
        if it.demand.fences.iter().any(|fence| fence.division.choice == Choice::Snuggest) {
            let merit = |offer: &Offer| self.preference(it, offer, start).0;
            let best = merit(offers.first()?);
            first_choices = offers.partition_point(|offer| merit(offer) == best);
        }
        let (pool, waited) = (self.pool_offer(it, start, layer), self.waited(it, start));
        place_preferring(&it.demand.fences, &it.demand, (&offers, first_choices), &pool, waited)
    }

    pub(super) fn waited(&self, it: &Candidate, start: Timestamp) -> Seconds {
        start.since(self.view.waiting_since(it.job, self.now))
    }
}
