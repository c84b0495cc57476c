//! What a started job holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bytes, GresName, HostName, Numbers};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// Each host once, and never none. The first runs the script.
    pub hosts: Vec<HostShare>,
    pub floating: BTreeMap<GresName, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostShare {
    pub node: HostName,
    pub tasks: u64,
    pub cores: Numbers,
    pub memory: Bytes,
    pub gpus: Numbers,
    /// How many of `gpus` came unasked, with the whole node.
    pub spare_gpus: u64,
    /// Node-local resources other than GPUs.
    pub gres: BTreeMap<GresName, u64>,
}

impl Allocation {
    pub fn first_host(&self) -> Option<&HostName> {
        self.hosts.first().map(|share| &share.node)
    }

    pub fn share_on(&self, node: &HostName) -> Option<&HostShare> {
        self.hosts.iter().find(|share| share.node == *node)
    }

    /// How many of a generic resource it holds in all, without the GPUs that came unasked.
    pub fn gres_total(&self, name: &GresName) -> u64 {
        let on_host = |share: &HostShare| match name.is_gpu() {
            true => share.gpus.count().saturating_sub(share.spare_gpus),
            false => share.gres.get(name).copied().unwrap_or(0),
        };
        self.hosts.iter().map(on_host).chain(self.floating.get(name).copied()).sum()
    }

    pub fn has_gpus(&self) -> bool {
        self.hosts.iter().any(|share| !share.gpus.is_empty())
    }
}
