//! Every GPU with its holder or the reason why it is idle, and the other generic resources.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::checknode::{NodeState, Tenant, cores_in_use, find_node, state};
use super::claim::Resources;
use super::{Asked, Question, check_partition};
use crate::model::{
    Gpu, GpuType, GpuUse, GresName, HostName, Job, JobId, Numbers, Timestamp, UserName,
};
use crate::sched::{Blocker, HostIndex, Pass, Slot, View};
use crate::wire::{Code, Rejection};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListGres {
    /// All, if it is empty.
    pub nodes: Vec<HostName>,
    pub partition: Option<String>,
    pub kind: Option<GpuType>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GresList {
    pub now: Timestamp,
    /// Those with GPUs.
    pub nodes: Vec<GpuNode>,
    pub totals: GpuTotals,
    pub types: BTreeMap<GpuType, GpuTotals>,
    /// All but the GPUs.
    pub resources: BTreeMap<GresName, GresStock>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GpuNode {
    pub name: HostName,
    pub state: NodeState,
    pub cores: u64,
    pub idle_cores: u64,
    pub gpus: Vec<ListedGpu>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedGpu {
    pub number: u32,
    #[serde(rename = "type")]
    pub kind: Option<GpuType>,
    pub state: GpuState,
    pub holder: Option<GpuHolder>,
    /// Why no job can have it, now or when its holder has ended.
    pub reason: Option<String>,
    pub near_cores: Numbers,
    pub linked: Numbers,
    /// Where the mom measures it.
    pub usage: Option<GpuUse>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GpuHolder {
    pub job: JobId,
    pub user: UserName,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GpuState {
    Free,
    Used,
    /// By a reservation that holds now, or for a waiting job.
    Reserved,
    /// Idle, since jobs have taken its node's cores or memory.
    Stranded,
    Withheld,
    /// Its node takes no jobs.
    Down,
}

/// Each GPU counts in one state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GpuTotals {
    pub total: u64,
    pub free: u64,
    pub used: u64,
    pub reserved: u64,
    pub stranded: u64,
    pub withheld: u64,
    pub down: u64,
}

impl GpuTotals {
    pub fn of<'a>(gpus: impl IntoIterator<Item = &'a ListedGpu>) -> Self {
        let mut totals = Self::default();
        for gpu in gpus {
            totals.total += 1;
            *match gpu.state {
                GpuState::Free => &mut totals.free,
                GpuState::Used => &mut totals.used,
                GpuState::Reserved => &mut totals.reserved,
                GpuState::Stranded => &mut totals.stranded,
                GpuState::Withheld => &mut totals.withheld,
                GpuState::Down => &mut totals.down,
            } += 1;
        }
        totals
    }

    pub fn by_state(&self) -> [(u64, GpuState); 6] {
        [
            (self.free, GpuState::Free),
            (self.used, GpuState::Used),
            (self.reserved, GpuState::Reserved),
            (self.stranded, GpuState::Stranded),
            (self.withheld, GpuState::Withheld),
            (self.down, GpuState::Down),
        ]
    }

    /// Those that are in service.
    pub fn up(&self) -> u64 {
        self.total - self.withheld - self.down
    }

    /// Of a partition, or else of the cluster.
    pub(super) fn within(pass: &Pass, partition: Option<&crate::model::PartitionName>) -> Self {
        let tenants = tenants_by_host(pass.view);
        let hosts =
            pass.view.inventory.hosts().filter(|(it, _)| pass.view.host_is_in(*it, partition));
        Self::of(&hosts.flat_map(|(it, _)| gpus_of(pass, it, &tenants[it.0])).collect_vec())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GresStock {
    pub floating: bool,
    pub total: u64,
    pub used: u64,
}

/// The GPUs that a job holds, or else the fewest that it could get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobGpus {
    pub count: u64,
    #[serde(rename = "type")]
    pub kind: Option<GpuType>,
}

impl JobGpus {
    pub(super) fn of(job: &Job, view: &View) -> Option<Self> {
        let count = match job.running() {
            Some(run) => run.allocation.gres_total(&GresName::GPU),
            None => view.inventory.gres_total(&job.request, &GresName::GPU),
        };
        (count > 0).then(|| Self { count, kind: job.request.options.gpu_type.clone() })
    }
}

impl Question for ListGres {
    type Answer = GresList;

    fn answer(self, &Asked { view, now, .. }: &Asked) -> Result<GresList, Rejection> {
        let partition = check_partition(self.partition.as_deref(), view)?;
        let named: Vec<_> = self.nodes.iter().map(|name| find_node(name, view)).try_collect()?;
        let known = view.inventory.gpu_types();
        if let Some(kind) = self.kind.as_ref().filter(|kind| !known.contains(kind)) {
            let known = if known.is_empty() { "none".into() } else { known.iter().join(", ") };
            let detail = format!("no GPU has the type {kind}; the types are: {known}");
            return Err(Code::BAD_VALUE.because(detail));
        }
        let hosts = view.inventory.hosts().map(|(index, _)| index);
        let hosts = hosts.filter(|it| named.is_empty() || named.contains(it));
        let hosts = hosts.filter(|it| view.host_is_in(*it, partition)).collect_vec();

        let (pass, tenants) = (Pass::run(view, now), tenants_by_host(view));
        let node = |&index: &HostIndex| {
            let (host, tenants) = (view.inventory.host(index), &tenants[index.0]);
            let mut gpus = gpus_of(&pass, index, tenants);
            gpus.retain(|gpu| self.kind.is_none() || gpu.kind == self.kind);
            let (cores, busy) =
                (host.capacity.get(Slot::CORES), tenants.iter().map(cores_in_use).sum());
            let state = state(&view.cluster.nodes[index.0], busy, cores);
            let (name, idle_cores) = (host.name.clone(), cores.saturating_sub(busy));
            (!gpus.is_empty()).then_some(GpuNode { name, state, cores, idle_cores, gpus })
        };
        let nodes = hosts.iter().filter_map(node).collect_vec();
        let gpus = || nodes.iter().flat_map(|node| &node.gpus);
        let by_type = gpus().filter_map(|gpu| Some((gpu.kind.clone()?, gpu))).into_group_map();
        Ok(GresList {
            now,
            totals: GpuTotals::of(gpus()),
            types: by_type.into_iter().map(|(kind, gpus)| (kind, GpuTotals::of(gpus))).collect(),
            resources: other_resources(view, &hosts, &tenants),
            nodes,
        })
    }
}

/// By host.
pub(super) fn tenants_by_host(view: &View) -> Vec<Vec<Tenant<'_>>> {
    let mut tenants = vec![Vec::new(); view.cluster.nodes.len()];
    for (job, run) in view.cluster.running() {
        for share in &run.allocation.hosts {
            if let Some(host) = view.inventory.find(&share.node) {
                tenants[host.0].push((job, share));
            }
        }
    }
    tenants
}

/// With those that a job still holds after the node has lost them.
pub(super) fn gpus_of(pass: &Pass, index: HostIndex, tenants: &[Tenant]) -> Vec<ListedGpu> {
    let (node, host) = (&pass.view.cluster.nodes[index.0], pass.view.inventory.host(index));
    let held = tenants.iter().flat_map(|(job, share)| share.gpus.iter().map(move |it| (it, job)));
    let holders: BTreeMap<_, _> = held.collect();
    let mut gpus: BTreeMap<_, _> = holders.keys().map(|it| (*it, Gpu::numbered(*it))).collect();
    gpus.extend(host.gpus.iter().map(|gpu| (gpu.number, gpu.clone())));
    if gpus.is_empty() {
        return Vec::new();
    }
    let (withheld, mut idle) = (node.withheld_gpus(), pass.idle_gpus(index));
    let listed = |Gpu { number, kind, near_cores, linked }| {
        let holder = (holders.get(&number))
            .map(|job| GpuHolder { job: job.id, user: job.credentials.user.clone() });
        let why_withheld = withheld.get(&number).map(ToString::to_string);
        let (state, reason) = match &idle.lacking {
            _ if holder.is_some() => (GpuState::Used, why_withheld),
            _ if why_withheld.is_some() => (GpuState::Withheld, why_withheld),
            _ if !node.is_usable() => (GpuState::Down, Some("its node takes no jobs".into())),
            Some(lacking) => {
                (GpuState::Stranded, Some(format!("jobs have taken its node's {lacking}")))
            }
            None if idle.unclaimed > 0 && !idle.named.contains(number) => {
                idle.unclaimed -= 1;
                (GpuState::Free, None)
            }
            None => (GpuState::Reserved, idle.claimant.as_ref().map(claim)),
        };
        let usage = node.contact.as_ref().and_then(|it| it.gpu_use.get(&number)).cloned();
        ListedGpu { number, kind, state, holder, reason, near_cores, linked, usage }
    };
    gpus.into_values().map(listed).collect()
}

fn claim(claimant: &Blocker) -> String {
    match claimant {
        Blocker::Job(id) => format!("for job {id}"),
        Blocker::Reservation(name) => format!("by reservation {name}"),
    }
}

fn other_resources(
    view: &View,
    hosts: &[HostIndex],
    tenants: &[Vec<Tenant>],
) -> BTreeMap<GresName, GresStock> {
    let pools = view.policy.floating.iter();
    let pools = pools
        .map(|(name, it)| (name.clone(), GresStock { floating: true, total: it.count, used: 0 }));
    let mut stocks: BTreeMap<_, _> = pools.collect();
    for host in hosts {
        let has = Resources::of(&view.inventory.host(*host).capacity, &view.inventory).gres;
        for (name, count) in has.into_iter().filter(|(name, _)| !name.is_gpu()) {
            let stock = stocks.entry(name).or_default();
            stock.total = stock.total.saturating_add(count);
        }
    }
    let local = hosts.iter().flat_map(|host| &tenants[host.0]).flat_map(|(_, share)| &share.gres);
    let floating = view.cluster.running().flat_map(|(_, run)| &run.allocation.floating);
    for (name, count) in local.chain(floating) {
        if let Some(stock) = stocks.get_mut(name) {
            stock.used = stock.used.saturating_add(*count);
        }
    }
    stocks
}
