//! The levels of the network as [`Division`]s of the hosts, and how long a job holds out for them.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::{SmolStr, format_smolstr};

use super::entrant::Entrant;
use super::groups::{Choice, Division, Rule};
use super::{HostIndex, Inventory, Pass, View};
use crate::model::{Feature, Job, Request, Seconds, Timestamp};
use crate::policy::{Boundary, TopologyLevel};

/// The levels that confine anybody, those of the smallest groups first.
#[derive(Debug, Default)]
pub struct Topology {
    levels: Vec<Arc<Division>>,
    /// The lengths of the waits that end.
    waits: Vec<Seconds>,
}

/// The hosts of one level.
pub struct Groups {
    /// By feature.
    pub named: Vec<(SmolStr, Vec<HostIndex>)>,
    pub outside: Vec<HostIndex>,
}

impl Topology {
    pub(super) fn of(inventory: &Inventory) -> Self {
        let configured = || inventory.policy.topology.iter();
        let levels = configured().filter_map(|level| inventory.division(level));
        let largest = |level: &Arc<Division>| level.members.iter().map(Vec::len).max();
        let waits = configured().filter_map(|level| level.boundary.wait);
        Self {
            levels: levels.sorted_by_cached_key(largest).collect(),
            waits: waits.filter(|wait| wait.0 > 0).collect(),
        }
    }

    /// The levels that a job gives up in time, and those that it never does.
    pub(super) fn levels_for(&self, request: &Request) -> [impl Iterator<Item = Arc<Division>>; 2] {
        let levels = if request.may_span_hosts() { &self.levels[..] } else { &[] };
        [false, true].map(|hard| levels.iter().filter(move |it| it.is_hard() == hard).cloned())
    }
}

impl Division {
    /// The group whose `amounts` first add up to `needed`.
    fn first_to_reach(
        &self,
        mut amounts: impl Iterator<Item = (HostIndex, u64)>,
        needed: u64,
    ) -> Option<usize> {
        let mut sums = vec![0_u64; self.names.len()];
        amounts.find_map(|(host, amount)| {
            self.groups_of(host).iter().copied().find(|group| {
                sums[*group] = sums[*group].saturating_add(amount);
                sums[*group] >= needed
            })
        })
    }
}

impl Inventory {
    pub fn groups(&self, level: &TopologyLevel) -> Groups {
        let pairs =
            self.hosts().flat_map(|(at, host)| host.features.iter().map(move |it| (it, at)));
        let mut members = pairs.into_group_map();
        let named = (level.features.iter())
            .map(|it| (it.as_str().into(), members.remove(it).unwrap_or_default()));
        let outside = (self.hosts())
            .filter(|(_, host)| !host.features.iter().any(|it| level.features.contains(it)));
        Groups { named: named.collect(), outside: outside.map(|(at, _)| at).collect() }
    }

    /// A host outside the groups is a group to itself, so it runs the jobs that need no other.
    fn division(&self, level: &TopologyLevel) -> Option<Arc<Division>> {
        let Groups { named, outside } = self.groups(level);
        named.iter().find(|(_, members)| !members.is_empty())?;
        let alone = |at| (format_smolstr!("{} (no group)", self.host(at).name), vec![at]);
        let groups = named.into_iter().chain(outside.into_iter().map(alone));
        let rule = Rule::Topology(level.boundary.clone());
        Division::new(Some(rule), Choice::Snuggest, self.hosts().count(), groups).if_it_divides()
    }

    /// A job's own list of features binds it as the strictest level that has one of them does. A
    /// list that no node matches is a slip, and binds so that admission reports it.
    pub(super) fn boundary_narrowed_by(&self, listed: &[SmolStr]) -> Option<Boundary> {
        let levels = || self.policy.topology.iter();
        let lists = |features: &[Feature]| {
            features.iter().any(|feature| listed.iter().any(|it| it == feature.as_str()))
        };
        let named = levels().filter(|level| lists(&level.features)).map(|level| &level.boundary);
        named.max_by_key(|it| it.wait.unwrap_or(Seconds::INFINITY)).cloned().or_else(|| {
            let first = levels().next().filter(|_| !listed.is_empty())?;
            let is_slip = !self.hosts().any(|(_, host)| lists(&host.features));
            is_slip.then(|| Boundary { wait: None, ..first.boundary.clone() })
        })
    }

    /// The sets of hosts that no hard boundary runs through. A job gets hosts of only one.
    pub fn islands(&self) -> Vec<Vec<HostIndex>> {
        let hard = self.divisions.topology.levels.iter().filter(|level| level.is_hard());
        hard.fold(vec![self.hosts().map(|(at, _)| at).collect()], |islands, level| {
            let split = |hosts: Vec<HostIndex>| {
                let groups = |at| level.groups_of(at).iter().map(move |group| (*group, at));
                hosts.into_iter().flat_map(groups).into_group_map().into_values()
            };
            islands.into_iter().flat_map(split).collect()
        })
    }

    /// For a reservation: moves to the front the first group to have room for all of its tasks.
    pub fn gather(&self, hosts: &mut [HostIndex], tasks: u64, room: impl Fn(HostIndex) -> u64) {
        let found = self.divisions.topology.levels.iter().find_map(|level| {
            Some((level, level.first_to_reach(hosts.iter().map(|it| (*it, room(*it))), tasks)?))
        });
        if let Some((level, group)) = found {
            hosts.sort_by_key(|host| !level.groups_of(*host).contains(&group));
        }
    }
}

impl View {
    /// From when a job's wait for a group counts: like its queue time, anew after each block.
    pub(super) fn waiting_since(&self, job: &Job, now: Timestamp) -> Timestamp {
        self.memory.marks.of(job.id).waiting_since(job.eligible_since, now)
    }

    /// The moments at which the job gives up a level.
    pub(super) fn ends_of_patience(
        &self,
        job: &Job,
        now: Timestamp,
    ) -> impl Iterator<Item = Timestamp> {
        let waits = self.inventory.divisions.topology.waits.iter();
        let waits = waits.filter(|_| minds_the_network(&job.request));
        waits.map(move |wait| self.waiting_since(job, now) + *wait)
    }
}

pub(super) fn minds_the_network(request: &Request) -> bool {
    request.may_span_hosts() || request.options.node_sets.is_some()
}

impl Pass<'_> {
    /// As [`View::ends_of_patience`].
    fn ends_of_patience(&self, entrant: &Entrant) -> impl Iterator<Item = Timestamp> {
        let waits = self.view.inventory.divisions.topology.waits.iter();
        let waits = waits.filter(|_| self.queue.form(entrant).minds_the_network);
        waits.map(|wait| entrant.waiting_since + *wait)
    }

    pub(super) fn levels_given_up(&self, entrant: &Entrant) -> usize {
        self.ends_of_patience(entrant).filter(|end| *end <= self.now).count()
    }

    /// When a waiting job next gives up a level.
    pub(super) fn next_end_of_patience(&self) -> Option<Timestamp> {
        self.view.inventory.divisions.topology.waits.first()?;
        let ends = self.queue.entrants.iter().flat_map(|entrant| self.ends_of_patience(entrant));
        ends.filter(|end| *end > self.now).min()
    }
}
