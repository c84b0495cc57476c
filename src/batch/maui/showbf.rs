//! What could start at once, and for how long.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::setres::{Features, in_words};
use super::{Asked, Question, check_partition};
use crate::model::{Bytes, Comparison, HostName, PartitionName, Seconds, Timestamp};
use crate::policy::ShownUnit;
use crate::sched::{Blocker, HostIndex, Opening, Pass, Seeker};
use crate::wire::{Code, Rejection};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FindWindows {
    pub seeker: Seeker,
    pub partition: Option<String>,
    pub features: Option<String>,
    /// Only nodes whose memory compares so.
    pub node_memory: Option<(Comparison, Bytes)>,
    /// Only windows of at least this length and this many nodes, and of the seeker's cores.
    pub duration: Seconds,
    pub nodes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Windows {
    pub now: Timestamp,
    pub shown_unit: ShownUnit,
    /// From the most cores to the longest time.
    pub windows: Vec<Window>,
    pub partitions: Vec<PartitionWindows>,
    pub nodes: Vec<NodeWindows>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PartitionWindows {
    pub name: PartitionName,
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub cores: u64,
    pub nodes: u64,
    /// `None` for ever.
    pub duration: Option<Seconds>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeWindows {
    pub name: HostName,
    pub partition: PartitionName,
    pub openings: Vec<Opening>,
    /// Why it has none.
    pub closed: Option<Closed>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closed {
    Down,
    Offline,
    Busy,
    Features,
    Memory,
    /// By a node limit, an access policy or the load.
    Policy,
    Reserved(Blocker),
}

impl Question for FindWindows {
    type Answer = Windows;

    fn answer(self, &Asked { view, now, .. }: &Asked) -> Result<Windows, Rejection> {
        let partition = check_partition(self.partition.as_deref(), view)?;
        let features = Features::read(self.features.as_deref())
            .map_err(|problem| Code::BAD_VALUE.because(in_words(&problem)))?;
        let pass = Pass::run(view, now);
        let hosts = view.inventory.hosts().filter(|(host, _)| view.host_is_in(*host, partition));
        let nodes = hosts.map(|(host, _)| self.on_node(&pass, host, &features));
        let nodes: Vec<_> = nodes.collect();
        let names = view.inventory.partitions.iter();
        let partitions = names.filter(|it| partition.is_none_or(|only| only == *it)).map(|name| {
            let windows = self.windows(nodes.iter().filter(|node| node.partition == *name));
            PartitionWindows { name: name.clone(), windows }
        });
        let partitions = partitions.collect();
        let shown_unit = view.policy.operation.shown_unit;
        Ok(Windows { now, shown_unit, windows: self.windows(nodes.iter()), partitions, nodes })
    }
}

fn length(duration: Option<Seconds>) -> Seconds {
    duration.unwrap_or(Seconds(u64::MAX))
}

impl FindWindows {
    fn on_node(&self, pass: &Pass, host: HostIndex, features: &Features) -> NodeWindows {
        let node = &pass.view.cluster.nodes[host.0];
        let known = pass.view.inventory.host(host);
        let memory = node.memory.or(pass.view.policy.node(node.name()).memory);
        let has_memory = |(comparison, size): (Comparison, Bytes)| {
            memory.is_some_and(|memory| comparison.holds(memory.mb(), size.mb()))
        };
        let mut openings = Vec::new();
        let closed = if !node.is_usable() {
            Some(if node.offline { Closed::Offline } else { Closed::Down })
        } else if !features.are_among(&known.features) {
            Some(Closed::Features)
        } else if !self.node_memory.is_none_or(has_memory) {
            Some(Closed::Memory)
        } else if pass.rules_close(host, &self.seeker) {
            Some(Closed::Policy)
        } else {
            openings = pass.openings_on(host, &self.seeker);
            let blocker = || pass.blocker_on(host, &self.seeker);
            openings.is_empty().then(|| blocker().map_or(Closed::Busy, Closed::Reserved))
        };
        NodeWindows {
            name: node.name().clone(),
            partition: known.partition.clone(),
            openings,
            closed,
        }
    }

    fn windows<'a>(&self, nodes: impl Iterator<Item = &'a NodeWindows>) -> Vec<Window> {
        // What a job gains by being no longer than each duration.
        let mut gains: BTreeMap<Seconds, Window> = BTreeMap::new();
        for node in nodes {
            let mut before = 0;
            for &Opening { cores, duration, .. } in node.openings.iter().rev() {
                let none = Window { cores: 0, nodes: 0, duration };
                let gain = gains.entry(length(duration)).or_insert(none);
                gain.cores += cores - before;
                gain.nodes += u64::from(before == 0);
                before = cores;
            }
        }
        let totals = gains.into_values().rev().scan((0, 0), |(cores, nodes), gain| {
            (*cores, *nodes) = (*cores + gain.cores, *nodes + gain.nodes);
            Some(Window { cores: *cores, nodes: *nodes, ..gain })
        });
        let suffices = |it: &Window| {
            length(it.duration) >= self.duration
                && it.nodes >= self.nodes
                && it.cores >= self.seeker.cores
        };
        let mut windows: Vec<_> = totals.filter(suffices).collect();
        windows.reverse();
        windows
    }
}
