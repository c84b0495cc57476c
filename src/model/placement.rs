//! The words for choosing nodes that both maui.cfg and a job may use.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// The order in which nodes are taken.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum NodeAllocation {
    FirstAvailable,
    #[default]
    LastAvailable,
    MinResource,
    Priority,
    CpuLoad,
    Contiguous,
    MaxBalance,
    Fastest,
}

impl NodeAllocation {
    pub const KEYWORDS: [(&str, Self); 9] = [
        ("FIRSTAVAILABLE", Self::FirstAvailable),
        ("LASTAVAILABLE", Self::LastAvailable),
        ("MINRESOURCE", Self::MinResource),
        ("PRIORITY", Self::Priority),
        ("MACHINEPRIO", Self::Priority),
        ("CPULOAD", Self::CpuLoad),
        ("CONTIGUOUS", Self::Contiguous),
        ("MAXBALANCE", Self::MaxBalance),
        ("FASTEST", Self::Fastest),
    ];
}

/// Node sets are on where both a selection and an attribute are known. What a job leaves out
/// comes from maui.cfg.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSets {
    pub selection: Option<SetSelection>,
    pub attribute: Option<SetAttribute>,
    /// The values that form sets; none for every value that a node has.
    pub values: Vec<SmolStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetSelection {
    OneOf,
    AnyOf,
}

impl SetSelection {
    pub const KEYWORDS: [(&str, Self); 3] =
        [("ONEOF", Self::OneOf), ("FIRSTOF", Self::OneOf), ("ANYOF", Self::AnyOf)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetAttribute {
    Feature,
    ProcSpeed,
    Memory,
}

impl SetAttribute {
    pub const KEYWORDS: [(&str, Self); 4] = [
        ("FEATURE", Self::Feature),
        ("FEATURES", Self::Feature),
        ("PROCSPEED", Self::ProcSpeed),
        ("MEMORY", Self::Memory),
    ];
}
