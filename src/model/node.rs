//! A compute node: what the site declares and what its mom reports.

use serde::{Deserialize, Serialize};

use super::{Bytes, Feature, HostName, Timestamp};

/// A line of Torque's nodes file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub name: HostName,
    pub cores: u32,
    pub gpus: Option<u32>,
    pub features: Vec<Feature>,
    pub ports: MomPorts,
}

impl NodeSpec {
    pub const MAX_CORES: u32 = 65_536;
    pub const MAX_GPUS: u32 = 4_096;

    /// A node of which only the name is written.
    pub fn named(name: HostName) -> Self {
        Self { name, cores: 1, gpus: None, features: Vec::new(), ports: MomPorts::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MomPorts {
    /// Takes batch requests.
    pub service: u16,
    /// Takes the hierarchy.
    pub manager: u16,
}

impl Default for MomPorts {
    fn default() -> Self {
        Self { service: 15002, manager: 15003 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MomKind {
    #[default]
    Lanai,
    Stock,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub spec: NodeSpec,
    pub offline: bool,
    pub note: Option<String>,
    /// As last reported, and remembered while the node is down.
    pub memory: Option<Bytes>,
    pub mom: MomKind,
    /// `None` while the node is down.
    #[serde(skip)]
    pub contact: Option<Contact>,
}

/// The latest word from a mom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    pub heard: Timestamp,
    /// Its `key=value` pairs, as pbsnodes shows them.
    pub status: Vec<(String, String)>,
    /// Its jobs that this server does not know, and whose cores and GPUs it cannot count.
    pub strays: Vec<String>,
}

impl Node {
    pub fn new(spec: NodeSpec) -> Self {
        Self {
            spec,
            offline: false,
            note: None,
            memory: None,
            mom: MomKind::default(),
            contact: None,
        }
    }

    pub fn name(&self) -> &HostName {
        &self.spec.name
    }

    /// Whether jobs may start on it.
    pub fn is_usable(&self) -> bool {
        !self.offline && self.contact.as_ref().is_some_and(|contact| contact.strays.is_empty())
    }
}
