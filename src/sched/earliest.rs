//! The first moment at which a job fits.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::board::{Board, Candidate};
use super::groups::Tally;
use super::matcher::Placement;
use super::timeline::Layer;
use super::{HostIndex, Reservation};
use crate::model::Timestamp;

impl Board<'_> {
    /// The first moment from `from` on at which the job fits, and where.
    ///
    /// A host's room grows only at its own openings, so a tally that is renewed at each of them is
    /// never too small. It spares the matcher nearly all moments, and the skylines spare the tally
    /// most openings.
    pub fn earliest(&self, it: &Candidate, from: Timestamp) -> Option<(Timestamp, Placement)> {
        #[cfg(test)]
        if !self.view.takes_shortcuts() {
            return self.earliest_of_all_moments(it, from);
        }
        let look = |host, from| Some(Reverse((self.next_chance(it, host, from)?, Some(host))));
        let general = self.general_openings(it).filter(|at| *at >= from);
        let of_hosts = self.usable.iter().filter_map(|host| look(*host, from));
        let mut looks: BinaryHeap<_> =
            of_hosts.chain(general.map(|at| Reverse((at, None)))).collect();

        let mut tally = Tally::new(&it.demand);
        let tasks = |host, start| {
            let offer = self.useful_offer(it, host, start, Layer::PlannedJobs);
            offer.map_or(0, |(_, tasks)| tasks)
        };
        while let Some(Reverse((start, host))) = looks.pop() {
            if let Some(host) = host.filter(|host| it.demand.could_use(*host)) {
                tally.set(host, tasks(host, start));
                looks.extend(self.next_opening(it, host, start).and_then(|at| look(host, at)));
            }
            let is_last_then = looks.peek().is_none_or(|Reverse((next, _))| *next > start);
            if is_last_then
                && tally.may_suffice(|| self.waited(it, start))
                && self.pool_may_suffice(it, start, Layer::PlannedJobs)
            {
                let hosts = tally.hosts();
                if let Some(placement) = self.place(it, &hosts, start) {
                    return Some((start, placement));
                }
                hosts.into_iter().for_each(|host| tally.set(host, tasks(host, start)));
            }
        }
        None
    }

    /// The moments at which a job may come to fit although no host has more room.
    pub(super) fn general_openings(&self, it: &Candidate) -> impl Iterator<Item = Timestamp> {
        let job_ends = self.pool.bookings.iter().map(|booking| booking.interval.end);
        let of_pool = job_ends.chain(self.pool.reservations.iter().flat_map(|it| it.0.openings()));
        let of_pool = of_pool.filter(|_| it.demand.wants_floating());
        of_pool.chain(self.view.ends_of_patience(it.job, self.now))
    }

    /// Those of a host, beside the starts and ends of its jobs.
    pub(super) fn other_openings(
        &self,
        it: &Candidate,
        host: HostIndex,
    ) -> impl Iterator<Item = Timestamp> {
        let own = self.hosts[host.0].reservations.iter().map(|(it, _)| &**it);
        let reservations = own.chain(self.shelters(it.job, &it.terms));
        reservations.flat_map(Reservation::openings).chain([self.gauges_expire(host)])
    }

    fn next_opening(&self, it: &Candidate, host: HostIndex, after: Timestamp) -> Option<Timestamp> {
        let others = self.other_openings(it, host).filter(|at| *at > after);
        others.chain(self.skyline(host).next_step(after)).min()
    }

    /// From `from` until then the host is of no use to the job.
    fn next_chance(&self, it: &Candidate, host: HostIndex, from: Timestamp) -> Option<Timestamp> {
        let start = self.skyline(host).first_fit(&it.need, from, it.job.request.walltime)?;
        match self.shut_by(it, host, start) {
            Some(reservation) => reservation.openings().filter(|at| *at > start).min(),
            None => Some(start),
        }
    }
}
