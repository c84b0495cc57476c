//! Why the matcher said no, in numbers.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::amounts::{Amounts, Resource, Slot};
use super::demand::{Demand, PartDemand};
use super::groups::{Rule, place_inside, shortage_inside};
use super::inventory::Inventory;
use super::offer::Offer;
use crate::model::{
    ConfigLine, Feature, GresName, HostName, Layout, Options, PartitionName, Queue, Request,
    Seconds,
};
use crate::policy::Terms;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "lacks")]
pub enum Shortage {
    /// The cluster, or the job's queue, has no nodes.
    AnyNode,
    UnknownResource {
        name: GresName,
        known: Vec<GresName>,
    },
    UnknownHost {
        host: HostName,
    },
    UnknownPartition {
        name: PartitionName,
        known: Vec<PartitionName>,
    },
    /// It would fit, but not inside any one group. `group` comes closest.
    InGroup {
        rule: Box<Rule>,
        group: Option<SmolStr>,
        shortage: Box<Shortage>,
    },
    /// Among the nodes that the job's own `options` leave it.
    AmongChosen {
        options: Vec<String>,
        shortage: Box<Shortage>,
    },
    /// The host is not one of the queue's, or lacks a feature.
    UnsuitableHost {
        host: HostName,
    },
    Features {
        wanted: Vec<Feature>,
        known: Vec<Feature>,
    },
    HostOfSize {
        cores: u64,
    },
    /// No single node has enough.
    OnOneNode {
        resource: Resource,
        needed: u64,
        most: u64,
    },
    Hosts {
        needed: u64,
        found: u64,
        each: Vec<(Resource, u64)>,
    },
    Tasks {
        needed: u64,
        found: u64,
        each: Vec<(Resource, u64)>,
    },
    /// The job must be alone, and too few nodes are empty.
    EmptyHosts {
        needed: u64,
        found: u64,
    },
    /// The hosts that the job could get do not have enough between them.
    InAll {
        resource: Resource,
        needed: u64,
        found: u64,
    },
    Floating {
        resource: Resource,
        needed: u64,
        found: u64,
    },
    /// It would fit, but for what stays free for idle GPUs. `most` is what a node leaves it.
    Kept {
        resource: Resource,
        per_gpu: u64,
        most: u64,
        lend_time: Option<Seconds>,
        origin: ConfigLine,
    },
    /// It would fit, but for strict affinity. `most` cores are near that many `gpus`.
    NearCores {
        gpus: u64,
        most: u64,
        origin: ConfigLine,
    },
    /// Each part fits, but not all at once.
    Together,
}

/// Whether `request` fits the empty cluster with every node up. A site may open a partition to
/// the job or change a mom, so neither counts.
pub fn could_ever_run(
    request: &Request,
    queue: &Queue,
    terms: &Terms,
    inventory: &Inventory,
) -> Result<(), Shortage> {
    fits_when_empty(request, queue, &Terms { partitions: None, ..terms.clone() }, inventory)
}

/// As [`could_ever_run`], in the partitions that are open to the job.
pub(super) fn fits_when_empty(
    request: &Request,
    queue: &Queue,
    terms: &Terms,
    inventory: &Inventory,
) -> Result<(), Shortage> {
    let mut demand = Demand::new(request, queue, terms, inventory)?;
    demand.fences.retain(|it| it.division.is_hard() && it.division.rule != Some(Rule::KindOfMom));
    let hosts = inventory.hosts().filter(|(index, _)| demand.allows(*index));
    let mut all = hosts.map(|(host, _)| demand.offer_when_empty(host));
    let (fences, pool) = (&demand.fences, &inventory.floating);
    // Most jobs fit the first few nodes of a large cluster.
    let (mut offers, mut more) = (Vec::new(), if demand.is_simple() { 8 } else { usize::MAX });
    loop {
        let before = offers.len();
        offers.extend(all.by_ref().take(more));
        if place_inside(fences, &demand, &offers, pool, Seconds::INFINITY).is_some() {
            return Ok(());
        }
        if offers.len() - before < more {
            break;
        }
        more *= 4;
    }
    let shortage = shortage_inside(fences, &demand, &offers, pool, Seconds::INFINITY);
    let options = narrowing(&request.options);
    if options.is_empty() || matches!(shortage, Shortage::Floating { .. }) {
        return Err(shortage);
    }
    Err(Shortage::AmongChosen { options, shortage: Box::new(shortage) })
}

/// The options by which a job rules out nodes, in the words of `-l`.
fn narrowing(options: &Options) -> Vec<String> {
    let memory = options.first_host_megabytes.map(|bounds| match bounds {
        (least, u64::MAX) => format!("at least {least}mb"),
        (least, most) => format!("{least}mb to {most}mb"),
    });
    let values = [
        ("partition", options.partitions.iter().join(":")),
        ("hostlist", options.hosts.iter().join("+")),
        ("arch", options.arch.iter().join("")),
        ("opsys", options.opsys.iter().join("")),
        ("MMEM", memory.unwrap_or_default()),
    ];
    let given = values.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| format!("{name}={value}")).collect()
}

impl Shortage {
    /// The plainest reason why `demand` does not fit.
    pub(super) fn find(demand: &Demand, offers: &[Offer], pool: &Amounts) -> Self {
        let resource = |slot| demand.resource(slot);
        let floating = demand.floating(demand.request.hosts());
        if let Some((slot, needed)) = floating.iter().find(|(slot, n)| pool.get(*slot) < *n) {
            return Self::Floating { resource: resource(slot), needed, found: pool.get(slot) };
        }
        if offers.is_empty() {
            return Self::AnyNode;
        }
        if let Some(shortage) = Self::of_ties(demand, offers, pool) {
            return shortage;
        }
        let offers = &offers.iter().map(|it| Offer::untied(it.host, it.free.clone())).collect_vec();
        if let Some(shortage) = demand.parts.iter().find_map(|p| Self::of_part(demand, p, offers)) {
            return shortage;
        }
        let layouts = demand.request.parts.iter().map(|part| &part.layout);
        let hosts = layouts.map(|l| l.hosts().unwrap_or(l.tasks())).fold(0, u64::saturating_add);
        let in_all = demand.per_job.iter().find_map(|(slot, needed)| {
            let usable = offers.iter().filter(|offer| demand.most_tasks_within(offer) > 0);
            let richest = usable.map(|offer| offer.free.get(slot)).sorted().rev();
            let found = richest.take(hosts.try_into().ok()?).fold(0, u64::saturating_add);
            (found < needed).then(|| Self::InAll { resource: resource(slot), needed, found })
        });
        in_all.unwrap_or(Self::Together)
    }

    fn of_part(demand: &Demand, part: &PartDemand, offers: &[Offer]) -> Option<Self> {
        let inventory = demand.inventory;
        let suitable: Vec<_> =
            offers.iter().filter(|it| part.suits(it.host, inventory.host(it.host))).collect();
        if suitable.is_empty() {
            return Some(Self::of_suitable_hosts(inventory, part, offers));
        }
        // A job that must be alone is offered no cores on a node that has others.
        let empty = suitable.iter().filter(|offer| offer.free.get(Slot::CORES) > 0).count();
        let (needed, found) = (part.part.layout.hosts().unwrap_or(1), empty as u64);
        if demand.access.takes_whole_nodes() && empty < suitable.len() && found < needed {
            return Some(Self::EmptyHosts { needed, found });
        }
        let share = part.smallest_share();
        // Generic resources come last, and are the likeliest cause.
        for (slot, needed) in share.iter().rev() {
            let most = suitable.iter().map(|offer| offer.free.get(slot)).max().unwrap_or(0);
            if most < needed {
                return Some(Self::OnOneNode { resource: demand.resource(slot), needed, most });
            }
        }
        let fits = suitable.iter().map(|offer| part.tasks_within(offer, 0));
        let each = share.iter().map(|(slot, count)| (demand.resource(slot), count)).collect();
        match part.part.layout.hosts() {
            Some(needed) => {
                let found = fits.filter(|tasks| *tasks > 0).count() as u64;
                (found < needed).then_some(Self::Hosts { needed, found, each })
            }
            None => {
                let (needed, found) = (part.part.layout.tasks(), fits.fold(0, u64::saturating_add));
                (found < needed).then_some(Self::Tasks { needed, found, each })
            }
        }
    }

    fn of_suitable_hosts(inventory: &Inventory, part: &PartDemand, offers: &[Offer]) -> Self {
        let hosts = || offers.iter().map(|offer| inventory.host(offer.host));
        let wanted = part.part.features.clone();
        let featured = hosts().any(|host| wanted.iter().all(|it| host.features.contains(it)));
        match (&part.part.layout, part.part.host_cores) {
            _ if featured && part.host_megabytes.is_some() => Self::AnyNode,
            (Layout::Named { host, .. }, _) => Self::UnsuitableHost { host: host.clone() },
            (_, Some(cores)) if featured => Self::HostOfSize { cores },
            _ => {
                let known = hosts().flat_map(|host| &host.features).unique().cloned().collect();
                Self::Features { wanted, known }
            }
        }
    }

    /// The resource that is short, where it is a single one.
    pub fn resource(&self) -> Option<&Resource> {
        match self {
            Self::OnOneNode { resource, .. }
            | Self::InAll { resource, .. }
            | Self::Kept { resource, .. }
            | Self::Floating { resource, .. } => Some(resource),
            Self::InGroup { shortage, .. } | Self::AmongChosen { shortage, .. } => {
                shortage.resource()
            }
            _ => None,
        }
    }

    /// As a shortage of the configured cluster: `needs 8 gpu on a node, the largest has 2`.
    pub fn for_ever(&self) -> String {
        match self {
            Self::AnyNode => "needs a node, and its queue has none".into(),
            Self::UnknownResource { name, known } => {
                format!("needs {name}, which no node has; {}", choices("resources", known))
            }
            Self::UnknownHost { host } => {
                format!("needs node {host}, which does not exist; pbsnodes lists the nodes")
            }
            Self::UnknownPartition { name, known } => {
                format!(
                    "needs partition {name}, which has no node; {}",
                    choices("partitions", known)
                )
            }
            Self::InGroup { rule, group: None, .. } => {
                format!("finds no node{}", rule.describe(None))
            }
            Self::InGroup { rule, group, shortage }
                if matches!(**shortage, Self::UnsuitableHost { .. } | Self::Features { .. }) =>
            {
                format!("needs nodes that are not all{}", rule.describe(group.as_deref()))
            }
            Self::InGroup { rule, group, shortage } => {
                shortage.for_ever() + &rule.describe(group.as_deref())
            }
            Self::AmongChosen { options, shortage } => {
                format!("{} (counting nodes that suit {})", shortage.for_ever(), options.join(", "))
            }
            Self::UnsuitableHost { host } => {
                format!("needs node {host}, which lacks a feature or is not for its queue")
            }
            Self::Features { wanted, known } => {
                let (wanted, known) = (wanted.iter().join(" and "), choices("features", known));
                format!("needs a node with feature {wanted}, and its queue has none; {known}")
            }
            Self::HostOfSize { cores } => format!(
                "needs a node of exactly {cores} cores (JOBNODEMATCHPOLICY EXACTPROC), and there is none"
            ),
            Self::OnOneNode { resource, needed, most } => {
                let (needed, most) = (resource.quantity(*needed), resource.figure(*most));
                format!("needs {needed} on a node, the largest has {most}")
            }
            Self::Hosts { needed, found, each } => {
                let found = or_none(*found);
                format!("needs {} with {}, the cluster has {found}", nodes(*needed), list(each))
            }
            Self::EmptyHosts { .. } | Self::Kept { .. } | Self::NearCores { .. } => self.for_now(),
            Self::Tasks { needed, found, each } => {
                format!("needs {needed} x {}, the cluster has room for {found}", list(each))
            }
            Self::InAll { resource, needed, found } => {
                let needed = resource.quantity(*needed);
                format!("needs {needed} in all, its nodes can have at most {found}")
            }
            Self::Floating { resource, needed, found } => {
                format!("needs {}, the floating pool has {found}", resource.quantity(*needed))
            }
            Self::Together => "needs more than the nodes have for all of its parts at once".into(),
        }
    }

    /// As a shortage of the moment: `needs 2 gpu on a node, the most free on one is 1`.
    pub fn for_now(&self) -> String {
        match self {
            Self::OnOneNode { resource, needed, most } => {
                let (needed, most) = (resource.quantity(*needed), resource.figure(*most));
                format!("needs {needed} on a node, the most free on a suitable one is {most}")
            }
            Self::Hosts { needed, found, each } => {
                format!(
                    "needs {} with {} free, finds {}",
                    nodes(*needed),
                    list(each),
                    or_none(*found)
                )
            }
            Self::EmptyHosts { needed, found } => {
                format!("needs {} to itself, finds {}", nodes(*needed), or_none(*found))
            }
            Self::Tasks { needed, found, each } => {
                format!("needs {needed} x {}, finds room for {found}", list(each))
            }
            Self::InAll { resource, needed, found } => {
                let needed = resource.quantity(*needed);
                format!("needs {needed} in all, finds {found} free where its tasks have room")
            }
            Self::Floating { resource, needed, found } => {
                format!("needs {} in all, finds {found} free", resource.quantity(*needed))
            }
            Self::Kept { resource, per_gpu, most, lend_time, origin } => {
                let rule = if *resource == Resource::Cores { "KEEPCORES" } else { "KEEPMEM" };
                let (each, most) = (resource.quantity(*per_gpu), resource.quantity(*most));
                let lent =
                    lend_time.iter().map(|it| format!(", or a walltime of at most {it}")).join("");
                format!(
                    "needs what is kept for idle GPUs, {each} for each ({rule} at {origin}); it \
                     can have {most} on a GPU node, and more only with more GPUs{lent}"
                )
            }
            Self::NearCores { gpus, most, origin } => format!(
                "needs all its cores near its GPUs (AFFINITY=STRICT at {origin}), and finds at \
                 most {} near {gpus} gpu",
                Resource::Cores.quantity(*most)
            ),
            Self::InGroup { rule, group: None, .. } => {
                format!("finds no node{}", rule.describe(None))
            }
            Self::InGroup { rule, group, shortage } => {
                shortage.for_now() + &rule.describe(group.as_deref())
            }
            _ => "needs more than is free for all of its parts at once".into(),
        }
    }
}

fn nodes(count: u64) -> String {
    if count == 1 { "a node".into() } else { format!("{count} nodes") }
}

fn or_none(count: u64) -> String {
    if count == 0 { "none".into() } else { count.to_string() }
}

fn list(each: &[(Resource, u64)]) -> String {
    each.iter().map(|(resource, count)| resource.quantity(*count)).join(" and ")
}

fn choices(what: &str, known: &[impl std::fmt::Display]) -> String {
    match known {
        [] => format!("there are no {what} to ask for"),
        _ => format!("the known {what} are {}", known.iter().join(", ")),
    }
}
