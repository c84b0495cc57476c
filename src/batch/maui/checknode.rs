//! One node: what it has, and who holds or has reserved it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::claim::{Claim, Resources};
use super::showgres::{ListedGpu, gpus_of};
use super::{Asked, Question};
pub use crate::model::NodeState;
use crate::model::{
    Bytes, ConfigLine, Credential, Feature, GresName, HostName, HostShare, Job, JobId, Node,
    PartitionName, Queue, QueueName, Seconds, Timestamp,
};
use crate::policy::{AdminLevel, Disagreement};
use crate::sched::{Amounts, HostIndex, Pass, Slot, View};
use crate::wire::{Code, Rejection};

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckNode {
    pub node: HostName,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub now: Timestamp,
    pub name: HostName,
    pub state: NodeState,
    pub state_since: Option<Timestamp>,
    /// Counted while a server ran, since the statistics began.
    pub time_known: Seconds,
    pub time_up: Seconds,
    /// With any job on it.
    pub time_busy: Seconds,
    pub note: Option<String>,
    /// Why an attached scheduler starts no job on it for now, after "node".
    pub avoided: Option<String>,
    /// The last one, until a job has run there again.
    pub failed_start: Option<String>,
    pub features: Vec<Feature>,
    pub partition: PartitionName,
    pub frame: Option<String>,
    pub slot: Option<u64>,
    pub speed: f64,
    /// `PROCSPEED`; 0 if unknown.
    pub megahertz: u64,
    pub node_type: Option<String>,
    pub max_load: Option<f64>,
    pub max_jobs: Option<u64>,
    pub max_jobs_per_user: Option<u64>,
    pub disk: Option<Bytes>,
    /// Its memory is 0 while nobody has told it.
    pub configured: Resources,
    pub in_use: Resources,
    /// `None` while the node is down.
    pub readings: Option<Readings>,
    pub queues: Vec<QueueUse>,
    pub gpus: Vec<ListedGpu>,
    pub gpu_conflict: Option<GpuConflict>,
    /// Those in which gres.conf or the mom takes part.
    pub disagreements: Vec<Disagreement>,
    /// What is wrong in the node's own gres.conf.
    pub gres_problems: Vec<String>,
    /// In the order of their ends.
    pub jobs: Vec<JobId>,
    /// Jobs that its mom runs but the server does not know. They close the node.
    pub unknown_jobs: Vec<String>,
    /// Each with its share of this node alone.
    pub reservations: Vec<NodeReservation>,
    pub overcommitted: Vec<Excess>,
}

/// What the mom last reported.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    pub os: Option<String>,
    pub arch: Option<String>,
    pub load: Option<f64>,
    /// Memory and swap space together.
    pub virtual_memory: Option<Bytes>,
    pub free_virtual_memory: Option<Bytes>,
    pub free_disk: Option<Bytes>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueUse {
    pub name: QueueName,
    pub cores_in_use: u64,
}

/// Two counts of the node's GPUs that differ.
#[derive(Debug, Serialize, Deserialize)]
pub struct GpuConflict {
    pub nodes_file: u64,
    pub maui_cfg: u64,
    pub origin: ConfigLine,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeReservation {
    #[serde(flatten)]
    pub claim: Claim,
    /// What the jobs that a reservation admits leave of it. Empty for a job's own.
    pub unused: Vec<Unused>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unused {
    pub from: Timestamp,
    #[serde(flatten)]
    pub resources: Resources,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Excess {
    pub from: Timestamp,
    pub cores: u64,
}

/// A running job with its share of the node.
pub(super) type Tenant<'a> = (&'a Arc<Job>, &'a HostShare);

impl Question for CheckNode {
    type Answer = NodeReport;

    fn answer(self, asked: &Asked) -> Result<NodeReport, Rejection> {
        let &Asked { view, caller, now } = asked;
        caller.require_admin(AdminLevel::Admin3, view)?;
        let inventory = &view.inventory;
        let index = find_node(&self.node, view)?;
        let (node, host) = (&view.cluster.nodes[index.0], inventory.host(index));

        let tenants: Vec<Tenant> = (view.cluster.running_on(node.name()))
            .sorted_by_key(|(job, run)| job.deadline(run, now))
            .filter_map(|(job, run)| Some((job, run.allocation.share_on(node.name())?)))
            .collect();
        let mut held = Amounts::default();
        tenants.iter().for_each(|(_, share)| held.add_times(&inventory.amounts_of(share), 1));
        let cores = tenants.iter().map(cores_in_use).sum();
        let in_use = Resources { cores, ..Resources::of(&held, inventory) };
        let mut configured = Resources::of(&inventory.host(index).capacity, inventory);
        if configured.memory == Bytes(u64::MAX) {
            configured.memory = Bytes(0);
        }

        let pass = Pass::run(view, now);
        let excesses = pass.overcommitted(index).into_iter();
        let state = state(node, in_use.cores, configured.cores);
        let times = view.cluster.statistics.node(node.name(), now);
        let disagreements = inventory.host(index).disagreements.iter();
        Ok(NodeReport {
            now,
            name: node.name().clone(),
            state,
            state_since: times.entered.filter(|(it, _)| *it == state).map(|(_, since)| since),
            time_known: times.known,
            time_up: times.up,
            time_busy: times.busy,
            note: node.note.clone(),
            avoided: node.shunned.clone(),
            failed_start: node.failed_start.clone(),
            features: inventory.host(index).features.clone(),
            partition: inventory.host(index).partition.clone(),
            frame: inventory.host(index).frame.as_deref().map(Into::into),
            slot: inventory.host(index).slot,
            speed: inventory.host(index).speed,
            megahertz: host.clock,
            node_type: host.node_type.as_deref().map(Into::into),
            max_load: host.max_load.as_ref().map(|it| it.value.into()),
            max_jobs: host.limits.jobs.as_ref().map(|it| it.value),
            max_jobs_per_user: host.limits.jobs_per_user.as_ref().map(|it| it.value),
            disk: host.known(Slot::DISK).map(Bytes),
            configured,
            in_use,
            readings: readings(node),
            queues: queues(view, node, &tenants),
            gpus: gpus_of(&pass, index, &tenants),
            gpu_conflict: gpu_conflict(view, node),
            disagreements: disagreements.filter(|it| !it.is_of_counts()).cloned().collect(),
            gres_problems: node.contact.iter().flat_map(|it| it.gres_problems.clone()).collect(),
            jobs: tenants.iter().map(|(job, _)| job.id).collect(),
            unknown_jobs: node.contact.iter().flat_map(|it| it.strays.clone()).collect(),
            reservations: reservations(&pass, index),
            overcommitted: excesses.map(|(from, cores)| Excess { from, cores }).collect(),
        })
    }
}

pub(super) fn find_node(name: &HostName, view: &View) -> Result<HostIndex, Rejection> {
    let unknown = || Code::UNKNOWN_NODE.because(format!("cannot locate node '{name}'"));
    view.inventory.find(name).ok_or_else(unknown)
}

/// A suspended job keeps all but its cores.
pub(super) fn cores_in_use((job, share): &Tenant) -> u64 {
    job.running().filter(|run| run.suspended.is_none()).map_or(0, |_| share.cores.count())
}

pub(in crate::batch) fn state(node: &Node, cores_in_use: u64, all: u64) -> NodeState {
    match cores_in_use {
        _ if node.is_down() => NodeState::Down,
        _ if node.offline => NodeState::Offline,
        0 => NodeState::Idle,
        cores if cores < all => NodeState::PartlyUsed,
        _ => NodeState::Full,
    }
}

fn readings(node: &Node) -> Option<Readings> {
    let (gauges, platform) = (node.contact.as_ref()?.gauges, &node.platform);
    Some(Readings {
        os: platform.opsys.as_deref().map(Into::into),
        arch: platform.arch.as_deref().map(Into::into),
        load: gauges.load.map(Into::into),
        virtual_memory: platform.swap,
        free_virtual_memory: gauges.free_swap,
        free_disk: gauges.free_disk,
    })
}

/// The queues whose jobs may run on the node.
pub(super) fn queues(view: &View, node: &Node, tenants: &[Tenant]) -> Vec<QueueUse> {
    let reaches_node = |queue: &&Arc<Queue>| {
        let hosts = queue.hosts();
        hosts.is_empty() || hosts.iter().any(|host| node.name().is_same_host(&host.as_str().into()))
    };
    let usage = |queue: &Arc<Queue>| {
        let own = tenants.iter().filter(|(job, _)| job.credentials.class == queue.name);
        QueueUse { name: queue.name.clone(), cores_in_use: own.map(cores_in_use).sum() }
    };
    let place = |it: &QueueUse| view.policy.credentials.place(&Credential::Class(it.name.clone()));
    view.cluster.queues.iter().filter(reaches_node).map(usage).sorted_by_key(place).collect()
}

fn gpu_conflict(view: &View, node: &Node) -> Option<GpuConflict> {
    let nodes_file = node.spec.gpus?.into();
    let line = view.policy.node(node.name()).gres.remove(&GresName::GPU)?;
    let conflict = GpuConflict { nodes_file, maui_cfg: line.count, origin: line.origin };
    (nodes_file != line.count).then_some(conflict)
}

fn reservations(pass: &Pass, index: HostIndex) -> Vec<NodeReservation> {
    let inventory = &pass.view.inventory;
    let of_site = pass.reservations.iter().map(|reservation| {
        let unused = (pass.unused(reservation, index).into_iter())
            .map(|(from, amounts)| Unused { from, resources: Resources::of(&amounts, inventory) });
        (Claim::of_reservation(reservation, inventory), unused.collect())
    });
    let of_jobs = pass.view.cluster.jobs.values().filter_map(|job| Claim::of_job(job, pass));
    let here = |(mut claim, unused): (Claim, _)| {
        claim.nodes.retain(|share| share.node == inventory.host(index).name);
        (!claim.nodes.is_empty()).then_some(NodeReservation { claim, unused })
    };
    of_site.chain(of_jobs.map(|claim| (claim, Vec::new()))).filter_map(here).collect()
}
