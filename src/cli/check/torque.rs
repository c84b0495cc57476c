//! What a site's own Torque can deliver of its GPUs under `lanai attach`, and what would improve it.

use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;

use crate::batch::attach::{Line, node_spec};
use crate::daemon::attach::ServerLine;
use crate::model::{Node, NodeSpec};
use crate::net::Endpoint;
use crate::policy::{AttachPolicy, Preemption};
use crate::sched::{HostIndex, View};
use crate::wire::ObjectKind;

/// Asks a running server for its release and its nodes.
pub fn ask(server: &Endpoint, policy: &AttachPolicy) -> anyhow::Result<(String, Vec<NodeSpec>)> {
    let asked = ServerLine::open(server, Duration::from_secs(policy.timeout.0), false).and_then(
        |mut line| {
            let nodes = line.status(ObjectKind::Node, "")?;
            Ok((line.release.clone(), nodes.iter().map(node_spec).collect()))
        },
    );
    asked.with_context(|| format!("cannot ask the pbs_server at {server}"))
}

fn some(nodes: &[(&Node, u64)]) -> String {
    match nodes {
        [(only, _)] => only.name().to_string(),
        [(first, _), rest @ ..] => format!("{} and {} more", first.name(), rest.len()),
        [] => String::new(),
    }
}

/// `release` is the server's, if it was asked.
pub fn advice(view: &View, release: Option<&str>) -> Vec<String> {
    let nodes = view.cluster.nodes.iter().enumerate();
    let counted = nodes.map(|(at, node)| (&**node, view.inventory.gpus(HostIndex(at))));
    let with_gpus = counted.filter(|(_, gpus)| *gpus > 0).collect_vec();
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        with_gpus.iter().copied().partition(|(node, _)| node.spec.gpus.is_some());
    let mut lines = Vec::from_iter(release.map(|it| format!("The server is Torque {it}.")));
    if with_gpus.is_empty() {
        return lines;
    }
    if let Some((node, gpus)) = unlisted.first() {
        lines.push(format!(
            "The server knows no GPUs on {}. Lanai numbers them and sets CUDA_VISIBLE_DEVICES; \
             jobs get no exec_gpus or $PBS_GPUFILE, and one on several nodes waits for the same \
             numbers on all. Better, in the nodes file: {} np={} gpus={gpus}",
            some(&unlisted),
            node.name(),
            node.spec.cores
        ));
    }
    if !listed.is_empty() {
        lines.push(format!(
            "The server assigns the GPUs of {}, lowest numbers first, whatever their links and \
             near cores.",
            some(&listed)
        ));
        lines.extend(selection(release).iter().map(ToString::to_string));
        lines.extend(prefix_pair(view, &listed));
    }
    if view.policy.control.preemption == Preemption::Suspend {
        lines.push(
            "The server frees the GPUs of a suspended job, so no GPU job is preempted. To preempt \
             them too: PREEMPTPOLICY REQUEUE"
                .into(),
        );
    }
    lines.push(
        "Only a mom that was built with cgroups keeps a job from other GPUs than its own.".into(),
    );
    lines
}

fn selection(release: Option<&str>) -> &'static [&'static str] {
    const BOTH: [&str; 2] = [
        "A 2.5 mom never sets CUDA_VISIBLE_DEVICES, so a job on several nodes waits for the same \
         numbers on all. Only a newer Torque lifts that.",
        "A job on several nodes sees only the GPU numbers that it has on all of them, unless each \
         mom sets its own. With 4.2 and later, in mom_priv/config: $cuda_visible_devices true",
    ];
    match release {
        None => &BOTH,
        Some(release) if release.starts_with(['2', '3']) => &BOTH[..1],
        Some(_) => &BOTH[1..],
    }
}

fn prefix_pair(view: &View, listed: &[(&Node, u64)]) -> Option<String> {
    let (short, long) = listed.iter().find_map(|(long, _)| {
        let name = long.name().short();
        let mut beginnings = name.char_indices().skip(1).map(|(at, _)| &name[..at]);
        Some((beginnings.find_map(|it| view.node(&it.into()))?.name(), long.name()))
    })?;
    Some(format!(
        "The mom of {short} would take the GPUs of {long} for its own, since that name begins with \
         its own. A job on two such nodes waits for the same numbers on both, and gets no \
         exec_gpus. Names of equal length avoid that."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::dry_run;
    use crate::batch::testing::declared;

    fn advised(nodes: &str, maui_cfg: &str, release: Option<&str>) -> String {
        advice(&dry_run(declared(nodes, maui_cfg), &mut Vec::new()), release).join("\n")
    }

    #[test]
    fn each_shortcoming_comes_with_the_line_that_mends_it() {
        let nodes = "node1 np=8 gpus=2\nnode10 np=8 gpus=2\nold np=6";
        let text = advised(nodes, "NODECFG[old] GRES=gpu:3\nPREEMPTPOLICY SUSPEND", Some("6.1.3"));
        let parts = [
            "in the nodes file: old np=6 gpus=3",
            "GPUs of node1 and 1 more",
            "$cuda_visible_devices true",
            "mom of node1 would take the GPUs of node10",
            "PREEMPTPOLICY REQUEUE",
        ];
        assert!(parts.iter().all(|part| text.contains(part)) && !text.contains("2.5"), "{text}");
    }

    #[test]
    fn advice_is_only_for_what_the_site_has() {
        let text = advised("n01 gpus=2\nn10 gpus=2", "", Some("2.5.13"));
        assert!(
            text.contains("never sets") && !text.contains("mom_priv") && !text.contains("begins")
        );
        assert_eq!(advised("n1", "PREEMPTPOLICY SUSPEND", None), "");
    }
}
