//! What is in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{Weekday, WeekdaySet};
use itertools::Itertools;

use super::problems::places;
use crate::batch::maui::claim::Resources;
use crate::model::{
    AclEntry, AclMark, AclTest, Affinity, Comparison, Feature, Gpu, GresName, HostName, Node,
    ReservedTask, Seconds,
};
use crate::policy::{Admins, Boundary, Period, Policy, Standing};
use crate::sched::{Groups, HostIndex, Inventory, View};
use crate::site::Site;
use crate::syntax::Severity;

const NAMES_SHOWN: usize = 20;

/// A node as the files declare it.
struct Declared {
    name: HostName,
    /// `None` without a nodes file.
    listed: Option<(u32, Vec<Feature>)>,
    gres: BTreeMap<GresName, u64>,
    gpus: Vec<Gpu>,
}

struct Summary<'a> {
    site: &'a Site,
    policy: &'a Policy,
    view: &'a View,
    /// Whether a nodes file or the qmgr file gives them.
    has_nodes: bool,
    nodes: Vec<Declared>,
    verbose: bool,
}

pub fn render(site: &Site, view: &View, release: Option<&str>, verbose: bool) -> String {
    let has_nodes = site.nodes.is_some() || !view.cluster.nodes.is_empty();
    let summary = Summary {
        site,
        policy: &site.policy,
        view,
        has_nodes,
        nodes: declared(view, has_nodes),
        verbose,
    };
    let parts = [
        ("Files", site.files.iter().map(|path| path.display().to_string()).collect()),
        ("Settings", summary.settings()),
        ("Nodes", summary.nodes()),
        ("GPUs", summary.gpus()),
        ("Generic resources", summary.resources()),
        ("Topology", summary.topology()),
        ("Queues", summary.queues()),
        (
            "Standing reservations",
            site.policy.standing.iter().flat_map(|it| summary.standing(it)).collect(),
        ),
        ("Changed from Maui", summary.changes()),
        ("Under attach", super::torque::advice(view, release)),
        ("Advice", summary.advice()),
    ];
    let part = |(title, lines): (_, Vec<String>)| format!("{title}\n  {}\n\n", lines.join("\n  "));
    let count = |severity| site.problems.iter().filter(|it| it.severity == severity).count() as u64;
    format!(
        "{}{}, {}\n",
        parts.into_iter().filter(|(_, lines)| !lines.is_empty()).map(part).join(""),
        plural(count(Severity::Error), "error"),
        plural(count(Severity::Warning), "warning"),
    )
}

fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Without any node, those of NODECFG and gres.conf stand in.
fn declared(view: &View, has_nodes: bool) -> Vec<Declared> {
    let mut cluster = view.cluster.clone();
    if !has_nodes {
        let named = view.policy.named_nodes(1).into_iter();
        cluster.nodes = named.map(|spec| Arc::new(Node::new(spec))).collect();
    }
    let inventory = Inventory::new(&cluster, &view.policy);
    let node = |(index, node): (usize, &Arc<Node>)| {
        let host = inventory.host(HostIndex(index));
        Declared {
            name: host.name.clone(),
            listed: has_nodes.then(|| (node.spec.cores, host.features.clone())),
            gres: Resources::of(&host.capacity, &inventory).gres,
            gpus: host.gpus.clone(),
        }
    };
    cluster.nodes.iter().enumerate().map(node).collect()
}

impl Summary<'_> {
    fn names(&self, nodes: &[&Declared]) -> String {
        let shown = if self.verbose { nodes.len() } else { nodes.len().min(NAMES_SHOWN) };
        let names = nodes[..shown].iter().map(|node| &node.name).join(" ");
        match nodes.len() - shown {
            0 => names,
            more => format!("{names} and {more} more (-v names all)"),
        }
    }

    fn settings(&self) -> Vec<String> {
        let host = self.policy.server_host.iter().map(|host| format!("SERVERHOST {host}"));
        let admins = self.policy.admins.iter().rev().map(|(level, admins)| match admins {
            Admins::Everybody => format!("{level} is everybody"),
            Admins::Users(users) => format!("{level} {}", users.iter().join(" ")),
        });
        let rules = [
            (self.policy.node_match.exact_node, "nodes=N means N hosts"),
            (self.policy.node_match.exact_proc, "ppn=M takes only nodes of M cores"),
        ];
        let rules = rules.into_iter().filter(|(holds, _)| *holds).map(|(_, rule)| rule.into());
        host.chain(admins).chain(rules).collect()
    }

    /// One line for each kind of node.
    fn nodes(&self) -> Vec<String> {
        let kind = |node: &Declared| {
            let cores = node.listed.as_ref().map(|(cores, _)| plural((*cores).into(), "core"));
            let memory = self.policy.node(&node.name).memory.map(|memory| memory.to_string());
            let gres = node.gres.iter().map(|(name, count)| format!("{name}:{count}"));
            let kind = cores.into_iter().chain(memory).chain(gres).join(", ");
            if kind.is_empty() { "no GRES".into() } else { kind }
        };
        let mut kinds = self.nodes.iter().into_group_map_by(|node| kind(node));
        let in_order = self.nodes.iter().filter_map(|node| kinds.remove_entry(&kind(node)));
        let mut lines = in_order
            .map(|(kind, nodes)| {
                let count = plural(nodes.len() as u64, "node");
                format!("{count} with {kind}: {}", self.names(&nodes))
            })
            .collect_vec();
        let default = &self.policy.default_node.gres;
        if !self.has_nodes && !default.is_empty() {
            let mut gres = default.iter().map(|(name, it)| format!("{name}:{}", it.count));
            lines.push(format!("any other node has {}", gres.join(", ")));
        }
        if !self.has_nodes && !lines.is_empty() {
            let also = if self.policy.gres_conf.named.is_empty() { "" } else { " and gres.conf" };
            lines.push(format!(
                "There is no nodes file, so these are only the nodes of NODECFG{also}."
            ));
        }
        lines
    }

    /// Each kind of node of whose GPUs more is known than a count.
    fn gpus(&self) -> Vec<String> {
        let is_plain = |gpus: &[Gpu]| (0..).zip(gpus).all(|(at, gpu)| *gpu == Gpu::numbered(at));
        let lines = |gpus: &[Gpu]| gpus.iter().map(|it| format!("  GPU {}", gpu(it))).collect_vec();
        let described = || self.nodes.iter().filter(|node| !is_plain(&node.gpus));
        let mut kinds = described().into_group_map_by(|node| lines(&node.gpus));
        let in_order = described().filter_map(|node| kinds.remove_entry(&lines(&node.gpus)));
        let mut text = in_order.flat_map(|(gpus, nodes)| [vec![self.names(&nodes)], gpus]).concat();
        let general = &self.policy.gres_conf.general.gpus;
        if !self.has_nodes && !general.is_empty() {
            text.extend([vec!["without NodeName".into()], lines(general)].concat());
        }
        text
    }

    fn resources(&self) -> Vec<String> {
        let mut totals: BTreeMap<&GresName, (u64, u64)> = BTreeMap::new();
        for (name, count) in self.nodes.iter().flat_map(|node| &node.gres) {
            let (total, nodes) = totals.entry(name).or_default();
            (*total, *nodes) = (total.saturating_add(*count), *nodes + 1);
        }
        let per =
            |name, default: &str| match self.policy.gres.get(name).and_then(|it| it.scope.as_ref())
            {
                Some((scope, line)) => format!("a request counts per {scope} ({line})"),
                None => format!("a request counts per {default}"),
            };
        let local = totals.into_iter().map(|(name, (total, nodes))| {
            let scope = per(name, "task where that can fit, else per node");
            format!("{name}: {total} on {}; {scope}", plural(nodes, "node"))
        });
        let floating = (self.policy.floating.iter())
            .map(|(name, pool)| format!("{name}: {} floating; {}", pool.count, per(name, "job")));
        let ignored = self.policy.gres.iter().filter(|(_, rule)| rule.ignore);
        let ignored = ignored.map(|(name, _)| format!("{name}: requests are accepted and ignored"));
        local.chain(floating).chain(ignored).collect()
    }

    fn topology(&self) -> Vec<String> {
        let nodes =
            |hosts: &[HostIndex]| match hosts.iter().map(|it| &self.nodes[it.0]).collect_vec() {
                none if none.is_empty() => "no node".into(),
                some => format!("{}: {}", plural(some.len() as u64, "node"), self.names(&some)),
            };
        let mut lines = Vec::new();
        for level in &self.policy.placement.topology {
            let Boundary { level: name, wait, origin } = &level.boundary;
            let Groups { named, outside } = self.view.inventory.groups(level);
            let is_idle = self.has_nodes && outside.len() == self.nodes.len();
            let rule = match wait {
                _ if is_idle => "not in force, since no node has any of its features".into(),
                None => "a job stays inside one group".into(),
                Some(Seconds(0)) => "a job takes one group if one has room".into(),
                Some(wait) => format!("a job waits up to {wait} for one group"),
            };
            lines.push(format!("{name} ({origin}): {rule}"));
            if !self.has_nodes {
                lines.push(format!("  groups: {}", level.features.iter().join(" ")));
            } else if !is_idle {
                lines
                    .extend(named.iter().map(|(it, hosts)| format!("  {it} has {}", nodes(hosts))));
                let only = if wait.is_none() { ", so only for jobs of one node" } else { "" };
                let outside = Some(outside).filter(|hosts| !hosts.is_empty());
                lines.extend(outside.map(|it| format!("  in no group{only}: {}", nodes(&it))));
            }
        }
        lines
    }

    fn queues(&self) -> Vec<String> {
        let mut names = self.view.cluster.queues.iter().map(|queue| &queue.name);
        Vec::from_iter(self.site.qmgr.as_ref().map(|_| names.join(" ")).filter(|it| !it.is_empty()))
    }

    fn standing(&self, standing: &Standing) -> [String; 4] {
        let chosen = |node: &&Declared| {
            let has = |feature| {
                node.listed.as_ref().is_none_or(|(_, features)| features.contains(feature))
            };
            (standing.hosts.is_empty() || standing.hosts.iter().any(|it| it.matches(&node.name)))
                && standing.features.iter().all(has)
        };
        let nodes = self.nodes.iter().filter(chosen).collect_vec();
        let is_hostless = self.view.inventory.needs_no_node(&standing.rules.task);
        let hosts = match (self.has_nodes, nodes.is_empty()) {
            _ if is_hostless => "nodes: none, since all of that is floating".into(),
            (true, true) => "no node matches".into(),
            (true, false) => format!("nodes: {}", self.names(&nodes)),
            (false, false) if standing.features.is_empty() => {
                format!("nodes, of those in NODECFG: {}", self.names(&nodes))
            }
            (false, _) => "its nodes cannot be told without a nodes file".into(),
        };
        let task = task(&standing.rules.task);
        let holds = match standing.task_count {
            count if is_hostless => format!("{} of {task}", plural(count.unwrap_or(1), "task")),
            Some(count) if !standing.hosts.is_empty() && nodes.len() != 1 => {
                format!("up to {} of {task}, on each of its nodes", plural(count, "task"))
            }
            Some(count) => format!("{} of {task}", plural(count, "task")),
            None if standing.rules.task.cores.is_none() => format!("{task}, on each of its nodes"),
            None => format!("as many tasks of {task} as fit on its nodes (no TASKCOUNT)"),
        };
        let acl = standing.rules.acl.0.iter().map(acl_entry).join(", ");
        [
            format!("{} ({}): {}", standing.name, standing.origin, period(standing.period)),
            format!("  holds {holds}"),
            format!("  {hosts}"),
            format!("  admits {}", if acl.is_empty() { "nobody" } else { &acl }),
        ]
    }

    fn changes(&self) -> Vec<String> {
        let changes = &self.site.changes;
        let line = |what| {
            let lines = changes.iter().filter(|it| it.what == what).map(|it| &it.line);
            format!("{}: {what}", places(lines))
        };
        changes.iter().map(|change| change.what).unique().map(line).collect()
    }

    fn advice(&self) -> Vec<String> {
        let gpu = &GresName::GPU;
        let has_gpus = self.nodes.iter().any(|node| node.gres.contains_key(gpu))
            || self.policy.default_node.gres.contains_key(gpu);
        let is_settled =
            self.policy.gres.get(gpu).is_some_and(|it| it.ignore || it.scope.is_some());
        let advice = "Set GRESCFG[gpu] SCOPE=TASK, NODE or JOB in maui.cfg. With AUTO, what a \
                      job's gpu@N means depends on the hardware.";
        Vec::from_iter((has_gpus && !is_settled).then(|| advice.into()))
    }
}

/// `2: a100, near cores 12-17, linked to 3`.
fn gpu(gpu: &Gpu) -> String {
    let lists = [("near cores", &gpu.near_cores), ("linked to", &gpu.linked)];
    let lists =
        lists.iter().filter(|(_, it)| !it.is_empty()).map(|(what, it)| format!("{what} {it}"));
    match gpu.kind.iter().map(ToString::to_string).chain(lists).join(", ").as_str() {
        "" => gpu.number.to_string(),
        details => format!("{}: {details}", gpu.number),
    }
}

fn task(task: &ReservedTask) -> String {
    let cores = match task.cores {
        None => Some("all of a node's cores".into()),
        Some(0) => None,
        Some(cores) => Some(plural(cores, "core")),
    };
    let sizes = [(task.memory, ""), (task.swap, " of swap"), (task.disk, " of disk")];
    let memory =
        sizes.iter().filter(|(size, _)| size.0 > 0).map(|(size, of)| format!("{size}{of}"));
    let gres = task.gres.iter().map(|(name, count)| format!("{name}:{count}"));
    cores.into_iter().chain(memory).chain(gres).join(" and ")
}

fn period(period: Period) -> String {
    match period {
        Period::Infinity => "always".into(),
        Period::Day { days, start, end } => {
            let days = match days {
                WeekdaySet::ALL => "every day".into(),
                some => some.iter(Weekday::Mon).join(" "),
            };
            let end = if end.0 == 0 { Seconds::DAY } else { end };
            let next = if end <= start { " on the next day" } else { "" };
            format!("{days}, from {start} to {end}{next}")
        }
        Period::Week { start, end } => {
            let moment = |time: Seconds| {
                let day = (0..time.0 / Seconds::DAY.0).fold(Weekday::Sun, |day, _| day.succ());
                format!("{day} {}", Seconds(time.0 % Seconds::DAY.0))
            };
            format!("every week, from {} to {}", moment(start), moment(end))
        }
    }
}

fn words(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Less => "less than",
        Comparison::AtMost => "at most",
        Comparison::Equal => "exactly",
        Comparison::Unequal => "other than",
        Comparison::AtLeast => "at least",
        Comparison::More => "more than",
    }
}

fn acl_entry(entry: &AclEntry) -> String {
    let whom = match &entry.test {
        AclTest::User(name) => format!("user {name}"),
        AclTest::Group(name) => format!("group {name}"),
        AclTest::Account(name) => format!("account {name}"),
        AclTest::Class(name) => format!("queue {name}"),
        AclTest::Qos(name) => format!("QOS {name}"),
        AclTest::Flag(flag) => format!("{flag} jobs"),
        AclTest::Overlap(Comparison::AtMost, Seconds::INFINITY) => "jobs of any length".into(),
        AclTest::Overlap(how, limit) => format!("jobs that overlap it {} {limit}", words(*how)),
        AclTest::Cores(how, limit) => format!("jobs of {} {}", words(*how), plural(*limit, "core")),
        AclTest::Tasks(how, limit) => format!("jobs of {} {}", words(*how), plural(*limit, "task")),
    };
    match entry.mark {
        AclMark::Plain(Affinity::Positive | Affinity::Neutral) => whom,
        AclMark::Plain(Affinity::Negative) => format!("{whom} (as a last resort)"),
        AclMark::Required => format!("only {whom}"),
        AclMark::Refused => format!("never {whom}"),
        AclMark::Excepted => format!("{whom} only by another entry"),
    }
}
