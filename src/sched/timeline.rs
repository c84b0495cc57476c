//! What one node, or the floating pool, has free over time.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::Reservation;
use super::amounts::{Amounts, Slot};
use super::bookings::{Booking, Bookings};
use super::reservation::is_confined;
use super::skyline::Skyline;
use crate::model::{Affinity, Interval, Job, Numbers, Seconds, Timestamp};
use crate::policy::{GpuPolicy, Terms};

/// Which entries count. Each level includes those before it; explanations go through them in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Nothing,
    RunningJobs,
    Reservations,
    PlannedJobs,
}

impl Layer {
    pub const ALL: [Self; 4] =
        [Self::Nothing, Self::RunningJobs, Self::Reservations, Self::PlannedJobs];
}

#[derive(Debug)]
pub struct Timeline {
    /// Without the GPUs that are `withheld`.
    pub(super) capacity: Amounts,
    pub withheld: Numbers,
    pub bookings: Bookings,
    pub reservations: Vec<(Arc<Reservation>, Amounts)>,
    /// Follows from the bookings, once it is asked for.
    skyline: OnceCell<Skyline>,
}

impl Timeline {
    pub fn new(mut capacity: Amounts, withheld: Numbers) -> Self {
        capacity.lower(Slot::GPU, capacity.get(Slot::GPU).saturating_sub(withheld.count()));
        let (bookings, reservations, skyline) = <_>::default();
        Self { capacity, withheld, bookings, reservations, skyline }
    }

    pub(super) fn skyline(&self, policy: &GpuPolicy, now: Timestamp) -> &Skyline {
        let intervals = || self.bookings.iter().map(|it| it.interval);
        let room_at = |moment| self.room_at(policy, moment, |_| false);
        self.skyline.get_or_init(|| Skyline::new(now, intervals(), room_at))
    }

    pub(super) fn book(&mut self, booking: Booking, policy: &GpuPolicy, now: Timestamp) {
        let ahead = Interval { start: booking.interval.start.max(now), ..booking.interval };
        self.bookings.add(booking);
        if let Some(mut skyline) = self.skyline.take() {
            skyline.amend(ahead, |moment| self.room_at(policy, moment, |_| false));
            self.skyline = skyline.into();
        }
    }

    /// For any other change than a new booking.
    pub(super) fn edit(&mut self) -> &mut Bookings {
        self.skyline.take();
        &mut self.bookings
    }

    /// What `job` can have throughout `interval`, given the entries up to `layer`.
    pub fn free(&self, interval: Interval, job: &Job, terms: &Terms, layer: Layer) -> Amounts {
        if layer < Layer::Reservations {
            return self.free_outside(interval, layer, |_| false);
        }
        let admits = |reservation: &Reservation| reservation.admits(job, terms, interval).is_some();
        let mut free = self.free_outside(interval, layer, |reservation| !admits(reservation));
        if is_confined(terms) {
            let ends = self.reservations.iter().map(|(it, _)| it.interval.end);
            for moment in moments(interval, self.starts_near(interval).chain(ends)) {
                self.confine(&mut free, moment, layer, admits);
            }
        }
        free
    }

    /// What is free throughout `interval` beside the reservations that `keeps_out` picks.
    pub fn free_outside(
        &self,
        interval: Interval,
        layer: Layer,
        keeps_out: impl Fn(&Reservation) -> bool,
    ) -> Amounts {
        let mut free = self.free_at(interval.start, layer, &keeps_out);
        for moment in self.low_points(interval).skip(1) {
            free.limit_to(&self.free_at(moment, layer, &keeps_out));
        }
        free
    }

    /// Only the start of an entry can lower what is free.
    pub(super) fn low_points(&self, interval: Interval) -> impl Iterator<Item = Timestamp> + '_ {
        moments(interval, self.starts_near(interval))
    }

    pub(super) fn has_start_at(&self, moment: Timestamp) -> bool {
        self.starts_near(Interval::starting(moment, Seconds(1))).contains(&moment)
    }

    /// In order, the ends beyond which a job that starts `now` may find less. The last is never.
    pub(super) fn horizons(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let limits = self.reservations.iter().flat_map(|(it, _)| {
            let limits = it.rules.acl.time_limits().filter(|limit| *limit < Seconds::INFINITY);
            limits.chain([Seconds(0)]).map(move |limit| it.interval.start.max(now) + limit)
        });
        let planned = self.bookings.planned_from(now).iter().map(|it| it.interval.start);
        let ends = planned.merge(limits.sorted_unstable()).chain([Timestamp::NEVER]);
        ends.filter(move |end| *end > now).dedup()
    }

    /// At least those inside `interval`, but for its first moment.
    fn starts_near(&self, interval: Interval) -> impl Iterator<Item = Timestamp> + '_ {
        let planned = self.bookings.planned_from(interval.start).iter();
        let bookings = planned.map(|it| it.interval.start).take_while(move |at| *at < interval.end);
        bookings.chain(self.reservations.iter().map(|(it, _)| it.interval.start))
    }

    /// Lowers `free` to what the admitting reservations have unused, in each resource that they
    /// hold. Where there is none, the job gets no core.
    fn confine(
        &self,
        free: &mut Amounts,
        moment: Timestamp,
        layer: Layer,
        admits: impl Fn(&Reservation) -> bool,
    ) {
        let (mut held, mut unused) = (Amounts::default(), Amounts::default());
        let active = self.reservations.iter().filter(|(it, _)| it.interval.contains(moment));
        active.filter(|(it, _)| admits(it)).for_each(|(_, all)| held.add_times(all, 1));
        if held.is_zero() {
            return free.set(Slot::CORES, 0);
        }
        let rests = self.unused_at(moment, layer);
        rests.iter().filter(|(it, _)| admits(it)).for_each(|(_, rest)| unused.add_times(rest, 1));
        held.iter().for_each(|(slot, _)| free.set(slot, free.get(slot).min(unused.get(slot))));
    }

    /// What no job holds at `moment`.
    pub fn idle_at(&self, moment: Timestamp) -> Amounts {
        self.free_at(moment, Layer::RunningJobs, |_| false)
    }

    pub(super) fn active(&self, moment: Timestamp, layer: Layer) -> impl Iterator<Item = &Booking> {
        let near = self.bookings.near(Interval { start: moment, end: moment });
        near.filter(move |it| it.layer <= layer && it.interval.contains(moment))
    }

    pub(super) fn free_at(
        &self,
        moment: Timestamp,
        layer: Layer,
        keeps_out: impl Fn(&Reservation) -> bool,
    ) -> Amounts {
        let mut free = self.capacity.clone();
        self.active(moment, layer).for_each(|booking| free.subtract(&booking.amounts));
        if self.reservations.iter().any(|(it, _)| it.interval.contains(moment) && keeps_out(it)) {
            // A job that several admit counts against these, or backfill could delay a planned job.
            let unused = self.unused_among(moment, layer, keeps_out);
            unused.iter().for_each(|(_, rest)| free.subtract(rest));
        }
        free
    }

    /// For each reservation that is active at `moment`, what the jobs it admits leave of it.
    pub fn unused_at(
        &self,
        moment: Timestamp,
        layer: Layer,
    ) -> SmallVec<[(&Reservation, Amounts); 2]> {
        self.unused_among(moment, layer, |_| true)
    }

    pub(super) fn unused_among(
        &self,
        moment: Timestamp,
        layer: Layer,
        chosen: impl Fn(&Reservation) -> bool,
    ) -> SmallVec<[(&Reservation, Amounts); 2]> {
        let active =
            self.reservations.iter().filter(|(it, _)| it.interval.contains(moment) && chosen(it));
        let mut unused: SmallVec<[_; 2]> = active.map(|(it, all)| (&**it, all.clone())).collect();
        for booking in self.active(moment, layer) {
            let mut outside = booking.amounts.clone();
            for (reservation, rest) in &mut unused {
                if reservation.admits(&booking.job, &booking.terms, booking.interval).is_some() {
                    let before = rest.clone();
                    rest.subtract(&outside);
                    outside.subtract(&before);
                }
            }
        }
        unused
    }

    /// The job's affinity to the last reservation here that admits it.
    pub fn affinity(&self, interval: Interval, job: &Job, terms: &Terms) -> Option<Affinity> {
        let met = self.reservations.iter().filter(|(it, _)| it.interval.overlaps(interval));
        met.rev().find_map(|(reservation, _)| reservation.admits(job, terms, interval))
    }
}

/// The start of `interval`, and those of `changes` that lie inside it.
fn moments(
    interval: Interval,
    changes: impl Iterator<Item = Timestamp>,
) -> impl Iterator<Item = Timestamp> {
    let inside = changes.filter(move |moment| interval.start < *moment && *moment < interval.end);
    [interval.start].into_iter().chain(inside)
}
