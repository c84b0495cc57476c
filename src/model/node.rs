//! A compute node: what the site declares and what its mom reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Bytes, Feature, GpuUse, HostName, NodeGres, Seconds, Timestamp, Withheld};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Down,
    Offline,
    Idle,
    PartlyUsed,
    Full,
}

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

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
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
    #[serde(default)]
    pub platform: Platform,
    pub mom: MomKind,
    /// The GPUs that an admin has taken offline, with the note.
    #[serde(default)]
    pub offline_gpus: BTreeMap<u32, String>,
    /// As last reported, and remembered while the node is down.
    #[serde(default)]
    pub gres: NodeGres,
    /// The GPUs that the last report found wanting.
    #[serde(default)]
    pub unfit_gpus: BTreeMap<u32, Withheld>,
    /// The jobs that were given up while it was down. Its mom is to kill what is left of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub abandoned: BTreeSet<super::JobId>,
    /// What went wrong, until a job has run there again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_start: Option<String>,
    /// The state that `pbsnodes -m` has put it in, and when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asleep: Option<(PowerState, Timestamp)>,
    /// Why no job starts on it for now although it is up, after "node NAME".
    #[serde(skip)]
    pub shunned: Option<String>,
    /// `None` while the node is down.
    #[serde(skip)]
    pub contact: Option<Contact>,
}

/// What a mom tells that rarely changes. It is remembered while the node is down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// Memory and swap space together.
    pub swap: Option<Bytes>,
    pub disk: Option<Bytes>,
    pub arch: Option<SmolStr>,
    pub opsys: Option<SmolStr>,
    /// `None` for Lanai's mom, and for one that has not reported.
    pub stock: Option<super::StockMom>,
    /// Where to send the packet that wakes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mac_address: Option<SmolStr>,
}

/// With Torque's names and numbers.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::FromRepr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
#[repr(u8)]
pub enum PowerState {
    Running,
    Standby,
    Suspend,
    Sleep,
    Hibernate,
    Shutdown,
}

/// What a mom measures. It limits nothing by a figure that it leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    pub load: Option<Load>,
    pub free_swap: Option<Bytes>,
    pub free_disk: Option<Bytes>,
    /// By its own `$max_load`.
    pub is_busy: bool,
}

/// A load average, to two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Load(u32);

impl Load {
    pub fn new(value: f64) -> Self {
        Self((value * 100.0).round() as u32)
    }

    pub fn value(self) -> f64 {
        f64::from(self.0) / 100.0
    }
}

impl From<f64> for Load {
    fn from(value: f64) -> Self {
        Self::new(value)
    }
}

impl From<Load> for f64 {
    fn from(load: Load) -> Self {
        load.value()
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.2}", self.value()))
    }
}

/// The latest word from a mom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    pub heard: Timestamp,
    /// Its `key=value` pairs, as pbsnodes shows them.
    pub status: Vec<(String, String)>,
    /// Its jobs that this server does not know, and whose cores and GPUs it cannot count.
    pub strays: Vec<String>,
    pub gauges: Gauges,
    /// By GPU number.
    pub gpu_use: BTreeMap<u32, GpuUse>,
    /// What is wrong in the node's own gres.conf.
    pub gres_problems: Vec<String>,
    /// A health check's `message=ERROR...`, which makes the node count as down.
    pub error: Option<String>,
    /// For how long it has been heard without a break, and for how much of that it had jobs.
    pub uptime: Seconds,
    pub busy_time: Seconds,
}

impl Node {
    pub fn new(spec: NodeSpec) -> Self {
        Self {
            spec,
            offline: false,
            note: None,
            memory: None,
            platform: Platform::default(),
            mom: MomKind::default(),
            offline_gpus: BTreeMap::new(),
            gres: NodeGres::default(),
            unfit_gpus: BTreeMap::new(),
            abandoned: BTreeSet::new(),
            failed_start: None,
            asleep: None,
            shunned: None,
            contact: None,
        }
    }

    pub fn name(&self) -> &HostName {
        &self.spec.name
    }

    pub fn power_state(&self) -> PowerState {
        self.asleep.map_or(PowerState::Running, |(state, _)| state)
    }

    pub fn needs_tending(&self) -> bool {
        self.platform.stock.as_ref().is_some_and(super::StockMom::needs_tending)
    }

    pub fn is_down(&self) -> bool {
        self.contact.as_ref().is_none_or(|contact| contact.error.is_some())
    }

    /// The part of its uptime in which it had jobs.
    pub fn busy_share(&self) -> f64 {
        self.contact.as_ref().map_or(0.0, |it| it.busy_time.0 as f64 / it.uptime.0.max(1) as f64)
    }

    /// The GPUs that no job may get for now, each with the reason.
    pub fn withheld_gpus(&self) -> BTreeMap<u32, Withheld> {
        self.each_withheld_gpu().collect()
    }

    /// One that is both unfit and offline comes twice.
    pub fn each_withheld_gpu(&self) -> impl Iterator<Item = (u32, Withheld)> {
        let offline = self.offline_gpus.iter();
        let offline =
            offline.map(|(number, note)| (*number, Withheld::Offline { note: note.clone() }));
        self.unfit_gpus.iter().map(|(number, why)| (*number, why.clone())).chain(offline)
    }

    /// Whether jobs may start on it.
    pub fn is_usable(&self) -> bool {
        !self.offline
            && self.shunned.is_none()
            && !self.is_down()
            && self.contact.iter().all(|it| it.strays.is_empty())
    }
}
