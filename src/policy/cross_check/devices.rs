//! What is wrong with gres.conf in the light of maui.cfg and the nodes file.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{hint, some_of};
use crate::model::{ByHost, GresName, Node, NodeSpec};
use crate::policy::{Disagreement, GresSource, Policy};
use crate::syntax::Diagnostic;
use crate::syntax::gres_conf::Entry;

/// Takes away the types that a request could not tell from a resource.
pub fn drop_ambiguous_types(
    entries: &mut [Entry],
    declared: &BTreeSet<&GresName>,
    problems: &mut Vec<Diagnostic>,
) {
    for resource in entries.iter_mut().filter_map(|entry| entry.resource.as_mut()) {
        let clash = resource.kind.take_if(|(kind, _)| declared.contains(&&kind.as_str().into()));
        problems.extend(clash.map(|(kind, span)| {
            let error = span.error(format!("{kind} is the name of a resource, so it is no type"));
            error.help("the GPU stays in service without it; give one of the two another name")
        }));
    }
}

pub fn against_nodes(policy: &Policy, entries: &[Entry], nodes: &[NodeSpec]) -> Vec<Diagnostic> {
    if entries.is_empty() {
        return Vec::new();
    }
    let counts_gpus = policy.counts_gpus(nodes.iter());
    let (mut problems, mut disagreements) = (unknown_nodes(entries, nodes), Vec::new());
    let mut beyond = Vec::new();
    for spec in nodes {
        let settings = policy.node(&spec.name);
        let equipment = policy.equipment(&Node::new(spec.clone()), &settings, counts_gpus);
        if !equipment.gpus.is_empty() {
            beyond.extend(policy.gres_conf.of(&spec.name).cores_beyond(&spec.name, spec.cores));
        }
        disagreements.extend(equipment.disagreements.into_iter().map(|it| (it, &spec.name)));
    }
    problems.extend(beyond.into_iter().unique_by(|it| it.span.bytes.clone()));
    let alike = disagreements.iter().into_group_map_by(|(it, _)| it.to_string());
    for (text, group) in alike.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        let hosts = group.iter().map(|(_, host)| host).collect_vec();
        let message = format!("the sources disagree about {}: {text}", some_of(&hosts));
        problems.extend(warning(&group[0].0, message, entries));
    }
    problems
}

/// At the line of gres.conf, if that takes part.
fn warning(disagreement: &Disagreement, message: String, entries: &[Entry]) -> Option<Diagnostic> {
    let line = disagreement.statements.iter().find_map(|it| match &it.source {
        GresSource::GresConf(line) => Some(line),
        _ => None,
    })?;
    let mut resources = entries.iter().filter_map(|entry| entry.resource.as_ref());
    let span = &resources.find(|resource| resource.span.line() == *line)?.span;
    Some(span.warning(message).help("make them equal, or give the count in one file only"))
}

fn unknown_nodes(entries: &[Entry], nodes: &[NodeSpec]) -> Vec<Diagnostic> {
    let hosts = nodes.iter().map(|node| &node.name).collect_vec();
    let known: ByHost<()> = nodes.iter().map(|node| (node.name.clone(), ())).collect();
    let unknown = |entry: &Entry| {
        let (named, span) = entry.nodes.as_ref()?;
        let unknown = named.iter().filter(|host| known.find(host).is_none()).collect_vec();
        let help = hint(unknown.first()?.as_str(), &hosts);
        let message = format!("NodeName names {}, which the nodes file lacks", some_of(&unknown));
        Some(span.warning(message).help(help))
    };
    entries.iter().filter_map(unknown).collect()
}
