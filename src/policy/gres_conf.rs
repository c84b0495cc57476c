//! What gres.conf says of each node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::GresCount;
use crate::model::{ByHost, Gpu, GresName, HostName, NodeSpec, Vendor};
use crate::syntax::gres_conf::{Entry, Resource};
use crate::syntax::{Diagnostic, Span};

#[derive(Clone, Debug, Default)]
pub struct GresConf {
    /// The nodes of `NodeName`, in the order of first mention. Nodes with the same lines share.
    pub named: ByHost<Arc<Described>>,
    /// What the lines without `NodeName` say.
    pub general: Arc<Described>,
}

/// One node, by the lines that name it and those that name none.
#[derive(Clone, Debug, Default)]
pub struct Described {
    /// By rising number.
    pub gpus: Vec<Gpu>,
    /// The first line about its GPUs.
    pub gpu_place: Option<Span>,
    /// Whether a line with `NodeName` is about its GPUs.
    pub has_own_gpus: bool,
    /// By GPU number. Empty if the lines only count.
    pub files: BTreeMap<u32, Vec<String>>,
    /// The highest core of each `Cores`.
    pub last_cores: Vec<(u32, Span)>,
    pub vendor: Option<Vendor>,
    /// The other resources.
    pub counts: BTreeMap<GresName, GresCount>,
    /// `AutoDetect=off`.
    pub shuns_detection: bool,
}

impl GresConf {
    pub fn read(entries: &[Entry], problems: &mut Vec<Diagnostic>) -> Self {
        let general = entries.iter().positions(|entry| entry.nodes.is_none()).collect_vec();
        let mut lines: ByHost<Vec<usize>> = ByHost::default();
        for (at, entry) in entries.iter().enumerate() {
            for host in entry.nodes.iter().flat_map(|(hosts, _)| hosts) {
                lines.entry(host.clone(), Vec::new).push(at);
            }
        }
        let (mut known, mut found) = (HashMap::new(), Vec::new());
        let mut describe = |own: &[usize]| {
            let described = known.entry(own.to_vec()).or_insert_with(|| {
                let lines = own.iter().merge(&general).dedup().map(|at| &entries[*at]);
                Arc::new(Described::of(&lines.collect_vec(), &mut found))
            });
            Arc::clone(described)
        };
        let conf = Self {
            general: describe(&[]),
            named: lines.iter().map(|(host, own)| (host.clone(), describe(own))).collect(),
        };
        problems.extend(found.into_iter().unique_by(|it| it.span.bytes.clone()));
        conf
    }

    pub fn of(&self, node: &HostName) -> &Described {
        self.named.find(node).unwrap_or(&self.general)
    }
}

impl Described {
    fn of(lines: &[&Entry], problems: &mut Vec<Diagnostic>) -> Self {
        let by_rank = lines.iter().sorted_by_key(|line| line.nodes.is_some());
        let shuns_detection = by_rank.filter_map(|line| line.detects).next_back() == Some(false);
        let mut described = Self { shuns_detection, ..Self::default() };
        let mut gpu_lines = Vec::new();
        for (line, resource) in lines.iter().filter_map(|it| Some((it, it.resource.as_ref()?))) {
            if resource.name.is_gpu() {
                described.gpu_place.get_or_insert_with(|| resource.span.clone());
                described.has_own_gpus |= line.nodes.is_some();
                described.vendor = described.vendor.or(resource.vendor);
                let cores = resource.cores.as_ref();
                let last = cores.and_then(|(all, span)| Some((all.iter().last()?, span.clone())));
                described.last_cores.extend(last);
                gpu_lines.push(resource);
            } else {
                let none = GresCount { count: 0, origin: resource.span.line() };
                let sum = described.counts.entry(resource.name.clone()).or_insert(none);
                sum.count = sum.count.saturating_add(resource.count);
            }
        }
        let devices = devices(&gpu_lines, problems);
        described.gpus = devices.iter().map(|device| device.gpu(&devices)).collect();
        described.gpus.sort_by_key(|gpu| gpu.number);
        let with_files = devices.iter().filter(|device| !device.files.is_empty());
        described.files = with_files.map(|device| (device.number, device.files.to_vec())).collect();
        described
    }

    /// Its GPUs, completed by those that the node is known to have. Lines that only count say
    /// nothing of numbers, so they describe the first of `known`.
    pub fn completed(&self, known: &[Gpu]) -> Vec<Gpu> {
        if self.files.is_empty() && !known.is_empty() {
            let renumbered =
                |(own, known): (&Gpu, &Gpu)| Gpu { number: known.number, ..own.or(known) };
            return self.gpus.iter().zip(known).map(renumbered).collect();
        }
        let same = |own: &Gpu| known.iter().find(|it| it.number == own.number);
        self.gpus.iter().map(|own| own.or(same(own).unwrap_or(own))).collect()
    }

    /// The errors of naming cores that a node of `cores` does not have.
    pub fn cores_beyond(&self, node: &HostName, cores: u32) -> impl Iterator<Item = Diagnostic> {
        let error = move |(last, span): &(u32, Span)| {
            let highest = cores.saturating_sub(1);
            let error = span.error(format!("core {last} is beyond {node}, which has 0-{highest}"));
            error.help("the GPU stays in service; number the cores from 0, as in exec_host")
        };
        self.last_cores.iter().filter(move |(last, _)| *last >= cores).map(error)
    }
}

struct Device<'a> {
    number: u32,
    /// In the lists of `Links`.
    position: usize,
    files: &'a [String],
    line: &'a Resource,
}

impl Device<'_> {
    fn gpu(&self, all: &[Self]) -> Gpu {
        let peers = self.line.links.iter().flat_map(|links| &links.peers);
        let linked = peers.filter_map(|position| all.iter().find(|it| it.position == *position));
        Gpu {
            number: self.number,
            kind: self.line.kind.as_ref().map(|(kind, _)| kind.clone()),
            near_cores: self.line.cores.as_ref().map(|(it, _)| it.clone()).unwrap_or_default(),
            linked: linked.map(|it| it.number).filter(|it| *it != self.number).collect(),
        }
    }
}

/// In the order of the file. Of two with one number the first holds, and one without a number
/// gets the lowest that is left.
fn devices<'a>(lines: &[&'a Resource], problems: &mut Vec<Diagnostic>) -> Vec<Device<'a>> {
    let has_files = lines.iter().any(|line| !line.devices.is_empty());
    let mut taken: HashMap<Result<u32, &[String]>, &Span> = HashMap::new();
    let mut listed = Vec::new();
    for &line in lines {
        if has_files && line.devices.is_empty() {
            let error = line.span.error("this line has no File, but others for the node's GPUs do");
            problems.push(error.help("it is left out; give File on all of them, or on none"));
            continue;
        }
        if listed.len() as u64 + line.count > NodeSpec::MAX_GPUS.into() {
            let error = line.span.error(format!("a node has over {} GPUs", NodeSpec::MAX_GPUS));
            problems.push(error.help("the line is left out; say with NodeName whose they are"));
            continue;
        }
        for at in 0..line.count as usize {
            let files = line.devices.get(at).map_or(&[][..], Vec::as_slice);
            let number = Gpu::number_of(files);
            let key = number.ok_or(files);
            if let Some(first) = taken.get(&key).filter(|_| has_files) {
                let message = format!("{} is the GPU of {} again", files.join(","), first.line());
                let help = "the first holds; for different nodes, start each line with NodeName=";
                problems.push(line.span.error(message).help(help));
            } else {
                taken.insert(key, &line.span);
                listed.push((number, files, line));
            }
        }
    }
    let mut left = (0..).filter(|number| !taken.contains_key(&Ok(*number)));
    let device = |(at, (number, files, line)): (usize, (Option<u32>, _, &'a Resource))| Device {
        number: number.or_else(|| left.next()).unwrap_or_default(),
        position: line.links.as_ref().map_or(at, |links| links.own),
        files,
        line,
    };
    listed.into_iter().enumerate().map(device).collect()
}
