//! The configured cluster: what each node has, whatever runs on it and whether or not it is up.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::amounts::{Amounts, Resource, Slot};
use super::divisions::Divisions;
pub use super::host::Host;
use crate::model::{Cluster, GresName, HostName, HostShare, Node, PartitionName};
use crate::policy::{PlacementPolicy, Policy};

/// A node's position, both in the inventory and in [`Cluster::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostIndex(pub usize);

#[derive(Debug)]
pub struct Inventory {
    /// By slot.
    resources: Vec<Resource>,
    hosts: Vec<Host>,
    by_exact_name: foldhash::HashMap<HostName, HostIndex>,
    /// By short name in lower case.
    by_name: HashMap<String, Vec<HostIndex>>,
    pub(super) totals: super::equivalents::Totals,
    /// Those with nodes, in the order in which jobs try them.
    pub partitions: Vec<PartitionName>,
    pub(super) divisions: Divisions,
    pub(super) policy: PlacementPolicy,
    pub(super) floating: Amounts,
    floating_names: BTreeSet<GresName>,
    /// For each standing reservation, the hosts that it may take.
    pub(super) standing_hosts: Vec<Vec<HostIndex>>,
}

impl Inventory {
    pub fn new(cluster: &Cluster, policy: &Policy) -> Self {
        let mut inventory = Self {
            resources: vec![
                Resource::Cores,
                Resource::Memory,
                Resource::Gres(GresName::GPU),
                Resource::Swap,
                Resource::Disk,
            ],
            hosts: Vec::new(),
            by_exact_name: <_>::default(),
            by_name: HashMap::new(),
            totals: Default::default(),
            partitions: Vec::new(),
            divisions: Divisions::default(),
            policy: policy.placement.clone(),
            floating: Amounts::default(),
            floating_names: policy.floating.keys().cloned().collect(),
            standing_hosts: Vec::new(),
        };
        let counts_gpus = policy.counts_gpus(cluster.nodes.iter().map(|node| &node.spec));
        for node in &cluster.nodes {
            inventory.add_host(node, policy, counts_gpus);
        }
        inventory.arrange_hosts();
        inventory.totals = super::equivalents::Totals::of(&inventory, policy);
        for (name, pool) in &policy.floating {
            let slot = inventory.add_resource(name);
            inventory.floating.set(slot, pool.count);
        }
        inventory.standing_hosts = policy.standing.iter().map(|s| inventory.hosts_of(s)).collect();
        inventory
    }

    fn add_resource(&mut self, name: &GresName) -> Slot {
        self.slot(name).unwrap_or_else(|| {
            self.resources.push(Resource::Gres(name.clone()));
            Slot(self.resources.len() - 1)
        })
    }

    fn add_host(&mut self, node: &Node, policy: &Policy, counts_gpus: bool) {
        let settings = policy.node(node.name());
        let equipment = policy.equipment(node, &settings, counts_gpus);
        let gres = equipment.counts.iter().map(|(name, n)| (self.add_resource(name), *n)).collect();
        let key = node.name().short().to_lowercase();
        self.by_name.entry(key).or_default().push(HostIndex(self.hosts.len()));
        self.by_exact_name.entry(node.name().clone()).or_insert(HostIndex(self.hosts.len()));
        self.hosts.push(Host::new(node, settings, equipment, gres, &policy.placement));
    }

    fn arrange_hosts(&mut self) {
        let racked = (0..self.hosts.len()).sorted_by_cached_key(|at| self.hosts[*at].rack_key());
        racked.enumerate().for_each(|(order, at)| self.hosts[at].rack_order = order);
        let mention =
            |name: &PartitionName| self.policy.partitions.iter().position(|it| it == name);
        let partitions = self.hosts.iter().map(|host| &host.partition).unique();
        let order = |name: &PartitionName| {
            (*name != PartitionName::DEFAULT, mention(name).unwrap_or(usize::MAX))
        };
        self.partitions = partitions.sorted_by_key(|name| order(name)).cloned().collect();
        self.divisions = Divisions::of(self);
    }

    pub fn hosts(&self) -> impl Iterator<Item = (HostIndex, &Host)> {
        self.hosts.iter().enumerate().map(|(at, host)| (HostIndex(at), host))
    }

    pub fn host(&self, index: HostIndex) -> &Host {
        &self.hosts[index.0]
    }

    /// The node of exactly this name, else one that is the same host.
    pub fn find(&self, name: &HostName) -> Option<HostIndex> {
        self.by_exact_name.get(name).copied().or_else(|| {
            let mut alike = self.by_name.get(&name.short().to_lowercase())?.iter().copied();
            alike.find(|index| self.host(*index).name.is_same_host(name))
        })
    }

    pub(super) fn slot(&self, name: &GresName) -> Option<Slot> {
        self.resources.iter().position(|it| matches!(it, Resource::Gres(n) if n == name)).map(Slot)
    }

    pub(super) fn resource(&self, slot: Slot) -> &Resource {
        &self.resources[slot.0]
    }

    /// The counts that are not zero, by resource.
    pub fn named(&self, amounts: &Amounts) -> Vec<(Resource, u64)> {
        amounts.iter().map(|(slot, count)| (self.resource(slot).clone(), count)).collect()
    }

    /// The generic resources that some node or the floating pool has.
    pub fn gres_names(&self) -> Vec<GresName> {
        let exists = |slot| {
            self.floating.get(slot) > 0 || self.hosts.iter().any(|h| h.capacity.get(slot) > 0)
        };
        let names = self.resources.iter().enumerate().filter_map(|(at, resource)| match resource {
            Resource::Gres(name) if exists(Slot(at)) => Some(name.clone()),
            _ => None,
        });
        names.collect()
    }

    pub fn is_floating(&self, name: &GresName) -> bool {
        self.floating_names.contains(name)
    }

    pub fn gpus(&self, index: HostIndex) -> u64 {
        self.host(index).capacity.get(Slot::GPU)
    }

    /// Resources that the configuration no longer has are left out.
    pub(super) fn gres_amounts<'a>(
        &self,
        gres: impl IntoIterator<Item = (&'a GresName, &'a u64)>,
    ) -> Amounts {
        gres.into_iter().filter_map(|(name, count)| Some((self.slot(name)?, *count))).collect()
    }

    pub fn amounts_of(&self, share: &HostShare) -> Amounts {
        (self.gres_amounts(&share.gres))
            .with(Slot::CORES, share.cores.count())
            .with(Slot::MEMORY, share.memory.0)
            .with(Slot::GPU, share.gpus.count())
    }
}
