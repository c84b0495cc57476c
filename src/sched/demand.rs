//! A request in the inventory's terms.

use std::collections::HashSet;

use super::Shortage;
use super::amounts::{Amounts, Slot};
use super::inventory::{Host, HostIndex, Inventory};
use crate::model::{GresNeed, Layout, NodeAccess, Part, Queue, Request, Scope};

pub struct Demand<'a> {
    pub request: &'a Request,
    pub inventory: &'a Inventory,
    pub parts: Vec<PartDemand<'a>>,
    /// Node-local resources that are counted over all hosts together.
    pub per_job: Amounts,
    floating: Vec<(Slot, &'a GresNeed)>,
    /// The hosts of the job's queue; `None` for all.
    queue_hosts: Option<HashSet<HostIndex>>,
}

pub struct PartDemand<'a> {
    pub part: &'a Part,
    pub per_task: Amounts,
    /// Needed once on each host: the job's per-node counts and the part's own GPUs.
    pub per_host: Amounts,
    pub named_host: Option<HostIndex>,
}

impl PartDemand<'_> {
    /// What a host must have free to carry this part at all.
    pub fn smallest_share(&self) -> Amounts {
        let mut share = self.per_host.clone();
        share.add_times(&self.per_task, self.part.layout.tasks_per_host());
        share
    }

    /// How many of the part's tasks a host with `free` can take.
    pub fn tasks_within(&self, free: &Amounts) -> u64 {
        let fit = free.times(&self.per_task, &self.per_host);
        match self.part.layout {
            Layout::Packed { tasks } => fit.min(tasks),
            Layout::Spread { tasks_each: tasks, .. } | Layout::Named { tasks, .. } => {
                if fit >= tasks { tasks } else { 0 }
            }
        }
    }

    pub fn suits(&self, index: HostIndex, host: &Host) -> bool {
        self.named_host.is_none_or(|named| named == index)
            && self.part.host_cores.is_none_or(|cores| cores == host.capacity.get(Slot::CORES))
            && self.part.features.iter().all(|feature| host.features.contains(feature))
    }
}

impl<'a> Demand<'a> {
    pub fn new(
        request: &'a Request,
        queue: &Queue,
        inventory: &'a Inventory,
    ) -> Result<Self, Shortage> {
        let [mut per_task, mut per_host, mut per_job] = <[Amounts; 3]>::default();
        let mut floating = Vec::new();
        for need in &request.gres {
            let slot = inventory.slot(&need.name).ok_or_else(|| Shortage::UnknownResource {
                name: need.name.clone(),
                known: inventory.gres_names(),
            })?;
            match need.scope {
                _ if inventory.is_floating(&need.name) => floating.push((slot, need)),
                Scope::Task => per_task.set(slot, need.count),
                Scope::Node => per_host.set(slot, need.count),
                Scope::Job => per_job.set(slot, need.count),
            }
        }
        let part_demand = |part: &'a Part| {
            let named_host = match &part.layout {
                Layout::Named { host, .. } => {
                    Some(inventory.find(host).ok_or(Shortage::UnknownHost { host: host.clone() })?)
                }
                _ => None,
            };
            let gpus = per_host.get(Slot::GPU).max(part.gpus_per_host);
            let per_task = (per_task.clone())
                .with(Slot::CORES, part.cores_per_task)
                .with(Slot::MEMORY, part.memory_per_task.0);
            let per_host = per_host.clone().with(Slot::GPU, gpus);
            Ok(PartDemand { part, per_task, per_host, named_host })
        };
        let parts = request.parts.iter().map(part_demand).collect::<Result<_, _>>()?;
        let queue_hosts = (!queue.hosts().is_empty()).then(|| {
            queue.hosts().iter().filter_map(|name| inventory.find(&name.as_str().into())).collect()
        });
        Ok(Self { request, inventory, parts, per_job, floating, queue_hosts })
    }

    pub fn queue_allows(&self, host: HostIndex) -> bool {
        self.queue_hosts.as_ref().is_none_or(|hosts| hosts.contains(&host))
    }

    /// Whether the host, when empty, could carry some part of the job.
    pub fn could_use(&self, index: HostIndex) -> bool {
        let host = self.inventory.host(index);
        let carries =
            |part: &PartDemand| part.suits(index, host) && part.tasks_within(&host.capacity) > 0;
        self.queue_allows(index) && self.parts.iter().any(carries)
    }

    /// What the job can use of `free`: nothing, if it must be alone and the host is not empty.
    pub fn usable(&self, index: HostIndex, free: Amounts) -> Amounts {
        let cores = self.inventory.host(index).capacity.get(Slot::CORES);
        match self.request.access {
            NodeAccess::SingleJob if free.get(Slot::CORES) < cores => free.with(Slot::CORES, 0),
            _ => free,
        }
    }

    /// No placement puts more tasks than this on a host with `free`.
    pub fn most_tasks_within(&self, free: &Amounts) -> u64 {
        self.parts.iter().map(|part| part.tasks_within(free)).fold(0, u64::saturating_add)
    }

    /// What the job takes from the floating pool when it runs on this many hosts.
    pub fn floating(&self, hosts: u64) -> Amounts {
        let times = |scope| match scope {
            Scope::Task => self.request.tasks(),
            Scope::Node => hosts,
            Scope::Job => 1,
        };
        let totals = self.floating.iter();
        totals.map(|(slot, need)| (*slot, need.count.saturating_mul(times(need.scope)))).collect()
    }
}
