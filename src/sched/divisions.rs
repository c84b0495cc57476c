//! The ways in which the configuration divides the hosts, and which of them fence a job in.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::groups::{Choice, Division, Fence, Rule};
use super::objection::Bar;
use super::{Inventory, View, Wait};
use crate::model::{
    Credentials, Job, JobFlag, Layout, MomKind, NodeAccess, NodeSets, PartitionName, Request,
};
use crate::policy::Terms;

/// Each is `None` where it would confine nobody.
#[derive(Debug, Default)]
pub struct Divisions {
    partitions: Option<Arc<Division>>,
    node_sets: Option<Arc<Division>>,
    moms: Option<Arc<Division>>,
    single_nodes: Option<Arc<Division>>,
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
        let moms = [("Lanai's", MomKind::Lanai), ("stock", MomKind::Stock)].map(|(name, kind)| {
            (name.into(), hosts().filter(|(_, host)| host.mom == kind).map(|it| it.0).collect())
        });
        let single_nodes = inventory.policy.single_node.clone().and_then(|line| {
            let each = hosts().map(|(at, host)| (host.name.as_str().into(), vec![at]));
            divide(Rule::SingleNode(line), Choice::OfBestHost, each.collect())
        });
        Self {
            partitions: divide(Rule::Partition, Choice::Listed, partitions.collect()),
            node_sets: inventory.node_sets(&NodeSets::default()),
            moms: divide(Rule::KindOfMom, Choice::OfBestHost, moms.into()),
            single_nodes,
        }
    }
}

impl Inventory {
    /// The outermost first. As in Maui, a job that names its hosts is free of node sets.
    pub(super) fn fences(&self, request: &Request, terms: &Terms) -> SmallVec<[Fence; 4]> {
        let Divisions { partitions, node_sets, moms, single_nodes } = &self.divisions;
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
        let inner = [node_sets, moms.clone(), single_nodes.clone()].map(|it| (it, None));
        let all = [(partitions, home)].into_iter().chain(inner);
        all.filter_map(|(division, home)| Some(Fence { division: division?, home })).collect()
    }

    /// The strictest of the site's, the credentials' and the job's own access policy.
    pub fn access(&self, request: &Request, terms: &Terms) -> NodeAccess {
        let general = self.policy.access.as_ref().map(|it| it.value).unwrap_or_default();
        let dedicated =
            terms.flags.contains(JobFlag::DedicatedNode).then_some(NodeAccess::SingleJob);
        general.max(request.access).max(terms.access).max(dedicated.unwrap_or_default())
    }

    /// The partitions with nodes that a job on these terms may use.
    fn open_partitions<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = &'a PartitionName> {
        let open = |name: &&_| terms.partitions.as_ref().is_none_or(|open| open.contains(*name));
        self.partitions.iter().filter(open)
    }

    pub(super) fn closed_partitions(&self, terms: &Terms) -> Bar {
        Bar::Partitions { open: self.open_partitions(terms).cloned().collect() }
    }
}

/// Finds what keeps a job from every node whatever its size. Cheap enough to ask of each job.
pub struct Bars<'a> {
    view: &'a View,
    /// `None` where no `PLIST` is written.
    terms: Option<HashMap<&'a Credentials, Terms>>,
}

impl<'a> Bars<'a> {
    pub fn new(view: &'a View) -> Self {
        let policy = &view.policy.credentials;
        let lists = policy.named.values().chain(policy.defaults.values()).map(|it| &it.partitions);
        let written = lists.chain([&policy.system.partitions]).any(|list| list.names.is_some());
        Self { view, terms: written.then(HashMap::default) }
    }

    pub fn check(&mut self, job: &'a Job) -> Option<Wait> {
        let bar = self.several_parts(&job.request).or_else(|| self.no_partition(job))?;
        Some(Wait::Barred { bar })
    }

    fn several_parts(&self, request: &Request) -> Option<Bar> {
        let origin = self.view.policy.placement.single_part.as_ref()?;
        let counted = request.parts.iter().filter(|it| !matches!(it.layout, Layout::Named { .. }));
        let parts = counted.count();
        (parts > 1).then(|| Bar::SeveralParts { parts, origin: origin.clone() })
    }

    fn no_partition(&mut self, job: &'a Job) -> Option<Bar> {
        let (View { policy, inventory, .. }, options) = (self.view, &job.request.options);
        let work_out = || policy.credentials.terms(&job.credentials, options);
        let terms = &*self.terms.as_mut()?.entry(&job.credentials).or_insert_with(work_out);
        let wanted = |name| options.partitions.is_empty() || options.partitions.contains(name);
        let closed = terms.partitions.is_some() && !inventory.open_partitions(terms).any(wanted);
        closed.then(|| inventory.closed_partitions(terms))
    }
}
