//! One look at the node's gres.conf and its drivers.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::{Card, Found, amd, nvidia, under};
use crate::model::{HostName, NodeGres, Vendor};
use crate::policy::{Described, GresConf};
use crate::syntax::gres_conf::{self, numbers};
use crate::syntax::{Diagnostic, Source};
use crate::wire::GresReport;

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Also those that gres.conf leaves out, since a job must be kept from them too.
    pub cards: Vec<Card>,
    pub report: GresReport,
}

impl Survey {
    /// `root` is where /dev, /proc and /sys are found.
    pub fn take(
        root: &Path,
        node: &HostName,
        gres_conf: &[PathBuf],
        nvml: impl FnOnce() -> Result<Nvml, NvmlError>,
    ) -> Self {
        let mut problems = Vec::new();
        let own = described(root, node, gres_conf, &mut problems);
        let (vendor, found) = match own.shuns_detection {
            true => (None, Vec::new()),
            false => detect(root, own.vendor, nvml),
        };
        let vendor = vendor.or(own.vendor).unwrap_or_default();
        let detected = found.iter().map(|it| it.gpu.clone()).sorted_by_key(|it| it.number);
        let detected = detected.collect_vec();
        let has = NodeGres {
            gpus: if own.gpu_place.is_some() { own.completed(&detected) } else { detected },
            declared_at: own.gpu_place.as_ref().map(|span| span.line()),
            vendor,
            counts: own.counts.iter().map(|(name, it)| (name.clone(), it.count)).collect(),
        };
        let mut survey =
            Self { cards: Vec::new(), report: GresReport { has, problems, ..<_>::default() } };
        for (rank, Found { gpu, files, uuid, fault, usage }) in found.into_iter().enumerate() {
            survey.cards.push(Card { number: gpu.number, vendor, files, uuid, rank: Some(rank) });
            survey.report.faults.extend(fault.map(|fault| (gpu.number, fault)));
            survey.report.uses.extend(usage.map(|usage| (gpu.number, usage)));
        }
        survey.add_undetected(root, &own);
        let GresReport { has, faults, uses, .. } = &mut survey.report;
        let is_offered = |number: &u32| has.gpus.iter().any(|gpu| gpu.number == *number);
        faults.retain(|number, _| is_offered(number));
        uses.retain(|number, _| is_offered(number));
        survey
    }

    /// Where no driver speaks, a device is as good as its files.
    fn add_undetected(&mut self, root: &Path, own: &Described) {
        let has_driver = !self.cards.is_empty();
        for (&number, files) in &own.files {
            if self.cards.iter().any(|card| card.number == number) {
                continue;
            }
            let missing = files.iter().find(|file| !under(root, file).exists());
            let fault = (missing.map(|file| format!("{file} does not exist")))
                .or_else(|| has_driver.then(|| "the driver does not offer it".into()));
            self.report.faults.extend(fault.map(|fault| (number, fault)));
            let (vendor, files) = (self.report.has.vendor, files.clone());
            self.cards.push(Card { number, vendor, files, uuid: None, rank: None });
        }
    }

    /// The same GPUs, all with this fault.
    pub fn failing(&self, fault: &str) -> Self {
        let faults = self.report.has.gpus.iter().map(|gpu| (gpu.number, fault.into())).collect();
        let report = GresReport { faults, uses: <_>::default(), ..self.report.clone() };
        Self { cards: self.cards.clone(), report }
    }
}

/// Beside NVIDIA's cards, an AMD GPU is most likely the one in the processor.
fn detect(
    root: &Path,
    declared: Option<Vendor>,
    nvml: impl FnOnce() -> Result<Nvml, NvmlError>,
) -> (Option<Vendor>, Vec<Found>) {
    let cards = if declared == Some(Vendor::Amd) { Vec::new() } else { nvidia::find(root, nvml()) };
    if !cards.is_empty() {
        return (Some(Vendor::Nvidia), cards);
    }
    let cards = amd::find(root);
    ((!cards.is_empty()).then_some(Vendor::Amd), cards)
}

fn described(
    root: &Path,
    node: &HostName,
    paths: &[PathBuf],
    problems: &mut Vec<String>,
) -> Described {
    let mut reads = paths.iter().map(|path| (path, fs::read(path)));
    let is_absent = |error: &std::io::Error| error.kind() == ErrorKind::NotFound;
    let source = match reads.find(|(_, read)| !read.as_ref().is_err_and(is_absent)) {
        None => return Described::default(),
        Some((path, Ok(bytes))) => {
            Source::new(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes))
        }
        Some((path, Err(error))) => {
            problems.push(format!("cannot read {}: {error}", path.display()));
            return Described::default();
        }
    };
    let mut found: Vec<Diagnostic> = Vec::new();
    let entries = gres_conf::parse(&source, &mut found);
    let described = GresConf::read(&entries, &mut found).of(node).clone();
    let present = fs::read_to_string(root.join("sys/devices/system/cpu/present"));
    if let Some(last) = present.ok().and_then(|list| numbers(list.trim())?.iter().last()) {
        found.extend(described.cores_beyond(node, last + 1));
    }
    // A status has to stay small, whatever the file holds.
    let short = |problem: &Diagnostic| problem.to_string().chars().take(400).collect::<String>();
    problems.extend(found.iter().take(20).map(short));
    described
}
