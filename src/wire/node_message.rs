//! The IS protocol: a mom's status, and the server's list of moms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dis::{MAX_ITEMS, MAX_VALUE, Reader, Source, Writer};
use super::{Message, NODE_PROTOCOL, WireError};
use crate::model::{GpuUse, HostName, MomPorts, NodeGres};

const VERSION: u8 = 3;
const HIERARCHY: u8 = 2;
const STATUS: u8 = 4;
const END: &str = "END_OF_LINE";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeMessage {
    /// From a mom; answered by a [`StatusReceipt`].
    Status(NodeStatus),
    /// To a mom, which does not answer: the other moms that it may talk to.
    Hierarchy(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    pub ports: MomPorts,
    /// `key=value` strings, `node=NAME` first.
    pub items: Vec<String>,
}

/// A value of the JSON object in a status's `jobs=`, whose keys are job ids. Sizes are in
/// kilobytes and times in seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cput: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vmem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// Which run it is, if that came with a [`super::Stamp`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lanai_start: Option<u32>,
}

/// The JSON under [`NodeStatus::GRES_KEY`]. The maps are by GPU number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GresReport {
    pub has: NodeGres,
    pub faults: BTreeMap<u32, String>,
    pub uses: BTreeMap<u32, GpuUse>,
    /// Those of the node's gres.conf, each with its line.
    pub problems: Vec<String>,
}

impl NodeStatus {
    /// The key by which Lanai's mom makes itself known; its value is Lanai's version.
    pub const LANAI_KEY: &str = "lanai";
    /// Only Lanai's mom sends it, and only if it has something to say.
    pub const GRES_KEY: &str = "lanai_gres";

    pub fn gres(&self) -> Result<GresReport, serde_json::Error> {
        serde_json::from_str(self.get(Self::GRES_KEY).unwrap_or("{}"))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.items.iter().filter_map(|item| item.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs().find(|(found, _)| *found == key).map(|(_, value)| value)
    }

    /// The jobs that the mom has. Moms before 6.1 send a plain list, with usage in brackets.
    pub fn jobs(&self) -> Result<BTreeMap<String, JobReport>, serde_json::Error> {
        let text = self.get("jobs").unwrap_or_default().trim();
        if text.starts_with('{') {
            // It is null for a job that has just begun, and on all hosts of a job but the first.
            let jobs: BTreeMap<String, Option<JobReport>> = serde_json::from_str(text)?;
            return Ok(jobs.into_iter().map(|(id, job)| (id, job.unwrap_or_default())).collect());
        }
        let ids = text.split_whitespace().filter_map(|item| item.split('(').next());
        Ok(ids.map(|id| (id.into(), JobReport::default())).collect())
    }
}

impl NodeMessage {
    /// One level that holds every node, each with its manager port.
    pub fn hierarchy<'a>(nodes: impl Iterator<Item = (&'a HostName, MomPorts)>) -> Self {
        let names: Vec<_> =
            nodes.map(|(name, ports)| format!("{name}:{}", ports.manager)).collect();
        Self::Hierarchy(["<sp>", "<sl>", &names.join(","), "</sl>", "</sp>"].map(Into::into).into())
    }

    /// The nodes in the strings of a hierarchy.
    pub fn nodes_in(hierarchy: &[String]) -> Vec<HostName> {
        let nodes = hierarchy.iter().filter(|it| !it.starts_with('<')).flat_map(|it| it.split(','));
        nodes.map(|node| node.split_once(':').map_or(node, |(name, _)| name).into()).collect()
    }

    pub(super) fn read_after_protocol(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        from.choice("IS version", |version| (version == VERSION).then_some(()))?;
        match from.choice("IS command", Some)? {
            HIERARCHY => read_strings(from).map(Self::Hierarchy),
            STATUS => {
                let service = from.number("service port")?;
                let ports = MomPorts { service, manager: from.number("manager port")? };
                Ok(Self::Status(NodeStatus { ports, items: read_strings(from)? }))
            }
            other => Err(WireError::Unknown { field: "IS command", value: other.into() }),
        }
    }
}

fn read_strings(from: &mut Reader<impl Source>) -> Result<Vec<String>, WireError> {
    let mut strings = Vec::new();
    while strings.len() <= MAX_ITEMS {
        match from.bytes("IS string", MAX_VALUE)? {
            end if end == END => return Ok(strings),
            string => strings.push(string.to_string()),
        }
    }
    Err(WireError::TooLong { field: "IS message", length: strings.len(), limit: MAX_ITEMS })
}

fn expect_node_protocol(from: &mut Reader<impl Source>) -> Result<(), WireError> {
    from.choice("protocol", |protocol| (u32::from(protocol) == NODE_PROTOCOL).then_some(()))
}

impl Message for NodeMessage {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        expect_node_protocol(from)?;
        Self::read_after_protocol(from)
    }

    fn write(&self, to: &mut Writer) {
        to.number(NODE_PROTOCOL).number(VERSION);
        let strings = match self {
            Self::Hierarchy(strings) => {
                to.number(HIERARCHY);
                strings
            }
            Self::Status(NodeStatus { ports, items }) => {
                to.number(STATUS).number(ports.service).number(ports.manager);
                items
            }
        };
        for string in strings {
            to.string(string);
        }
        to.string(END);
    }
}

/// The server's answer to a status: zero, or why it was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatusReceipt(pub super::Code);

impl Message for StatusReceipt {
    fn read(from: &mut Reader<impl Source>) -> Result<Self, WireError> {
        expect_node_protocol(from)?;
        from.number::<u8>("IS version")?;
        from.number::<u8>("IS command")?;
        Ok(Self(super::Code(from.number("IS result")?)))
    }

    fn write(&self, to: &mut Writer) {
        to.number(NODE_PROTOCOL).number(VERSION).number(STATUS).number(self.0.0);
    }
}
