//! The nodes of a sandbox whose site has no nodes file.

use std::fs;

use crate::model::NodeSpec;
use crate::net;
use crate::site::Site;
use crate::syntax::values::host_name;
use crate::wire::{ObjectKind, Verb};

const CORES_OF_NAMED_NODE: u32 = 8;

/// Those that NODECFG and gres.conf name, or else one like this machine.
pub fn supply_nodes(site: &mut Site) {
    if site.nodes.is_none() && !creates_nodes(site) {
        site.nodes = Some(declared_nodes(site).unwrap_or_else(|| vec![this_machine()]));
    }
}

/// Those of the nodes file; none if the qmgr file makes them; else those that are named.
pub fn declared_nodes(site: &Site) -> Option<Vec<NodeSpec>> {
    let named = || Some(site.policy.named_nodes(CORES_OF_NAMED_NODE)).filter(|it| !it.is_empty());
    site.nodes.clone().or_else(|| creates_nodes(site).then(Vec::new)).or_else(named)
}

fn creates_nodes(site: &Site) -> bool {
    site.qmgr.iter().flatten().any(|(_, it)| (it.verb, it.kind) == (Verb::Create, ObjectKind::Node))
}

fn this_machine() -> NodeSpec {
    let is_gpu = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.to_str()
            .and_then(|name| name.strip_prefix("nvidia"))
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let gpus = fs::read_dir("/dev").into_iter().flatten().flatten().filter(is_gpu).count();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    NodeSpec {
        cores: cores.try_into().unwrap_or(NodeSpec::MAX_CORES),
        gpus: gpus.try_into().ok().filter(|gpus| *gpus > 0),
        ..NodeSpec::named(host_name(net::hostname().short()).unwrap_or("localhost".into()))
    }
}
