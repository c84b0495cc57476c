//! Which nodes a job may have, and which it gets first.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::GresCount;
use crate::model::{
    Bytes, ConfigLine, Feature, GresName, Load, NodeAccess, NodeAllocation, NodeSets,
    PartitionName, QueueName, Seconds,
};

#[derive(Clone, Debug)]
pub struct PlacementPolicy {
    pub allocation: NodeAllocation,
    /// `NODEALLOCATIONPOLICY[partition]`.
    pub allocation_in: BTreeMap<PartitionName, NodeAllocation>,
    /// Those that `NODECFG` names, in the order of first mention.
    pub partitions: Vec<PartitionName>,
    pub access: Option<Set<NodeAccess>>,
    pub availability: Availability,
    pub load_policy: LoadPolicy,
    /// `NODEMAXLOAD`.
    pub max_load: Option<Set<Load>>,
    /// `NODEUNTRACKEDLOADFACTOR`.
    pub untracked_load_factor: f64,
    /// `NODEDOWNSTATEDELAYTIME`: for how long plans believe a node's load and free space.
    pub trust_in_gauges: Seconds,
    pub core_overcommit: Option<f64>,
    pub memory_overcommit: Option<f64>,
    pub sets: SetPolicy,
    pub gpus: GpuPolicy,
    pub topology: Vec<super::TopologyLevel>,
    pub headers: FeatureHeaders,
    /// `ENABLEMULTINODEJOBS FALSE`.
    pub single_node: Option<ConfigLine>,
    /// `ENABLEMULTIREQJOBS FALSE`.
    pub single_part: Option<ConfigLine>,
}

impl Default for PlacementPolicy {
    fn default() -> Self {
        Self {
            allocation: NodeAllocation::default(),
            allocation_in: BTreeMap::new(),
            partitions: Vec::new(),
            access: None,
            availability: Availability::default(),
            load_policy: LoadPolicy::default(),
            max_load: None,
            untracked_load_factor: 1.2,
            trust_in_gauges: Seconds(3600),
            core_overcommit: None,
            memory_overcommit: None,
            sets: SetPolicy::default(),
            gpus: GpuPolicy::default(),
            topology: Vec::new(),
            headers: FeatureHeaders::default(),
            single_node: None,
            single_part: None,
        }
    }
}

/// A value that can keep a job waiting, with the line that sets it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Set<T> {
    pub value: T,
    pub origin: ConfigLine,
}

/// How cores and memory are tied to GPUs.
#[derive(Clone, Debug, Default)]
pub struct GpuPolicy {
    /// `AFFINITY=STRICT`.
    pub strict_affinity: Option<ConfigLine>,
    pub keep_cores: Option<Set<u64>>,
    /// In bytes.
    pub keep_memory: Option<Set<u64>>,
    pub lend_time: Seconds,
}

impl GpuPolicy {
    pub fn keeps_any(&self) -> bool {
        self.keep_cores.is_some() || self.keep_memory.is_some()
    }
}

/// For which resources the mom's figures count beside what jobs hold.
#[derive(Clone, Debug)]
pub struct Availability {
    pub cores: Option<ConfigLine>,
    pub swap: bool,
    pub disk: bool,
}

impl Default for Availability {
    fn default() -> Self {
        Self { cores: None, swap: true, disk: true }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadPolicy {
    /// A node at its `MAXLOAD` takes no job.
    #[default]
    AdjustState,
    /// A node offers as many cores as its load is below `MAXLOAD`.
    AdjustProcs,
}

#[derive(Clone, Debug, Default)]
pub struct SetPolicy {
    pub sets: NodeSets,
    /// The `NODESETDELAY` that makes jobs wait for a set.
    pub binding: Option<ConfigLine>,
    pub priority: SetPriority,
    pub tolerance: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SetPriority {
    BestFit,
    WorstFit,
    BestResource,
    #[default]
    MinLoss,
}

#[derive(Clone, Debug, Default)]
pub struct FeatureHeaders {
    pub node_type: Option<FeatureHeader>,
    pub partition: Option<FeatureHeader>,
    pub clock: Option<FeatureHeader>,
}

/// The start of a node property whose rest is a value.
#[derive(Clone, Debug)]
pub struct FeatureHeader {
    pub prefix: SmolStr,
    pub digit_follows: bool,
}

impl FeatureHeader {
    /// The value in the last of `features` that has one.
    pub fn value<'a>(&self, features: &'a [Feature]) -> Option<&'a str> {
        let mut rests = features.iter().filter_map(|it| it.as_str().strip_prefix(&*self.prefix));
        rests.rfind(|rest| rest.starts_with(|c: char| !self.digit_follows || c.is_ascii_digit()))
    }
}

/// A figure of a node that `PRIORITYF` may weigh.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum NodeFigure {
    ADisk,
    AMem,
    AProcs,
    ASwap,
    CDisk,
    CMem,
    CProcs,
    CSwap,
    JobCount,
    Load,
    Pref,
    Priority,
    ResAffinity,
    Speed,
    Usage,
}

/// What `NODECFG` says of one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSettings {
    pub gres: BTreeMap<GresName, GresCount>,
    /// `CFGMEM`, `CFGSWAP` and `CFGDISK` hold until the mom reports a size.
    pub memory: Option<Bytes>,
    pub swap: Option<Bytes>,
    pub disk: Option<Bytes>,
    pub features: Vec<Feature>,
    pub partition: Option<PartitionName>,
    pub node_type: Option<SmolStr>,
    pub priority: Option<f64>,
    pub formula: BTreeMap<NodeFigure, f64>,
    pub speed: Option<f64>,
    /// `PROCSPEED`, in megahertz.
    pub clock: Option<u64>,
    pub frame: Option<SmolStr>,
    pub slot: Option<u64>,
    /// `SIZE`: how many slots it fills.
    pub height: Option<u64>,
    pub max_cores: Option<u64>,
    pub max_load: Option<Set<Load>>,
    pub limits: NodeLimits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLimits {
    pub jobs: Option<Set<u64>>,
    pub jobs_per_user: Option<Set<u64>>,
    pub cores_per_user: Option<Set<u64>>,
    pub cores_per_class: BTreeMap<QueueName, Set<u64>>,
    pub share_per_job: Option<Set<NodeShare>>,
}

/// `MAXPEPERJOB`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeShare {
    Fraction(f64),
    Cores(f64),
}

impl NodeSettings {
    /// These settings, and `default`'s where there are none.
    pub(super) fn or(&self, default: &Self) -> Self {
        fn own<T: Clone + Default + PartialEq>(own: &T, default: &T) -> T {
            if *own == T::default() { default } else { own }.clone()
        }
        let (limits, general) = (&self.limits, &default.limits);
        let classes = general.cores_per_class.iter().chain(&limits.cores_per_class);
        Self {
            gres: own(&self.gres, &default.gres),
            memory: self.memory.or(default.memory),
            swap: self.swap.or(default.swap),
            disk: self.disk.or(default.disk),
            features: own(&self.features, &default.features),
            partition: own(&self.partition, &default.partition),
            node_type: own(&self.node_type, &default.node_type),
            priority: self.priority.or(default.priority),
            formula: own(&self.formula, &default.formula),
            speed: self.speed.or(default.speed),
            clock: self.clock.or(default.clock),
            frame: own(&self.frame, &default.frame),
            slot: self.slot,
            height: self.height.or(default.height),
            max_cores: self.max_cores.or(default.max_cores),
            max_load: own(&self.max_load, &default.max_load),
            limits: NodeLimits {
                jobs: own(&limits.jobs, &general.jobs),
                jobs_per_user: own(&limits.jobs_per_user, &general.jobs_per_user),
                cores_per_user: own(&limits.cores_per_user, &general.cores_per_user),
                cores_per_class: classes.map(|(name, it)| (name.clone(), it.clone())).collect(),
                share_per_job: own(&limits.share_per_job, &general.share_per_job),
            },
        }
    }
}
