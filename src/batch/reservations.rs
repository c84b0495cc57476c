//! Keeping what `setres` makes, until it ends or is released.

use std::sync::Arc;

use super::{Batch, Change, Timer};
use crate::model::{
    Administrative, Job, ReleasedInstance, ReservationFlag, ReservationName, Reservations, Seconds,
    Timestamp,
};
use crate::sched::{Reservation, lay_reservations};

impl Batch {
    pub(super) fn reserve(&mut self, reservation: Administrative) {
        self.timers.insert((reservation.interval.end, Timer::ExpireReservations));
        self.change_reservations(|all| all.administrative.push(Arc::new(reservation)));
        self.outdate_passes();
    }

    pub(super) fn release_administrative(&mut self, name: &ReservationName) {
        self.change_reservations(|all| all.administrative.retain(|it| it.name() != *name));
    }

    /// An instance stays away until its end; one without an end, for a day.
    pub(super) fn release_instance(&mut self, instance: &Reservation, now: Timestamp) -> Timestamp {
        let end = instance.interval.end;
        let until = if end == Timestamp::NEVER { now + Seconds::DAY } else { end };
        let released = ReleasedInstance { standing: instance.base.clone(), end, until };
        self.timers.insert((until, Timer::ExpireReservations));
        self.change_reservations(|all| all.released.push(released));
        until
    }

    /// Ends the SINGLEUSE reservation in which a job that named it has run.
    pub(super) fn spend_reservation(&mut self, job: &Job, now: Timestamp) {
        let Some(run) = job.running() else { return };
        let terms = self.view.terms(job);
        if terms.reservation.is_none() {
            return;
        }
        let held = job.held_interval(run, now);
        let hosts =
            || run.allocation.hosts.iter().filter_map(|it| self.view.inventory.find(&it.node));
        let used = lay_reservations(&self.view, now).into_iter().find(|it| {
            it.has(ReservationFlag::SingleUse)
                && it.interval.contains(run.started.max(self.view.since))
                && it.admits(job, &terms, held).is_some()
                && (it.pools_for(job)
                    || hosts().any(|host| it.shares.iter().any(|on| on.host == host)))
        });
        match used {
            Some(it) if it.is_standing() => drop(self.release_instance(&it, now)),
            Some(it) => self.release_administrative(&it.name),
            None => {}
        }
    }

    /// Drops what has ended, and sets the timer for the next end.
    pub(super) fn expire_reservations(&mut self, now: Timestamp) {
        let all = self.view.cluster.reservations.clone();
        let ends = all.administrative.iter().map(|it| it.interval.end);
        let ends = ends.chain(all.released.iter().map(|it| it.until));
        let next = ends.clone().filter(|end| *end > now).min();
        self.timers.extend(next.map(|end| (end, Timer::ExpireReservations)));
        if ends.min().is_some_and(|end| end <= now) {
            self.change_reservations(|all| {
                all.administrative.retain(|it| it.interval.end > now);
                all.released.retain(|it| it.until > now);
            });
        }
    }

    fn change_reservations(&mut self, change: impl FnOnce(&mut Reservations)) {
        change(Arc::make_mut(&mut self.view.cluster.reservations));
        self.effects.changes.push(Change::Reservations(self.view.cluster.reservations.clone()));
        self.effects.wants_pass = true;
    }
}
