//! The first moment at which a job fits.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use itertools::Itertools;

use super::board::{Board, Candidate};
use super::groups::Tally;
use super::matcher::Placement;
use super::room::Room;
use super::timeline::Layer;
use super::{HostIndex, Reservation};
use crate::model::Timestamp;

/// The steps of all skylines in order of time, as they were at some point of the pass. A search
/// reads it in sequence until it has its answer, and never looks at the hosts that come later.
pub struct Timetable {
    steps: Vec<(Timestamp, HostIndex, Room)>,
    /// The hosts that have got a booking since.
    pub outdated: BTreeSet<HostIndex>,
}

impl Board<'_> {
    fn timetable(&self) -> &Timetable {
        self.timetable.get_or_init(|| {
            let steps = self.usable.iter().flat_map(|host| {
                self.skyline(*host).steps().iter().map(move |(from, room)| (*from, *host, room))
            });
            let steps =
                steps.filter(|(.., room)| room.has_cores()).sorted_unstable_by_key(|it| it.0);
            let steps = steps.map(|(from, host, room)| (from, host, *room)).collect();
            Timetable { steps, outdated: BTreeSet::new() }
        })
    }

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
        let mut is_met = vec![false; self.hosts.len()];
        let mut meet = |host: HostIndex| {
            (!std::mem::replace(&mut is_met[host.0], true)).then(|| look(host, from)).flatten()
        };
        let Timetable { steps, outdated } = self.timetable();
        let changed = outdated.iter().filter(|host| self.usable.binary_search(host).is_ok());
        let of_hosts = changed.filter_map(|host| meet(*host));
        let mut looks: BinaryHeap<_> =
            of_hosts.chain(general.map(|at| Reverse((at, None)))).collect();

        let mut tally = Tally::new(&it.demand);
        let tasks = |host, start| {
            let offer = self.useful_offer(it, host, start, Layer::PlannedJobs);
            offer.map_or(0, |(_, tasks)| tasks)
        };
        let mut is_fickle = it.demand.is_fickle();
        let mut steps = steps.iter().filter(|(.., room)| it.need.can_start_in(room)).peekable();
        loop {
            while let Some((_, host, _)) =
                steps.next_if(|step| looks.peek().is_none_or(|Reverse((next, _))| step.0 <= *next))
            {
                looks.extend(meet(*host));
            }
            let Reverse((start, host)) = looks.pop()?;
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
                if std::mem::take(&mut is_fickle) {
                    let later = self.all_moments(it).filter(|at| *at > start);
                    looks.extend(later.map(|at| Reverse((at, None))));
                }
            }
        }
    }

    /// At which anything changes on a host that the job could use. They come in no order.
    pub(super) fn all_moments(&self, it: &Candidate) -> impl Iterator<Item = Timestamp> {
        let of_host = move |host: HostIndex| {
            let bookings = self.hosts[host.0].bookings.iter();
            let of_jobs = bookings.flat_map(|it| [it.interval.start, it.interval.end]);
            of_jobs.chain(self.other_openings(it, host))
        };
        let of_hosts = self.suitable(it, &self.usable).into_iter().flat_map(of_host);
        of_hosts.chain(self.general_openings(it))
    }

    /// The moments at which a job may come to fit although no host has more room.
    fn general_openings(&self, it: &Candidate) -> impl Iterator<Item = Timestamp> {
        let job_ends = self.pool.bookings.iter().map(|booking| booking.interval.end);
        let of_pool = job_ends.chain(self.pool.reservations.iter().flat_map(|it| it.0.openings()));
        let of_pool = of_pool.filter(|_| it.demand.wants_floating());
        of_pool.chain(self.view.ends_of_patience(it.job, self.now))
    }

    /// Those of a host, beside the starts and ends of its jobs.
    fn other_openings(&self, it: &Candidate, host: HostIndex) -> impl Iterator<Item = Timestamp> {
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
