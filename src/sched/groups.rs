//! Groups of hosts that a job must stay inside: partitions, node sets, network levels and kinds
//! of mom.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::amounts::{Amounts, Slot};
use super::demand::Demand;
use super::matcher::{Placement, place};
use super::offer::Offer;
use super::{HostIndex, Shortage};
use crate::model::{ConfigLine, Seconds};
use crate::policy::Boundary;

/// One way to divide the hosts. Groups may overlap, and a host may be in none.
#[derive(Debug)]
pub struct Division {
    /// Why a job must stay inside a group; `None` where it only prefers to.
    pub rule: Option<Rule>,
    pub choice: Choice,
    pub names: Vec<SmolStr>,
    pub members: Vec<Vec<HostIndex>>,
    groups_of_host: Vec<SmallVec<[usize; 2]>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Partition,
    NodeSet(ConfigLine),
    KindOfMom,
    SingleNode(ConfigLine),
    Topology(Boundary),
    /// The job's own node sets, which name groups of this level.
    Narrowed(Boundary),
}

/// Which of the groups that have room is tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Listed,
    FewestFreeCores,
    MostFreeCores,
    OfBestHost,
    /// That with the least room to spare, if the job loses no better host by it; else `OfBestHost`.
    Snuggest,
}

/// A division as it applies to one job.
pub struct Fence {
    pub division: Arc<Division>,
    /// The group to try before all others.
    home: Option<usize>,
    /// Whether some group would hold the job when empty.
    is_attainable: OnceCell<bool>,
}

/// All that the choice of a group needs to know of an offer.
#[derive(Clone, Copy)]
pub struct Bid {
    pub host: HostIndex,
    pub tasks: u64,
    pub cores: u64,
    /// In the order of preference.
    pub position: usize,
}

/// A job that is choosing its groups.
pub struct Seating<'s> {
    pub demand: &'s Demand<'s>,
    pub waited: Seconds,
    /// For so many of the first bids no other host is better, but for the order of the nodes file.
    pub first_choices: usize,
    /// Places the job on the bids that are left inside all fences.
    pub place: &'s dyn Fn(&[Bid]) -> Option<Placement>,
}

#[derive(Clone, Copy, Default)]
struct Room {
    tasks: u64,
    tasks_on_first_choices: u64,
    cores: u64,
    best_offer: Option<usize>,
}

impl Rule {
    /// How long it holds a job; `None` for ever.
    fn wait(&self) -> Option<Seconds> {
        match self {
            Self::Topology(boundary) | Self::Narrowed(boundary) => boundary.wait,
            _ => None,
        }
    }

    /// What follows a shortage that was counted inside `group`.
    pub fn describe(&self, group: Option<&str>) -> String {
        let within = |what| group.map(|name| format!(" {what} {name}")).unwrap_or_default();
        match self {
            Self::Partition => format!("{}, and a job stays in one", within("in partition")),
            Self::NodeSet(line) if group.is_none() => {
                format!(" in any node set (NODESETDELAY at {line})")
            }
            Self::NodeSet(line) => format!(
                "{}, and a job stays in one (NODESETDELAY at {line})",
                within("in node set")
            ),
            Self::KindOfMom => {
                format!("{} moms, and different kinds cannot share a job", within("with"))
            }
            Self::SingleNode(line) => format!(
                "{}, and a job stays on one node (ENABLEMULTINODEJOBS at {line})",
                within("on")
            ),
            Self::Topology(it @ Boundary { wait: None, .. }) => {
                format!("{}, and a job stays in one group ({it})", within("in"))
            }
            Self::Topology(it @ Boundary { wait: Some(wait), .. }) => {
                format!("{}, and a job waits up to {wait} for one group ({it})", within("in"))
            }
            Self::Narrowed(it) if group.is_none() => {
                format!(" in the groups of its NODESET ({it})")
            }
            Self::Narrowed(it) => format!("{}, which its NODESET names ({it})", within("in")),
        }
    }
}

impl Division {
    pub fn new(
        rule: Option<Rule>,
        choice: Choice,
        hosts: usize,
        groups: impl IntoIterator<Item = (SmolStr, Vec<HostIndex>)>,
    ) -> Self {
        let mut groups_of_host = vec![SmallVec::new(); hosts];
        let (names, members): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        for (group, hosts) in members.iter().enumerate() {
            hosts.iter().for_each(|host| groups_of_host[host.0].push(group));
        }
        Self { rule, choice, names, members, groups_of_host }
    }

    /// Whether a job never leaves its groups, however long it waits.
    pub fn is_hard(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.wait().is_none())
    }

    /// `None` for a division that confines nobody, since one group has every host.
    pub fn if_it_divides(self) -> Option<Arc<Self>> {
        let first = self.groups_of_host.first()?;
        let whole = first.len() == 1 && self.groups_of_host.iter().all(|groups| groups == first);
        (!whole).then(|| Arc::new(self))
    }

    pub fn groups_of(&self, host: HostIndex) -> &[usize] {
        &self.groups_of_host[host.0]
    }

    fn rooms(&self, bids: &[Bid], first_choices: usize) -> Vec<Room> {
        let mut rooms = vec![Room::default(); self.names.len()];
        for (at, bid) in bids.iter().enumerate() {
            for group in self.groups_of(bid.host) {
                let room = &mut rooms[*group];
                room.tasks = room.tasks.saturating_add(bid.tasks);
                let preferred = if bid.position < first_choices { bid.tasks } else { 0 };
                room.tasks_on_first_choices = room.tasks_on_first_choices.saturating_add(preferred);
                room.cores += bid.cores;
                room.best_offer.get_or_insert(at);
            }
        }
        rooms
    }

    fn inside(&self, group: usize, bids: &[Bid]) -> Vec<Bid> {
        bids.iter().filter(|bid| self.groups_of(bid.host).contains(&group)).copied().collect()
    }

    /// Group by group, the roomiest first, so that a job that fits none spans few of them.
    fn gathered(&self, bids: &[Bid], rooms: &[Room]) -> Vec<Bid> {
        let rank = |bid: &&Bid| {
            let groups = self.groups_of(bid.host).iter();
            groups.map(|at| (Reverse(rooms[*at].tasks), rooms[*at].best_offer)).min()
        };
        bids.iter().sorted_by_cached_key(rank).copied().collect()
    }
}

impl Fence {
    pub fn new(division: Arc<Division>, home: Option<usize>) -> Self {
        Self { division, home, is_attainable: OnceCell::new() }
    }

    /// Whether a job that has waited this long must still stay inside a group. Nobody waits for
    /// a group that would be too small even when empty.
    fn binds(&self, inner: &[Self], demand: &Demand, waited: Seconds) -> bool {
        let would_hold = |members: &Vec<HostIndex>| {
            let allowed = members.iter().copied().filter(|host| demand.allows(*host));
            let offers = allowed.map(|host| demand.offer_when_empty(host)).collect_vec();
            let pool = &demand.inventory.floating;
            place_inside(inner, demand, &offers, pool, Seconds::INFINITY).is_some()
        };
        let is_large = |members: &&Vec<_>| members.len() as u64 >= demand.request.hosts();
        let find_out = || self.division.members.iter().filter(is_large).any(would_hold);
        let is_attainable = || *self.is_attainable.get_or_init(find_out);
        let rule = self.division.rule.as_ref();
        rule.is_some_and(|rule| rule.wait().is_none_or(|wait| waited < wait && is_attainable()))
    }

    /// The groups that may hold the job, the best first.
    fn candidates(&self, demand: &Demand, rooms: &[Room]) -> impl Iterator<Item = usize> + use<> {
        let needed = demand.request.tasks();
        rooms.iter().positions(|room| room.tasks >= needed).sorted_by_key(|group| {
            let room = rooms[*group];
            let rank = match self.division.choice {
                Choice::Listed => 0,
                Choice::FewestFreeCores => room.cores,
                Choice::MostFreeCores => u64::MAX - room.cores,
                Choice::Snuggest if room.tasks_on_first_choices >= needed => room.tasks,
                Choice::Snuggest | Choice::OfBestHost => u64::MAX,
            };
            let by_host = matches!(self.division.choice, Choice::Snuggest | Choice::OfBestHost);
            (Some(*group) != self.home, rank, room.best_offer.filter(|_| by_host))
        })
    }
}

impl Seating<'_> {
    /// Inside one group of each fence. `bids` come in order of preference.
    pub fn inside(&self, fences: &[Fence], bids: &[Bid]) -> Option<Placement> {
        let Some((fence @ Fence { division, .. }, inner)) = fences.split_first() else {
            return (self.place)(bids);
        };
        let rooms = division.rooms(bids, self.first_choices);
        let in_group = |group| self.inside(inner, &division.inside(group, bids));
        fence.candidates(self.demand, &rooms).find_map(in_group).or_else(|| match division.rule {
            _ if fence.binds(inner, self.demand, self.waited) => None,
            Some(Rule::Topology(_)) => self.inside(inner, &division.gathered(bids, &rooms)),
            _ => self.inside(inner, bids),
        })
    }
}

fn bids(demand: &Demand, offers: &[Offer]) -> Vec<Bid> {
    let bid = |(position, offer): (_, &Offer)| {
        let (tasks, cores) = (demand.most_tasks_within(offer), offer.free.get(Slot::CORES));
        Bid { host: offer.host, tasks, cores, position }
    };
    offers.iter().enumerate().map(bid).collect()
}

fn offers_behind(bids: &[Bid], offers: &[Offer]) -> Vec<Offer> {
    bids.iter().map(|bid| offers[bid.position].clone()).collect()
}

/// As [`place`], inside one group of each fence, for a job that has `waited` this long.
pub fn place_inside(
    fences: &[Fence],
    demand: &Demand,
    offers: &[Offer],
    pool: &Amounts,
    waited: Seconds,
) -> Option<Placement> {
    place_preferring(fences, demand, (offers, offers.len()), pool, waited)
}

/// The same, where only so many of the offers are [first choices](Seating::first_choices).
pub fn place_preferring(
    fences: &[Fence],
    demand: &Demand,
    (offers, first_choices): (&[Offer], usize),
    pool: &Amounts,
    waited: Seconds,
) -> Option<Placement> {
    if fences.is_empty() {
        return place(demand, offers, pool);
    }
    let place = &|bids: &[Bid]| place(demand, &offers_behind(bids, offers), pool);
    Seating { demand, waited, first_choices, place }.inside(fences, &bids(demand, offers))
}

/// Why [`place_inside`] failed, with the figures of the group that comes closest.
pub fn shortage_inside(
    fences: &[Fence],
    demand: &Demand,
    offers: &[Offer],
    pool: &Amounts,
    waited: Seconds,
) -> Shortage {
    let fenced = fences.split_first().filter(|_| place(demand, offers, pool).is_some());
    let Some((fence @ Fence { division, .. }, inner)) = fenced else {
        return Shortage::find(demand, offers, pool);
    };
    let is_cause = fence.binds(inner, demand, waited)
        && place_inside(inner, demand, offers, pool, waited).is_some();
    let Some(rule) = division.rule.clone().filter(|_| is_cause) else {
        return shortage_inside(inner, demand, offers, pool, waited);
    };
    let bids = bids(demand, offers);
    let rooms = division.rooms(&bids, bids.len());
    let offered = (0..rooms.len()).filter(|group| rooms[*group].best_offer.is_some());
    let best = offered.min_by_key(|group| Reverse(rooms[*group].tasks));
    let inside = best.map(|group| division.inside(group, &bids)).unwrap_or_default();
    let inside = offers_behind(&inside, offers);
    Shortage::InGroup {
        rule: Box::new(rule),
        group: best.map(|group| division.names[group].clone()),
        shortage: Box::new(shortage_inside(inner, demand, &inside, pool, waited)),
    }
}

/// A running count of the tasks that the hosts have room for, in all and in each group.
pub struct Tally<'a> {
    needed: u128,
    of_host: HashMap<HostIndex, u64>,
    total: u128,
    /// Each with the sums of its groups, and how many of these are enough.
    divisions: Vec<(&'a Division, Vec<u128>, usize)>,
}

impl<'a> Tally<'a> {
    pub fn new(demand: &'a Demand) -> Self {
        let binding = demand.fences.iter().enumerate().filter_map(|(at, fence)| {
            fence.binds(&demand.fences[at + 1..], demand, Seconds(0)).then_some(&*fence.division)
        });
        Self {
            needed: demand.request.tasks().max(1).into(),
            of_host: HashMap::default(),
            total: 0,
            divisions: binding.map(|it| (it, vec![0; it.names.len()], 0)).collect(),
        }
    }

    pub fn set(&mut self, host: HostIndex, tasks: u64) {
        let before = self.of_host.insert(host, tasks).unwrap_or(0);
        let update = |sum: u128| sum + u128::from(tasks) - u128::from(before);
        self.total = update(self.total);
        for (division, sums, enough) in &mut self.divisions {
            for group in division.groups_of(host) {
                *enough -= usize::from(sums[*group] >= self.needed);
                sums[*group] = update(sums[*group]);
                *enough += usize::from(sums[*group] >= self.needed);
            }
        }
    }

    /// As [`Tally::set`], unless that would lower the count.
    pub fn raise(&mut self, host: HostIndex, tasks: u64) {
        self.set(host, self.of_host.get(&host).map_or(tasks, |before| tasks.max(*before)));
    }

    /// Those that may have room.
    pub fn hosts(&self) -> Vec<HostIndex> {
        let roomy = self.of_host.iter().filter(|(_, tasks)| **tasks > 0);
        roomy.map(|(host, _)| *host).sorted_unstable().collect()
    }

    /// False only where no placement can exist.
    pub fn may_suffice(&self, waited: impl Fn() -> Seconds) -> bool {
        let has_room = |(division, _, enough): &(&Division, _, usize)| {
            let wait = division.rule.as_ref().and_then(Rule::wait);
            *enough > 0 || wait.is_some_and(|wait| waited() >= wait)
        };
        self.total >= self.needed && self.divisions.iter().all(has_room)
    }
}
