//! AMD's GPUs, from the topology that the kernel's compute driver shows in sysfs.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use super::{Found, entries, field, kind, near_cores, under};
use crate::model::Gpu;

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
/// The `type` of a link between two GPUs.
const XGMI: u64 = 11;

fn property(folder: &Path, name: &str) -> Option<u64> {
    field(&fs::read_to_string(folder.join("properties")).ok()?, name)?.parse().ok()
}

/// That of its render node. A processor has none.
fn number(node: &Path) -> Option<u32> {
    property(node, "simd_count").filter(|count| *count > 0)?;
    property(node, "drm_render_minor")?.try_into().ok()
}

pub fn find(root: &Path) -> Vec<Found> {
    let nodes = entries(&root.join(NODES));
    // The partitions of one card have one id, which then selects none of them in particular.
    let shared = nodes.iter().filter_map(|it| property(it, "unique_id")).duplicates().collect_vec();
    let found = |node: &Path| {
        let number = number(node)?;
        let file =
            Some(format!("/dev/dri/renderD{number}")).filter(|it| under(root, it).exists())?;
        let device = root.join(format!("sys/class/drm/renderD{number}/device"));
        let links = entries(&node.join("io_links")).into_iter();
        let links = links.filter(|link| property(link, "type") == Some(XGMI));
        let peers = links.filter_map(|link| property(&link, "node_to"));
        let model = fs::read_to_string(device.join("product_name")).unwrap_or_default();
        let id = property(node, "unique_id").filter(|id| *id != 0 && !shared.contains(id));
        let gpu = Gpu {
            number,
            kind: kind(&model),
            near_cores: near_cores(&device),
            linked: peers
                .filter_map(|to| self::number(&node.with_file_name(to.to_string())))
                .collect(),
        };
        let uuid = id.map(|id| format!("GPU-{id:016x}"));
        Some(Found { gpu, files: vec![file], uuid, fault: None, usage: None })
    };
    nodes.iter().filter_map(|node| found(node)).collect()
}
