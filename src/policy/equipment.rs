//! A node's generic resources, from all the sources that speak of them.
//!
//! The node has the GPUs that every list of devices names, and no more of them than the smallest
//! count allows. The lowest numbers stay.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{GresCount, NodeSettings, Policy};
use crate::model::{ConfigLine, Gpu, GresName, HostName, Node, NodeSpec, Numbers, Vendor};

#[derive(Debug, Default)]
pub struct Equipment {
    /// By rising number.
    pub gpus: Vec<Gpu>,
    pub vendor: Vendor,
    /// The other resources.
    pub counts: BTreeMap<GresName, u64>,
    pub disagreements: Vec<Disagreement>,
}

/// Sources that give a node different amounts of a resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disagreement {
    pub resource: GresName,
    pub statements: Vec<Statement>,
    /// How many the node gets.
    pub holds: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    pub source: GresSource,
    pub count: u64,
    /// Where the source lists devices.
    pub numbers: Option<Numbers>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GresSource {
    NodesFile,
    MauiCfg(ConfigLine),
    GresConf(ConfigLine),
    /// The gres.conf on the node.
    Node,
    Detection,
}

impl Statement {
    fn counting(source: GresSource, count: u64) -> Self {
        Self { source, count, numbers: None }
    }

    fn listing(source: GresSource, gpus: &[Gpu]) -> Self {
        let numbers = Some(gpus.iter().map(|gpu| gpu.number).collect());
        Self { source, count: gpus.len() as u64, numbers }
    }

    fn of_line(source: fn(ConfigLine) -> GresSource, line: &GresCount) -> Self {
        Self::counting(source(line.origin.clone()), line.count)
    }
}

impl Disagreement {
    /// Whether only the nodes file and maui.cfg take part.
    pub fn is_of_counts(&self) -> bool {
        let mut sources = self.statements.iter().map(|it| &it.source);
        sources.all(|it| matches!(it, GresSource::NodesFile | GresSource::MauiCfg(_)))
    }
}

/// `the nodes file has 4, gres.conf:1 has 2 (0,2); the smaller count holds: 2 gpu`.
impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut statements = self.statements.iter().map(|Statement { source, count, numbers }| {
            let numbers = numbers.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            match source {
                GresSource::NodesFile => format!("the nodes file has {count}"),
                GresSource::MauiCfg(line) | GresSource::GresConf(line) => {
                    format!("{line} has {count}{numbers}")
                }
                GresSource::Node => format!("the node's own gres.conf has {count}{numbers}"),
                GresSource::Detection => format!("the mom detects {count}{numbers}"),
            }
        });
        let rule = match self.statements.iter().any(|it| it.count == self.holds) {
            true => "the smaller count holds",
            false => "only the devices in both lists count",
        };
        write!(f, "{}; {rule}: {} {}", statements.join(", "), self.holds, self.resource)
    }
}

impl Equipment {
    fn note(&mut self, resource: &GresName, statements: Vec<Statement>, holds: u64) {
        if statements.iter().any(|it| it.count != holds) {
            self.disagreements.push(Disagreement { resource: resource.clone(), statements, holds });
        }
    }
}

impl Policy {
    /// The nodes that NODECFG and gres.conf name, for a site without a nodes file. Each has
    /// `cores`, or as many as its GPUs are near.
    pub fn named_nodes(&self, cores: u32) -> Vec<NodeSpec> {
        let described = self.gres_conf.named.iter().map(|(name, _)| name);
        let only_described = described.filter(|name| self.nodes.find(name).is_none());
        let spec = |name: &HostName| {
            let needed = self.gres_conf.of(name).last_cores.iter().map(|(last, _)| last + 1);
            NodeSpec { cores: needed.fold(cores, u32::max), ..NodeSpec::named(name.clone()) }
        };
        self.nodes.iter().map(|(name, _)| name).chain(only_described).map(spec).collect()
    }

    /// Whether the nodes file or maui.cfg says which nodes have GPUs. The lines of gres.conf
    /// without `NodeName` then describe only those, as they do beside a slurm.conf.
    pub fn counts_gpus<'a>(&self, mut nodes: impl Iterator<Item = &'a NodeSpec>) -> bool {
        let mut settings = self.nodes.iter().map(|(_, it)| it).chain([&self.default_node]);
        nodes.any(|node| node.gpus > Some(0))
            || settings.any(|it| it.gres.get(&GresName::GPU).is_some_and(|it| it.count > 0))
    }

    /// `settings` are the node's, and `counts_gpus` is [`Policy::counts_gpus`].
    pub fn equipment(&self, node: &Node, settings: &NodeSettings, counts_gpus: bool) -> Equipment {
        let mut equipment = Equipment::default();
        if !self.floating.contains_key(&GresName::GPU) {
            self.add_gpus(&mut equipment, node, settings, counts_gpus);
        }
        let central = &self.gres_conf.of(node.name()).counts;
        let names = settings.gres.keys().chain(central.keys()).chain(node.gres.counts.keys());
        for name in names.filter(|it| !it.is_gpu() && !self.floating.contains_key(it)).unique() {
            let statements = [
                settings.gres.get(name).map(|it| Statement::of_line(GresSource::MauiCfg, it)),
                central.get(name).map(|it| Statement::of_line(GresSource::GresConf, it)),
                node.gres.counts.get(name).map(|it| Statement::counting(GresSource::Node, *it)),
            ];
            let statements = statements.into_iter().flatten().collect_vec();
            let count = statements.iter().map(|it| it.count).min().unwrap_or(0);
            equipment.counts.insert(name.clone(), count);
            equipment.note(name, statements, count);
        }
        equipment
    }

    fn add_gpus(&self, to: &mut Equipment, node: &Node, settings: &NodeSettings, counted: bool) {
        let counts = [
            node.spec.gpus.map(|count| Statement::counting(GresSource::NodesFile, count.into())),
            settings.gres.get(&GresName::GPU).map(|it| Statement::of_line(GresSource::MauiCfg, it)),
        ];
        let mut statements = counts.into_iter().flatten().collect_vec();
        let central = self.gres_conf.of(node.name());
        let applies = central.has_own_gpus || !counted || statements.iter().any(|it| it.count > 0);
        let place = central.gpu_place.as_ref().filter(|_| applies);
        if let Some(source) = place.map(|span| GresSource::GresConf(span.line())) {
            statements.push(match central.files.is_empty() {
                true => Statement::counting(source, central.gpus.len() as u64),
                false => Statement::listing(source, &central.gpus),
            });
        }
        let (source, reported) = match node.gres.declared_at {
            Some(_) => (GresSource::Node, &node.gres.gpus[..]),
            None if central.shuns_detection => (GresSource::Detection, &[][..]),
            None => (GresSource::Detection, &node.gres.gpus[..]),
        };
        if !reported.is_empty() || source == GresSource::Node {
            statements.push(Statement::listing(source, reported));
        }

        let most = statements.iter().map(|it| it.count).min().unwrap_or(0) as usize;
        let mut gpus = match (place, reported) {
            (Some(_), _) => central.completed(reported),
            (None, []) => (0..).take(most).map(Gpu::numbered).collect(),
            (None, _) => reported.to_vec(),
        };
        let lists = || statements.iter().filter_map(|it| it.numbers.as_ref());
        gpus.retain(|gpu| lists().all(|list| list.contains(gpu.number)));
        gpus.truncate(most);
        let numbers: Numbers = gpus.iter().map(|gpu| gpu.number).collect();
        for gpu in &mut gpus {
            gpu.near_cores = gpu.near_cores.iter().filter(|it| *it < node.spec.cores).collect();
            gpu.linked = gpu.linked.common(&numbers);
        }
        to.note(&GresName::GPU, statements, numbers.count());
        to.vendor = central.vendor.unwrap_or(node.gres.vendor);
        to.gpus = gpus;
    }
}
