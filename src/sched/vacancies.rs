//! Sparing a pass its vain tries to start a job.
//!
//! For each form of job, the [`Vacancies`] list the hosts that have room for it now, and until
//! when. So a look at a job's walltime tells whether it is worth a try, and on which hosts. A
//! list is dropped when a host may have more, so an outdated one can cost a try but never a start.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::board::{Board, Candidate};
use super::entrant::Entrant;
use super::groups::Tally;
use super::room::Room;
use super::{HostIndex, Level, Pass, Reservation};
use crate::model::{Acl, Interval, ReservationRules, Seconds, Timestamp};

/// The room for a job that starts now and ends by each moment, the earliest first.
type Stairs = SmallVec<[(Timestamp, Room); 1]>;

/// The position of a reservation's rules in [`Vacancies::clubs`].
type Club = usize;

struct OpenHost {
    host: HostIndex,
    /// For a job whose credentials none of its reservations names.
    for_strangers: Stairs,
    for_members: Stairs,
}

struct Vacancy {
    until: Timestamp,
    host: HostIndex,
    tasks: u64,
    /// On this host and those before it in the list.
    total: u64,
}

/// The vacancies for one form, the longest first.
struct Listing<'a> {
    example: Candidate<'a>,
    /// How many bookings had been taken in when it was made.
    made_after: usize,
    public: Vec<Vacancy>,
    of_clubs: HashMap<Club, Vec<Vacancy>>,
    /// The walltime from which the vacancies lie too far apart, for the members of these clubs who
    /// have given up this many network levels.
    too_long: HashMap<(SmallVec<[Club; 2]>, usize), Seconds>,
}

pub struct Vacancies<'a> {
    /// By host.
    open: Vec<OpenHost>,
    /// Each with its positions in `open`.
    clubs: Vec<(Arc<ReservationRules>, Vec<usize>)>,
    /// By party.
    memberships: Vec<Option<Rc<[Club]>>>,
    listings: HashMap<u32, Option<Listing<'a>>>,
    bookings: usize,
    reliefs: u32,
}

impl Board<'_> {
    fn stairs(&self, host: HostIndex, may_admit: fn(&Acl, Seconds) -> bool) -> Stairs {
        let (timeline, mut stairs) = (&self.hosts[host.0], Stairs::new());
        let mut from = self.now;
        for end in timeline.horizons(self.now) {
            let interval = Interval { start: self.now, end: end.min(self.now + Seconds::INFINITY) };
            let keeps_out =
                |it: &Reservation| !may_admit(&it.rules.acl, it.interval.overlap(interval));
            let room = timeline.room_at(&self.view.inventory.policy.gpus, from, keeps_out);
            let room = stairs.last().map_or(room, |(_, before)| before.through(&room));
            if !room.has_cores() {
                break;
            }
            stairs.push((end, room));
            from = end;
        }
        stairs
    }

    fn open_host(&self, host: HostIndex) -> OpenHost {
        let takes_jobs = self.gauges(host).is_none_or(|it| self.view.overload(host, it).is_none());
        let is_reserved = !self.hosts[host.0].reservations.is_empty();
        let stairs =
            |wanted: bool, acl| if wanted { self.stairs(host, acl) } else { Stairs::new() };
        OpenHost {
            host,
            for_strangers: stairs(takes_jobs, Acl::may_admit_strangers),
            for_members: stairs(takes_jobs && is_reserved, Acl::may_admit),
        }
    }
}

fn list<'s>(it: &Candidate, hosts: impl Iterator<Item = (HostIndex, &'s Stairs)>) -> Vec<Vacancy> {
    let mut list = Vec::new();
    for (host, stairs) in hosts {
        let has_room = stairs.first().is_some_and(|(_, room)| it.need.can_start_in(room));
        if has_room && it.demand.could_use(host) {
            let mut for_longer = 0;
            for (until, room) in stairs.iter().rev() {
                let tasks = it.need.tasks_in(room);
                if tasks > for_longer {
                    list.push(Vacancy { until: *until, host, tasks, total: tasks - for_longer });
                    for_longer = tasks;
                }
            }
        }
    }
    list.sort_unstable_by_key(|vacancy| Reverse(vacancy.until));
    let mut total = 0_u64;
    for vacancy in &mut list {
        total = total.saturating_add(vacancy.total);
        vacancy.total = total;
    }
    list
}

fn lasting(list: &[Vacancy], end: Timestamp) -> &[Vacancy] {
    &list[..list.partition_point(|vacancy| vacancy.until >= end)]
}

impl<'a> Vacancies<'a> {
    pub fn new(pass: &Pass<'a>) -> Self {
        let open = pass.open.iter().map(|host| pass.board.open_host(*host)).collect_vec();
        let mut clubs = HashMap::<_, (_, Vec<_>)>::default();
        for (at, it) in open.iter().enumerate().filter(|(_, it)| !it.for_members.is_empty()) {
            for (reservation, _) in &pass.board.hosts[it.host.0].reservations {
                let rules = &reservation.rules;
                let club = clubs.entry(Arc::as_ptr(rules)).or_insert((rules.clone(), Vec::new()));
                if club.1.last() != Some(&at) {
                    club.1.push(at);
                }
            }
        }
        Self {
            open,
            clubs: clubs.into_values().collect(),
            memberships: vec![None; pass.queue.parties.len()],
            listings: HashMap::default(),
            bookings: pass.board.booked.len(),
            reliefs: pass.board.reliefs,
        }
    }

    /// All hosts on which the job may fit now, unless they are sure not to be enough or a limit
    /// of `level` bars it.
    pub fn hosts_for(
        &mut self,
        entrant: &Entrant<'a>,
        level: Level,
        pass: &Pass<'a>,
    ) -> Option<Vec<HostIndex>> {
        self.take_in_bookings(&pass.board);
        let Self { open, clubs, memberships, listings, bookings, .. } = self;
        let listing = listings.entry(entrant.form).or_insert_with(|| {
            let example = pass.candidate(entrant.job)?;
            let public = list(&example, open.iter().map(|it| (it.host, &it.for_strangers)));
            let (of_clubs, too_long) = <_>::default();
            Some(Listing { example, made_after: *bookings, public, of_clubs, too_long })
        });
        let Listing { example, public, of_clubs, too_long, .. } = listing.as_mut()?;
        let own_clubs = memberships[entrant.party as usize].get_or_insert_with(|| {
            let credentials = &pass.queue.party(entrant).limits.credentials;
            clubs.iter().positions(|(rules, _)| rules.acl.names(credentials)).collect()
        });

        let end = pass.now + entrant.walltime;
        let total = |list| lasting(list, end).last().map_or(0, |vacancy| vacancy.total);
        let (mut tasks, mut useful) = (total(public), SmallVec::<[Club; 2]>::new());
        for &club in own_clubs.iter() {
            let hosts = clubs[club].1.iter().map(|at| (open[*at].host, &open[*at].for_members));
            let list = of_clubs.entry(club).or_insert_with(|| list(example, hosts));
            if let Some(last) = lasting(list, end).last() {
                tasks = tasks.saturating_add(last.total);
                useful.push(club);
            }
        }
        if tasks < example.demand.request.tasks() || !pass.is_within_limits(entrant, level) {
            return None;
        }

        let key = (useful, pass.levels_given_up(entrant));
        if too_long.get(&key).is_some_and(|walltime| entrant.walltime >= *walltime) {
            return None;
        }
        let mut tally = Tally::new(&example.demand);
        let lists = key.0.iter().map(|club| &of_clubs[club]).chain([&*public]);
        lists.flat_map(|list| lasting(list, end)).for_each(|it| tally.raise(it.host, it.tasks));
        if !tally.may_suffice(|| pass.now.since(entrant.waiting_since)) {
            too_long.insert(key, entrant.walltime);
            return None;
        }
        Some(tally.hosts())
    }

    /// For a job that was tried in vain.
    pub fn doubt(&mut self, entrant: &Entrant) {
        let listing = self.listings.get(&entrant.form).and_then(Option::as_ref);
        if listing.is_some_and(|it| it.made_after < self.bookings) {
            self.listings.remove(&entrant.form);
        }
    }

    fn take_in_bookings(&mut self, board: &Board) {
        for host in &board.booked[self.bookings..] {
            if let Ok(at) = self.open.binary_search_by_key(host, |it| it.host) {
                self.open[at] = board.open_host(*host);
            }
        }
        self.bookings = board.booked.len();
        if std::mem::replace(&mut self.reliefs, board.reliefs) != board.reliefs {
            self.listings.clear();
        }
    }
}
