//! All nodes at a glance, for `diagnose -n`, `-t` and `-m` and for showstate.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::checknode::{NodeState, QueueUse, Tenant, cores_in_use, queues, state};
use super::credentials::{Lister, partition_listers};
use super::showgres::{ListedGpu, gpus_of, tenants_by_host};
use super::{Asked, Progress, Question, check_partition};
use crate::model::{
    Bytes, Feature, GroupName, HostName, JobId, Load, PartitionName, Timestamp, UserName,
};
use crate::policy::AdminLevel;
use crate::sched::{HostIndex, Pass, Slot};
use crate::wire::{Code, Rejection};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListNodes {
    pub node: Option<HostName>,
    pub partition: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeList {
    pub now: Timestamp,
    pub nodes: Vec<ListedNode>,
    /// What `SYSCFG` opens to every job, and what it has them try first.
    pub open_partitions: Vec<PartitionName>,
    pub default_partition: Option<PartitionName>,
    /// Those whose `PLIST` has each partition.
    pub listed_by: BTreeMap<PartitionName, Vec<Lister>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedNode {
    pub name: HostName,
    pub state: NodeState,
    /// When its mom last reported.
    pub heard: Option<Timestamp>,
    /// Why it takes no job, although its mom reports.
    pub closed_because: Option<String>,
    pub cores: Stock,
    pub gpus: Stock,
    pub devices: Vec<ListedGpu>,
    /// In bytes; `None` where nobody has told the size.
    pub memory: Option<Stock>,
    pub virtual_memory: Option<Stock>,
    pub disk: Option<Stock>,
    pub load: Option<Load>,
    pub speed: f64,
    pub opsys: Option<SmolStr>,
    pub arch: Option<SmolStr>,
    pub node_type: Option<SmolStr>,
    pub features: Vec<Feature>,
    pub partition: PartitionName,
    pub frame: Option<SmolStr>,
    pub slot: Option<u64>,
    pub slots_filled: u64,
    pub queues: Vec<QueueUse>,
    pub jobs: Vec<JobId>,
    /// Those of running and waiting jobs too.
    pub reservations: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stock {
    pub configured: u64,
    /// What jobs hold.
    pub dedicated: u64,
    /// What the mom finds in use, where it measures that.
    pub measured: Option<u64>,
}

impl Stock {
    pub fn free(&self) -> u64 {
        self.configured.saturating_sub(self.dedicated.max(self.measured.unwrap_or(0)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShowState;

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterState {
    pub now: Timestamp,
    /// In the order of their ends.
    pub jobs: Vec<ActiveJob>,
    pub nodes: Vec<ListedNode>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ActiveJob {
    pub id: JobId,
    pub state: Progress,
    pub user: UserName,
    pub group: GroupName,
    pub cores: u64,
    pub started: Timestamp,
    pub deadline: Timestamp,
}

impl Question for ListNodes {
    type Answer = NodeList;

    fn answer(self, asked: &Asked) -> Result<NodeList, Rejection> {
        let &Asked { view, caller, now } = asked;
        caller.require_admin(AdminLevel::Admin3, view)?;
        let partition = check_partition(self.partition.as_deref(), view)?;
        let mut nodes = list(&Pass::run(view, now));
        if let Some(name) = self.node {
            let unknown = || Code::UNKNOWN_NODE.because(format!("cannot locate node '{name}'"));
            nodes = vec![nodes.swap_remove(view.inventory.find(&name).ok_or_else(unknown)?.0)];
        }
        nodes.retain(|node| partition.is_none_or(|it| *it == node.partition));
        let system = &view.policy.credentials.system.partitions;
        let all = || view.inventory.partitions.iter().cloned().collect::<BTreeSet<_>>();
        Ok(NodeList {
            now,
            nodes,
            open_partitions: system.names.clone().unwrap_or_else(all).into_iter().collect(),
            default_partition: system.default.clone(),
            listed_by: all().iter().map(|it| (it.clone(), partition_listers(it, view))).collect(),
        })
    }
}

impl Question for ShowState {
    type Answer = ClusterState;

    fn answer(self, asked: &Asked) -> Result<ClusterState, Rejection> {
        let &Asked { view, caller, now } = asked;
        caller.require_admin(AdminLevel::Admin3, view)?;
        let jobs = view.cluster.running().map(|(job, run)| ActiveJob {
            id: job.id,
            state: Progress::of(job, now),
            user: job.credentials.user.clone(),
            group: job.credentials.group.clone(),
            cores: job.request.cores(),
            started: run.started,
            deadline: job.deadline(run, now),
        });
        let jobs = jobs.sorted_by_key(|job| job.deadline).collect();
        Ok(ClusterState { now, jobs, nodes: list(&Pass::survey(view, now)) })
    }
}

fn list(pass: &Pass) -> Vec<ListedNode> {
    let inventory = &pass.view.inventory;
    let tenants = tenants_by_host(pass.view);
    inventory.hosts().map(|(index, _)| describe(pass, index, &tenants[index.0])).collect()
}

fn describe(pass: &Pass, index: HostIndex, tenants: &[Tenant]) -> ListedNode {
    let view = pass.view;
    let (node, host) = (&view.cluster.nodes[index.0], view.inventory.host(index));
    let timeline = &pass.board.hosts[index.0];
    let gauges = node.contact.as_ref().map(|contact| contact.gauges).unwrap_or_default();
    // The pass may have booked jobs that the server has yet to start.
    let running = || timeline.bookings.iter().filter(|booking| booking.job.running().is_some());
    let stock = |slot, free: Option<Bytes>| {
        let configured = host.known(slot)?;
        let dedicated = running().map(|it| it.amounts.get(slot)).fold(0, u64::saturating_add);
        let measured = free.map(|free| configured.saturating_sub(free.0));
        Some(Stock { configured, dedicated, measured })
    };
    let mut cores = stock(Slot::CORES, None).unwrap_or_default();
    cores.measured = gauges.load.map(|load| (load.value().round() as u64).min(cores.configured));
    let error = node.contact.as_ref().and_then(|contact| contact.error.as_ref());
    let overload = || view.overload(index, &gauges).map(|objection| objection.to_string());
    ListedNode {
        name: host.name.clone(),
        state: state(node, tenants.iter().map(cores_in_use).sum(), cores.configured),
        heard: node.contact.as_ref().map(|contact| contact.heard),
        closed_because: error
            .map(|text| format!("reports '{text}'"))
            .or(node.shunned.clone())
            .or_else(overload),
        cores,
        gpus: stock(Slot::GPU, None).unwrap_or_default(),
        devices: gpus_of(pass, index, tenants),
        memory: stock(Slot::MEMORY, None),
        virtual_memory: stock(Slot::SWAP, gauges.free_swap),
        disk: stock(Slot::DISK, gauges.free_disk),
        load: gauges.load,
        speed: host.speed,
        opsys: host.opsys.clone(),
        arch: host.arch.clone(),
        node_type: host.node_type.clone(),
        features: host.features.clone(),
        partition: host.partition.clone(),
        frame: host.frame.clone(),
        slot: host.slot,
        slots_filled: host.height,
        queues: queues(view, node, tenants),
        jobs: tenants.iter().map(|(job, _)| job.id).collect(),
        reservations: timeline.bookings.len() + timeline.reservations.len(),
    }
}

impl ListedNode {
    pub fn is_up(&self) -> bool {
        !matches!(self.state, NodeState::Down | NodeState::Offline)
    }

    /// As in Maui, a node without a `FRAME` stands in the first. Numbers have two digits.
    pub fn frame_label(&self) -> String {
        let frame = self.frame.as_deref().unwrap_or("1");
        frame.parse::<u64>().map_or(frame.into(), |number| format!("{number:02}"))
    }
}

/// The nodes of each frame, with numbered frames in the order of their numbers.
pub fn by_frame(nodes: &[ListedNode]) -> Vec<(String, Vec<&ListedNode>)> {
    let frames = nodes.iter().into_group_map_by(|node| node.frame_label()).into_iter();
    frames.sorted_by_key(|(name, _)| (name.parse().unwrap_or(u64::MAX), name.clone())).collect()
}
