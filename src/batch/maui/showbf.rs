//! What could start at once, and for how long.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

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
    /// From the most GPUs to the longest time. `None` where no node has any.
    pub gpu_windows: Option<Vec<GpuWindow>>,
    pub partitions: Vec<PartitionWindows>,
    pub groups: Vec<GroupWindows>,
    pub nodes: Vec<NodeWindows>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PartitionWindows {
    pub name: PartitionName,
    pub windows: Vec<Window>,
}

/// One group of a `TOPOLOGYCFG` level.
#[derive(Debug, Serialize, Deserialize)]
pub struct GroupWindows {
    pub level: SmolStr,
    pub name: SmolStr,
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub cores: u64,
    pub nodes: u64,
    /// `None` for ever.
    pub duration: Option<Seconds>,
}

/// GPUs on nodes that have a core to go with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuWindow {
    pub gpus: u64,
    /// `None` for ever.
    pub duration: Option<Seconds>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeWindows {
    pub name: HostName,
    pub partition: PartitionName,
    pub openings: Vec<Opening>,
    pub gpu_windows: Vec<GpuWindow>,
    /// Why it has no openings.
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
        let nodes = hosts.map(|(host, _)| (host, self.on_node(&pass, host, &features)));
        let nodes: BTreeMap<_, _> = nodes.collect();
        let islands = view.inventory.islands();
        let among = |is_chosen: &dyn Fn(HostIndex, &NodeWindows) -> bool| {
            let on_island = |hosts: &Vec<HostIndex>| {
                let here = hosts.iter().filter_map(|host| nodes.get_key_value(host));
                self.windows(here.filter(|(at, it)| is_chosen(**at, it)).map(|(_, it)| it))
            };
            best_of(islands.iter().flat_map(on_island))
        };
        let names = view.inventory.partitions.iter();
        let partitions = names.filter(|it| partition.is_none_or(|only| only == *it)).map(|name| {
            let windows = among(&|_, node| node.partition == *name);
            PartitionWindows { name: name.clone(), windows }
        });
        let partitions = partitions.collect();
        let groups = view.policy.placement.topology.iter().flat_map(|level| {
            view.inventory.groups(level).named.into_iter().map(|(name, hosts)| GroupWindows {
                level: level.boundary.level.clone(),
                name,
                windows: among(&|host, _| hosts.binary_search(&host).is_ok()),
            })
        });
        let (windows, groups) = (among(&|_, _| true), groups.collect());
        let has_gpus = nodes.keys().any(|host| view.inventory.gpus(*host) > 0);
        let gpu_windows = has_gpus.then(|| self.gpu_windows(nodes.values()));
        let (shown_unit, nodes) = (view.policy.operation.shown_unit, nodes.into_values().collect());
        Ok(Windows { now, shown_unit, windows, gpu_windows, partitions, groups, nodes })
    }
}

/// The windows that no other beats in both size and length, from the most cores on.
fn best_of(windows: impl Iterator<Item = Window>) -> Vec<Window> {
    let sorted = windows.sorted_by_key(|it| Reverse((it.cores, length(it.duration), it.nodes)));
    let keep_longer =
        |best: Window, next: Window| match length(next.duration) > length(best.duration) {
            true => Err((best, next)),
            false => Ok(best),
        };
    sorted.coalesce(keep_longer).collect()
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
        let (mut openings, mut gpu_windows) = (Vec::new(), Vec::new());
        let closed = if !node.is_usable() {
            Some(if node.offline { Closed::Offline } else { Closed::Down })
        } else if !features.are_among(&known.features) {
            Some(Closed::Features)
        } else if !self.node_memory.is_none_or(has_memory) {
            Some(Closed::Memory)
        } else if pass.rules_close(host, &self.seeker) {
            Some(Closed::Policy)
        } else {
            openings = pass.openings_on(host, &self.seeker, |it| it.cores);
            let with_gpus = pass.openings_on(host, &self.seeker, |it| it.gpus).into_iter();
            gpu_windows
                .extend(with_gpus.map(|it| GpuWindow { gpus: it.gpus, duration: it.duration }));
            let blocker = || pass.blocker_on(host, &self.seeker);
            openings.is_empty().then(|| blocker().map_or(Closed::Busy, Closed::Reserved))
        };
        NodeWindows {
            name: node.name().clone(),
            partition: known.partition.clone(),
            openings,
            gpu_windows,
            closed,
        }
    }

    fn gpu_windows<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeWindows> + Clone,
    ) -> Vec<GpuWindow> {
        let durations = nodes.clone().flat_map(|node| &node.gpu_windows).map(|it| it.duration);
        let durations = durations.unique().filter(|it| length(*it) >= self.duration);
        let window = |duration| {
            let lasts = |it: &&GpuWindow| length(it.duration) >= length(duration);
            let best = nodes.clone().filter_map(|node| node.gpu_windows.iter().find(lasts));
            GpuWindow { gpus: best.map(|it| it.gpus).sum(), duration }
        };
        durations.sorted_by_key(|it| length(*it)).map(window).collect()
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
