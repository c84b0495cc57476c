//! One configured node: the nodes file, maui.cfg, gres.conf and what its mom has told.

use itertools::Itertools;
use smol_str::SmolStr;

use super::amounts::{Amounts, Slot};
use crate::model::{
    Bytes, Feature, Gpu, HostName, Load, MomKind, Node, NodeAllocation, PartitionName, Series,
    StockMom, Vendor,
};
use crate::policy::{
    Disagreement, Equipment, FeatureHeader, NodeFigure, NodeLimits, NodeSettings, PlacementPolicy,
    Set,
};

#[derive(Debug)]
pub struct Host {
    pub name: HostName,
    pub features: Vec<Feature>,
    pub capacity: Amounts,
    /// By rising number, the withheld ones too. `capacity` counts them.
    pub gpus: Vec<Gpu>,
    pub(super) has_gpus_of_several_types: bool,
    pub vendor: Vendor,
    pub disagreements: Vec<Disagreement>,
    pub mom: MomKind,
    /// Of a stock mom: its series, and whether it has cgroups.
    pub build: Option<(Series, bool)>,
    pub arch: Option<SmolStr>,
    pub opsys: Option<SmolStr>,
    pub node_type: Option<SmolStr>,
    pub partition: PartitionName,
    /// That of its partition.
    pub allocation: NodeAllocation,
    pub priority: f64,
    pub formula: Vec<(NodeFigure, f64)>,
    pub speed: f64,
    pub clock: u64,
    pub frame: Option<SmolStr>,
    pub slot: Option<u64>,
    pub height: u64,
    /// Its place among all hosts, by frame and slot.
    pub rack_order: usize,
    pub max_load: Option<Set<Load>>,
    pub limits: NodeLimits,
}

/// The size of a node that has never told it, so that it makes admission refuse no job.
const UNKNOWN: u64 = u64::MAX;

impl Host {
    /// `gres` are the counts of `equipment`, by slot.
    pub(super) fn new(
        node: &Node,
        settings: NodeSettings,
        equipment: Equipment,
        gres: Amounts,
        policy: &PlacementPolicy,
    ) -> Self {
        let gres = gres.with(Slot::GPU, equipment.gpus.len() as u64);
        let capacity = capacity(node, &settings, gres, policy);
        let features = node.spec.features.iter().chain(&settings.features).unique().cloned();
        let features = features.collect_vec();
        let headed = |header: &Option<FeatureHeader>| header.as_ref()?.value(&features);
        let headers = &policy.headers;
        let partition = headed(&headers.partition).map(Into::into).or(settings.partition);
        let partition = partition.unwrap_or(PartitionName::DEFAULT);
        let digits = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        Self {
            name: node.name().clone(),
            has_gpus_of_several_types: !equipment.gpus.iter().map(|gpu| &gpu.kind).all_equal(),
            gpus: equipment.gpus,
            vendor: equipment.vendor,
            disagreements: equipment.disagreements,
            capacity,
            mom: node.mom,
            build: node.platform.stock.as_ref().map(StockMom::build),
            arch: node.platform.arch.clone(),
            opsys: node.platform.opsys.clone(),
            node_type: headed(&headers.node_type).map(Into::into).or(settings.node_type),
            allocation: policy.allocation_in.get(&partition).copied().unwrap_or(policy.allocation),
            partition,
            priority: settings.priority.unwrap_or(0.0),
            formula: match settings.formula.is_empty() {
                true => vec![(NodeFigure::Priority, 1.0), (NodeFigure::Pref, 100.0)],
                false => settings.formula.into_iter().collect(),
            },
            speed: settings.speed.unwrap_or(1.0),
            clock: (headed(&headers.clock).and_then(digits).map(|it: u32| it.into()))
                .or(settings.clock)
                .unwrap_or(0),
            frame: settings.frame,
            slot: settings.slot,
            height: settings.height.unwrap_or(1),
            rack_order: 0,
            max_load: settings.max_load.or_else(|| policy.max_load.clone()),
            limits: settings.limits,
            features,
        }
    }

    /// How much it has, unless nobody has said.
    pub fn known(&self, slot: Slot) -> Option<u64> {
        Some(self.capacity.get(slot)).filter(|size| *size != UNKNOWN)
    }

    pub fn has_gpu(&self, number: u32) -> bool {
        self.gpus.binary_search_by_key(&number, |gpu| gpu.number).is_ok()
    }

    /// Numbered frames come first, in the order of their numbers.
    pub(super) fn rack_key(&self) -> impl Ord + use<> {
        let number = self.frame.as_ref().and_then(|frame| frame.parse().ok()).unwrap_or(u64::MAX);
        (self.frame.is_none(), number, self.frame.clone(), self.slot.unwrap_or(u64::MAX))
    }
}

fn capacity(
    node: &Node,
    settings: &NodeSettings,
    gres: Amounts,
    policy: &PlacementPolicy,
) -> Amounts {
    let times =
        |count: u64, factor: Option<f64>| factor.map_or(count, |it| (count as f64 * it) as u64);
    let memory =
        |size: Option<Bytes>| size.map_or(UNKNOWN, |it| times(it.0, policy.memory_overcommit));
    let cores = times(node.spec.cores.into(), policy.core_overcommit);
    gres.with(Slot::CORES, cores.min(settings.max_cores.unwrap_or(u64::MAX)))
        .with(Slot::MEMORY, memory(node.memory.or(settings.memory)))
        .with(Slot::SWAP, memory(node.platform.swap.or(settings.swap)))
        .with(Slot::DISK, node.platform.disk.or(settings.disk).map_or(UNKNOWN, |size| size.0))
}
