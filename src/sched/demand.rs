//! A request in the inventory's terms.

use foldhash::{HashMap, HashSet};

use super::Shortage;
use super::amounts::{Amounts, Resource, Slot};
use super::groups::Fence;
use super::inventory::{Host, HostIndex, Inventory};
use super::offer::Offer;
use crate::model::{
    Bytes, GpuType, GresNeed, JobFlag, Layout, NodeAccess, Part, PartitionName, Queue, Request,
    Scope,
};
use crate::policy::Terms;

pub struct Demand<'a> {
    pub request: &'a Request,
    pub inventory: &'a Inventory,
    pub parts: Vec<PartDemand<'a>>,
    /// Node-local resources that are counted over all hosts together.
    pub per_job: Amounts,
    floating: Vec<(Slot, &'a GresNeed)>,
    /// The hosts of the job's queue; `None` for all.
    queue_hosts: Option<HashSet<HostIndex>>,
    /// Its `HOSTLIST`, with each host's place in it.
    listed_hosts: HashMap<HostIndex, usize>,
    /// Those that it asks for and may use; `None` for all.
    partitions: Option<Vec<&'a PartitionName>>,
    pub access: NodeAccess,
    pub wants_gpus: bool,
    pub fences: Vec<Fence>,
}

pub struct PartDemand<'a> {
    pub part: &'a Part,
    pub per_task: Amounts,
    /// Needed once on each host: the job's per-node counts and the part's own GPUs.
    pub per_host: Amounts,
    pub named_host: Option<HostIndex>,
    /// The least and the most memory of its hosts.
    pub host_megabytes: Option<(u64, u64)>,
}

impl PartDemand<'_> {
    /// What a host must have free to carry this part at all.
    pub fn smallest_share(&self) -> Amounts {
        let mut share = self.per_host.clone();
        share.add_times(&self.per_task, self.part.layout.tasks_per_host());
        share
    }

    /// How many of the part's tasks fit the offer, if the job gets `more_gpus` of its total there.
    pub fn tasks_within(&self, offer: &Offer, more_gpus: u64) -> u64 {
        let room = |most| offer.room(&self.per_task, &self.per_host, most, more_gpus);
        match self.part.layout {
            Layout::Packed { tasks } => room(tasks),
            Layout::Spread { tasks_each: tasks, .. } | Layout::Named { tasks, .. } => {
                if room(tasks) == tasks { tasks } else { 0 }
            }
        }
    }

    pub fn suits(&self, index: HostIndex, host: &Host) -> bool {
        self.named_host.is_none_or(|named| named == index)
            && self.part.host_cores.is_none_or(|cores| cores == host.capacity.get(Slot::CORES))
            && self.host_megabytes.is_none_or(|(least, most)| {
                host.known(Slot::MEMORY).is_none_or(|it| (least..=most).contains(&Bytes(it).mb()))
            })
            && self.part.features.iter().all(|feature| host.features.contains(feature))
    }
}

impl<'a> Demand<'a> {
    pub fn new(
        request: &'a Request,
        queue: &Queue,
        terms: &Terms,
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
        let (options, heeds_hosts) =
            (&request.options, !terms.flags.contains(JobFlag::IgnHostList));
        per_task.set(Slot::SWAP, options.swap_per_task.0);
        per_task.set(Slot::DISK, options.disk_per_task.0);
        let find =
            |host| inventory.find(host).ok_or_else(|| Shortage::UnknownHost { host: host.clone() });
        let part_demand = |(position, part): (usize, &'a Part)| {
            let named_host = match &part.layout {
                Layout::Named { host, .. } if heeds_hosts => Some(find(host)?),
                _ => None,
            };
            let gpus = per_host.get(Slot::GPU).max(part.gpus_per_host);
            let per_task = (per_task.clone())
                .with(Slot::CORES, part.cores_per_task)
                .with(Slot::MEMORY, part.memory_per_task.0);
            let per_host = per_host.clone().with(Slot::GPU, gpus);
            let host_megabytes = options.first_host_megabytes.filter(|_| position == 0);
            Ok(PartDemand { part, per_task, per_host, named_host, host_megabytes })
        };
        let parts = request.parts.iter().enumerate().map(part_demand).collect::<Result<_, _>>()?;
        let queue_hosts = (!queue.hosts().is_empty()).then(|| {
            queue.hosts().iter().filter_map(|name| inventory.find(&name.as_str().into())).collect()
        });
        let listed = options.hosts.iter().enumerate().rev().filter(|_| heeds_hosts);
        let listed_hosts =
            listed.map(|(at, host)| Ok((find(host)?, at))).collect::<Result<_, _>>()?;
        Ok(Self {
            request,
            inventory,
            parts,
            per_job,
            floating,
            queue_hosts,
            listed_hosts,
            partitions: partitions(&options.partitions, terms, inventory)?,
            access: inventory.access(request, terms),
            wants_gpus: request.wants_gpus(),
            fences: inventory.fences(request, terms),
        })
    }

    /// Whether the matcher is sure to find a placement if there is one, so that more hosts never
    /// hurt.
    pub fn is_simple(&self) -> bool {
        self.parts.len() == 1 && self.per_job.is_zero() && self.floating.is_empty()
    }

    /// Whether the matcher may find with fewer hosts, or in another order, what it has missed. It
    /// deals cores or GPUs greedily, and a host's ties can allow a large share and refuse a small.
    pub fn is_fickle(&self) -> bool {
        let policy = &self.inventory.policy.gpus;
        let is_dealt = self.per_job.get(Slot::GPU) > 0
            || self.parts.iter().any(|it| it.part.layout.hosts().is_none());
        self.wants_gpus && is_dealt && (policy.strict_affinity.is_some() || policy.keeps_any())
    }

    /// Whether the matcher takes the hosts in order until it has enough, whatever comes after.
    pub fn takes_first_hosts(&self) -> bool {
        let [only] = &self.parts[..] else { return false };
        self.per_job.is_zero() && (self.floating.is_empty() || only.part.layout.hosts().is_some())
    }

    pub fn wants_floating(&self) -> bool {
        !self.floating.is_empty()
    }

    pub fn queue_allows(&self, host: HostIndex) -> bool {
        self.queue_hosts.as_ref().is_none_or(|hosts| hosts.contains(&host))
    }

    pub fn partition_allows(&self, host: &Host) -> bool {
        self.partitions.as_ref().is_none_or(|open| open.contains(&&host.partition))
    }

    /// Whether its queue, its partitions, its host list, `arch` and `opsys` all let it use the host.
    pub fn allows(&self, index: HostIndex) -> bool {
        let (host, options) = (self.inventory.host(index), &self.request.options);
        let agree = |asked: &Option<_>, told| asked.as_ref().zip(told).is_none_or(|(a, b)| a == b);
        self.queue_allows(index)
            && self.partition_allows(host)
            && (self.listed_hosts.is_empty() || self.listed_hosts.contains_key(&index))
            && agree(&options.arch, host.arch.as_ref())
            && agree(&options.opsys, host.opsys.as_ref())
    }

    pub fn place_in_host_list(&self, host: HostIndex) -> usize {
        self.listed_hosts.get(&host).copied().unwrap_or(0)
    }

    /// Whether the host, when empty, could carry some part of the job.
    pub fn could_use(&self, index: HostIndex) -> bool {
        let host = self.inventory.host(index);
        let carries = |part: &PartDemand| {
            let fit = || host.capacity.times(&part.per_task, &part.per_host);
            part.suits(index, host) && fit() >= part.part.layout.tasks_per_host()
        };
        self.allows(index) && self.parts.iter().any(carries)
    }

    pub fn gpu_type(&self) -> Option<&'a GpuType> {
        self.request.options.gpu_type.as_ref()
    }

    /// What the job can use of `free`: only GPUs of its type, and nothing if it must be alone and
    /// the host is not empty.
    pub fn usable(&self, index: HostIndex, mut free: Amounts) -> Amounts {
        let host = self.inventory.host(index);
        if self.access.takes_whole_nodes() && free.get(Slot::CORES) < host.capacity.get(Slot::CORES)
        {
            free.set(Slot::CORES, 0);
        }
        if let kind @ Some(_) = self.gpu_type() {
            free.lower(Slot::GPU, host.gpus_of(kind).count() as u64);
        }
        free
    }

    /// As the job would name it: `gpu:a100` if it asks for that type.
    pub fn resource(&self, slot: Slot) -> Resource {
        match self.gpu_type().filter(|_| slot == Slot::GPU) {
            Some(kind) => Resource::Gres(format!("gpu:{kind}").as_str().into()),
            None => self.inventory.resource(slot).clone(),
        }
    }

    /// No placement puts more tasks than this on the offer's host.
    pub fn most_tasks_within(&self, offer: &Offer) -> u64 {
        // Under strict affinity a host may take more tasks without a GPU than with one.
        let tasks = self.parts.iter().map(|part| match self.per_job.get(Slot::GPU) {
            0 => part.tasks_within(offer, 0),
            total => part.tasks_within(offer, total).max(part.tasks_within(offer, 0)),
        });
        tasks.fold(0, u64::saturating_add)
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

fn partitions<'a>(
    asked: &[PartitionName],
    terms: &Terms,
    inventory: &'a Inventory,
) -> Result<Option<Vec<&'a PartitionName>>, Shortage> {
    let known = &inventory.partitions;
    if let Some(name) = asked.first().filter(|_| !asked.iter().any(|it| known.contains(it))) {
        return Err(Shortage::UnknownPartition { name: name.clone(), known: known.clone() });
    }
    let usable = known.iter().filter(|name| {
        (asked.is_empty() || asked.contains(name))
            && terms.partitions.as_ref().is_none_or(|open| open.contains(name))
    });
    Ok((!asked.is_empty() || terms.partitions.is_some()).then(|| usable.collect()))
}
