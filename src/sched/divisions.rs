//! The ways in which the configuration divides the hosts, and which of them fence a job in.

use std::sync::Arc;

use enumset::EnumSet;
use itertools::Itertools;

use super::groups::{Choice, Division, Fence, Rule};
use super::objection::Bar;
use super::topology::Topology;
use super::{HostIndex, Inventory, View, Wait};
use crate::model::{
    HostName, Job, JobFlag, Layout, MomKind, NodeAccess, NodeSets, PartitionName, Request,
};
use crate::policy::Terms;

/// Each is `None` where it would confine nobody.
#[derive(Debug, Default)]
pub struct Divisions {
    partitions: Option<Arc<Division>>,
    node_sets: Option<Arc<Division>>,
    moms: Option<Arc<Division>>,
    single_nodes: Option<Arc<Division>>,
    pub(super) topology: Topology,
}

impl Divisions {
    pub(super) fn of(inventory: &Inventory) -> Self {
        let hosts = || inventory.hosts();
        let divide = |rule, choice, groups: Vec<_>| {
            Division::new(Some(rule), choice, hosts().count(), groups).if_it_divides()
        };
        let mut members = hosts().map(|(at, host)| (&host.partition, at)).into_group_map();
        let partitions = (inventory.partitions.iter())
            .map(|name| (name.as_str().into(), members.remove(name).unwrap_or_default()));
        let by_build = hosts().map(|(at, host)| ((host.mom, host.build), at)).into_group_map();
        let moms = by_build.into_iter().sorted_by_key(|it| it.0).map(|(mom, hosts)| {
            let name = match mom {
                (MomKind::Lanai, _) => "Lanai's".into(),
                (MomKind::Stock, None) => "stock".into(),
                (MomKind::Stock, Some((series, false))) => format!("stock {series}"),
                (MomKind::Stock, Some((series, true))) => format!("stock {series} cgroup"),
            };
            (name.into(), hosts)
        });
        let single_nodes = inventory.policy.single_node.clone().and_then(|line| {
            let each = hosts().map(|(at, host)| (host.name.as_str().into(), vec![at]));
            divide(Rule::SingleNode(line), Choice::OfBestHost, each.collect())
        });
        Self {
            partitions: divide(Rule::Partition, Choice::Listed, partitions.collect()),
            node_sets: inventory.node_sets(&NodeSets::default()),
            moms: divide(Rule::KindOfMom, Choice::OfBestHost, moms.collect()),
            single_nodes,
            topology: Topology::of(inventory),
        }
    }
}

impl Inventory {
    /// The outermost first. Preferences come before hard levels, so that a job looks on every
    /// island for a group that it prefers. As in Maui, one that names its hosts has no node sets.
    pub(super) fn fences(&self, request: &Request, terms: &Terms) -> Vec<Fence> {
        let Divisions { partitions, node_sets, moms, single_nodes, topology } = &self.divisions;
        let names_hosts = !request.options.hosts.is_empty()
            || request.parts.iter().any(|part| matches!(part.layout, Layout::Named { .. }));
        let node_sets = match &request.options.node_sets {
            _ if names_hosts && !terms.flags.contains(JobFlag::IgnHostList) => None,
            Some(own) => self.node_sets(own),
            None => node_sets.clone(),
        };
        let partitions = partitions.clone().filter(|_| !terms.flags.contains(JobFlag::Span));
        let home =
            self.partitions.iter().position(|it| Some(it) == terms.default_partition.as_ref());
        let [timed, hard] = topology.levels_for(request);
        let inner =
            timed.chain(node_sets).chain(hard).chain(moms.clone()).chain(single_nodes.clone());
        let outer = partitions.map(|division| Fence::new(division, home));
        outer.into_iter().chain(inner.map(|division| Fence::new(division, None))).collect()
    }

    /// The strictest of the site's, the credentials' and the job's own access policy. `terms` need
    /// not have the job's own flags.
    pub fn access(&self, request: &Request, terms: &Terms) -> NodeAccess {
        self.least_access(terms).max(request.access).max(access_by(request.options.flags))
    }

    /// The policy for a job that asks for none itself.
    pub(super) fn least_access(&self, terms: &Terms) -> NodeAccess {
        let general = self.policy.access.as_ref().map(|it| it.value).unwrap_or_default();
        general.max(terms.access).max(access_by(terms.flags))
    }

    /// `ENABLEMULTIREQJOBS FALSE`.
    pub(super) fn bar_on_parts(&self, job: &Arc<Job>) -> Option<Wait> {
        let origin = self.policy.single_part.as_ref()?;
        let counted =
            job.request.parts.iter().filter(|it| !matches!(it.layout, Layout::Named { .. }));
        let parts = counted.count();
        (parts > 1)
            .then(|| Wait::Barred { bar: Bar::SeveralParts { parts, origin: origin.clone() } })
    }

    pub(super) fn closed_partitions(&self, terms: &Terms) -> Bar {
        let is_open = |name: &&_| terms.partitions.as_ref().is_none_or(|open| open.contains(*name));
        Bar::Partitions { open: self.partitions.iter().filter(is_open).cloned().collect() }
    }
}

fn access_by(flags: EnumSet<JobFlag>) -> NodeAccess {
    if flags.contains(JobFlag::DedicatedNode) { NodeAccess::SingleJob } else { NodeAccess::Shared }
}

impl View {
    pub fn terms(&self, job: &Job) -> Terms {
        self.policy.credentials.terms(&job.credentials, &job.request.options)
    }

    pub fn access(&self, job: &Job) -> NodeAccess {
        self.inventory.access(&job.request, &self.terms(job))
    }

    /// Here and below, no `partition` stands for all.
    pub fn host_is_in(&self, host: HostIndex, partition: Option<&PartitionName>) -> bool {
        partition.is_none_or(|it| *it == self.inventory.host(host).partition)
    }

    pub fn node_is_in(&self, node: &HostName, partition: Option<&PartitionName>) -> bool {
        partition.is_none()
            || self.inventory.find(node).is_some_and(|it| self.host_is_in(it, partition))
    }

    /// Where a job ran or runs, or must run since there is no choice. Otherwise `ALL`.
    pub fn partition_of(&self, job: &Job) -> PartitionName {
        let host = job.last_run().and_then(|run| self.inventory.find(run.allocation.first_host()?));
        let only = || self.inventory.partitions.iter().exactly_one().ok();
        let known = host.map(|it| &self.inventory.host(it).partition).or_else(only);
        known.cloned().unwrap_or("ALL".into())
    }

    /// Whether the job runs there or, while it waits, may.
    pub fn job_is_in(&self, job: &Job, partition: Option<&PartitionName>) -> bool {
        let (Some(name), options) = (partition, &job.request.options) else { return true };
        if let Some(run) = job.running() {
            return run
                .allocation
                .hosts
                .iter()
                .any(|share| self.node_is_in(&share.node, partition));
        }
        let open = self.terms(job).partitions;
        open.is_none_or(|open| open.contains(name))
            && (options.partitions.is_empty() || options.partitions.contains(name))
    }
}
