//! Starting many jobs without a look at every host for each.
//!
//! Up to its next reservation or planned job, a host offers the same to all jobs of one form, and
//! suits them equally well. So a [`Lineup`] keeps the hosts in a form's order of preference, and asks
//! again only those that a booking has changed or that may treat the next job differently.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::amounts::Slot;
use super::board::{Board, Candidate};
use super::entrant::Entrant;
use super::groups::{Bid, Seating};
use super::matcher::{Placement, place};
use super::preference::Merit;
use super::timeline::Layer;
use super::{HostIndex, Pass, Reservation};
use crate::model::Timestamp;

/// In all lineups together, so that they stay below some 150 MB.
const MOST_SPOTS: usize = 3_000_000;

/// To draw one up takes a look at each open host. It pays where one in so many has room.
const SPARSEST: usize = 4;

/// A host that has room.
struct Spot {
    /// Shared by neighbours where it is equal.
    merit: Rc<Merit>,
    tie: i64,
    host: HostIndex,
    tasks: u64,
    cores: u64,
    /// It holds for the jobs that end by then.
    until: Timestamp,
}

struct Lineup {
    /// The best first.
    spots: Vec<Spot>,
    /// The hosts that the next job must ask.
    unsure: Vec<HostIndex>,
    /// Those that are of no use to a job which that reservation keeps out.
    shut: Vec<(Arc<Reservation>, Vec<HostIndex>)>,
    /// How many of the board's bookings it has taken in.
    bookings: usize,
}

#[derive(Default)]
pub struct Lineups {
    /// `None` until the form's next job comes.
    by_form: HashMap<u32, Option<Lineup>>,
    /// The most spots that one of them may have.
    longest: usize,
    /// Those of the board when they were made.
    edits: u64,
}

impl Spot {
    fn key(&self) -> (&Merit, i64) {
        (&self.merit, self.tie)
    }
}

impl Board<'_> {
    /// Jobs of the form that start now and end by then fare alike on the host.
    fn steady_until(&self, it: &Candidate, host: HostIndex) -> Timestamp {
        if self.minds_the_user(it, host) {
            return self.now;
        }
        let timeline = &self.hosts[host.0];
        let jobs = timeline.bookings.iter().map(|it| it.interval.start).filter(|at| *at > self.now);
        let reservations = timeline.reservations.iter().map(|(it, _)| it.interval.start);
        jobs.chain(reservations).min().unwrap_or(Timestamp::NEVER)
    }

    /// Shows the matcher only the hosts that it should need. Ties can make it need more.
    fn place_on_first(
        &self,
        it: &Candidate,
        mut bids: impl Iterator<Item = Bid>,
    ) -> Option<Placement> {
        let layer = Layer::PlannedJobs;
        let offer = |bid: Bid| self.offer(it, bid.host, self.now, layer);
        let mut missing = it.job.request.tasks();
        let needed = bids.by_ref().take_while_inclusive(|bid| {
            missing = missing.saturating_sub(bid.tasks);
            missing > 0
        });
        let (mut offers, pool) =
            (needed.map(offer).collect_vec(), self.pool_offer(it, self.now, layer));
        place(&it.demand, &offers, &pool).or_else(|| {
            offers.extend(bids.map(offer));
            place(&it.demand, &offers, &pool)
        })
    }
}

impl Lineup {
    fn new(pass: &Pass) -> Self {
        let (spots, shut) = <_>::default();
        Self { spots, unsure: pass.open.clone(), shut, bookings: pass.board.booked.len() }
    }

    /// Makes the spots those of this job.
    fn renew(&mut self, it: &Candidate, pass: &Pass) {
        let (board, interval) = (&pass.board, it.interval(pass.now));
        let mut to_ask = std::mem::take(&mut self.unsure);
        let booked = &board.booked[self.bookings..];
        to_ask.extend(booked.iter().dedup());
        self.bookings = board.booked.len();
        let opened = self.shut.extract_if(.., |(by, _)| !it.is_kept_out_of(by, interval));
        to_ask.extend(opened.flat_map(|(_, hosts)| hosts));
        let mut is_asked = vec![false; board.hosts.len()];
        to_ask.retain(|host| !std::mem::replace(&mut is_asked[host.0], true));
        self.spots.retain(|spot| {
            let is_over = spot.until < interval.end;
            if is_over && !is_asked[spot.host.0] {
                to_ask.push(spot.host);
            }
            !is_over && !is_asked[spot.host.0]
        });
        to_ask.retain(|host| pass.open.binary_search(host).is_ok() && it.demand.could_use(*host));
        let mut fresh = Vec::<Spot>::with_capacity(to_ask.len());
        for host in to_ask {
            let spot = self.ask(it, host, board, fresh.last());
            fresh.extend(spot);
        }
        self.take_in(fresh);
    }

    fn ask(
        &mut self,
        it: &Candidate,
        host: HostIndex,
        board: &Board,
        neighbour: Option<&Spot>,
    ) -> Option<Spot> {
        if let Some(by) = board.shut_by(it, host, board.now) {
            match self.shut.iter_mut().rfind(|(known, _)| Arc::ptr_eq(known, by)) {
                Some((_, hosts)) => hosts.push(host),
                None => self.shut.push((by.clone(), vec![host])),
            }
            return None;
        }
        let until = board.steady_until(it, host);
        let is_steady = it.interval(board.now).end <= until;
        // Where there is no room before `until`, there is none for a longer job either.
        let Some((offer, tasks)) = board.useful_offer(it, host, board.now, Layer::PlannedJobs)
        else {
            self.unsure.extend((!is_steady).then_some(host));
            return None;
        };
        let (merit, tie) = board.preference(it, &offer, board.now);
        let shared = neighbour.filter(|it| *it.merit == merit).map(|it| it.merit.clone());
        Some(Spot {
            merit: shared.unwrap_or_else(|| Rc::new(merit)),
            tie,
            host,
            tasks,
            cores: offer.free.get(Slot::CORES),
            until: if is_steady { until } else { board.now },
        })
    }

    fn take_in(&mut self, mut fresh: Vec<Spot>) {
        fresh.sort_by(|a, b| a.key().cmp(&b.key()));
        let Some(last) = fresh.last() else { return };
        // Those behind the last newcomer move in one piece.
        let met = self.spots.partition_point(|spot| spot.key() < last.key());
        let mut merged = Vec::with_capacity(met + fresh.len());
        let mut known = self.spots.drain(..met);
        for spot in fresh {
            let better = known.as_slice().partition_point(|it| it.key() < spot.key());
            merged.extend(known.by_ref().take(better).chain([spot]));
        }
        drop(known);
        self.spots.splice(..0, merged);
    }

    /// As [`Board::place`] on all open hosts.
    fn place(&self, it: &Candidate, board: &Board) -> Option<Placement> {
        let (demand, now) = (&it.demand, board.now);
        if !board.pool_may_suffice(it, now, Layer::PlannedJobs) {
            return None;
        }
        let best = &self.spots.first()?.merit;
        let first_choices = self.spots.partition_point(|spot| spot.merit == *best);
        let bid =
            |(position, &Spot { host, tasks, cores, .. })| Bid { host, tasks, cores, position };
        let bids = self.spots.iter().enumerate().map(bid);
        if demand.fences.is_empty() {
            return board.place_on_first(it, bids);
        }
        let place = &|bids: &[Bid]| board.place_on_first(it, bids.iter().copied());
        let seating = Seating { demand, waited: board.waited(it, now), first_choices, place };
        seating.inside(&demand.fences, &bids.collect_vec())
    }
}

impl<'a> Pass<'a> {
    /// For a job that has started after a look at so many hosts.
    pub(super) fn consider_lineup(&mut self, entrant: &Entrant, it: &Candidate, looked_at: usize) {
        let (lineups, open) = (&mut self.lineups, self.open.len());
        if lineups.edits != self.board.edits {
            *lineups = Lineups { edits: self.board.edits, ..Lineups::default() };
        }
        if self.view.takes_shortcuts()
            && looked_at > (open / SPARSEST).max(1)
            && (lineups.by_form.len() + 1).saturating_mul(lineups.longest.max(open)) <= MOST_SPOTS
            && it.demand.takes_first_hosts()
            && !self.queue.form(entrant).is_confined
        {
            lineups.longest = lineups.longest.max(open);
            lineups.by_form.entry(entrant.form).or_default();
        }
    }

    pub(super) fn has_lineup(&self, entrant: &Entrant) -> bool {
        let lineups = &self.lineups;
        lineups.by_form.contains_key(&entrant.form)
            && lineups.edits == self.board.edits
            && entrant.walltime.0 > 0
    }

    /// A lineup that finds no place is given up, since the vacancies say no more quickly.
    pub(super) fn place_by_lineup(
        &mut self,
        entrant: &Entrant,
        it: &Candidate,
    ) -> Option<Placement> {
        let known = self.lineups.by_form.remove(&entrant.form)?;
        let mut lineup = known.unwrap_or_else(|| Lineup::new(self));
        lineup.renew(it, self);
        let placement = lineup.place(it, &self.board)?;
        self.lineups.by_form.insert(entrant.form, Some(lineup));
        Some(placement)
    }
}
