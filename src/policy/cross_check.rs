//! What is wrong only in the light of other lines, or of the nodes file.

mod devices;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;
use regex::RegexBuilder;

use super::draft::Draft;
use super::standing_draft::StandingDraft;
use super::{GresConf, GresCount, HostPattern, PartitionChoice, PlacementPolicy};
use crate::model::{ByHost, GresName, HostName, NodeSpec, PartitionName};
use crate::syntax::gres_conf::Entry;
use crate::syntax::values::{Word, host_range};
use crate::syntax::{Diagnostic, Span, closest};

/// `nodes` are all the nodes of the cluster, if those are known.
pub fn run(
    draft: &mut Draft,
    mut gres: Vec<Entry>,
    nodes: Option<&[NodeSpec]>,
    problems: &mut Vec<Diagnostic>,
) {
    let local = local_gres(draft, &gres, nodes.unwrap_or_default());
    problems.extend(drop_floating_that_is_local(draft, &local));
    let mut declared: BTreeSet<_> = local.keys().chain(draft.policy.floating.keys()).collect();
    let gpu = GresName::GPU;
    if nodes.is_none() {
        declared.insert(&gpu);
    }
    problems.extend(rules_for_nothing(draft, &declared));
    devices::drop_ambiguous_types(&mut gres, &declared, problems);
    draft.policy.gres_conf = GresConf::read(&gres, problems);

    let hosts = match nodes {
        Some(nodes) => nodes.iter().map(|node| &node.name).collect_vec(),
        None => draft.policy.nodes.iter().map(|(name, _)| name).collect_vec(),
    };
    for standing in &draft.standing {
        problems.extend(beyond_the_pool(standing, &draft.policy.floating));
        if standing.rules.task.needs_no_node(|name| draft.policy.floating.contains_key(name)) {
            problems.extend(needless_hosts(standing));
            continue;
        }
        for (word, pattern) in &standing.hosts {
            let matched = hosts.iter().copied().filter(|host| pattern.matches(host)).collect_vec();
            if matched.is_empty() && nodes.is_some() {
                let warning = word.span.warning(format!("`{}` matches no node", word.text));
                problems.push(warning.help(hint(&word.text, &hosts)));
            }
            problems.extend(matches_longer_names(word, pattern, &matched));
        }
        problems.extend(undeclared_in(standing, &declared));
        problems.extend(unknown_partition(standing, &draft.policy.placement));
        problems.extend(nodes.and_then(|nodes| featureless(standing, nodes)));
    }
    if let Some(nodes) = nodes {
        problems.extend(unknown_nodes(draft, &hosts));
        problems.extend(gpu_disagreements(draft, nodes));
        problems.extend(devices::against_nodes(&draft.policy, &gres, nodes));
        problems.extend(draft.topology.iter().flat_map(|it| it.empty_groups(&draft.policy, nodes)));
    }
}

/// The first few of `items`.
fn some_of<T: Display>(items: &[T]) -> String {
    const SHOWN: usize = 4;
    match items.split_at_checked(SHOWN) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.iter().join(", "), rest.len())
        }
        _ => items.iter().join(", "),
    }
}

fn hint(name: &str, hosts: &[&HostName]) -> String {
    if hosts.is_empty() {
        return "the nodes file is empty".into();
    }
    let namesake =
        hosts.iter().find(|it| it.short().eq_ignore_ascii_case(HostName::from(name).short()));
    match namesake {
        Some(host) => format!("did you mean {host}?"),
        None => format!("the nodes file has {}", some_of(hosts)),
    }
}

fn place<'a>(draft: &'a Draft, name: &GresName, count: &GresCount) -> Option<&'a Span> {
    draft.gres_places.get(&(name.clone(), count.origin.to_string()))
}

/// The resources that nodes have, each with a place that says so.
fn local_gres(draft: &Draft, gres: &[Entry], nodes: &[NodeSpec]) -> BTreeMap<GresName, String> {
    let mut local = BTreeMap::new();
    let own = draft.policy.nodes.iter().map(|(_, settings)| settings);
    for (name, count) in own.chain([&draft.policy.default_node]).flat_map(|node| &node.gres) {
        local.entry(name.clone()).or_insert_with(|| count.origin.to_string());
    }
    for resource in gres.iter().filter_map(|entry| entry.resource.as_ref()) {
        local.entry(resource.name.clone()).or_insert_with(|| resource.span.line().to_string());
    }
    if nodes.iter().any(|node| node.gpus > Some(0)) {
        local.entry(GresName::GPU).or_insert_with(|| "the nodes file".into());
    }
    local
}

fn drop_floating_that_is_local(
    draft: &mut Draft,
    local: &BTreeMap<GresName, String>,
) -> Vec<Diagnostic> {
    let clash = |(name, elsewhere): (&GresName, &String)| {
        let count = draft.policy.floating.remove(name)?;
        let message = format!("{name} is a floating resource here, but a node's in {elsewhere}");
        let help = "the floating pool is left out; give one of the two another name";
        Some(place(draft, name, &count)?.error(message).help(help))
    };
    local.iter().filter_map(clash).collect()
}

fn undeclared(span: &Span, name: &GresName, declared: &BTreeSet<&GresName>) -> Diagnostic {
    let help = match closest(name.as_str(), declared.iter().map(|name| name.as_str())) {
        Some(known) => format!("did you mean {known}?"),
        None => format!("declare it with NODECFG[node] GRES={name}:COUNT"),
    };
    span.warning(format!("no node or pool has the resource {name}")).help(help)
}

fn rules_for_nothing(draft: &Draft, declared: &BTreeSet<&GresName>) -> Vec<Diagnostic> {
    let ignored = |name| draft.policy.gres.get(name).is_some_and(|rule| rule.ignore);
    let idle =
        draft.rule_places.iter().filter(|(name, _)| !declared.contains(name) && !ignored(*name));
    idle.map(|(name, span)| undeclared(span, name, declared)).collect()
}

fn undeclared_in(standing: &StandingDraft, declared: &BTreeSet<&GresName>) -> Option<Diagnostic> {
    let name = standing.rules.task.gres.keys().find(|name| !declared.contains(name))?;
    Some(undeclared(&standing.name.span, name, declared))
}

fn beyond_the_pool(
    standing: &StandingDraft,
    pools: &BTreeMap<GresName, GresCount>,
) -> Option<Diagnostic> {
    standing.rules.task.gres.iter().find_map(|(name, each)| {
        let wanted = each.saturating_mul(standing.task_count.unwrap_or(1));
        let GresCount { count, origin } = pools.get(name).filter(|pool| pool.count < wanted)?;
        let message = format!("it asks for {wanted} {name}, and the pool has {count} ({origin})");
        Some(standing.name.span.warning(message).help("it holds the whole pool"))
    })
}

/// For a reservation of floating resources alone.
fn needless_hosts(standing: &StandingDraft) -> Option<Diagnostic> {
    let (word, _) = standing.hosts.iter().find(|(word, _)| !word.is("GLOBAL"))?;
    let warning = word.span.warning("the reservation holds only floating resources, on no node");
    Some(warning.help("remove HOSTLIST, or add PROCS to its RESOURCES"))
}

fn unknown_partition(standing: &StandingDraft, policy: &PlacementPolicy) -> Option<Diagnostic> {
    let PartitionChoice::Named(name) = &standing.partition else { return None };
    let may_exist = *name == PartitionName::DEFAULT
        || policy.partitions.contains(name)
        || policy.headers.partition.is_some();
    let warning = standing.name.span.warning(format!("no node is in the partition {name}"));
    (!may_exist).then(|| warning.help("the reservation gets no node; see NODECFG PARTITION"))
}

fn featureless(standing: &StandingDraft, nodes: &[NodeSpec]) -> Option<Diagnostic> {
    let features = &standing.features;
    let fits = |node: &NodeSpec| features.iter().all(|feature| node.features.contains(feature));
    (!features.is_empty() && !nodes.iter().any(fits)).then(|| {
        let message = format!("no node has the NODEFEATURES {}", features.iter().join(" and "));
        standing.name.span.warning(message).help("features are the properties in the nodes file")
    })
}

/// `n1` matches n10 too. An expression that spells out no name is taken to be meant as a part.
fn matches_longer_names(
    word: &Word,
    pattern: &HostPattern,
    matched: &[&HostName],
) -> Option<Diagnostic> {
    if matched.len() < 2 || matches!(pattern, HostPattern::All) {
        return None;
    }
    let bare = word.text.trim_start_matches('^').trim_end_matches('$');
    let anchored = if bare.contains('|') { format!("^({bare})$") } else { format!("^{bare}$") };
    let whole = RegexBuilder::new(&anchored).case_insensitive(true).build().ok()?;
    let whole = HostPattern::Expression(whole);
    let others = matched.iter().filter(|host| !whole.matches(host)).collect_vec();
    (!others.is_empty() && others.len() < matched.len()).then(|| {
        let message = format!("`{}` also matches {}, as in Maui", word.text, some_of(&others));
        word.span.warning(message).help(format!("for whole names only, write {anchored}"))
    })
}

fn unknown_nodes(draft: &Draft, hosts: &[&HostName]) -> Vec<Diagnostic> {
    let known: ByHost<()> = hosts.iter().map(|host| ((*host).clone(), ())).collect();
    let unknown = |index: &Word| {
        let mut named = host_range(index).ok()?;
        named.retain(|host| known.find(host).is_none());
        let help = hint(named.first()?.as_str(), hosts);
        let message = format!("NODECFG names {}, which the nodes file lacks", some_of(&named));
        Some(index.span.warning(message).help(help))
    };
    draft.node_places.values().filter_map(unknown).collect()
}

fn gpu_disagreements(draft: &Draft, nodes: &[NodeSpec]) -> Vec<Diagnostic> {
    let mut groups: BTreeMap<_, (&Span, Vec<&HostName>)> = BTreeMap::new();
    for node in nodes {
        if let Some(listed) = node.gpus.map(u64::from)
            && let Some(here) = draft.policy.node(&node.name).gres.get(&GresName::GPU)
            && here.count != listed
            && let Some(span) = place(draft, &GresName::GPU, here)
        {
            let group = groups.entry((here.origin.to_string(), here.count, listed));
            group.or_insert((span, Vec::new())).1.push(&node.name);
        }
    }
    let warning = |((_, here, listed), (span, hosts)): ((_, u64, u64), (&Span, Vec<_>))| {
        let message = format!(
            "gpu:{here} disagrees with gpus={listed} in the nodes file for {}; the smaller count, \
             {}, holds",
            some_of(&hosts),
            here.min(listed)
        );
        span.warning(message).help("make them equal, or give the count in one file only")
    };
    groups.into_iter().map(warning).collect()
}
